package column

import "encoding/binary"

// piece is some rows of one buffer.
type piece struct {
	*buffer
	from, to int
}

// native writes one Native block, as HTTP takes it: without block info or serialization flags.
func (o *output) native(spans []Span, columns []chosen, rows int) {
	o.open = binary.AppendUvarint(binary.AppendUvarint(o.open, uint64(len(columns))), uint64(rows))
	pieces := make([]piece, 0, len(spans))
	for _, c := range columns {
		pieces = pieces[:0]
		for _, span := range spans {
			pieces = c.appendPieces(pieces, span)
		}
		o.text(c.def.Name)
		o.text(c.def.Type)
		o.prefix(c.kind)
		o.values(c.kind, pieces)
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
			for ; from < to; from += maxFiller {
				pieces = append(pieces, piece{c.filler, 0, min(to-from, maxFiller)})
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

func (o *output) values(k *kind, pieces []piece) {
	switch {
	case k.dictionary:
		o.dictionary(k, pieces)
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
		for _, p := range pieces {
			o.share(p.data[p.from:p.to])
		}
	case k.shape != tupleShape:
		for _, p := range pieces {
			o.share(p.bytes(p.from, p.to))
		}
		return
	}
	inner := make([]piece, len(pieces))
	for i, kid := range k.kids {
		for j, p := range pieces {
			inner[j] = p.inner(i)
		}
		o.values(kid, inner)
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
