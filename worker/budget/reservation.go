package budget

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"millrace/connectors/memory"
)

// Allowance is a memory.Source that lets each job take a limited number of bytes from an account, without waiting.
type Allowance struct {
	Account *Account
	// MaxBytes is the limit for one job.
	MaxBytes int64
}

// Take implements memory.Source.
func (a Allowance) Take(taken, n int64) error {
	if taken+n > a.MaxBytes || !a.Account.tryAdd(n) {
		return &memory.ShortError{Need: taken + n}
	}
	return nil
}

// Give implements memory.Source.
func (a Allowance) Give(n int64) { a.Account.Add(-n) }

// tryAdd counts n bytes for work that is under way, if there is room. Such work may pass the limit by
// a quarter, since stopping it wastes what it has done. Accounts that hold little always have that
// quarter, whatever the others hold.
func (a *Account) tryAdd(n int64) bool {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	quarter := b.limit / 4
	fitsBudget := b.used+n <= b.limit+quarter
	if !fitsBudget && (a.held+n > quarter || b.heldBySmallAccounts()+n > quarter) {
		return false
	}
	a.add(n)
	return true
}

// Reservation is a memory.Source of bytes that were waited for. It grows while there is room.
type Reservation struct {
	account  *Account
	maxBytes int64
	// oneFetch limits scans to one fetch at a time.
	oneFetch bool

	mu sync.Mutex
	// size is what the account holds for the reservation, and used the part of it that the work has taken.
	size, used int64
}

// TooLargeError says that work needs more memory than this worker can ever give it.
type TooLargeError struct {
	// Cause is the work's own last error.
	Cause       error
	need, limit int64
}

func (e *TooLargeError) Error() string {
	// The work stopped at the limit, so what it needs in all is not known.
	minimum := totalFor(e.need)
	likely := int64(512 << 20)
	for likely < minimum*3/2 {
		likely *= 2
	}
	return fmt.Sprintf("needs more than the %d MiB of memory that this worker can give it. "+
		"That takes a --memory of at least %dMiB, and %dMiB should be enough", e.limit>>20, minimum>>20, likely>>20)
}

// Run waits for firstBytes, and runs work with them. While that returns a *memory.ShortError, it runs
// it again with more, up to maxBytes, and then returns a *TooLargeError. Unless there is an error,
// the caller must release the reservation.
func (a *Account) Run(
	ctx context.Context, firstBytes, maxBytes int64, work func(*Reservation) error,
) (*Reservation, error) {
	size := min(firstBytes, maxBytes)
	for isRetry := false; ; isRetry = true {
		if err := a.ReserveWhole(ctx, size); err != nil {
			return nil, err
		}
		r := &Reservation{account: a, maxBytes: maxBytes, size: size, oneFetch: isRetry}
		err := work(r)
		if err == nil {
			return r, nil
		}
		size = r.Size()
		r.Release()
		short, ok := errors.AsType[*memory.ShortError](err)
		switch {
		case !ok:
			return nil, err
		case r.oneFetch && (short.Need > maxBytes || size == maxBytes):
			// With several fetches at a time, the work may have needed more than it does with one.
			return nil, &TooLargeError{Cause: err, need: max(short.Need, maxBytes), limit: maxBytes}
		}
		size = min(max(2*size, short.Need*3/2), maxBytes)
	}
}

// Take implements memory.Source.
func (r *Reservation) Take(_, n int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	need := r.used + n
	if need > r.size && (need > r.maxBytes || !r.account.tryAdd(need-r.size)) {
		return &memory.ShortError{Need: need}
	}
	r.used = need
	r.size = max(r.size, need)
	return nil
}

// Give implements memory.Source.
func (r *Reservation) Give(n int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.used -= n
}

// MaxBytes returns the bytes to which the reservation can grow.
func (r *Reservation) MaxBytes() int64 { return r.maxBytes }

// Used returns the bytes that have been taken.
func (r *Reservation) Used() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.used
}

// Size returns the bytes that the account holds for the reservation.
func (r *Reservation) Size() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.size
}

// Release gives all back.
func (r *Reservation) Release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.account.Add(-r.size)
	r.size = 0
}
