package metrics

import (
	"cmp"
	"maps"
	"strings"
	"time"
	"unicode"

	"millrace/connectors/fault"
)

const (
	// problemExpiry is how long a problem must have been gone before it is logged again.
	problemExpiry = time.Minute
	// maxProblemKey is how many bytes of their text tell two problems apart.
	maxProblemKey = 150
)

// Problem says why a partition, a task or a connector does not load. The zero value means that there is none.
type Problem struct {
	Text string `json:"text,omitempty"`
	// Public is Text without anything that may quote a record.
	Public string `json:"public,omitempty"`
	// Failed is set if the problem needs an operator.
	Failed bool `json:"failed,omitempty"`
	// Wait is set if the problem is a long wait, and not an error that an attempt has ended with.
	Wait Cause `json:"wait,omitempty"`
}

// Cause returns "" if there is no problem.
func (p Problem) Cause() Cause {
	if p.Text == "" {
		return ""
	}
	return cmp.Or(p.Wait, CauseError)
}

// And adds the text of another problem, which may be none, as a further line.
func (p Problem) And(other Problem) Problem {
	p.Text = strings.TrimSpace(p.Text + "\n" + other.Text)
	p.Public = strings.TrimSpace(p.Public + "\n" + other.Public)
	return p
}

// ProblemOf describes an error, which may be nil. redact removes secrets from its text.
func ProblemOf(err error, redact func(string) string) Problem {
	if err == nil {
		return Problem{}
	}
	return Problem{
		Text:   redact(err.Error()),
		Public: redact(fault.Public(err)),
		Failed: fault.KindOf(err) != fault.Transient,
	}
}

// Worse returns the more serious of two problems, or p if they are equally serious.
func (p Problem) Worse(other Problem) Problem {
	if !p.Failed && (other.Failed || other.Cause().Severity() > p.Cause().Severity()) {
		return other
	}
	return p
}

// Shown returns the problem as a caller of the API may see it.
func (p Problem) Shown(withPayload bool) Problem {
	return Problem{Text: ShownText(p.Text, p.Public, withPayload), Failed: p.Failed, Wait: p.Wait}
}

// ShownText chooses between the two forms of an error's text. Workers send each other both. A caller of the
// API gets the whole text if it may see the contents of records, and otherwise the public one. A text without
// a public form, as an older worker sends it, is withheld entirely.
func ShownText(whole, public string, withPayload bool) string {
	if withPayload || whole == "" {
		return whole
	}
	return cmp.Or(public, fault.Withheld)
}

// LogProblem records a problem as an event once, however often it recurs.
func (m *Metrics) LogProblem(problem Problem) {
	isNew := m.noteProblem(problemKey(problem))
	switch {
	case !isNew || problem.Text == "":
	case problem.Wait.IsExpected():
		m.LogEvent(EventState, problem.Public)
	default:
		m.record(Event{Kind: EventError, Message: problem.Text, Public: problem.Public})
	}
}

// problemKey is the same for problems that differ only in numbers, such as ports and offsets, unless they
// need an operator.
func problemKey(problem Problem) string {
	key := problem.Text
	if !problem.Failed {
		key = strings.Join(strings.FieldsFunc(key, unicode.IsDigit), "")
	}
	return key[:min(len(key), maxProblemKey)]
}

// noteProblem remembers that a problem has occurred, and reports whether it is new. While maxEvents problems
// are remembered, none counts as new, so that they cannot flood the log.
func (m *Metrics) noteProblem(key string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.problemSeen, func(_ string, last time.Time) bool { return time.Since(last) > problemExpiry })
	_, known := m.problemSeen[key]
	if !known && len(m.problemSeen) >= maxEvents {
		return false
	}
	m.problemSeen[key] = time.Now()
	return !known
}
