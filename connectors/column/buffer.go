package column

import (
	"encoding/binary"
	"fmt"
	"slices"

	"millrace/connectors/format"
)

// buffer holds the values of one column, or of one part of a composite column, as its shape says.
type buffer struct {
	kind  *kind
	data  []byte
	ends  []uint32
	kids  []*buffer
	notes *notes
	// offset remembers the zone's offset around the last time that was written.
	offset zoneOffset
	// fields is a named tuple's scratch space.
	fields []*format.Value
	// embedded parses composites that come as text.
	embedded *format.Builder
	// trials take the values of a JSON column's typed paths.
	trials map[*kind]*buffer
}

// notes is what all the writers of one column share.
type notes struct {
	column string
	*ledger
	// key is the map key that is being written, and part the part of a time. Local variables would be allocated.
	key, part format.Value
}

func (b *buffer) init(k *kind, n *notes) *buffer {
	b.kind, b.notes = k, n
	for _, kid := range k.kids {
		b.kids = append(b.kids, new(buffer).init(kid, n))
	}
	if k.shape == dynamicShape {
		b.kids = []*buffer{{notes: n}} // lends its memory to each value's writer in turn
	}
	return b
}

// write appends v, or the type's zero if v is blank.
func (b *buffer) write(v *format.Value) error {
	if !b.kind.blank(v) {
		if err := b.kind.put(b, v); !isAsNull(err) {
			return err
		}
	}
	b.pad(1)
	return nil
}

func (b *buffer) len() int {
	switch b.kind.shape {
	case fixedShape:
		return len(b.data) / b.kind.width
	case nullableShape:
		return len(b.data)
	case tupleShape:
		return b.kids[0].len()
	default:
		return len(b.ends)
	}
}

// start says where a row of a string or an array begins.
func (b *buffer) start(row int) int {
	if row == 0 {
		return 0
	}
	return int(b.ends[row-1])
}

// bytes returns the encoding of rows of a type without kids.
func (b *buffer) bytes(from, to int) []byte {
	if b.kind.shape == fixedShape {
		return b.data[from*b.kind.width : to*b.kind.width]
	}
	return b.data[b.start(from):b.start(to)]
}

// appendFixed appends the low bytes of n, as many as the type is wide.
func (b *buffer) appendFixed(n uint64) {
	b.data = append(b.data, byte(n), byte(n>>8), byte(n>>16), byte(n>>24), byte(n>>32), byte(n>>40), byte(n>>48), byte(n>>56))
	b.data = b.data[:len(b.data)-8+b.kind.width]
}

func (b *buffer) appendString(s string) {
	if len(s) < 0x80 {
		b.data = append(b.data, byte(len(s)))
	} else {
		b.data = binary.AppendUvarint(b.data, uint64(len(s)))
	}
	b.data = append(b.data, s...)
	b.ends = append(b.ends, uint32(len(b.data)))
}

// endString completes a string whose text was appended to data from start on.
func (b *buffer) endString(start int) {
	var length [binary.MaxVarintLen32]byte
	b.data = slices.Insert(b.data, start, binary.AppendUvarint(length[:0], uint64(len(b.data)-start))...)
	b.ends = append(b.ends, uint32(len(b.data)))
}

// endArray completes an array of the n elements that were last appended to the kid.
func (b *buffer) endArray(n int) { b.ends = append(b.ends, uint32(b.start(len(b.ends))+n)) }

// pad appends the type's zero n times.
func (b *buffer) pad(n int) {
	k := b.kind
	switch {
	case k.shape == fixedShape && k.zero == nil && n == 1 && k.width <= 8:
		b.appendFixed(0)
		return
	case k.shape == fixedShape && k.zero == nil:
		b.data = append(b.data, make([]byte, n*k.width)...)
		return
	case k.shape == tupleShape, k.shape == nullableShape:
		for _, kid := range b.kids {
			kid.pad(n)
		}
	}
	for range n {
		switch k.shape {
		case fixedShape:
			b.data = append(b.data, k.zero...)
		case stringShape, dynamicShape:
			b.appendString("") // one zero byte, which is also a Dynamic's NULL
		case jsonShape:
			b.appendString("{}")
		case nullableShape:
			b.data = append(b.data, 1)
		case arrayShape:
			if k.length > 0 {
				b.kids[0].pad(k.length)
			}
			b.endArray(k.length)
		case variantShape:
			b.data, b.ends = append(b.data, nullVariant), append(b.ends, 0)
		case tupleShape:
		}
	}
}

// cut keeps the first rows, and drops whatever a failed write left behind them.
func (b *buffer) cut(rows int) {
	switch b.kind.shape {
	case fixedShape:
		b.data = b.data[:rows*b.kind.width]
	case stringShape, jsonShape, dynamicShape:
		b.data, b.ends = b.data[:b.start(rows)], b.ends[:rows]
	case nullableShape:
		b.data = b.data[:rows]
		b.kids[0].cut(rows)
	case arrayShape:
		b.ends = b.ends[:rows]
		b.kids[0].cut(b.start(rows))
	case tupleShape:
		for _, kid := range b.kids {
			kid.cut(rows)
		}
	case variantShape:
		for row := len(b.data) - 1; row >= rows; row-- {
			if b.data[row] != nullVariant {
				b.kids[b.data[row]].cut(int(b.ends[row]))
			}
		}
		b.data, b.ends = b.data[:rows], b.ends[:rows]
	}
}

// refuse explains why v is no value of the buffer's type.
func (b *buffer) refuse(v *format.Value, why string) error {
	if v.Kind == format.Bytes && v.Meaning != format.BitField && !b.kind.text {
		why += "; these are bytes, which are not read as text unless reshape.N says cast FIELD text"
	}
	return fmt.Errorf("%s does not fit %.80s: %s", v.String(), b.kind.name, why)
}
