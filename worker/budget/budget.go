// Package budget shares one worker's memory for fetches and batches among its tasks.
package budget

import (
	"context"
	"slices"
	"sync"
)

// leastGrant keeps a full budget from being handed out in crumbs.
const leastGrant = 64 << 10

// Budget is a number of bytes. An eighth of it is split evenly and always there for each account,
// so a task whose ClickHouse hangs cannot starve the others. The rest goes to those that ask, in
// even shares while several do.
type Budget struct {
	limit int64
	// whole is held by the one ReserveWhole that is waiting for room.
	whole chan struct{}

	mu       sync.Mutex
	used     int64
	accounts []*Account
	// freed closes when memory is given back; it is nil while nobody waits.
	freed chan struct{}
}

// Account is one task's part of a budget.
type Account struct {
	budget  *Budget
	held    int64
	waiting int
}

// New returns a budget of so many bytes.
func New(limit int64) *Budget { return &Budget{limit: limit, whole: make(chan struct{}, 1)} }

// Limit returns the budget's size.
func (b *Budget) Limit() int64 { return b.limit }

// Used returns the bytes that are held.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// Open adds an account.
func (b *Budget) Open() *Account {
	b.mu.Lock()
	defer b.mu.Unlock()
	a := &Account{budget: b}
	b.accounts = append(b.accounts, a)
	return a
}

// Close gives back all that the account holds.
func (a *Account) Close() {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accounts = slices.DeleteFunc(b.accounts, func(o *Account) bool { return o == a })
	a.add(-a.held)
}

// Add books memory that is in use already, or gives it back if n is negative. It never waits.
func (a *Account) Add(n int64) {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.add(n)
}

func (a *Account) add(n int64) {
	b := a.budget
	a.held += n
	b.used += n
	if n < 0 && b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

func (a *Account) room() int64 {
	b := a.budget
	floor, common := b.limit/8/int64(len(b.accounts)), b.limit-b.limit/8
	busy := int64(1)
	for _, o := range b.accounts {
		if o != a && (o.held > floor || o.waiting > 0) {
			busy++
		}
	}
	return max(min(common-b.used, common/busy-a.held), floor-a.held)
}

// Full reports whether Reserve would wait.
func (a *Account) Full() bool {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	return a.full()
}

func (a *Account) full() bool { return a.held > 0 && a.room() < leastGrant }

// Reserve waits for room, and takes as much of it as is wanted. It calls waits before it does.
func (a *Account) Reserve(ctx context.Context, want int64, waits func()) (int64, error) {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	for a.full() {
		if err := a.wait(ctx, waits); err != nil {
			return 0, err
		}
	}
	granted := min(want, max(a.room(), leastGrant))
	a.add(granted)
	return granted, nil
}

// ReserveWhole takes n bytes in one step, ahead of any Reserve, and returns once they fit. More
// than the budget fits when the others are down to what they are always granted.
func (a *Account) ReserveWhole(ctx context.Context, n int64) error {
	b := a.budget
	select {
	case b.whole <- struct{}{}:
		defer func() { <-b.whole }()
	case <-ctx.Done():
		return ctx.Err()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	a.add(n)
	for b.used > b.limit && b.used-n > b.limit/4 {
		if err := a.wait(ctx, func() {}); err != nil {
			a.add(-n)
			return err
		}
	}
	return nil
}

// wait lets go of the lock until memory is given back.
func (a *Account) wait(ctx context.Context, waits func()) error {
	b := a.budget
	if b.freed == nil {
		b.freed = make(chan struct{})
	}
	freed := b.freed
	a.waiting++
	b.mu.Unlock()
	waits()
	select {
	case <-freed:
	case <-ctx.Done():
	}
	b.mu.Lock()
	a.waiting--
	return ctx.Err()
}
