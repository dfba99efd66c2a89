package task

import (
	"errors"

	"millrace/connectors/panics"
	"millrace/worker/budget"
)

// retryNow marks an error that needs no operator and is not reported, because the next attempt will differ.
type retryNow struct{ error }

func (r retryNow) Unwrap() error { return r.error }

func isRetryNow(err error) bool {
	_, ok := errors.AsType[retryNow](err)
	return ok
}

// errSchemaChanged means that a table changed after rows were decoded for it.
var errSchemaChanged = retryNow{errors.New("a table has changed")}

// blockedError is the error of a batch in which records were found that block their own partitions. Those
// partitions report it themselves, and the others go on at once.
type blockedError struct{ error }

func (b blockedError) Unwrap() error { return b.error }

// worseError returns the error to report: the first, unless that is nil or a retryNow.
func worseError(first, second error) error {
	if first == nil || (second != nil && isRetryNow(first)) {
		return second
	}
	return first
}

// isTooLarge reports whether something needs more memory than the worker can ever give it.
func isTooLarge(err error) bool {
	_, ok := errors.AsType[*budget.TooLargeError](err)
	return ok
}

// isFinal reports whether decoding a record again would be costly or harmful, and end in the same way.
func isFinal(cause error) bool { return panics.Is(cause) || isTooLarge(cause) }
