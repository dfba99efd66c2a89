// Package budget shares one worker's memory among its tasks and requests.
//
// A Budget only counts bytes; it allocates nothing. Each task has an Account, and reserves memory
// there before it fetches. Work that cannot know its size in advance gets a Reservation or an
// Allowance. An HTTP request takes a Loan from the Share for its kind of request.
//
// Work never waits for memory while it holds some, because that could deadlock. It takes more if
// some is free. Otherwise it stops, gives all back, and starts again with a larger Reservation.
package budget

import (
	"slices"
	"sync"
)

// Budget is a number of bytes. An eighth of it is split evenly and guaranteed to each account, so
// a task whose ClickHouse hangs cannot starve the others. The rest goes to those that ask, in even
// shares while several do.
type Budget struct {
	limit int64

	mu       sync.Mutex
	used     int64
	accounts []*Account
	// fetchWaiters are calls of Reserve, and wholeWaiters calls of ReserveWhole, the oldest first.
	// The bytes of the first of wholeWaiters already count as used, so that no fetch takes them.
	fetchWaiters, wholeWaiters []*waiter
}

// New returns a budget of limit bytes.
func New(limit int64) *Budget { return &Budget{limit: limit} }

// Limit returns the budget's size.
func (b *Budget) Limit() int64 { return b.limit }

// Used returns the bytes that are held.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// guaranteed returns the part of the budget that is split evenly among the accounts.
func (b *Budget) guaranteed() int64 { return b.limit / 8 }

// heldBySmallAccounts sums the accounts that each hold an eighth of the budget at most.
func (b *Budget) heldBySmallAccounts() (n int64) {
	for _, a := range b.accounts {
		if a.held <= b.guaranteed() {
			n += a.held
		}
	}
	return n
}

// Account is one task's part of a budget. The budget's lock guards it.
type Account struct {
	budget *Budget
	held   int64
	// spare is the part of held that is in empty buffers, ready for the rows of further fetches.
	spare int64
	// waiting counts the account's calls that wait for memory.
	waiting int
	closed  bool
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

// Close gives back all that the account holds. Later calls of Add are ignored, so nothing is given back twice.
func (a *Account) Close() {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accounts = slices.DeleteFunc(b.accounts, func(o *Account) bool { return o == a })
	a.add(-a.held)
	a.closed = true
	b.grantWaiters()
}

// Add counts memory that is in use already, or gives it back if n is negative. It never waits.
func (a *Account) Add(n int64) {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.add(n)
	if n < 0 {
		a.budget.grantWaiters()
	}
}

func (a *Account) add(n int64) {
	if a.closed {
		return
	}
	a.held += n
	a.budget.used += n
}

// Spare marks n more of the bytes held as empty buffers for further fetches, or fewer if n is negative.
// They count as room, or a full account would have to free them only to allocate them again.
func (a *Account) Spare(n int64) {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.spare += n
	if n > 0 {
		a.budget.grantWaiters()
	}
}

// minSpareToFree is the size up to which an account may keep its spare buffers, if nobody else needs the memory.
const minSpareToFree = 32 << 20

// ShouldFreeSpare reports whether the account should free spare buffers. That is so if others wait for memory,
// or if the account is over its share and has more spare bytes than one batch gives back.
func (a *Account) ShouldFreeSpare() bool {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	room, _ := a.room()
	share := room + a.held
	keepsTooMuch := room < 0 && a.spare > min(max(b.limit/4, minSpareToFree), share)
	ofOtherAccount := func(w *waiter) bool { return w.account != a }
	return keepsTooMuch || len(b.wholeWaiters) > 0 || slices.ContainsFunc(b.fetchWaiters, ofOtherAccount)
}

// room returns how much more the account may hold, which is negative if it is over its share.
// A fetch may have spareCredit beyond that, because its rows will go into the spare buffers.
func (a *Account) room() (room, spareCredit int64) {
	b := a.budget
	guaranteed := b.guaranteed() / int64(len(b.accounts))
	common := b.limit - b.guaranteed()
	// The common part is split among this account and those that use it or wait for it.
	competing := int64(1)
	for _, o := range b.accounts {
		if o != a && (o.held > guaranteed || o.waiting > 0) {
			competing++
		}
	}
	commonRoom := min(common-b.used, common/competing-a.held)
	return max(commonRoom, guaranteed-a.held), min(a.spare, b.guaranteed()/competing)
}
