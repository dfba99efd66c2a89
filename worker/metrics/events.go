package metrics

import (
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
)

// maxEvents is how many batch events are kept, and also how many other events.
const maxEvents = 100

// EventKind says what an event is about.
type EventKind string

// The kinds of events. The API shows their values.
const (
	EventBatch EventKind = "batch"
	EventError EventKind = "error"
	EventMove  EventKind = "move"
	// EventCommand is something that an operator or the config asked for, such as a skip.
	EventCommand EventKind = "order"
	EventState   EventKind = "state"
)

// Event is one line of a connector's log.
type Event struct {
	Time    time.Time `json:"time"`
	Kind    EventKind `json:"kind"`
	Message string    `json:"message"`
	// Public is an error's Message without anything that may quote a record. No other kind of event quotes one.
	Public string `json:"public,omitempty"`
}

// Shown returns the event as a caller of the API may see it.
func (e Event) Shown(withPayload bool) Event {
	if e.Kind == EventError {
		e.Message = ShownText(e.Message, e.Public, withPayload)
	}
	e.Public = ""
	return e
}

// Events returns the recent events.
func (m *Metrics) Events() []Event {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Concat(m.batchEvents, m.otherEvents)
}

// LogEvent records an event.
func (m *Metrics) LogEvent(kind EventKind, message string) {
	m.record(Event{Kind: kind, Message: message})
}

func (m *Metrics) record(event Event) {
	event.Time = time.Now().UTC()
	m.mu.Lock()
	defer m.mu.Unlock()
	if event.Kind == EventBatch {
		m.batchEvents = appendRecent(m.batchEvents, event)
	} else {
		m.otherEvents = appendRecent(m.otherEvents, event)
	}
	// Not everyone who reads logs may see the contents of records, so the log gets the public text.
	// It is quoted, so that a newline in a user's text cannot forge a log line.
	m.log.Log(logLevel(event.Kind), string(event.Kind), "detail", hclog.Quote(event.Shown(false).Message))
}

// appendRecent appends an event, and drops the oldest beyond maxEvents.
func appendRecent(events []Event, event Event) []Event {
	dropped := max(len(events)+1-maxEvents, 0)
	return append(events[dropped:], event)
}

func logLevel(kind EventKind) hclog.Level {
	switch kind {
	case EventBatch:
		return hclog.Debug
	case EventError:
		return hclog.Warn
	default:
		return hclog.Info
	}
}
