package budget_test

import (
	"context"
	"testing"
	"testing/synctest"

	"millrace/worker/budget"
)

const mib = 1 << 20

// start runs a call until it returns or waits. The result is -1 while it waits, and 0 after an error.
func start(call func() (int64, error)) func() int64 {
	result := make(chan int64, 1)
	go func() {
		n, _ := call()
		result <- n
	}()
	synctest.Wait()
	got := int64(-1)
	return func() int64 {
		if synctest.Wait(); len(result) > 0 {
			got = <-result
		}
		return got
	}
}

func fill(ctx context.Context, a *budget.Account, n int64) func() int64 {
	return start(func() (int64, error) { return a.Reserve(ctx, 0, n, func() {}) })
}

func whole(ctx context.Context, a *budget.Account, n int64) func() int64 {
	return start(func() (int64, error) {
		if err := a.ReserveWhole(ctx, n); err != nil {
			return 0, err
		}
		return n, nil
	})
}

func expect(t *testing.T, what string, got, want int64) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %d, want %d", what, got, want)
	}
}

func TestAFillWaitsForRoomAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(64 * mib)
		a, waits := b.Open(), make(chan bool, 1)
		expect(t, "the first fill", fill(t.Context(), a, 100*mib)(), 56*mib)
		second := start(func() (int64, error) { return a.Reserve(t.Context(), 0, 4*mib, func() { waits <- a.Full() }) })
		if expect(t, "the second", second(), -1); !<-waits {
			t.Error("the account is not full")
		}
		a.Add(-mib)
		expect(t, "the second, with room", second(), mib)
		a.Close()
		expect(t, "used", b.Used(), 0)
	})
}

func TestAFillWaitsForItsLeastUnlessItsAccountIsEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := budget.New(16 * mib).Open()
		reserve := func(least int64) func() int64 {
			return start(func() (int64, error) { return a.Reserve(t.Context(), least, least, func() {}) })
		}
		expect(t, "a fill beyond the budget", reserve(20*mib)(), mib)
		a.Add(9 * mib)
		next := reserve(6 * mib)
		if expect(t, "a fill beyond the room", next(), -1); !a.Full() {
			t.Error("an account whose fill waits is not full")
		}
		a.Add(-2 * mib)
		expect(t, "that fill, with room", next(), 6*mib)
	})
}

func TestManyEmptyAccountsStayWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(64 * mib)
		for range 200 {
			a := b.Open()
			start(func() (int64, error) { return a.Reserve(t.Context(), 4*mib, 4*mib, func() {}) })
		}
		if b.Used() > b.Limit() {
			t.Errorf("%d MiB are in use", b.Used()/mib)
		}
	})
}

func TestSpareBytesAreRoomUntilOthersNeedThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const unit = 64 * mib
		b := budget.New(8 * unit)
		a := b.Open()
		a.Add(7 * unit)
		next := fill(t.Context(), a, 4*unit)
		expect(t, "with no spare bytes", next(), -1)
		a.Spare(2 * unit)
		expect(t, "with spare bytes", next(), unit)
		expect(t, "all that is held", b.Used(), b.Limit())
		if a.Crowded() {
			t.Error("an account that is alone must free what one batch gave back")
		}
		if a.Spare(unit); !a.Crowded() {
			t.Error("an account may keep more than that, though it has no room")
		}
		a.Add(-unit)
		other := b.Open()
		other.Add(unit / 2)
		waiting := fill(t.Context(), other, unit)
		if !a.Crowded() {
			t.Error("an account may keep spare bytes that another waits for")
		}
		a.Spare(-3 * unit)
		a.Add(-3 * unit)
		expect(t, "the other", waiting(), unit)
	})
}

func TestAnAccountThatHangsStarvesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(64 * mib)
		hanging, other := b.Open(), b.Open()
		hanging.Add(60 * mib)
		expect(t, "the other's fill", fill(t.Context(), other, 100*mib)(), 4*mib)
	})
}

func TestAWholeGoesAheadOfFills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(64 * mib)
		filler, resender := b.Open(), b.Open()
		filler.Add(56 * mib)
		next, resend := fill(t.Context(), filler, mib), whole(t.Context(), resender, 40*mib)
		filler.Add(-20 * mib)
		expect(t, "the resend, without room", resend(), -1)
		filler.Add(-20 * mib)
		expect(t, "the resend", resend(), 40*mib)
		expect(t, "the fill beside it", next(), -1)
		resender.Add(-40 * mib)
		expect(t, "the fill after it", next(), mib)
	})
}

func TestWholesLargerThanTheBudgetTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(64 * mib)
		a := b.Open()
		first, second, third := whole(t.Context(), a, 100*mib), whole(t.Context(), a, 90*mib), whole(t.Context(), a, 80*mib)
		expect(t, "the first", first(), 100*mib)
		a.Add(-100 * mib)
		expect(t, "the second", second(), 90*mib)
		expect(t, "the third, beside it", third(), -1)
		a.Add(-90 * mib)
		expect(t, "the third", third(), 80*mib)
	})
}

func TestACancelledWaitHoldsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(64 * mib)
		a := b.Open()
		a.Add(40 * mib)
		ctx, cancel := context.WithCancel(t.Context())
		resend, cancelled, patient := whole(ctx, a, 40*mib), fill(ctx, a, mib), fill(t.Context(), a, 2*mib)
		cancel()
		expect(t, "the resend", resend(), 0)
		expect(t, "the fill behind it", patient(), 2*mib)
		// The cancelled fill may have been granted first.
		expect(t, "used", b.Used(), 42*mib+cancelled())
	})
}

func TestAClosedAccountGivesNothingBackTwice(t *testing.T) {
	b := budget.New(1 << 20)
	a := b.Open()
	a.Add(100)
	a.Close()
	a.Add(-100)
	if b.Used() != 0 {
		t.Errorf("%d bytes are in use", b.Used())
	}
}
