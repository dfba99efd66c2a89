package budget_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"millrace/connectors/memory"
	"millrace/worker/budget"
)

func TestWorkStartsAgainWithMoreAndHoldsNothingMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(64 * mib)
		a, other := b.Open(), b.Open()
		other.Add(40 * mib)
		var sizes []int64
		done := start(func() (int64, error) {
			r, err := a.Run(t.Context(), mib, b.MaxRecordMemory(), func(r *budget.Reservation) error {
				sizes = append(sizes, r.Size()/mib)
				return r.Take(0, 60*mib)
			})
			defer r.Release()
			return r.Used(), err
		})
		expect(t, "the work, beside another", done(), -1)
		third := b.Open()
		expect(t, "a small fetch meanwhile", fetch(t.Context(), third, mib)(), mib)
		other.Add(-40 * mib)
		expect(t, "the work, alone", done(), 60*mib)
		if !slices.Equal(sizes, []int64{1, 90}) {
			t.Errorf("it ran with %v MiB", sizes)
		}
		expect(t, "used", b.Used(), mib)
	})
}

func TestWorkThatCanNeverFitNamesAMemoryThatHoldsIt(t *testing.T) {
	_, size := budget.Split(128 * mib)
	b := budget.New(size)
	work := func(r *budget.Reservation) error { return r.Take(0, 100*mib) }
	_, err := b.Open().Run(t.Context(), mib, b.MaxRecordMemory(), work)
	if _, ok := errors.AsType[*budget.TooLargeError](err); !ok || !strings.Contains(err.Error(), "at least 256MiB") {
		t.Errorf("got %v", err)
	}
	if _, size = budget.Split(256 * mib); budget.New(size).MaxRecordMemory() < 100*mib {
		t.Error("256MiB does not hold it")
	}
	expect(t, "used", b.Used(), 0)
}

func TestWorkUnderWayIsBoundedAlthoughItNeverWaits(t *testing.T) {
	b := budget.New(64 * mib)
	take := func(n int64) error { return budget.Allowance{Account: b.Open(), MaxBytes: 32 * mib}.Take(0, n) }
	if _, short := errors.AsType[*memory.ShortError](take(33 * mib)); !short {
		t.Error("one job passes its allowance")
	}
	for take(20*mib) == nil {
	}
	expect(t, "what large accounts hold", b.Used(), 80*mib)
	for take(mib) == nil {
	}
	expect(t, "with what small ones can always have", b.Used(), 96*mib)
}
