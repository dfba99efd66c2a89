package task

import (
	"slices"
	"sort"

	"millrace/connectors/column"
	"millrace/connectors/mapping"
	"millrace/coordinator"
	"millrace/internal/dbname"
	"millrace/internal/topic"
)

// cargo is the pieces of a batch, sorted by partition and offset.
type cargo []*piece

func (c cargo) rows() (n int) {
	for _, p := range c {
		n += p.rows
	}
	return n
}

func (c cargo) tally() (sum mapping.RowStats) {
	for _, p := range c {
		sum.Blank, sum.Filtered = sum.Blank+p.tally.Blank, sum.Filtered+p.tally.Filtered
		sum.Overflows += p.tally.Overflows
		sum.ChangedRule = sum.ChangedRule || p.tally.ChangedRule
		sum.Ignored = addIgnored(sum.Ignored, p.tally.Ignored)
	}
	return sum
}

func (c cargo) release(ss *sheets) {
	for _, p := range c {
		ss.release(p.sheet)
	}
}

func (c cargo) ranges() (ranges coordinator.Ranges) {
	for _, p := range c {
		if n := len(ranges); n == 0 || ranges[n-1].Partition != p.partition {
			ranges = append(ranges, topic.Range{Partition: p.partition, From: p.from})
		}
		r := &ranges[len(ranges)-1]
		r.To, r.TopicID, r.Epoch = p.next.Offset, p.next.TopicID, p.next.Epoch
	}
	return ranges
}

// tables returns the tables that get rows.
func (c cargo) tables() (tables []*column.Table) {
	for _, p := range c {
		for _, span := range p.spans {
			if !slices.Contains(tables, span.Rows.Table()) {
				tables = append(tables, span.Rows.Table())
			}
		}
	}
	return tables
}

// uploadMemory is about what the inserts of a cargo hold besides its sheets: the buffers for
// gathering and compressing, and copies of the runs of values that are too short to be sent as they lie.
func (c cargo) uploadMemory() int64 {
	const compressor, buffers, shortRun = 160 << 10, 3 * 256 << 10, 2 << 10
	bytes, copied := 0, 0
	for _, p := range c {
		runs := 0
		for _, span := range p.spans {
			runs += len(span.Rows.Table().Columns)
		}
		bytes += p.bytes
		copied += min(p.bytes, runs*shortRun)
	}
	inserts := min(len(c.tables()), parallelBlocks)
	return int64(copied + inserts*compressor + min(3*bytes, inserts*buffers))
}

// linked returns, in order, the offsets of a piece's records that have rows in several tables.
func (p *piece) linked() (offsets []int64) {
	if !p.tally.Split || len(p.spans) < 2 {
		return nil
	}
	origins := make([]int64, 0, p.rows)
	for _, span := range p.spans {
		for row := span.From; row < span.To; row++ {
			if origin := span.Rows.Origin(row); row == span.From || origin != span.Rows.Origin(row-1) {
				origins = append(origins, origin)
			}
		}
	}
	slices.Sort(origins)
	for i, origin := range origins[1:] {
		if origin == origins[i] {
			offsets = append(offsets, origin)
		}
	}
	return offsets
}

func (p *piece) feeds(table dbname.Table) bool {
	return slices.ContainsFunc(p.spans, func(s column.Span) bool { return s.Rows.Table().Name == table })
}

func (p *piece) hasLetters() bool { return len(p.letters) > 0 }

// rowSet is rows for one table, each of which can be traced to its record.
type rowSet struct {
	spans      []column.Span
	partitions []topic.Partition
}

// rowsFor returns the rows that a table gets from some ranges.
func (c cargo) rowsFor(table dbname.Table, ranges coordinator.Ranges) (set rowSet) {
	for _, p := range c {
		r, covered := ranges.Find(p.partition)
		for _, span := range p.spans {
			if !covered || span.Rows.Table().Name != table {
				continue
			}
			first := func(offset int64) int {
				return span.From + sort.Search(span.To-span.From, func(i int) bool { return span.Rows.Origin(span.From+i) >= offset })
			}
			set.add(p.partition, column.Span{Rows: span.Rows, From: first(r.From), To: first(r.To)})
		}
	}
	return set
}

func (s *rowSet) add(p topic.Partition, span column.Span) {
	if span.From < span.To {
		s.spans, s.partitions = append(s.spans, span), append(s.partitions, p)
	}
}

// slice returns the rows from one index up to another.
func (s rowSet) slice(from, to int) (part rowSet) {
	for i, span := range s.spans {
		n := span.To - span.From
		part.add(s.partitions[i], column.Span{Rows: span.Rows, From: span.From + max(from, 0), To: span.From + min(to, n)})
		from, to = from-n, to-n
	}
	return part
}

// origin returns the record that gave the row with an index.
func (s rowSet) origin(row int) (topic.Partition, int64) {
	one := s.slice(row, row+1)
	return one.partitions[0], one.spans[0].Rows.Origin(one.spans[0].From)
}
