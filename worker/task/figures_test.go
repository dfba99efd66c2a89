package task

import (
	"slices"
	"testing"
	"time"
)

func TestAStallEndsWithAnAdvanceOrWithNothingToDo(t *testing.T) {
	var s stall
	for _, step := range []struct {
		second, offset int64
		waits          bool
		want           float64
	}{{1, 5, false, 0}, {100, 5, true, 0}, {101, 5, true, 0}, {111, 5, true, 10}, {112, 6, true, 0}, {120, 6, true, 7}, {121, 6, false, 0}} {
		now := time.Unix(step.second, 0)
		s.notice(now, step.offset, step.waits)
		if got := s.seconds(now, time.Second); got != step.want {
			t.Errorf("%+v: stalled for %v s", step, got)
		}
	}
}

func TestAHistogramIsCumulativeAndItsCopiesStay(t *testing.T) {
	before := newHistogram(1, 10).with(1)
	after := before.with(2).with(11)
	if !slices.Equal(before.AtMost, []uint64{1, 1}) || !slices.Equal(after.AtMost, []uint64{1, 2}) || after.Count != 3 || after.Sum != 14 {
		t.Errorf("got %+v, then %+v", before, after)
	}
}

func TestAWindowForgetsAfterTenSeconds(t *testing.T) {
	var w window
	for second := range int64(30) {
		w.add(time.Unix(1000+second, 0), 50)
	}
	for second, want := range map[int64]float64{1029: 50, 1030: 50, 1035: 25, 1040: 0} {
		if got := w.rate(time.Unix(second, 0)); got != want {
			t.Errorf("at second %d the rate is %v, want %v", second, got, want)
		}
	}
}
