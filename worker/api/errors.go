// Package api defines the requests, replies and errors of the REST API and of the calls between workers.
//
// The routes, the client and the services behind the routes all use these types, so this package imports
// none of them. The JSON names are released, and workers of two releases call each other during a rolling
// upgrade, so a tag stays as it is even when its field is renamed.
package api

import "fmt"

// Error says why a request cannot be carried out. The REST API turns its Reason into an HTTP status.
type Error struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

// Reason classifies an Error by what the caller should do about it.
type Reason string

// The reasons for an Error.
const (
	Invalid  Reason = "invalid"
	NotFound Reason = "not-found"
	Conflict Reason = "conflict"
	// Unavailable requests may succeed when a server or a worker is back.
	Unavailable Reason = "unavailable"
	// Busy requests did nothing, and may be repeated in a moment.
	Busy Reason = "busy"
	// TooLarge requests are over a limit on size.
	TooLarge Reason = "too-large"
	// Late requests are over a limit on time.
	Late Reason = "late"
)

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error with a formatted message.
func Errorf(reason Reason, format string, args ...any) error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// NoConnector returns the error for a name that no connector has.
func NoConnector(name string) error { return Errorf(NotFound, "Connector %s not found", name) }

// HTTPError is the body of every failed reply, in the form that Kafka Connect uses.
type HTTPError struct {
	// Code repeats the reply's HTTP status.
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

// NewHTTPError returns an error that is answered with the given HTTP status.
func NewHTTPError(code int, message string) *HTTPError {
	return &HTTPError{Code: code, Message: message}
}

func (e *HTTPError) Error() string { return e.Message }
