package metrics

import "fmt"

// logMissingTables says once, however many batches it goes on for, that records name tables which do not exist. The
// names come from the records, so they stay out of the log.
func (m *Metrics) logMissingTables(b Batch) {
	if b.Stats.NoTable > 0 && m.noteProblem("missing tables") {
		m.LogEvent(EventState, fmt.Sprintf("%d records of batch %s name tables that do not exist, and are dead letters. "+
			"`millrace dead-letters` shows the names; create the tables and replay, or correct the messages",
			b.Stats.NoTable, b.ID))
	}
}
