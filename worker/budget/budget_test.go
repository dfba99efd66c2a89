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
		synctest.Wait()
		if len(result) > 0 {
			got = <-result
		}
		return got
	}
}

func fetch(ctx context.Context, a *budget.Account, n int64) func() int64 {
	return start(func() (int64, error) { return a.Reserve(ctx, 0, n, func() {}) })
}

func reserveWhole(ctx context.Context, a *budget.Account, n int64) func() int64 {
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

func TestAFetchWaitsForRoomAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(64 * mib)
		a, waits := b.Open(), make(chan bool, 1)
		expect(t, "the first fetch", fetch(t.Context(), a, 100*mib)(), 56*mib)
		second := start(func() (int64, error) { return a.Reserve(t.Context(), 0, 4*mib, func() { waits <- a.Full() }) })
		expect(t, "the second", second(), -1)
		if !<-waits {
			t.Error("the account is not full")
		}
		a.Add(-mib)
		expect(t, "the second, with room", second(), mib)
		a.Close()
		expect(t, "used", b.Used(), 0)
	})
}

func TestAFetchWaitsForItsMinimumUnlessItsAccountIsEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := budget.New(16 * mib).Open()
		reserve := func(minBytes int64) func() int64 {
			return start(func() (int64, error) { return a.Reserve(t.Context(), minBytes, minBytes, func() {}) })
		}
		expect(t, "a fetch beyond the budget", reserve(20*mib)(), mib)
		a.Add(9 * mib)
		next := reserve(6 * mib)
		expect(t, "a fetch beyond the room", next(), -1)
		if !a.Full() {
			t.Error("an account whose fetch waits is not full")
		}
		a.Add(-2 * mib)
		expect(t, "that fetch, with room", next(), 6*mib)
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
		next := fetch(t.Context(), a, 4*unit)
		expect(t, "with no spare bytes", next(), -1)
		a.Spare(2 * unit)
		expect(t, "with spare bytes", next(), unit)
		expect(t, "all that is held", b.Used(), b.Limit())
		if a.ShouldFreeSpare() {
			t.Error("an account that is alone must free what one batch gave back")
		}
		a.Spare(unit)
		if !a.ShouldFreeSpare() {
			t.Error("an account may keep more than that, though it has no room")
		}
		a.Add(-unit)
		other := b.Open()
		other.Add(unit / 2)
		waiting := fetch(t.Context(), other, unit)
		if !a.ShouldFreeSpare() {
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
		expect(t, "the other's fetch", fetch(t.Context(), other, 100*mib)(), 4*mib)
	})
}

func TestReserveWholeGoesAheadOfFetches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(64 * mib)
		fetcher, resender := b.Open(), b.Open()
		fetcher.Add(56 * mib)
		next, resend := fetch(t.Context(), fetcher, mib), reserveWhole(t.Context(), resender, 40*mib)
		fetcher.Add(-20 * mib)
		expect(t, "the resend, without room", resend(), -1)
		fetcher.Add(-20 * mib)
		expect(t, "the resend", resend(), 40*mib)
		expect(t, "the fetch beside it", next(), -1)
		resender.Add(-40 * mib)
		expect(t, "the fetch after it", next(), mib)
	})
}

func TestReservationsLargerThanTheBudgetTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(64 * mib)
		a := b.Open()
		first := reserveWhole(t.Context(), a, 100*mib)
		second := reserveWhole(t.Context(), a, 90*mib)
		third := reserveWhole(t.Context(), a, 80*mib)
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
		resend := reserveWhole(ctx, a, 40*mib)
		cancelled := fetch(ctx, a, mib)
		patient := fetch(t.Context(), a, 2*mib)
		cancel()
		expect(t, "the resend", resend(), 0)
		expect(t, "the fetch behind it", patient(), 2*mib)
		// The cancelled fetch may have been granted first.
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
