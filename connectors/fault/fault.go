// Package fault sorts errors into the three kinds that decide what a task does next, and keeps the
// contents of messages apart from the rest of an error's text.
package fault

import (
	"errors"
	"fmt"
)

// Kind says what it takes to resolve an error.
type Kind int

const (
	// Transient faults go away by themselves, as a timeout or a broker's restart does. An error that was not classified
	// is transient, because retrying is the only reaction that cannot lose a record.
	Transient Kind = iota
	// Setup faults need an operator: a missing table, a wrong password.
	Setup
	// BadRecord faults are caused by one record. Only such a record may become a dead letter.
	BadRecord
)

// Error is an error with its kind.
type Error struct {
	Kind Kind
	// Table and Column say where a bad record was to be stored, if that is known.
	Table, Column string
	// Skippable marks a setup fault that one record caused. That record never becomes a dead letter by itself, whatever
	// errors the connector tolerates, but an operator may skip it.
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

// Setupf returns a setup fault. Its text should name the cause and the next step.
func Setupf(format string, args ...any) error {
	return &Error{Kind: Setup, Err: Errorf(format, args...)}
}

// Skippablef returns a setup fault that one record caused.
func Skippablef(format string, args ...any) error {
	return &Error{Kind: Setup, Skippable: true, Err: Errorf(format, args...)}
}

// OfRecord reports whether err is about one record, so that loading could go on without that record.
func OfRecord(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && (e.Kind == BadRecord || e.Skippable)
}

// Badf returns a BadRecord fault.
func Badf(format string, args ...any) error {
	return &Error{Kind: BadRecord, Err: fmt.Errorf(format, args...)}
}
