package column

import (
	"encoding/binary"
	"fmt"
	"slices"

	"millrace/connectors/format"
)

// buffer holds the values of one column, or of one part of a composite column, as its shape says.
type buffer struct {
	typ      *colType
	data     []byte
	ends     []uint32
	children []*buffer
	state    *columnState
	// offset caches the time zone's offset around the last time that was written.
	offset zoneOffset
	// fields is scratch space for matching an object's fields to a named tuple.
	fields []*format.Value
	// embedded parses an array or an object that arrives as text.
	embedded *format.Builder
	// scratch are scratch buffers, in which the values of a JSON column's typed paths are checked.
	scratch map[*colType]*buffer
}

// columnState is shared by all buffers of one column.
type columnState struct {
	column string
	*messageState
	// key is the map key that is being written, and part is the part of a time. They are here because as local
	// variables they would escape to the heap.
	key, part format.Value
}

func (b *buffer) init(typ *colType, state *columnState) *buffer {
	b.typ = typ
	b.state = state
	for _, child := range typ.children {
		b.children = append(b.children, new(buffer).init(child, state))
	}
	if typ.shape == dynamicShape {
		// This child takes the type of each value in turn. See dynamicWriter.appendValue.
		b.children = []*buffer{{state: state}}
	}
	return b
}

// write appends v, or the type's zero if v is empty or counts as null.
func (b *buffer) write(v *format.Value) error {
	if !b.typ.isEmpty(v) {
		if err := b.typ.put(b, v); !isAsNull(err) {
			return err
		}
	}
	b.appendZeros(1)
	return nil
}

func (b *buffer) len() int {
	switch b.typ.shape {
	case fixedShape:
		return len(b.data) / b.typ.width
	case nullableShape:
		return len(b.data)
	case tupleShape:
		return b.children[0].len()
	default:
		return len(b.ends)
	}
}

// start returns where a row begins: in data for a string, or in the child buffer for an array.
func (b *buffer) start(row int) int {
	if row == 0 {
		return 0
	}
	return int(b.ends[row-1])
}

// bytes returns the encoded values of the given rows. The type must have no children.
func (b *buffer) bytes(from, to int) []byte {
	if b.typ.shape == fixedShape {
		return b.data[from*b.typ.width : to*b.typ.width]
	}
	return b.data[b.start(from):b.start(to)]
}

// appendFixed appends the low bytes of n, as many as the type is wide.
func (b *buffer) appendFixed(n uint64) {
	// Appending all eight bytes and then dropping some is faster than a loop or a switch on the width.
	b.data = append(b.data,
		byte(n), byte(n>>8), byte(n>>16), byte(n>>24), byte(n>>32), byte(n>>40), byte(n>>48), byte(n>>56))
	b.data = b.data[:len(b.data)-8+b.typ.width]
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

// endString completes a string whose text has been appended to data at start, by inserting its length.
func (b *buffer) endString(start int) {
	var length [binary.MaxVarintLen32]byte
	b.data = slices.Insert(b.data, start, binary.AppendUvarint(length[:0], uint64(len(b.data)-start))...)
	b.ends = append(b.ends, uint32(len(b.data)))
}

// endArray completes an array of the n elements that were last appended to the child.
func (b *buffer) endArray(n int) { b.ends = append(b.ends, uint32(b.start(len(b.ends))+n)) }

// appendZeros appends the type's zero n times.
func (b *buffer) appendZeros(n int) {
	typ := b.typ
	switch {
	case typ.shape == fixedShape && typ.zero == nil && n == 1 && typ.width <= 8:
		b.appendFixed(0)
		return
	case typ.shape == fixedShape && typ.zero == nil:
		b.data = append(b.data, make([]byte, n*typ.width)...)
		return
	case typ.shape == tupleShape, typ.shape == nullableShape:
		for _, child := range b.children {
			child.appendZeros(n)
		}
	}
	for range n {
		switch typ.shape {
		case fixedShape:
			b.data = append(b.data, typ.zero...)
		case stringShape, dynamicShape:
			b.appendString("") // one zero byte, which is also a Dynamic's NULL
		case jsonShape:
			b.appendString("{}")
		case nullableShape:
			b.data = append(b.data, 1)
		case arrayShape:
			if typ.length > 0 {
				b.children[0].appendZeros(typ.length)
			}
			b.endArray(typ.length)
		case variantShape:
			b.data = append(b.data, nullVariant)
			b.ends = append(b.ends, 0)
		case tupleShape:
		}
	}
}

// truncate keeps the first rows. It drops the others, and anything that a failed write has left after them.
func (b *buffer) truncate(rows int) {
	switch b.typ.shape {
	case fixedShape:
		b.data = b.data[:rows*b.typ.width]
	case stringShape, jsonShape, dynamicShape:
		b.data = b.data[:b.start(rows)]
		b.ends = b.ends[:rows]
	case nullableShape:
		b.data = b.data[:rows]
		b.children[0].truncate(rows)
	case arrayShape:
		b.ends = b.ends[:rows]
		b.children[0].truncate(b.start(rows))
	case tupleShape:
		for _, child := range b.children {
			child.truncate(rows)
		}
	case variantShape:
		for row := len(b.data) - 1; row >= rows; row-- {
			if b.data[row] != nullVariant {
				b.children[b.data[row]].truncate(int(b.ends[row]))
			}
		}
		b.data = b.data[:rows]
		b.ends = b.ends[:rows]
	}
}

// reject returns the error for a value that does not fit the buffer's type.
func (b *buffer) reject(v *format.Value, why string) error {
	if v.Kind == format.Bytes && v.Meaning != format.BitField && !b.typ.allowsEmpty {
		why += "; these are bytes, which are not read as text unless reshape.N says cast FIELD text"
	}
	return fmt.Errorf("%s does not fit %.80s: %s", v.String(), b.typ.name, why)
}
