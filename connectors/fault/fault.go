// Package fault sorts errors into the three kinds that decide what a task does next, and keeps the
// contents of messages apart from the rest of an error's text.
package fault

import (
	"errors"
	"fmt"
)

// Kind says who can mend an error.
type Kind int

const (
	// Transient faults mend themselves: a timeout, a broker that is down. An error that nobody
	// classified is passing, because retrying is the one reaction that cannot lose a record.
	Transient Kind = iota
	// Setup faults need an operator: a missing table, a wrong password.
	Setup
	// BadRecord faults belong to one record. They alone may become dead letters.
	BadRecord
)

// Error is an error with its kind.
type Error struct {
	Kind Kind
	// Table and Column say where a bad record was headed, when that is known.
	Table, Column string
	// Skippable marks a setup fault that one record brought about. No tolerance makes that record a
	// dead letter, but an operator may skip it.
	Skippable bool
	Err       error
}

func (e *Error) Error() string {
	if e.Column == "" {
		return e.Err.Error()
	}
	return fmt.Sprintf("column %q: %v", e.Column, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// KindOf returns the kind of the outermost Error in err's chain.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return Transient
}

// Setupf returns a setup fault. Its text names the cause and the next step.
func Setupf(format string, args ...any) error {
	return &Error{Kind: Setup, Err: Errorf(format, args...)}
}

// Skippablef returns a setup fault that one record brought about.
func Skippablef(format string, args ...any) error {
	return &Error{Kind: Setup, Skippable: true, Err: Errorf(format, args...)}
}

// OfRecord reports whether err is about one record, so that loading could go on without that record.
func OfRecord(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && (e.Kind == BadRecord || e.Skippable)
}

// Badf returns the fault of one record.
func Badf(format string, args ...any) error {
	return &Error{Kind: BadRecord, Err: fmt.Errorf(format, args...)}
}
