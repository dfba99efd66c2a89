package mapping

// RowStats counts what gave no row or no value, and notes what the protocol must know about the rows.
type RowStats struct {
	// Blank counts messages without rows, and Filtered the rows that the filter or a reshape.N dropped.
	Blank, Filtered int
	// NoTable counts the messages that are bad because they name a table that does not exist.
	NoTable int
	// Overflows counts the values that column.NAME.overflow clamped or replaced by null.
	Overflows int
	// ChangedRule is set if the first release may have made different rows of these records. It covers
	// reshape.N only after NoteChangedRules.
	ChangedRule bool
	// Ignored counts unknown fields by name.
	Ignored map[string]int
	// SchemaSensitive is set if an ALTER that the worker has not seen yet would change these rows without making
	// the insert fail: a field was ignored, or a default was filled in.
	SchemaSensitive bool
	// Split is set if a record may have rows in several tables.
	Split bool
}

// NoteChangedRules makes RowStats.ChangedRule cover reshape.N too, which costs another pass over each row.
func (w *RowWriter) NoteChangedRules() { w.pipeline.NoteChangedRules() }

// TakeStats returns the counts since the last call.
func (w *RowWriter) TakeStats() RowStats {
	stats := w.stats
	w.stats = RowStats{}
	stats.Ignored = w.ignored.take()
	stats.ChangedRule = w.pipeline.TakeChangedRule()
	for _, t := range w.targets {
		defaulted := t.rows.Defaulted()
		stats.SchemaSensitive = stats.SchemaSensitive || defaulted || t.schemaSensitive
		t.schemaSensitive = false
		counts := t.rows.TakeCounts()
		stats.Overflows += counts.Overflows
		stats.ChangedRule = stats.ChangedRule || counts.ChangedRule
	}
	return stats
}
