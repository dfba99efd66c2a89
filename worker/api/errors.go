package api

import "fmt"

// Error says why a request cannot be carried out.
type Error struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

// Reason sorts refusals by what the caller should do.
type Reason string

// The reasons for a refusal.
const (
	Invalid  Reason = "invalid"
	NotFound Reason = "not-found"
	Conflict Reason = "conflict"
	// Unavailable requests may succeed when a server or a worker is back.
	Unavailable Reason = "unavailable"
	// Busy requests did nothing, and may be repeated in a moment.
	Busy Reason = "busy"
	// TooLarge and Late requests are past a limit on size or on time.
	TooLarge Reason = "too-large"
	Late     Reason = "late"
)

func (r *Error) Error() string { return r.Message }

// Errorf returns a Refusal.
func Errorf(reason Reason, format string, args ...any) error {
	return &Error{reason, fmt.Sprintf(format, args...)}
}

// NoConnector refuses a name that no connector has.
func NoConnector(name string) error { return Errorf(NotFound, "Connector %s not found", name) }
