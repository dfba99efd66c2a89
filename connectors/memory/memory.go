// Package memory lets a fetch or a decoder count memory before it allocates it, and stop if it may not have more.
// Nothing here waits, so work that holds memory can never deadlock with other work that does.
package memory

import (
	"errors"
	"fmt"
)

// maxUnused is how much a Meter keeps of the memory that it has taken and freed, to save calls to its Source.
const maxUnused = 1 << 20

// Source hands out memory. It is safe for concurrent use.
type Source interface {
	// Take reserves n more bytes for work that has already taken some, or returns a *ShortError.
	Take(taken, n int64) error
	// Give returns bytes that were taken.
	Give(n int64)
}

// ShortError says that work stopped for lack of memory. It does not mean that the current record is bad: another
// attempt, or a larger worker, may well load it.
type ShortError struct {
	// Need is a lower bound on the memory that the work needs.
	Need int64
}

func (e *ShortError) Error() string {
	return fmt.Sprintf("the worker has no %d MiB of memory to spare", e.Need>>20+1)
}

// IsShort reports whether err comes from a lack of memory.
func IsShort(err error) bool {
	_, ok := errors.AsType[*ShortError](err)
	return ok
}

// Meter counts what one goroutine's work holds. A nil Meter, or one without a Source, allows anything.
type Meter struct {
	source Source
	// granted was reserved before the work began, and taken has been reserved from the source since.
	granted, taken int64
	// used is how much of those two is in use.
	used  int64
	short error
}

// NewMeter returns a meter for work that has already been granted a number of bytes, and takes more from a source.
func NewMeter(source Source, granted int64) Meter { return Meter{source: source, granted: granted} }

// Use counts n bytes that are about to be allocated, or returns a *ShortError.
func (m *Meter) Use(n int) error {
	if err := m.Hold(n); err != nil {
		return err
	}
	MakeRoom(n)
	return nil
}

// Hold is Use for bytes that have been allocated already.
func (m *Meter) Hold(n int) error {
	if m == nil || m.source == nil {
		return nil
	}
	if more := m.used + int64(n) - m.granted - m.taken; more > 0 {
		if err := m.source.Take(m.taken, more); err != nil {
			m.short = err
			return err
		}
		m.taken += more
	}
	m.used += int64(n)
	return nil
}

// Offer is Use for bytes that the work can do without. If it fails, Short does not report that.
func (m *Meter) Offer(n int) bool {
	earlier := m.short
	err := m.Use(n)
	m.short = earlier
	return err == nil
}

// Free counts n bytes as no longer in use.
func (m *Meter) Free(n int) {
	if m == nil || m.source == nil {
		return
	}
	m.used = max(m.used-int64(n), 0)
	if unused := min(m.taken, m.granted+m.taken-m.used); unused > maxUnused {
		m.taken -= unused
		m.source.Give(unused)
	}
}

// Suits reports whether a pooled buffer of n bytes is small enough for this work. One that is much larger than the
// grant would tie up memory that other work needs.
func (m *Meter) Suits(n int) bool {
	return m == nil || m.source == nil || int64(n) <= 4*m.granted+maxUnused/4
}

// Short returns the latest *ShortError since the last call, or nil. It lets the caller that can try again see the error
// even if code in between has wrapped or ignored it.
func (m *Meter) Short() error {
	err := m.short
	if err != nil {
		m.short = nil
	}
	return err
}

// Close gives back all that was taken. The meter then allows anything.
func (m *Meter) Close() {
	if m.taken > 0 {
		m.source.Give(m.taken)
	}
	*m = Meter{}
}
