package budget

import (
	"context"
	"slices"
	"time"
)

// minGrant keeps a nearly full budget from being handed out in fetches too small to be useful.
const minGrant = 64 << 10

// waiter is a call that waits for memory.
type waiter struct {
	account             *Account
	minBytes, wantBytes int64
	// booked is what has been added to the account for this call.
	booked  int64
	granted chan struct{}
	since   time.Time
}

// Reserve waits for minBytes of room for a fetch, and takes up to wantBytes of the room that there is.
// An account that holds nothing may get less than minBytes. It calls onWait before it waits.
func (a *Account) Reserve(ctx context.Context, minBytes, wantBytes int64, onWait func()) (int64, error) {
	return a.wait(ctx, &a.budget.fetchWaiters, minBytes, wantBytes, onWait)
}

// ReserveWhole takes n bytes in one step, ahead of any Reserve, and returns once they fit. Even more
// than the budget fits, once all else that is held comes to a quarter of the budget at most.
func (a *Account) ReserveWhole(ctx context.Context, n int64) error {
	_, err := a.wait(ctx, &a.budget.wholeWaiters, n, n, func() {})
	return err
}

// Full reports whether Reserve would wait.
func (a *Account) Full() bool {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	ofThisAccount := func(w *waiter) bool { return w.account == a }
	return a.available(0) == 0 || slices.ContainsFunc(a.budget.fetchWaiters, ofThisAccount)
}

// WaitingSince returns when the account's oldest wait for memory began, or zero if it is not waiting.
func (a *Account) WaitingSince() (since time.Time) {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	for _, w := range slices.Concat(a.budget.wholeWaiters, a.budget.fetchWaiters) {
		if w.account == a && (since.IsZero() || w.since.Before(since)) {
			since = w.since
		}
	}
	return since
}

// available returns the most that a fetch may have now, which is 0 if it must wait.
func (a *Account) available(minBytes int64) int64 {
	minBytes = max(minBytes, minGrant)
	room, spareCredit := a.room()
	if room+spareCredit >= minBytes {
		return room + spareCredit
	}
	if a.held > a.spare {
		return 0
	}
	// This account has no rows, so no batch of its own will give memory back. It gets a smaller fetch.
	b := a.budget
	smaller := min(minBytes, max(b.limit/16, minGrant))
	isAlone := b.used == a.held
	if isAlone || b.used+smaller <= b.limit || b.heldBySmallAccounts()+smaller <= b.guaranteed() {
		return smaller
	}
	return 0
}

func (a *Account) wait(ctx context.Context, queue *[]*waiter, minBytes, wantBytes int64, onWait func()) (int64, error) {
	b := a.budget
	w := &waiter{account: a, minBytes: minBytes, wantBytes: wantBytes, granted: make(chan struct{}), since: time.Now()}
	b.mu.Lock()
	*queue = append(*queue, w)
	a.waiting++
	b.grantWaiters()
	b.mu.Unlock()
	select {
	case <-w.granted:
		return w.booked, nil
	default:
		onWait()
	}
	select {
	case <-w.granted:
		return w.booked, nil
	case <-ctx.Done():
	}
	// The memory may have been granted since ctx ended. It goes back in either case.
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(*queue, w); i >= 0 {
		*queue = slices.Delete(*queue, i, i+1)
		a.waiting--
	}
	a.add(-w.booked)
	b.grantWaiters()
	return 0, ctx.Err()
}

// grantWaiters ends the wait of every call that fits.
func (b *Budget) grantWaiters() {
	for len(b.wholeWaiters) > 0 {
		w := b.wholeWaiters[0]
		w.book(w.wantBytes)
		usedByOthers := b.used - w.wantBytes
		if b.used > b.limit && usedByOthers > b.limit/4 {
			break
		}
		w.grant()
		b.wholeWaiters = slices.Delete(b.wholeWaiters, 0, 1)
	}
	b.fetchWaiters = slices.DeleteFunc(b.fetchWaiters, func(w *waiter) bool {
		available := w.account.available(w.minBytes)
		if available == 0 {
			return false
		}
		w.book(min(w.wantBytes, available))
		w.grant()
		return true
	})
}

// book sets what the account holds for the waiter to n bytes.
func (w *waiter) book(n int64) {
	w.account.add(n - w.booked)
	w.booked = n
}

func (w *waiter) grant() {
	w.account.waiting--
	close(w.granted)
}
