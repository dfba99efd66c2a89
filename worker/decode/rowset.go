package decode

import (
	"slices"
	"sort"
	"time"

	"millrace/connectors/column"
	"millrace/connectors/panics"
	"millrace/coordinator"
	"millrace/internal/dbname"
	"millrace/internal/topic"
)

// RowSet is rows for one table, each of which can be traced back to its record.
type RowSet struct {
	spans []column.Span
	// partitions has the partition of each span.
	partitions []topic.Partition
}

// RowsFor returns the rows that a table gets from the records in the given ranges.
func (ss Segments) RowsFor(table dbname.Table, ranges coordinator.Ranges) (set RowSet) {
	for _, s := range ss {
		r, covered := ranges.Find(s.Partition)
		if !covered {
			continue
		}
		for _, span := range s.Spans {
			if span.Rows.Table().Name == table {
				from, to := firstRowFrom(span, r.From), firstRowFrom(span, r.To)
				set.add(s.Partition, column.Span{Rows: span.Rows, From: from, To: to})
			}
		}
	}
	return set
}

// firstRowFrom returns a span's first row whose record is at or after an offset, or else the span's end.
func firstRowFrom(span column.Span, offset int64) int {
	atOrAfter := func(i int) bool { return span.Rows.Origin(span.From+i) >= offset }
	return span.From + sort.Search(span.To-span.From, atOrAfter)
}

func (s *RowSet) add(p topic.Partition, span column.Span) {
	if span.From < span.To {
		s.spans = append(s.spans, span)
		s.partitions = append(s.partitions, p)
	}
}

// Len counts the rows.
func (s RowSet) Len() (n int) {
	for _, span := range s.spans {
		n += span.To - span.From
	}
	return n
}

// Partitions returns the partitions that the rows come from. One may be listed several times.
func (s RowSet) Partitions() []topic.Partition { return s.partitions }

// FirstOffsets returns, for each partition, the offset of the record that gave its first row.
func (s RowSet) FirstOffsets() map[topic.Partition]int64 {
	offsets := map[topic.Partition]int64{}
	for i, span := range slices.Backward(s.spans) {
		offsets[s.partitions[i]] = span.Rows.Origin(span.From)
	}
	return offsets
}

// Slice returns the rows from one index up to, but not including, another.
func (s RowSet) Slice(from, to int) (part RowSet) {
	for i, span := range s.spans {
		n := span.To - span.From
		part.add(s.partitions[i], column.Span{Rows: span.Rows, From: span.From + max(from, 0), To: span.From + min(to, n)})
		from -= n
		to -= n
	}
	return part
}

// Origin returns the partition and offset of the record that gave the row with an index.
func (s RowSet) Origin(row int) (topic.Partition, int64) {
	i := 0
	for row >= s.spans[i].To-s.spans[i].From {
		row -= s.spans[i].To - s.spans[i].From
		i++
	}
	return s.partitions[i], s.spans[i].Rows.Origin(s.spans[i].From + row)
}

// Without returns the rows for which omit is false. omit has one entry for each row, or is empty to keep all.
func (s RowSet) Without(omit []bool) RowSet {
	if len(omit) == 0 {
		return s
	}
	var rest RowSet
	for i, span := range s.spans {
		keptFrom := span.From
		for row := span.From; row < span.To; row++ {
			if omit[row-span.From] {
				rest.add(s.partitions[i], column.Span{Rows: span.Rows, From: keptFrom, To: row})
				keptFrom = row + 1
			}
		}
		rest.add(s.partitions[i], column.Span{Rows: span.Rows, From: keptFrom, To: span.To})
		omit = omit[span.To-span.From:]
	}
	return rest
}

// Encode makes a block's body of the rows. It fails only if encoding panics.
func (s RowSet) Encode(batchTime time.Time) (body column.Body, err error) {
	err = panics.Guard(func() error {
		body = column.Encode(s.spans, batchTime)
		return nil
	})
	return body, err
}

// LocatePanic attributes the error of Encode to the record of the first row that brings it about.
func (s RowSet) LocatePanic(batchTime time.Time, cause error) PanicError {
	row := sort.Search(s.Len()-1, func(row int) bool {
		_, err := s.Slice(0, row+1).Encode(batchTime)
		return err != nil
	})
	partition, offset := s.Origin(row)
	return panicAt(partition, offset, cause)
}
