package format

import (
	"errors"
	"fmt"

	"millrace/connectors/fault"
)

// A mismatch is a record that is not in the framing, or not of the schema, that the config names. Either the record
// or the config is wrong. Once another record of the topic has been decoded, the format is confirmed, and a mismatch
// is a bad record. Until then it fails the task, or a wrong config would make a dead letter of every record.
type mismatch struct{ error }

func (m mismatch) Unwrap() error { return m.error }

// Mismatchf returns the bad-record error for a record that does not match the framing or the schema.
func Mismatchf(text string, args ...any) error {
	return &fault.Error{Kind: fault.BadRecord, Err: mismatch{fmt.Errorf(text, args...)}}
}

// IsMismatch reports whether err is a bad record from Mismatchf.
func IsMismatch(err error) bool {
	_, ok := errors.AsType[mismatch](err)
	return ok && fault.KindOf(err) == fault.BadRecord
}

// UnconfirmedError is the cause of the setup fault for a mismatch in a topic whose format is not confirmed yet.
type UnconfirmedError struct {
	// Bad is the record's own error.
	Bad error
}

func (e *UnconfirmedError) Error() string { return "no record of the topic has fitted the format yet" }

// AsConfirmed returns what err would be if the topic's format were confirmed.
func AsConfirmed(err error) error {
	if unconfirmed, ok := errors.AsType[*UnconfirmedError](err); ok {
		return unconfirmed.Bad
	}
	return err
}
