package format

import (
	"errors"
	"fmt"

	"millrace/connectors/fault"
)

// misfit is the cause of a bad record that is not in the framing, or not of the schema, that the config names.
type misfit struct{ error }

func (m misfit) Unwrap() error { return m.error }

// Misfitf returns the fault of a record that does not fit the framing or the schema.
func Misfitf(text string, args ...any) error {
	return &fault.Error{Kind: fault.BadRecord, Err: misfit{fmt.Errorf(text, args...)}}
}

// IsMisfit reports whether err is a bad record from Misfitf.
func IsMisfit(err error) bool {
	_, ok := errors.AsType[misfit](err)
	return ok && fault.KindOf(err) == fault.BadRecord
}

// UnprovenError is the cause of the setup fault for a misfit in a topic of which no record has fitted
// yet. The same record is only bad once one has.
type UnprovenError struct {
	// Bad is the record's own fault.
	Bad error
}

func (e *UnprovenError) Error() string { return "no record of the topic has fitted the format yet" }

// AsProven returns what err would be if some record of the topic had fitted.
func AsProven(err error) error {
	if unproven, ok := errors.AsType[*UnprovenError](err); ok {
		return unproven.Bad
	}
	return err
}
