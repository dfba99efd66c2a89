package metrics

import (
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
)

func TestAStallEndsWithAnAdvanceOrWithNothingToDo(t *testing.T) {
	var timer StallTimer
	for _, step := range []struct {
		second, offset int64
		waiting        bool
		want           float64
	}{
		{1, 5, false, 0},
		{100, 5, true, 0},
		{101, 5, true, 0},
		{111, 5, true, 10},
		{112, 6, true, 0},
		{120, 6, true, 7},
		{121, 6, false, 0},
	} {
		now := time.Unix(step.second, 0)
		timer.Observe(now, step.offset, step.waiting)
		if got := timer.Seconds(now, time.Second); got != step.want {
			t.Errorf("%+v: stalled for %v s", step, got)
		}
	}
}

func TestABatchIsCountedInTheHistogramOfRows(t *testing.T) {
	m := New(hclog.NewNullLogger())
	m.Committed(Batch{Rows: 10})
	m.Committed(Batch{Rows: 11})
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.Histograms().BatchRows)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	got := families[0].GetMetric()[0].GetHistogram()
	upTo10, upTo100 := got.GetBucket()[0].GetCumulativeCount(), got.GetBucket()[1].GetCumulativeCount()
	if upTo10 != 1 || upTo100 != 2 || got.GetSampleSum() != 21 {
		t.Errorf("got %v", got)
	}
}

func TestAWindowedRateForgetsAfterTenSeconds(t *testing.T) {
	var rate windowedRate
	for second := range int64(30) {
		rate.add(time.Unix(1000+second, 0), 50)
	}
	for second, want := range map[int64]float64{1029: 50, 1030: 50, 1035: 25, 1040: 0} {
		if got := rate.perSecond(time.Unix(second, 0)); got != want {
			t.Errorf("at second %d the rate is %v, want %v", second, got, want)
		}
	}
}

func TestADecayingRateReadsASteadyFlowFromItsFirstSecond(t *testing.T) {
	now := time.Unix(1000, 0)
	rate := NewDecayingRate(now)
	for tenths := 1; tenths <= 300; tenths++ {
		now = now.Add(100 * time.Millisecond)
		rate.Add(now, 10)
		if got := rate.PerSecond(now); tenths >= 10 && math.Abs(got-100) > 1 {
			t.Fatalf("after %d tenths of a second the rate is %v, want 100", tenths, got)
		}
	}
}

func TestARecurringProblemIsLoggedOnceUntilItHasBeenGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(hclog.NewNullLogger())
		for _, step := range []struct {
			after      time.Duration
			problem    Problem
			wantEvents int
		}{
			{0, Problem{}, 0},
			{0, Problem{Text: "port 1 refused"}, 1},
			{problemExpiry, Problem{Text: "port 2 refused"}, 1},
			{problemExpiry, Problem{Text: "port 3 refused"}, 1},
			{problemExpiry + time.Second, Problem{Text: "port 4 refused"}, 2},
			{0, Problem{Text: "offset 1 is bad", Failed: true}, 3},
			{0, Problem{Text: "offset 2 is bad", Failed: true}, 4},
		} {
			time.Sleep(step.after)
			m.LogProblem(step.problem)
			if got := len(m.Events()); got != step.wantEvents {
				t.Errorf("%+v: %d events", step, got)
			}
		}
	})
}

func TestBatchEventsDoNotPushOutOthers(t *testing.T) {
	m := New(hclog.NewNullLogger())
	m.LogEvent(EventState, "created")
	for i := range 2 * maxEvents {
		m.LogEvent(EventBatch, fmt.Sprint(i))
	}
	events := m.Events()
	if len(events) != maxEvents+1 || events[0].Message != "100" || events[maxEvents].Message != "created" {
		t.Errorf("got %d events: %v", len(events), events)
	}
}
