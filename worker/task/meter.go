package task

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/hashicorp/go-hclog"

	"millrace/connectors/column"
)

const (
	// keptEvents bounds the batches that a meter remembers, and also its other events.
	keptEvents = 100
	// maxIgnored bounds the names of ignored fields.
	maxIgnored = 200
	// troubleMemory is how long a trouble must be gone before it is logged again.
	troubleMemory = time.Minute
)

// EventKind sorts a connector's events.
type EventKind string

// The kinds of events.
const (
	EventBatch EventKind = "batch"
	EventError EventKind = "error"
	EventMove  EventKind = "move"
	EventOrder EventKind = "order"
	EventState EventKind = "state"
)

// Event is one line of a connector's log.
type Event struct {
	Time    time.Time `json:"time"`
	Kind    EventKind `json:"kind"`
	Message string    `json:"message"`
	// Public is an error's Message without what may quote a message. No other event quotes one.
	Public string `json:"public,omitempty"`
}

// Counts add up what a connector has done on one worker.
type Counts struct {
	Rows        int64 `json:"rows"`
	Bytes       int64 `json:"bytes"`
	Blocks      int64 `json:"blocks"`
	Batches     int64 `json:"batches"`
	Retries     int64 `json:"retries"`
	DeadLetters int64 `json:"dead_letters"`
	Filtered    int64 `json:"filtered"`
	Blank       int64 `json:"blank"`
	// Overflows counts the values that column.NAME.overflow clamped or took for null.
	Overflows int64 `json:"overflows"`
	// Skipped counts the offsets of accepted gaps.
	Skipped int64 `json:"skipped"`
	// Moves counts the partitions that were claimed.
	Moves         int64          `json:"moves"`
	InsertSeconds float64        `json:"insert_seconds"`
	Ignored       map[string]int `json:"ignored_fields,omitempty"`
}

// Add takes in the counts of another worker.
func (c *Counts) Add(o Counts) {
	*c = Counts{
		c.Rows + o.Rows, c.Bytes + o.Bytes, c.Blocks + o.Blocks, c.Batches + o.Batches, c.Retries + o.Retries,
		c.DeadLetters + o.DeadLetters, c.Filtered + o.Filtered, c.Blank + o.Blank, c.Overflows + o.Overflows, c.Skipped + o.Skipped,
		c.Moves + o.Moves, c.InsertSeconds + o.InsertSeconds, addIgnored(c.Ignored, o.Ignored),
	}
}

func addIgnored(sum, more map[string]int) map[string]int {
	for name, n := range more {
		if sum == nil {
			sum = map[string]int{}
		}
		if _, known := sum[name]; known || len(sum) < maxIgnored {
			sum[name] += n
		}
	}
	return sum
}

// Metrics keeps one connector's counts and recent events on one worker. It outlives tasks.
type Metrics struct {
	log hclog.Logger

	mu              sync.Mutex
	counts          Counts
	histograms      Histograms
	rows            window
	batches, others []Event
	// troubles says when each was last noted.
	troubles map[string]time.Time
}

// NewMetrics returns a meter that also logs every event but batches.
func NewMetrics(log hclog.Logger) *Metrics {
	return &Metrics{log: log, histograms: newHistograms(), troubles: map[string]time.Time{}}
}

// Counts returns a copy of the counts.
func (m *Metrics) Counts() (counts Counts) {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts.Add(m.counts)
	return counts
}

// Flow returns the rows a second, lately, and the histograms.
func (m *Metrics) Flow() (float64, Histograms) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.rows.rate(time.Now()), m.histograms
}

// Events returns the recent events.
func (m *Metrics) Events() []Event {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Concat(m.batches, m.others)
}

// LogEvent records an event.
func (m *Metrics) LogEvent(kind EventKind, message string) {
	m.record(Event{Kind: kind, Message: message})
}

func (m *Metrics) record(event Event) {
	event.Time = time.Now().UTC()
	m.mu.Lock()
	defer m.mu.Unlock()
	level, events := hclog.Info, &m.others
	switch event.Kind { //nolint:exhaustive // the others are plain information
	case EventBatch:
		level, events = hclog.Debug, &m.batches
	case EventError:
		level = hclog.Warn
	}
	// More people read logs than are admins. As a quoted value, users' text cannot forge a line.
	m.log.Log(level, string(event.Kind), "detail", hclog.Quote(event.Shown(false).Message))
	*events = append((*events)[max(len(*events)-keptEvents+1, 0):], event)
}

// LogProblem records a trouble once, however often it recurs. Troubles that differ only in numbers, such
// as ports and offsets, count as one, unless they need an operator.
func (m *Metrics) LogProblem(trouble Problem) {
	key := trouble.Text
	if !trouble.Failed {
		key = strings.Join(strings.FieldsFunc(key, unicode.IsDigit), "")
	}
	key = key[:min(len(key), 150)]
	m.mu.Lock()
	maps.DeleteFunc(m.troubles, func(_ string, last time.Time) bool { return time.Since(last) > troubleMemory })
	_, known := m.troubles[key]
	known = known || len(m.troubles) >= keptEvents
	if _, kept := m.troubles[key]; kept || !known {
		m.troubles[key] = time.Now()
	}
	m.mu.Unlock()
	if !known && trouble.Text != "" {
		m.record(Event{Kind: EventError, Message: trouble.Text, Public: trouble.Public})
	}
}

func (m *Metrics) add(counts Counts) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.Add(counts)
}

func (m *Metrics) retried() { m.add(Counts{Retries: 1}) }

// DeadLettered counts dead letters that Kafka has acknowledged.
func (m *Metrics) DeadLettered(n int) { m.add(Counts{DeadLetters: int64(n)}) }

func (m *Metrics) inserted(body column.Body, took time.Duration) {
	counts := Counts{Rows: int64(body.Rows), Bytes: int64(body.Size()), Blocks: 1, InsertSeconds: took.Seconds()}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.Add(counts)
	m.rows.add(time.Now(), counts.Rows)
	m.histograms.InsertSeconds = m.histograms.InsertSeconds.with(took.Seconds())
}

func (m *Metrics) committed(task int, b *batch, took time.Duration) {
	m.add(Counts{
		Batches: 1, Filtered: int64(b.tally.Filtered), Blank: int64(b.tally.Blank),
		Overflows: int64(b.tally.Overflows), Ignored: b.tally.Ignored,
	})
	m.mu.Lock()
	m.histograms.BatchRows = m.histograms.BatchRows.with(float64(b.rows))
	m.mu.Unlock()
	m.LogEvent(EventBatch, fmt.Sprintf("task %d committed batch %s: %d rows of %d partitions in %s",
		task, b.ID, b.rows, len(b.Ranges), took.Round(time.Millisecond)))
}

func (m *Metrics) moved(task, claimed, parked int) {
	m.add(Counts{Moves: int64(claimed)})
	m.LogEvent(EventMove, fmt.Sprintf("task %d took %d partitions and gave up %d", task, claimed, parked))
}

func (m *Metrics) skipped(offsets int64, message string) {
	m.add(Counts{Skipped: offsets})
	m.LogEvent(EventOrder, message)
}
