// Package panics turns a panic in the handling of records into an error, so that it does not end the worker.
package panics

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/hashicorp/go-hclog"
)

// Error is a panic that was recovered. It is Millrace's fault, never a record's.
type Error struct{ what string }

func (e *Error) Error() string {
	return "a bug in Millrace (a panic: " + e.what + "); please report it, with the stack from the worker's log"
}

// Is reports whether err comes from a panic.
func Is(err error) bool {
	_, ok := errors.AsType[*Error](err)
	return ok
}

// Guard runs work, and returns its error or an *Error. It logs a panic's stack to the default logger.
func Guard(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			what := Describe(value)
			hclog.Default().Error("recovered from a panic", "panic", what, "stack", Stack())
			err = &Error{what}
		}
	}()
	return work()
}

// Describe returns text for a panic's value. It gives the full text only for the runtime's own errors, since any other
// value may quote a message.
func Describe(value any) string {
	if err, ok := value.(runtime.Error); ok {
		return err.Error()
	}
	return fmt.Sprintf("a value of type %T", value)
}

// Stack returns the goroutine's stack without the values of arguments, which may be bytes of a message.
func Stack() string {
	var stack strings.Builder
	for line := range strings.Lines(string(debug.Stack())) {
		if at := strings.LastIndexByte(line, '('); at > 0 && strings.HasSuffix(line, ")\n") {
			line = line[:at] + "\n"
		}
		stack.WriteString(line)
	}
	return stack.String()
}
