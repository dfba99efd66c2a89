package column

import (
	"encoding/binary"
	"iter"
	"math"
)

// rowRange is the consecutive rows of one buffer. It excludes the row to.
type rowRange struct {
	*buffer
	from, to int
}

func countRows(ranges []rowRange) (rows int) {
	for _, r := range ranges {
		rows += r.to - r.from
	}
	return rows
}

// block refers to the rows of a Native block in their buffers. It does not copy them.
type block struct {
	schema  *Schema
	rows    int
	columns []blockColumn
	// dictionaries are made when the block is first written.
	dictionaries map[*colType]*dictionary
}

// blockColumn is one column of a block.
type blockColumn struct {
	*compiledColumn
	ranges []rowRange
}

func newBlock(spans []Span, columns []selectedColumn, rows int) *block {
	b := &block{schema: spans[0].Rows.schema, rows: rows, dictionaries: map[*colType]*dictionary{}}
	for _, c := range columns {
		ranges := make([]rowRange, 0, len(spans))
		for _, span := range spans {
			ranges = c.appendRanges(ranges, span)
		}
		b.columns = append(b.columns, blockColumn{c.compiledColumn, ranges})
	}
	return b
}

// native writes a block in the form that ClickHouse takes over HTTP, which has no block info or serialization flags.
// If dests is not nil, row i is written as row dests[i].
func (o *output) native(b *block, dests []uint32) {
	o.open = binary.AppendUvarint(binary.AppendUvarint(o.open, uint64(len(b.columns))), uint64(b.rows))
	for _, c := range b.columns {
		o.putText(c.def.Name)
		o.putText(c.def.Type)
		o.prefix(c.typ)
		o.values(b, c.typ, c.ranges, dests)
	}
}

// appendRanges appends the column's rows of a span. Rows whose default is not in the buffer come from the filler.
func (c selectedColumn) appendRanges(ranges []rowRange, span Span) []rowRange {
	data := &span.Rows.columns[c.index]
	next := span.From
	if c.filler != nil && (span.To > data.rows || c.fallback == DefaultBatchTime) {
		data.missing(span.From, span.To, func(from, to int) {
			if from < data.rows && c.fallback != DefaultBatchTime {
				return // the buffer holds these defaults itself
			}
			if from > next {
				ranges = append(ranges, rowRange{&data.buffer, next, from})
			}
			for step := c.filler.len(); from < to; from += step {
				ranges = append(ranges, rowRange{c.filler, 0, min(to-from, step)})
			}
			next = to
		})
	}
	if next < span.To {
		ranges = append(ranges, rowRange{&data.buffer, next, span.To})
	}
	return ranges
}

// prefix writes the versions of the encodings within a type, which all precede its data.
func (o *output) prefix(typ *colType) {
	const dictionaryPerBlock, jsonAsText, plainDiscriminators = 1, 1, 0
	switch {
	case typ.lowCardinality:
		o.putUint64(dictionaryPerBlock)
	case typ.shape == jsonShape:
		o.putUint64(jsonAsText)
	case typ.shape == variantShape:
		o.putUint64(plainDiscriminators)
	}
	for _, child := range typ.children {
		o.prefix(child)
	}
}

// values writes the data of a type, and then that of its children.
func (o *output) values(b *block, typ *colType, ranges []rowRange, dests []uint32) {
	switch {
	case typ.lowCardinality:
		if b.dictionaries[typ] == nil {
			b.dictionaries[typ] = newDictionary(typ, ranges, math.MaxInt)
		}
		o.dictionary(b.dictionaries[typ], dests)
		return
	case typ.shape == arrayShape:
		total := 0
		for _, r := range ranges {
			first := r.start(r.from)
			for _, end := range r.ends[r.from:r.to] {
				o.putUint64(uint64(total + int(end) - first))
			}
			total += r.start(r.to) - first
		}
	case typ.shape == nullableShape, typ.shape == variantShape:
		o.fixed(dataOf(ranges, 1), 1, dests)
	case typ.shape == fixedShape:
		o.fixed(dataOf(ranges, typ.width), typ.width, dests)
		return
	case typ.shape != tupleShape:
		o.strings(ranges, dests)
		return
	}
	inner := make([]rowRange, len(ranges))
	for i, child := range typ.children {
		for j, r := range ranges {
			inner[j] = r.childRange(i)
		}
		o.values(b, child, inner, dests)
	}
}

// dataOf yields the data of each range, for a type that has width bytes of data in each row.
func dataOf(ranges []rowRange, width int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, r := range ranges {
			if !yield(r.data[r.from*width : r.to*width]) {
				return
			}
		}
	}
}

// childRange returns the rows of a child buffer that belong to the range.
func (r rowRange) childRange(child int) rowRange {
	in := rowRange{r.children[child], r.from, r.to}
	switch r.typ.shape {
	case arrayShape:
		in.from, in.to = r.start(r.from), r.start(r.to)
	case variantShape:
		in.from, in.to = 0, 0
		for row := r.from; row < r.to; row++ {
			if int(r.data[row]) == child {
				if in.to == 0 {
					in.from = int(r.ends[row])
				}
				in.to = int(r.ends[row]) + 1
			}
		}
	default:
	}
	return in
}
