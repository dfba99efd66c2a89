package column

import (
	"encoding/binary"
	"iter"
	"math"
)

// piece is some rows of one buffer.
type piece struct {
	*buffer
	from, to int
}

func countRows(pieces []piece) (rows int) {
	for _, p := range pieces {
		rows += p.to - p.from
	}
	return rows
}

// block is the rows of a Native block, where they lie.
type block struct {
	schema  *Schema
	rows    int
	columns []laid
	// dictionaries are made when the block is first written.
	dictionaries map[*kind]*dictionary
}

// laid is one column of a block.
type laid struct {
	*compiled
	pieces []piece
}

func newBlock(spans []Span, columns []chosen, rows int) *block {
	b := &block{schema: spans[0].Rows.schema, rows: rows, dictionaries: map[*kind]*dictionary{}}
	for _, c := range columns {
		pieces := make([]piece, 0, len(spans))
		for _, span := range spans {
			pieces = c.appendPieces(pieces, span)
		}
		b.columns = append(b.columns, laid{c.compiled, pieces})
	}
	return b
}

// native writes a block as HTTP takes it: without block info or serialization flags. With places,
// each row goes to its own.
func (o *output) native(b *block, places []uint32) {
	o.open = binary.AppendUvarint(binary.AppendUvarint(o.open, uint64(len(b.columns))), uint64(b.rows))
	for _, c := range b.columns {
		o.text(c.def.Name)
		o.text(c.def.Type)
		o.prefix(c.kind)
		o.values(b, c.kind, c.pieces, places)
	}
}

func (c chosen) appendPieces(pieces []piece, span Span) []piece {
	cells := &span.Rows.columns[c.index]
	next := span.From
	if c.filler != nil && (span.To > cells.rows || c.fallback == DefaultBatchTime) {
		cells.missing(span.From, span.To, func(from, to int) {
			if from < cells.rows && c.fallback != DefaultBatchTime {
				return // the buffer holds these defaults itself
			}
			if from > next {
				pieces = append(pieces, piece{&cells.buffer, next, from})
			}
			for most := c.filler.len(); from < to; from += most {
				pieces = append(pieces, piece{c.filler, 0, min(to-from, most)})
			}
			next = to
		})
	}
	if next < span.To {
		pieces = append(pieces, piece{&cells.buffer, next, span.To})
	}
	return pieces
}

// prefix writes the versions of the encodings within a type, which all precede its data.
func (o *output) prefix(k *kind) {
	const dictionaryPerBlock, jsonAsText, plainDiscriminators = 1, 1, 0
	switch {
	case k.dictionary:
		o.word(dictionaryPerBlock)
	case k.shape == jsonShape:
		o.word(jsonAsText)
	case k.shape == variantShape:
		o.word(plainDiscriminators)
	}
	for _, kid := range k.kids {
		o.prefix(kid)
	}
}

func (o *output) values(b *block, k *kind, pieces []piece, places []uint32) {
	switch {
	case k.dictionary:
		if b.dictionaries[k] == nil {
			b.dictionaries[k] = newDictionary(k, pieces, math.MaxInt)
		}
		o.dictionary(b.dictionaries[k], places)
		return
	case k.shape == arrayShape:
		total := 0
		for _, p := range pieces {
			first := p.start(p.from)
			for _, end := range p.ends[p.from:p.to] {
				o.word(uint64(total + int(end) - first))
			}
			total += p.start(p.to) - first
		}
	case k.shape == nullableShape, k.shape == variantShape:
		o.fixed(dataOf(pieces, 1), 1, places)
	case k.shape == fixedShape:
		o.fixed(dataOf(pieces, k.width), k.width, places)
		return
	case k.shape != tupleShape:
		o.strings(pieces, places)
		return
	}
	inner := make([]piece, len(pieces))
	for i, kid := range k.kids {
		for j, p := range pieces {
			inner[j] = p.inner(i)
		}
		o.values(b, kid, inner, places)
	}
}

// dataOf yields the data of pieces that have so many bytes of it for each row.
func dataOf(pieces []piece, width int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, p := range pieces {
			if !yield(p.data[p.from*width : p.to*width]) {
				return
			}
		}
	}
}

// inner returns the rows of a kid that belong to the piece.
func (p piece) inner(kid int) piece {
	in := piece{p.kids[kid], p.from, p.to}
	switch p.kind.shape {
	case arrayShape:
		in.from, in.to = p.start(p.from), p.start(p.to)
	case variantShape:
		in.from, in.to = 0, 0
		for row := p.from; row < p.to; row++ {
			if int(p.data[row]) == kid {
				if in.to == 0 {
					in.from = int(p.ends[row])
				}
				in.to = int(p.ends[row]) + 1
			}
		}
	default:
	}
	return in
}
