package budget

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"millrace/connectors/memory"
)

const (
	// loanTimeout is how long a loan waits for tasks and other loans to give memory back.
	loanTimeout = time.Second
	// firstBufferBytes is the buffer that ReadAll starts with.
	firstBufferBytes = 16 << 10
)

// The errors of a Loan.
var (
	ErrFull     = errors.New("the memory budget is full")
	ErrTooLarge = errors.New("over the limit")
)

// Share is the part of a budget that requests of one kind may hold, so that they cannot starve the
// tasks. A request that needs more than all of it runs alone.
type Share struct {
	account  *Account
	maxBytes int64

	mu   sync.Mutex
	held int64
	// next is the loan that waits for the others to end, and wanted what it will hold then.
	next   *Loan
	wanted int64
	// changed is closed when a loan that waits should check again.
	changed chan struct{}
}

// Loan is what one request holds of a Share. It is for one goroutine.
type Loan struct {
	share *Share
	held  int64
}

// Share returns a share of up to maxBytes, for one kind of request.
func (b *Budget) Share(maxBytes int64) *Share {
	return &Share{account: b.Open(), maxBytes: maxBytes, changed: make(chan struct{})}
}

// Loan returns an empty loan.
func (s *Share) Loan() *Loan { return &Loan{share: s} }

// Grow adds n bytes to the loan, or returns ErrFull.
func (l *Loan) Grow(ctx context.Context, n int) error {
	ctx, cancel := context.WithTimeout(ctx, loanTimeout)
	defer cancel()
	if !l.book(ctx, int64(n)) {
		return ErrFull
	}
	if l.share.account.ReserveWhole(ctx, int64(n)) != nil {
		l.unbook(int64(n))
		return ErrFull
	}
	memory.MakeRoom(n)
	return nil
}

// book takes n bytes of the share. Of the loans that do not fit, the largest waits and no new one
// starts meanwhile, so that a stream of small requests cannot starve it.
func (l *Loan) book(ctx context.Context, n int64) bool {
	s := l.share
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if s.next == l {
			s.next, s.wanted = nil, 0
			s.wakeWaiters()
		}
	}()
	for {
		isAlone := s.held == l.held
		fits := s.held+n <= s.maxBytes || isAlone
		mustQueue := s.next != nil && s.next != l && l.held == 0
		switch {
		case fits && !mustQueue:
			s.held += n
			l.held += n
			return true
		case ctx.Err() != nil:
			return false
		case !fits && l.held+n > s.wanted:
			s.next, s.wanted = l, l.held+n
			s.wakeWaiters()
		case s.next != l && l.held > 0:
			// Waiting could deadlock, since s.next may need what this loan holds.
			return false
		}
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
}

func (s *Share) wakeWaiters() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (l *Loan) unbook(n int64) {
	s := l.share
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held -= n
	l.held -= n
	if s.next != nil {
		s.wakeWaiters()
	}
}

// Shrink gives n bytes back.
func (l *Loan) Shrink(n int) {
	l.share.account.Add(-int64(n))
	l.unbook(int64(n))
}

// Release gives all back.
func (l *Loan) Release() { l.Shrink(int(l.held)) }

// ReadAll reads up to limit bytes, or returns ErrTooLarge. The loan grows by the result's capacity,
// and only as bytes arrive, so that a sender who stalls holds little.
func (l *Loan) ReadAll(ctx context.Context, from io.Reader, limit int) ([]byte, error) {
	var data []byte
	for {
		if len(data) == cap(data) {
			size := max(4*len(data), firstBufferBytes)
			if size >= limit {
				// One byte more shows whether the input is over the limit.
				size = limit + 1
			}
			if err := l.Grow(ctx, size-len(data)); err != nil {
				return nil, err
			}
			data = append(make([]byte, 0, size), data...)
		}
		n, err := from.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		switch {
		case len(data) > limit:
			return nil, ErrTooLarge
		case err == io.EOF:
			return data, nil
		case err != nil:
			return nil, err
		}
	}
}
