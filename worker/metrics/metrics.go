// Package metrics records what a connector does on one worker: counters, histograms and rates, a log of
// recent events, and the problems that hold it up. It knows nothing of the batch protocol.
package metrics

import (
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"millrace/connectors/mapping"
)

// Metrics keeps one connector's counts and recent events on one worker. It outlives the connector's tasks,
// and is safe for concurrent use.
type Metrics struct {
	log        hclog.Logger
	histograms *Histograms

	mu      sync.Mutex
	counts  Counts
	rowRate windowedRate
	// lastInsert is when ClickHouse last acknowledged a block, or zero.
	lastInsert time.Time
	// Batch events have a list of their own, since they are so frequent that they would push out all others.
	batchEvents []Event
	otherEvents []Event
	// problemSeen says when each recent problem last occurred, by its problemKey.
	problemSeen map[string]time.Time
}

// New returns empty metrics. Each event is also written to log. Events about batches have the debug level.
func New(log hclog.Logger) *Metrics {
	return &Metrics{log: log, histograms: newHistograms(), problemSeen: map[string]time.Time{}}
}

// Counts returns a copy of the counts.
func (m *Metrics) Counts() Counts {
	m.mu.Lock()
	defer m.mu.Unlock()
	var counts Counts
	counts.Add(m.counts)
	return counts
}

// Histograms returns the connector's histograms, which go on counting.
func (m *Metrics) Histograms() *Histograms { return m.histograms }

// RowsPerSecond returns the rate of inserts over the last few seconds.
func (m *Metrics) RowsPerSecond() float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.rowRate.perSecond(time.Now())
}

// LastInsertSeconds returns the age of the last insert, or nil if there has been none.
func (m *Metrics) LastInsertSeconds() *float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.lastInsert.IsZero() {
		return nil
	}
	return new(time.Since(m.lastInsert).Seconds())
}

func (m *Metrics) add(counts Counts) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.Add(counts)
}

// Retried counts a failed attempt at a batch.
func (m *Metrics) Retried() { m.add(Counts{Retries: 1}) }

// DeadLettered counts dead letters that Kafka has acknowledged.
func (m *Metrics) DeadLettered(n int) { m.add(Counts{DeadLetters: int64(n)}) }

// Inserted counts a block that has landed.
func (m *Metrics) Inserted(rows, bytes int, took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.Add(Counts{Rows: int64(rows), Bytes: int64(bytes), Blocks: 1, InsertSeconds: took.Seconds()})
	m.lastInsert = time.Now()
	m.rowRate.add(m.lastInsert, int64(rows))
	m.histograms.InsertSeconds.Observe(took.Seconds())
}

// Found counts the rows of a block that has turned out to have landed, although no insert of it got a reply.
func (m *Metrics) Found(rows int) { m.add(Counts{Rows: int64(rows)}) }

// Batch describes a committed batch.
type Batch struct {
	ID         string
	Task       int
	Rows       int
	Partitions int
	Stats      mapping.RowStats
	// Took is the time from its cut to its commit.
	Took time.Duration
}

// Committed counts and logs a batch.
func (m *Metrics) Committed(b Batch) {
	m.add(Counts{
		Batches:   1,
		Filtered:  int64(b.Stats.Filtered),
		Blank:     int64(b.Stats.Blank),
		Overflows: int64(b.Stats.Overflows),
		Ignored:   b.Stats.Ignored,
	})
	m.logMissingTables(b)
	m.histograms.BatchRows.Observe(float64(b.Rows))
	m.LogEvent(EventBatch, fmt.Sprintf("task %d committed batch %s: %d rows of %d partitions in %s",
		b.Task, b.ID, b.Rows, b.Partitions, b.Took.Round(time.Millisecond)))
}

// Moved counts and logs the partitions that a task has claimed and parked.
func (m *Metrics) Moved(task, claimed, parked int) {
	m.add(Counts{Moves: int64(claimed)})
	m.LogEvent(EventMove, fmt.Sprintf("task %d took %d partitions and gave up %d", task, claimed, parked))
}

// Skipped counts offsets that were left out with the user's consent, and logs why.
func (m *Metrics) Skipped(offsets int64, message string) {
	m.add(Counts{Skipped: offsets})
	m.LogEvent(EventCommand, message)
}
