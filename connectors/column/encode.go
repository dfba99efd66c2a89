package column

import (
	"encoding/binary"
	"sort"
	"time"
)

// The formats of the blocks that are built from columns.
const (
	Native = "Native"
	// RowWise can leave single values to the server's DEFAULT. Its first part is the header alone,
	// and the others are RowBinaryWithDefaults.
	RowWise = "RowBinaryWithNamesAndTypesAndDefaults"
)

// Span is the rows of Rows from From up to, but not including, To.
type Span struct {
	Rows     *Rows
	From, To int
}

// Encode makes one block of spans that share a Table. It only reads the Rows, which must stay as they
// are while the Body is in use. Columns for which no row has a value are left to the server.
func Encode(spans []Span, batchTime time.Time) Body {
	var body Body
	spans, body.Rows = merge(spans)
	if body.Rows == 0 {
		return Body{Format: Native}
	}
	body.Row = func(index int) Body { return Encode(rowAt(spans, index), batchTime) }
	var out output
	if j := spans[0].Rows.joined; j != nil {
		j.encode(&out, spans, &body)
		body.Parts = out.finish()
		return body
	}
	columns, rowWise := selectColumns(spans, body.Rows, batchTime)
	for _, c := range columns {
		body.Columns = append(body.Columns, *c.def)
	}
	if rowWise {
		body.Format = RowWise
		out.header(body.Columns)
		out.rows(spans, columns)
	} else {
		body.Format = Native
		body.block = newBlock(spans, columns, body.Rows)
		out.native(body.block, nil)
	}
	body.Parts = out.finish()
	return body
}

// rowAt returns the span of one row of the spans.
func rowAt(spans []Span, index int) []Span {
	for _, span := range spans {
		if row := span.From + index; row < span.To {
			return []Span{{Rows: span.Rows, From: row, To: row + 1}}
		}
		index -= span.To - span.From
	}
	return nil
}

// merge drops empty spans, joins neighbours, and counts the rows.
func merge(spans []Span) (merged []Span, rows int) {
	for _, span := range spans {
		rows += span.To - span.From
		if last := len(merged) - 1; last >= 0 && merged[last].Rows == span.Rows && merged[last].To == span.From {
			merged[last].To = span.To
		} else if span.To > span.From {
			merged = append(merged, span)
		}
	}
	return merged, rows
}

// selectedColumn is a column that is sent in the block.
type selectedColumn struct {
	*compiledColumn
	index int
	// filler holds default values, for the rows that have none in their own buffer.
	filler *buffer
}

// selectColumns picks the block's columns, and says whether they must be sent row by row.
func selectColumns(spans []Span, rows int, batchTime time.Time) (columns []selectedColumn, rowWise bool) {
	schema := spans[0].Rows.schema
	add := func(index, missing, longestRun int) {
		c := selectedColumn{compiledColumn: &schema.columns[index], index: index}
		if missing > 0 {
			c.filler = schema.newFiller(c.compiledColumn, longestRun, batchTime)
		}
		columns = append(columns, c)
		needsServerDefault := missing > 0 && c.fallback == DefaultComputed
		rowWise = rowWise || c.typ.rowWise || needsServerDefault
	}
	firstUnused := -1
	for i, c := range schema.columns {
		if c.err != nil {
			continue
		}
		missing := 0
		longestRun := 1
		for _, span := range spans {
			data := &span.Rows.columns[i]
			data.missing(span.From, span.To, func(from, to int) {
				missing += to - from
				if from >= data.rows || c.fallback == DefaultBatchTime {
					longestRun = max(longestRun, min(to-from, maxFiller))
				}
			})
		}
		if missing < rows || c.alwaysSent {
			add(i, missing, longestRun)
		} else if firstUnused < 0 {
			firstUnused = i
		}
	}
	if len(columns) == 0 && firstUnused >= 0 { // A block without any column could not have rows.
		add(firstUnused, rows, min(rows, maxFiller))
	}
	return columns, rowWise
}

// newFiller returns a buffer of up to n default values of a column.
func (s *Schema) newFiller(c *compiledColumn, n int, batchTime time.Time) *buffer {
	n = min(n, max(maxFillerBytes/max(c.defaultSize, 1), 1))
	filler := new(buffer).init(c.typ, &columnState{messageState: new(messageState)})
	if c.fallback != DefaultBatchTime {
		c.appendDefaults(filler, n)
		return filler
	}
	now := s.timeValue(c.typ, batchTime)
	for range n {
		if c.typ.put(filler, &now) != nil { // This happens only if the clock is wrong by centuries.
			filler.truncate(0)
			filler.appendZeros(n)
			break
		}
	}
	return filler
}

// maxFiller bounds the default values that are built for one column. A longer run of rows uses them repeatedly.
const maxFiller = 4096

// maxFillerBytes lowers that bound for a wide type.
const maxFillerBytes = 16 << 10

// missing calls visit with each run of rows in a range that have no value. A run is either wholly in the buffer, or
// wholly after its end.
func (c *columnData) missing(from, to int, visit func(from, to int)) {
	for _, g := range c.gapsFrom(from) {
		if int(g.from) >= to {
			break
		}
		visit(max(int(g.from), from), min(int(g.to), to))
	}
	if to > c.rows {
		visit(max(from, c.rows), to)
	}
}

// gapsFrom returns the gaps that end after a row.
func (c *columnData) gapsFrom(row int) []gap {
	return c.gaps[sort.Search(len(c.gaps), func(i int) bool { return int(c.gaps[i].to) > row }):]
}

// header writes the names and types that precede rows.
func (o *output) header(columns []Def) {
	o.open = binary.AppendUvarint(o.open, uint64(len(columns)))
	for _, c := range columns {
		o.putText(c.Name)
	}
	for _, c := range columns {
		o.putText(c.Type)
	}
	o.flush()
}

// rows writes RowBinaryWithDefaults.
func (o *output) rows(spans []Span, columns []selectedColumn) {
	gaps := make([][]gap, len(columns))
	for _, span := range spans {
		for i, c := range columns {
			gaps[i] = span.Rows.columns[c.index].gapsFrom(span.From)
		}
		for row := span.From; row < span.To; row++ {
			o.reserve(minSharedBytes)
			dst := o.open
			for i := range columns {
				c := &columns[i]
				data := &span.Rows.columns[c.index]
				missing := row >= data.rows
				if g := gaps[i]; len(g) > 0 && int(g[0].from) <= row {
					missing = true
					if int(g[0].to) == row+1 {
						gaps[i] = g[1:]
					}
				}
				// Each value follows a flag, which is 1 if the server is to compute the DEFAULT instead.
				switch {
				case !missing:
					dst = data.encodeRow(append(dst, 0), row)
				case c.fallback == DefaultComputed:
					dst = append(dst, 1)
				default:
					dst = c.filler.encodeRow(append(dst, 0), 0)
				}
			}
			o.open = dst
		}
	}
}
