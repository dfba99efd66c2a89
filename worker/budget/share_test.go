package budget_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"millrace/worker/budget"
)

func TestLoansStayInTheirShare(t *testing.T) { synctest.Test(t, loansStayInTheirShare) }

func loansStayInTheirShare(t *testing.T) {
	b := budget.New(1000)
	share := b.Share(100)
	first, second := share.Loan(), share.Loan()
	grow := func(l *budget.Loan, n int, want error, used int64) {
		t.Helper()
		if err := l.Grow(t.Context(), n); !errors.Is(err, want) || b.Used() != used {
			t.Fatalf("growing by %d gives %v with %d used, want %v with %d", n, err, b.Used(), want, used)
		}
	}
	grow(first, 60, nil, 60)
	grow(second, 41, budget.ErrFull, 60)
	grow(second, 40, nil, 100)
	second.Release()
	grow(first, 200, nil, 260) // alone
	grow(second, 1, budget.ErrFull, 260)
	first.Release()

	b.Open().Add(1000)
	grow(first, 10, budget.ErrFull, 1000)
}

func TestSmallLoansCannotStarveALargeOne(t *testing.T) {
	// Two senders leave room in the share, and twenty overload it.
	for _, senders := range []int{2, 20} {
		synctest.Test(t, func(t *testing.T) {
			b := budget.New(1000)
			share := b.Share(100)
			var traffic sync.WaitGroup
			for i := range senders {
				traffic.Go(func() {
					time.Sleep(time.Duration(i) * time.Millisecond)
					for range 50 {
						loan := share.Loan()
						if err := errors.Join(loan.Grow(t.Context(), 5), loan.Grow(t.Context(), 5)); err != nil && senders == 2 {
							t.Errorf("a small loan gives %v", err)
						}
						time.Sleep(30 * time.Millisecond)
						loan.Release()
					}
				})
			}
			large := share.Loan()
			err := large.Grow(t.Context(), 50)
			time.Sleep(100 * time.Millisecond)
			if err = errors.Join(err, large.Grow(t.Context(), 150)); err != nil || b.Used() != 200 {
				t.Errorf("beside %d senders the large loan gives %v, with %d used", senders, err, b.Used())
			}
			large.Release()
			traffic.Wait()
		})
	}
}

func TestReadAllTakesItsLimitAndNoMore(t *testing.T) {
	b := budget.New(1 << 30)
	loan := b.Share(1 << 30).Loan()
	for _, limit := range []int{0, 5, 16 << 10, 100_000} {
		text := strings.Repeat("x", limit)
		data, err := loan.ReadAll(t.Context(), strings.NewReader(text), limit)
		if err != nil || string(data) != text || b.Used() != int64(cap(data)) {
			t.Errorf("limit %d: read %d bytes with %d booked, %v", limit, len(data), b.Used(), err)
		}
		if _, err := loan.ReadAll(t.Context(), strings.NewReader(text+"x"), limit); !errors.Is(err, budget.ErrTooLarge) {
			t.Errorf("limit %d: one byte more gives %v", limit, err)
		}
		loan.Release()
	}
}
