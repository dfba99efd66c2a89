package column

import "encoding/binary"

// appendRow appends one value in RowBinary.
func (b *buffer) appendRow(dst []byte, row int) []byte {
	switch b.kind.shape {
	case nullableShape:
		if dst = append(dst, b.data[row]); b.data[row] == 0 {
			dst = b.kids[0].appendRow(dst, row)
		}
	case arrayShape:
		from, to := b.start(row), b.start(row+1)
		dst = binary.AppendUvarint(dst, uint64(to-from))
		for element := from; element < to; element++ {
			dst = b.kids[0].appendRow(dst, element)
		}
	case tupleShape:
		for _, kid := range b.kids {
			dst = kid.appendRow(dst, row)
		}
	case variantShape:
		if dst = append(dst, b.data[row]); b.data[row] != nullVariant {
			dst = b.kids[b.data[row]].appendRow(dst, int(b.ends[row]))
		}
	default:
		dst = append(dst, b.bytes(row, row+1)...)
	}
	return dst
}

// read appends the RowBinary value that src starts with, and returns the rest.
func (b *buffer) read(src []byte) ([]byte, bool) { return b.kind.walk(src, b) }

// walk passes over one RowBinary value, and appends it to b unless that is nil. It reports false if
// the value is cut short, or is a JSON or a Dynamic, whose encodings depend on settings.
func (k *kind) walk(src []byte, b *buffer) ([]byte, bool) {
	switch k.shape {
	case fixedShape, stringShape:
		size, prefix := uint64(k.width), 0
		if k.shape == stringShape {
			if size, prefix = binary.Uvarint(src); prefix <= 0 {
				return nil, false
			}
		}
		if size > uint64(len(src)-prefix) {
			return nil, false
		}
		end := prefix + int(size)
		if b != nil {
			if b.data = append(b.data, src[:end]...); prefix > 0 {
				b.ends = append(b.ends, uint32(len(b.data)))
			}
		}
		return src[end:], true
	case nullableShape, variantShape:
		return k.walkChoice(src, b)
	case arrayShape:
		n, prefix := binary.Uvarint(src)
		if prefix <= 0 || n > uint64(len(src)) {
			return nil, false
		}
		src, ok := src[prefix:], true
		for i := uint64(0); i < n && ok; i++ {
			src, ok = k.kids[0].walk(src, b.kid(0))
		}
		if b != nil {
			b.endArray(int(n))
		}
		return src, ok
	case tupleShape:
		ok := true
		for i := 0; i < len(k.kids) && ok; i++ {
			src, ok = k.kids[i].walk(src, b.kid(i))
		}
		return src, ok
	default:
		return nil, false
	}
}

// walkChoice passes over a byte that says NULL or which kid follows.
func (k *kind) walkChoice(src []byte, b *buffer) ([]byte, bool) {
	if len(src) == 0 {
		return nil, false
	}
	choice := int(src[0])
	if k.shape == nullableShape && choice == 1 || k.shape == variantShape && choice == nullVariant {
		if b != nil {
			b.pad(1)
		}
		return src[1:], true
	}
	if choice >= len(k.kids) {
		return nil, false
	}
	if b != nil {
		if b.data = append(b.data, src[0]); k.shape == variantShape {
			b.ends = append(b.ends, uint32(b.kids[choice].len()))
		}
	}
	return k.kids[choice].walk(src[1:], b.kid(choice))
}

func (b *buffer) kid(i int) *buffer {
	if b == nil {
		return nil
	}
	return b.kids[i]
}
