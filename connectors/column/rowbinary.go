package column

import "encoding/binary"

// encodeRow appends one value in RowBinary.
func (b *buffer) encodeRow(dst []byte, row int) []byte {
	switch b.typ.shape {
	case nullableShape:
		dst = append(dst, b.data[row])
		if b.data[row] == 0 {
			dst = b.children[0].encodeRow(dst, row)
		}
	case arrayShape:
		from, to := b.start(row), b.start(row+1)
		dst = binary.AppendUvarint(dst, uint64(to-from))
		for element := from; element < to; element++ {
			dst = b.children[0].encodeRow(dst, element)
		}
	case tupleShape:
		for _, child := range b.children {
			dst = child.encodeRow(dst, row)
		}
	case variantShape:
		dst = append(dst, b.data[row])
		if b.data[row] != nullVariant {
			dst = b.children[b.data[row]].encodeRow(dst, int(b.ends[row]))
		}
	default:
		dst = append(dst, b.bytes(row, row+1)...)
	}
	return dst
}

// appendRowBinary appends the RowBinary value that src starts with, and returns the rest.
func (b *buffer) appendRowBinary(src []byte) ([]byte, bool) { return b.typ.scanRowBinary(src, b) }

// scanRowBinary returns what follows the first RowBinary value in src, and appends that value to b unless b is nil.
// It reports false if the value is cut short, or is a JSON or a Dynamic, whose encodings depend on settings.
func (typ *colType) scanRowBinary(src []byte, b *buffer) ([]byte, bool) {
	switch typ.shape {
	case fixedShape, stringShape:
		size := uint64(typ.width)
		prefix := 0
		if typ.shape == stringShape {
			if size, prefix = binary.Uvarint(src); prefix <= 0 {
				return nil, false
			}
		}
		if size > uint64(len(src)-prefix) {
			return nil, false
		}
		end := prefix + int(size)
		if b != nil {
			b.data = append(b.data, src[:end]...)
			if prefix > 0 {
				b.ends = append(b.ends, uint32(len(b.data)))
			}
		}
		return src[end:], true
	case nullableShape, variantShape:
		return typ.scanTagged(src, b)
	case arrayShape:
		n, prefix := binary.Uvarint(src)
		if prefix <= 0 || n > uint64(len(src)) {
			return nil, false
		}
		src = src[prefix:]
		ok := true
		for i := uint64(0); i < n && ok; i++ {
			src, ok = typ.children[0].scanRowBinary(src, b.child(0))
		}
		if b != nil {
			b.endArray(int(n))
		}
		return src, ok
	case tupleShape:
		ok := true
		for i := 0; i < len(typ.children) && ok; i++ {
			src, ok = typ.children[i].scanRowBinary(src, b.child(i))
		}
		return src, ok
	default:
		return nil, false
	}
}

// scanTagged is scanRowBinary for a Nullable or a Variant, whose first byte says NULL or which child's value follows.
func (typ *colType) scanTagged(src []byte, b *buffer) ([]byte, bool) {
	if len(src) == 0 {
		return nil, false
	}
	choice := int(src[0])
	isNull := (typ.shape == nullableShape && choice == 1) || (typ.shape == variantShape && choice == nullVariant)
	if isNull {
		if b != nil {
			b.appendZeros(1)
		}
		return src[1:], true
	}
	if choice >= len(typ.children) {
		return nil, false
	}
	if b != nil {
		b.data = append(b.data, src[0])
		if typ.shape == variantShape {
			b.ends = append(b.ends, uint32(b.children[choice].len()))
		}
	}
	return typ.children[choice].scanRowBinary(src[1:], b.child(choice))
}

func (b *buffer) child(i int) *buffer {
	if b == nil {
		return nil
	}
	return b.children[i]
}
