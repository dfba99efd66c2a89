package decode

import (
	"errors"

	"millrace/connectors/fault"
	"millrace/internal/topic"
)

var (
	// errMarkedEarlier stands in for the reason why a record was marked bad, which the journal does not keep.
	errMarkedEarlier = fault.Badf("ClickHouse refused the record, or an operator skipped it, before its task restarted")
	errFitsLater     = errors.New("a record does not fit the format, but a later one does, so it is read again")
)

// UnskippableError marks an error that making the record a dead letter would not fix: either the record is not
// at fault, or some of its rows may have landed.
type UnskippableError struct{ error }

// Unskippable wraps an error in an UnskippableError.
func Unskippable(err error) error { return UnskippableError{err} }

func (e UnskippableError) Unwrap() error { return e.error }

// MemoryError says that the memory ran out at one record.
type MemoryError struct {
	error
	Offset int64
	// Size is the record's size, or -1 if the memory ran out before the record could be read.
	Size int
	// First is set if the record is the first of its chunk, so that earlier ones cannot have used up the memory.
	First bool
}

// OutOfMemoryBefore describes a lack of memory that kept a chunk's first record from being read at all.
func OutOfMemoryBefore(offset int64, cause error) *MemoryError {
	return &MemoryError{error: cause, Offset: offset, Size: -1, First: true}
}

func (e *MemoryError) Unwrap() error { return e.error }

// PanicError is a panic while one record was decoded or encoded. That is a bug in Millrace and not a bad record,
// so errors.tolerance does not make the record a dead letter.
type PanicError struct {
	error
	Partition topic.Partition
	Offset    int64
	cause     error
}

func panicAt(p topic.Partition, offset int64, cause error) PanicError {
	err := fault.Skippablef("%s offset %d met %w. The partition waits here: skip the record, or upgrade", p, offset, cause)
	return PanicError{error: err, Partition: p, Offset: offset, cause: cause}
}

func (e PanicError) Unwrap() error { return e.error }

// InSentBatch returns the error to report instead if rows of the record may have landed.
func (e PanicError) InSentBatch() error {
	return fault.Setupf("%s offset %d met %w. "+
		"Its batch may have landed, so the record cannot be skipped: upgrade, or resolve the batch",
		e.Partition, e.Offset, e.cause)
}
