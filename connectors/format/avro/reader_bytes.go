package avro

import (
	"encoding/binary"
	"encoding/hex"

	"millrace/connectors/format"
)

var durationParts = [...]string{"months", "days", "milliseconds"}

// binary reads bytes or a fixed, as its logical type.
func (r *reader) binary(name string, n *node, out *format.Builder) error {
	size := int64(n.size)
	if size < 0 {
		size = r.long()
	} else if size == 0 {
		r.countEmpty()
	}
	b := r.take(size)
	if r.err != nil {
		return r.err
	}
	switch n.op {
	case opDecimal:
		return out.AddDecimal(name, b, n.scale)
	case opBigDecimal:
		inner := newReader(b)
		unscaled := inner.bytes()
		scale := inner.long()
		if err := inner.end(); err != nil {
			return err
		}
		return out.AddDecimal(name, unscaled, int(scale))
	case opUUID:
		start := len(out.Scratch)
		out.Scratch = appendUUID(out.Scratch, b)
		return out.Add(name, format.OfText(out.Scratch[start:]))
	case opDuration:
		return addDuration(name, b, out)
	default:
		return out.Add(name, format.Value{Kind: format.Bytes, Meaning: n.meaning, S: format.View(b)})
	}
}

func addDuration(name string, b []byte, out *format.Builder) error {
	mark, err := out.Open(name, format.Object)
	for i := 0; i < len(durationParts) && err == nil; i++ {
		err = out.Add(durationParts[i], format.OfInt(int64(binary.LittleEndian.Uint32(b[4*i:]))))
	}
	if err == nil {
		out.Close(mark)
	}
	return err
}

func appendUUID(dst, id []byte) []byte {
	dst = hex.AppendEncode(dst, id[:4])
	for i := 4; i < 10; i += 2 {
		dst = hex.AppendEncode(append(dst, '-'), id[i:i+2])
	}
	return hex.AppendEncode(append(dst, '-'), id[10:])
}
