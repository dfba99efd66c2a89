package fault

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Withheld replaces text that may quote a message.
const Withheld = "[the rest may quote a message; the API shows it to admins]"

// Payload is an error whose text may quote a message.
type Payload struct {
	// Safe is what may be shown to anyone, such as an error code. It may be empty.
	Safe string
	Err  error
}

func (p *Payload) Error() string { return p.Err.Error() }

func (p *Payload) Unwrap() error { return p.Err }

// formatted keeps an error's format and arguments, so that it can be formatted again without the payload.
type formatted struct {
	error
	format string
	args   []any
}

func (f *formatted) Unwrap() error { return f.error }

// Errorf is fmt.Errorf, except that Public keeps the text of the format even if an error among the arguments may quote
// a message.
func Errorf(format string, args ...any) error {
	return &formatted{error: fmt.Errorf(format, args...), format: format, args: args}
}

// Public returns an error's text without anything that may quote a message, which is each Payload and the cause of each
// bad record. It decides by the types in the error's chain, and never by their text. So if a plain fmt.Errorf wraps
// a payload, the text that it added is removed too.
func Public(err error) string {
	text, _ := withoutPayload(err)
	return text
}

func withoutPayload(err error) (text string, withheld bool) {
	switch e := err.(type) { //nolint:errorlint // each link of the chain is handled separately
	case *Payload:
		return strings.TrimSpace(e.Safe + " " + Withheld), true
	case *Error:
		if e.Kind == BadRecord {
			text, withheld = Withheld, true
		} else {
			text, withheld = withoutPayload(e.Err)
		}
		return (&Error{Column: e.Column, Err: errors.New(text)}).Error(), withheld
	case *formatted:
		return e.withoutPayload()
	}
	var texts []string
	for _, cause := range causes(err) {
		text, has := withoutPayload(cause)
		texts = append(texts, text)
		withheld = withheld || has
	}
	if withheld {
		return strings.Join(texts, "\n"), true
	}
	return err.Error(), false
}

func (f *formatted) withoutPayload() (text string, withheld bool) {
	args := slices.Clone(f.args)
	for i, arg := range args {
		if cause, ok := arg.(error); ok {
			text, has := withoutPayload(cause)
			args[i] = errors.New(text)
			withheld = withheld || has
		}
	}
	return fmt.Errorf(f.format, args...).Error(), withheld
}

func causes(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	if cause := errors.Unwrap(err); cause != nil {
		return []error{cause}
	}
	return nil
}
