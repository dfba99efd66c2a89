package budget_test

import (
	"errors"
	"strings"
	"testing"

	"millrace/worker/budget"
)

func TestLoansStayInTheirShare(t *testing.T) {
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
