package client

import (
	"errors"
	"fmt"

	"millrace/worker/api"
)

// NoAnswerError means that a request got no reply.
type NoAnswerError struct {
	URL string
	Err error
}

func (e *NoAnswerError) Error() string { return fmt.Sprintf("no answer from %s (%v)", e.URL, e.Err) }
func (e *NoAnswerError) Unwrap() error { return e.Err }

// NotWorkerError means that a request failed with a reply that no worker gives, such as a proxy's error page.
type NotWorkerError struct {
	URL  string
	Code int
	// Status is the code with its text, such as "502 Bad Gateway".
	Status string
}

func (e *NotWorkerError) Error() string {
	return fmt.Sprintf("%s answers %s, and not as a worker does", e.URL, e.Status)
}

// BadBodyError means that a reply has a successful status, but its body cannot be decoded.
type BadBodyError struct {
	URL string
	Err error
}

func (e *BadBodyError) Error() string {
	return fmt.Sprintf("the reply from %s is cut short or not a worker's (%v)", e.URL, e.Err)
}

func (e *BadBodyError) Unwrap() error { return e.Err }

// InterruptedError means that the reply to an audit ended before its final report.
type InterruptedError struct{ Err error }

func (e *InterruptedError) Error() string { return fmt.Sprintf("the audit broke off (%v)", e.Err) }
func (e *InterruptedError) Unwrap() error { return e.Err }

// HasStatus reports whether an error is a worker's reply with the given HTTP status.
func HasStatus(err error, code int) bool {
	httpErr, ok := errors.AsType[*api.HTTPError](err)
	return ok && httpErr.Code == code
}
