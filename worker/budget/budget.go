// Package budget shares one worker's memory among its tasks and requests.
package budget

import (
	"context"
	"slices"
	"sync"
)

const (
	// leastGrant keeps a full budget from being handed out in crumbs.
	leastGrant = 64 << 10
	// fewSpare bytes are too few to be worth freeing for their own account's fetches.
	fewSpare = 32 << 20
)

// Budget is a number of bytes. An eighth of it is split evenly and always there for each account,
// so a task whose ClickHouse hangs cannot starve the others. The rest goes to those that ask, in
// even shares while several do.
type Budget struct {
	limit int64

	mu       sync.Mutex
	used     int64
	accounts []*Account
	// fills and wholes wait, the oldest first. The bytes of the first whole are booked already, so
	// that no fill takes them.
	fills, wholes []*claim
}

// claim is a call that waits for memory.
type claim struct {
	account             *Account
	least, want, booked int64
	granted             chan struct{}
}

// Account is one task's part of a budget.
type Account struct {
	budget *Budget
	// spare is the part of held that lies ready for the rows of further fetches.
	held, spare int64
	waiting     int
	closed      bool
}

// New returns a budget of so many bytes.
func New(limit int64) *Budget { return &Budget{limit: limit} }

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

// Limit returns the size of the account's budget.
func (a *Account) Limit() int64 { return a.budget.limit }

// Close gives back all that the account holds. What its holders give back later does not count again.
func (a *Account) Close() {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accounts = slices.DeleteFunc(b.accounts, func(o *Account) bool { return o == a })
	a.add(-a.held)
	a.closed = true
	b.serve()
}

// Add books memory that is in use already, or gives it back if n is negative. It never waits.
func (a *Account) Add(n int64) {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	if a.add(n); n < 0 {
		a.budget.serve()
	}
}

// Spare marks n more of the bytes held as lying ready for further fetches, or fewer if n is negative.
// They count as room, or a full account would have to free them only to allocate them again.
func (a *Account) Spare(n int64) {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	if a.spare += n; n > 0 {
		a.budget.serve()
	}
}

// Crowded reports whether spare bytes should be freed: others wait for them, or they leave the
// account no room and are more than a batch gives back.
func (a *Account) Crowded() bool {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	room, _ := a.room()
	return room < 0 && a.spare > min(max(b.limit/4, fewSpare), room+a.held) ||
		len(b.wholes) > 0 || slices.ContainsFunc(b.fills, func(c *claim) bool { return c.account != a })
}

func (a *Account) add(n int64) {
	if a.closed {
		return
	}
	a.held += n
	a.budget.used += n
}

// room returns how much more the account may hold, and how much beyond that for its spare bytes.
func (a *Account) room() (room, credit int64) {
	b := a.budget
	floor, common := b.limit/8/int64(len(b.accounts)), b.limit-b.limit/8
	busy := int64(1)
	for _, o := range b.accounts {
		if o != a && (o.held > floor || o.waiting > 0) {
			busy++
		}
	}
	return max(min(common-b.used, common/busy-a.held), floor-a.held), min(a.spare, b.limit/8/busy)
}

// Full reports whether Reserve would wait.
func (a *Account) Full() bool {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	return a.offer(0) == 0 || slices.ContainsFunc(a.budget.fills, func(c *claim) bool { return c.account == a })
}

// offer returns the most that a fill may have now, which is 0 if it must wait.
func (a *Account) offer(least int64) int64 {
	least = max(least, leastGrant)
	if n := a.grantable(); n >= least {
		return n
	}
	// An account that holds nothing has nothing of its own to wait for. It starts with less.
	b := a.budget
	least = min(least, max(b.limit/16, leastGrant))
	if a.held <= a.spare && (b.used == a.held || b.used+least <= b.limit || b.heldBySmall()+least <= b.limit/8) {
		return least
	}
	return 0
}

// heldBySmall sums the accounts that hold an eighth of the budget at most.
func (b *Budget) heldBySmall() (n int64) {
	for _, a := range b.accounts {
		if a.held <= b.limit/8 {
			n += a.held
		}
	}
	return n
}

func (a *Account) grantable() int64 {
	room, credit := a.room()
	return room + credit
}

// Reserve waits for least bytes of room, and takes as much as is wanted of the room that there is.
// An account that holds nothing may get less than least. It calls waits before it waits.
func (a *Account) Reserve(ctx context.Context, least, want int64, waits func()) (int64, error) {
	return a.await(ctx, &a.budget.fills, least, want, waits)
}

// ReserveWhole takes n bytes in one step, ahead of any Reserve, and returns once they fit. More
// than the budget fits when the others are down to what they are always granted.
func (a *Account) ReserveWhole(ctx context.Context, n int64) error {
	_, err := a.await(ctx, &a.budget.wholes, n, n, func() {})
	return err
}

func (a *Account) await(ctx context.Context, queue *[]*claim, least, want int64, waits func()) (int64, error) {
	b, c := a.budget, &claim{account: a, least: least, want: want, granted: make(chan struct{})}
	b.mu.Lock()
	*queue = append(*queue, c)
	a.waiting++
	b.serve()
	b.mu.Unlock()
	select {
	case <-c.granted:
		return c.booked, nil
	default:
		waits()
	}
	select {
	case <-c.granted:
		return c.booked, nil
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(*queue, c); i >= 0 {
		*queue = slices.Delete(*queue, i, i+1)
		a.waiting--
	}
	a.add(-c.booked)
	b.serve()
	return 0, ctx.Err()
}

// serve grants all the claims that fit.
func (b *Budget) serve() {
	for len(b.wholes) > 0 {
		c := b.wholes[0]
		if c.book(c.want); b.used > b.limit && b.used-c.want > b.limit/4 {
			break
		}
		c.grant()
		b.wholes = slices.Delete(b.wholes, 0, 1)
	}
	b.fills = slices.DeleteFunc(b.fills, func(c *claim) bool {
		offer := c.account.offer(c.least)
		if offer == 0 {
			return false
		}
		c.book(min(c.want, offer))
		c.grant()
		return true
	})
}

func (c *claim) book(n int64) {
	c.account.add(n - c.booked)
	c.booked = n
}

func (c *claim) grant() {
	c.account.waiting--
	close(c.granted)
}
