package connectors

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/fault"
)

// Problem is one thing that is wrong with a config.
type Problem struct {
	Key     string `json:"key"`
	Message string `json:"message"`
}

// Problems lists all that is wrong with a config.
type Problems []Problem

// Add adds an error under a key, unless the error is nil.
func (ps *Problems) Add(key string, err error) {
	if err != nil {
		*ps = append(*ps, Problem{Key: key, Message: err.Error()})
	}
}

// AddKeyed adds a *fault.KeyError under its key, and any other error under fallbackKey.
func (ps *Problems) AddKeyed(fallbackKey string, err error) {
	if keyed, ok := errors.AsType[*fault.KeyError](err); ok {
		ps.Add(keyed.Key, keyed.Err)
		return
	}
	ps.Add(fallbackKey, err)
}

// HasUnder reports whether there is a problem with any key that starts with a prefix.
func (ps Problems) HasUnder(prefix string) bool {
	return slices.ContainsFunc(ps, func(p Problem) bool { return strings.HasPrefix(p.Key, prefix) })
}

// Error gives the count and then one problem a line, as Kafka Connect does.
func (ps Problems) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Connector configuration is invalid and contains the following %d error(s):", len(ps))
	for _, p := range ps {
		fmt.Fprintf(&b, "\n%s: %s", p.Key, p.Message)
	}
	return b.String()
}

// Err returns the problems as a setup fault, or nil if there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return &fault.Error{Kind: fault.Setup, Err: ps}
}

// forUser returns the problems under the keys that the user wrote, and with secrets removed from their messages.
func (c *Config) forUser(problems Problems) (reported Problems) {
	for _, p := range problems {
		if origin := c.origin[p.Key]; origin != "" && origin != p.Key {
			// If the user's key was refused itself, a problem with its translation says nothing new.
			if slices.ContainsFunc(problems, func(other Problem) bool { return other.Key == origin }) {
				continue
			}
			p = Problem{Key: origin, Message: "as " + p.Key + ": " + p.Message}
		}
		p.Message = c.Redact(p.Message)
		reported = append(reported, p)
	}
	return reported
}
