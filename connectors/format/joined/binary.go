package joined

import (
	"encoding/binary"

	"millrace/connectors/fault"
)

// frameRows accepts a message that consists of whole rows. skip returns the bytes after the first row.
func (f *Framer) frameRows(message string, skip func([]byte) ([]byte, bool)) error {
	start := len(f.bytes)
	f.bytes = append(f.bytes, message...)
	for rest := f.bytes[start:]; len(rest) > 0; {
		after, ok := skip(rest)
		if !ok {
			return fault.Badf("the row that starts at byte %d is cut off, or is not one for the %d columns of %s",
				len(message)-len(rest)+1, len(f.table.Columns), f.table.Name)
		}
		rest = after
	}
	return nil
}

func frameRowBinary(f *Framer, message string) error { return f.frameRows(message, f.schema.SkipRow) }

func frameBSON(f *Framer, message string) error {
	return f.frameRows(message, func(b []byte) ([]byte, bool) {
		if len(b) < 5 {
			return nil, false
		}
		size := int64(binary.LittleEndian.Uint32(b))
		if size < 5 || size > int64(len(b)) || b[size-1] != 0 {
			return nil, false
		}
		return b[size:], true
	})
}

// frameMsgPack counts values, since a row is just one of them for each column.
func frameMsgPack(f *Framer, message string) error {
	return f.frameRows(message, func(b []byte) ([]byte, bool) {
		for values := int64(len(f.table.Columns)); values > 0; values-- {
			if len(b) == 0 || b[0] == 0xc1 {
				return nil, false
			}
			size, inner := msgPackHead(b)
			if size > int64(len(b)) {
				return nil, false
			}
			b = b[size:]
			values += inner
		}
		return b, true
	})
}

// msgPackHead returns the size of the value that b starts with. For an array or a map, that is the size of its
// header, and inner counts the values that follow.
func msgPackHead(b []byte) (size, inner int64) {
	counted := func(widthLog byte) (head, count int64) {
		head = 1 + 1<<widthLog
		for _, c := range b[1:min(head, int64(len(b)))] {
			count = count<<8 | int64(c)
		}
		return head, count
	}
	switch c := b[0]; {
	case c < 0x80, c >= 0xe0, c >= 0xc0 && c <= 0xc3: // small integers, nil and booleans
		return 1, 0
	case c < 0x90: // short map
		return 1, 2 * int64(c&0x0f)
	case c < 0xa0: // short array
		return 1, int64(c & 0x0f)
	case c < 0xc0: // short string
		return 1 + int64(c&0x1f), 0
	case c <= 0xc6: // bytes
		head, count := counted(c - 0xc4)
		return head + count, 0
	case c <= 0xc9: // extension
		head, count := counted(c - 0xc7)
		return head + 1 + count, 0
	case c <= 0xd3: // floats and integers
		return 1 + 1<<(c&3), 0
	case c <= 0xd8: // short extension
		return 2 + 1<<(c-0xd4), 0
	case c <= 0xdb: // string
		head, count := counted(c - 0xd9)
		return head + count, 0
	case c <= 0xdd: // array
		return counted(c - 0xdb)
	default: // map
		head, count := counted(c - 0xdd)
		return head, 2 * count
	}
}
