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
	var out output
	if j := spans[0].Rows.joined; j != nil {
		j.encode(&out, spans, &body)
		body.Parts = out.finish()
		return body
	}
	columns, rowWise := choose(spans, body.Rows, batchTime)
	for _, c := range columns {
		body.Columns = append(body.Columns, *c.def)
	}
	if rowWise {
		body.Format = RowWise
		out.header(body.Columns)
		out.rows(spans, columns)
	} else {
		body.Format, body.block = Native, newBlock(spans, columns, body.Rows)
		out.native(body.block, nil)
	}
	body.Parts = out.finish()
	return body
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

// chosen is a column of the block.
type chosen struct {
	*compiled
	index int
	// filler holds defaults, for the rows whose own buffer does not.
	filler *buffer
}

// choose picks the block's columns, and says whether they must be sent row by row.
func choose(spans []Span, rows int, batchTime time.Time) (columns []chosen, rowWise bool) {
	schema := spans[0].Rows.schema
	add := func(index, missing, longest int) {
		c := chosen{compiled: &schema.columns[index], index: index}
		if missing > 0 {
			longest = min(longest, max(maxFillerBytes/max(c.floor, 1), 1))
			c.filler = new(buffer).init(c.kind, &notes{ledger: new(ledger)})
			if c.fallback == DefaultBatchTime {
				now := schema.timeValue(c.kind, batchTime)
				for range longest {
					if c.kind.put(c.filler, &now) != nil { // only for a clock that is centuries off
						c.filler.cut(0)
						c.filler.pad(longest)
						break
					}
				}
			} else {
				c.appendDefaults(c.filler, longest)
			}
		}
		columns = append(columns, c)
		rowWise = rowWise || c.kind.rowWise || missing > 0 && c.fallback == DefaultComputed
	}
	spare := -1
	for i, c := range schema.columns {
		if c.err != nil {
			continue
		}
		missing, longest := 0, 1
		for _, span := range spans {
			cells := &span.Rows.columns[i]
			cells.missing(span.From, span.To, func(from, to int) {
				missing += to - from
				if from >= cells.rows || c.fallback == DefaultBatchTime {
					longest = max(longest, min(to-from, maxFiller))
				}
			})
		}
		if missing < rows || c.alwaysSent {
			add(i, missing, longest)
		} else if spare < 0 {
			spare = i
		}
	}
	if len(columns) == 0 && spare >= 0 { // a block needs a column to have rows
		add(spare, rows, min(rows, maxFiller))
	}
	return columns, rowWise
}

// maxFiller is the most defaults that are built for one column; longer runs repeat them.
const maxFiller = 4096

// maxFillerBytes makes them fewer for a wide type.
const maxFillerBytes = 16 << 10

// missing calls visit with each run of rows in a range that have no value. No run crosses the end of
// the buffer.
func (c *cells) missing(from, to int, visit func(from, to int)) {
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

func (c *cells) gapsFrom(row int) []gap {
	return c.gaps[sort.Search(len(c.gaps), func(i int) bool { return int(c.gaps[i].to) > row }):]
}

// header writes the names and types that precede rows.
func (o *output) header(columns []Def) {
	o.open = binary.AppendUvarint(o.open, uint64(len(columns)))
	for _, c := range columns {
		o.text(c.Name)
	}
	for _, c := range columns {
		o.text(c.Type)
	}
	o.flush()
}

// rows writes RowBinaryWithDefaults.
func (o *output) rows(spans []Span, columns []chosen) {
	gaps := make([][]gap, len(columns))
	for _, span := range spans {
		for i, c := range columns {
			gaps[i] = span.Rows.columns[c.index].gapsFrom(span.From)
		}
		for row := span.From; row < span.To; row++ {
			o.reserve(sharedBytes)
			dst := o.open
			for i := range columns {
				c := &columns[i]
				cells := &span.Rows.columns[c.index]
				missing := row >= cells.rows
				if g := gaps[i]; len(g) > 0 && int(g[0].from) <= row {
					if missing = true; int(g[0].to) == row+1 {
						gaps[i] = g[1:]
					}
				}
				switch {
				case !missing:
					dst = cells.appendRow(append(dst, 0), row)
				case c.fallback == DefaultComputed:
					dst = append(dst, 1)
				default:
					dst = c.filler.appendRow(append(dst, 0), 0)
				}
			}
			o.open = dst
		}
	}
}
