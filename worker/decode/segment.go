package decode

import (
	"cmp"
	"slices"
	"time"

	"millrace/connectors/column"
	"millrace/connectors/kafka/deadletter"
	"millrace/connectors/mapping"
	"millrace/coordinator"
	"millrace/internal/dbname"
	"millrace/internal/topic"
	"millrace/worker/metrics"
)

// Segment is the decoded records of one partition from offset From up to, but not including, Next.Offset.
// Batches are made of whole segments.
type Segment struct {
	Partition topic.Partition
	From      int64
	Next      topic.Position
	// Err is set if decoding stopped at the record at Next, and says why.
	Err error
	// Oversized is set if it took so much memory that a resend is only sure to fit if its batch holds nothing else.
	Oversized bool
	// LoadedInto is set in a replay. It names the tables that have the rows of all its records already.
	LoadedInto string

	// Buffer holds its rows, and Spans says where they lie: one span for each table, until Reject splits them.
	Buffer      *Buffer
	Spans       []column.Span
	DeadLetters []DeadLetter
	Stats       mapping.RowStats
	// SchemasUsed are the table definitions that it was decoded with, if a newer one could give another result,
	// such as a row in place of a dead letter. They must be checked before that result is acted on.
	SchemasUsed []*column.Table

	// Rows counts its rows, and Bytes is their size plus that of its dead letters.
	Rows, Bytes int
	// BytesRead is the size of its records' values.
	BytesRead int
	// FirstMillis is the timestamp of its first record.
	FirstMillis int64
	Fetched     time.Time
}

// DeadLetter is a bad record that is to go to the dead-letter topic.
type DeadLetter struct {
	deadletter.FailedRecord
	// Offset is where it was read. In a replay that is in the dead-letter topic, and differs from Record.Offset.
	Offset int64
	// MarkedBad is set if the record had been marked bad before this decoding.
	MarkedBad bool
}

// IsNewlyBad reports whether only this decoding found the record to be bad.
func (d DeadLetter) IsNewlyBad() bool { return !d.MarkedBad }

// HasDeadLetters reports whether any of its records is bad.
func (s *Segment) HasDeadLetters() bool { return len(s.DeadLetters) > 0 }

// HasRowsFor reports whether a table gets rows from the segment.
func (s *Segment) HasRowsFor(table dbname.Table) bool {
	return slices.ContainsFunc(s.Spans, func(span column.Span) bool { return span.Rows.Table().Name == table })
}

// Reject replaces the rows of some of its records with their dead letters, which must be in offset order.
func (s *Segment) Reject(letters []DeadLetter) {
	var kept []column.Span
	for _, span := range s.Spans {
		for _, dead := range letters {
			from, to := firstRowFrom(span, dead.Offset), firstRowFrom(span, dead.Offset+1)
			if from < to {
				kept = append(kept, column.Span{Rows: span.Rows, From: span.From, To: from})
				s.Rows -= to - from
				span.From = to
			}
		}
		kept = append(kept, span)
	}
	s.Spans = slices.DeleteFunc(kept, func(span column.Span) bool { return span.From == span.To })
	s.DeadLetters = slices.Concat(s.DeadLetters, letters)
	slices.SortFunc(s.DeadLetters, func(a, b DeadLetter) int { return cmp.Compare(a.Offset, b.Offset) })
}

// MultiTableOffsets returns, in order, the offsets of the records that have rows in several tables.
func (s *Segment) MultiTableOffsets() (offsets []int64) {
	if !s.Stats.Split || len(s.Spans) < 2 {
		return nil
	}
	// List each record once for each table that has rows of it. Those listed twice are the result.
	origins := make([]int64, 0, s.Rows)
	for _, span := range s.Spans {
		for row := span.From; row < span.To; row++ {
			if origin := span.Rows.Origin(row); row == span.From || origin != span.Rows.Origin(row-1) {
				origins = append(origins, origin)
			}
		}
	}
	slices.Sort(origins)
	for i := 1; i < len(origins); i++ {
		if origins[i] == origins[i-1] {
			offsets = append(offsets, origins[i])
		}
	}
	return offsets
}

// Segments are the segments of a chunk, a queue or a batch, sorted by partition and offset.
type Segments []*Segment

// Last returns the last segment, which is the only one of a chunk that can have an Err.
func (ss Segments) Last() *Segment { return ss[len(ss)-1] }

// SortByPartition sorts segments that are already in order within each partition.
func (ss Segments) SortByPartition() {
	slices.SortStableFunc(ss, func(a, b *Segment) int { return a.Partition.Compare(b.Partition) })
}

// Filter returns, in a new list, the segments for which keep is true.
func (ss Segments) Filter(keep func(*Segment) bool) Segments {
	return slices.DeleteFunc(slices.Clone(ss), func(s *Segment) bool { return !keep(s) })
}

// HasDeadLetters reports whether any of their records is bad.
func (ss Segments) HasDeadLetters() bool { return slices.ContainsFunc(ss, (*Segment).HasDeadLetters) }

// RowCount counts their rows.
func (ss Segments) RowCount() (n int) {
	for _, s := range ss {
		n += s.Rows
	}
	return n
}

// Stats adds up the stats that a batch reports or acts on.
func (ss Segments) Stats() (sum mapping.RowStats) {
	for _, s := range ss {
		sum.NoTable += s.Stats.NoTable
		sum.Blank += s.Stats.Blank
		sum.Filtered += s.Stats.Filtered
		sum.Overflows += s.Stats.Overflows
		sum.ChangedRule = sum.ChangedRule || s.Stats.ChangedRule
		sum.Ignored = metrics.AddIgnored(sum.Ignored, s.Stats.Ignored)
	}
	return sum
}

// Ranges returns one range for each partition, from its first segment to its last.
func (ss Segments) Ranges() (ranges coordinator.Ranges) {
	for _, s := range ss {
		if n := len(ranges); n == 0 || ranges[n-1].Partition != s.Partition {
			ranges = append(ranges, topic.Range{Partition: s.Partition, From: s.From})
		}
		last := &ranges[len(ranges)-1]
		last.To = s.Next.Offset
		last.TopicID = s.Next.TopicID
		last.Epoch = s.Next.Epoch
	}
	return ranges
}

// Tables returns the tables that get rows.
func (ss Segments) Tables() (tables []*column.Table) {
	for _, s := range ss {
		for _, span := range s.Spans {
			if !slices.Contains(tables, span.Rows.Table()) {
				tables = append(tables, span.Rows.Table())
			}
		}
	}
	return tables
}
