package avro

import (
	"encoding/binary"
	"fmt"
	"math"

	"millrace/connectors/format"
)

// reader walks Avro's binary encoding. After a failure it stays at the end and reads zeros.
type reader struct {
	data []byte
	at   int
	err  error
	// emptyBudget counts down the values that take no bytes, of which a short message could claim any number.
	emptyBudget int
}

const emptyValuesAtStart, emptyValuesPerByte = 1 << 16, 8

func newReader(data []byte) reader {
	return reader{data: data, emptyBudget: emptyValuesAtStart + emptyValuesPerByte*len(data)}
}

func (r *reader) left() int { return len(r.data) - r.at }

func (r *reader) failf(text string, args ...any) {
	r.fail(format.Mismatchf("malformed Avro: "+text, args...))
}

func (r *reader) fail(err error) {
	if r.err == nil && err != nil {
		r.err = err
		r.at = len(r.data)
	}
}

func (r *reader) long() int64 {
	if r.at < len(r.data) && r.data[r.at] < 0x80 {
		c := r.data[r.at]
		r.at++
		return int64(c>>1) ^ -int64(c&1)
	}
	n, size := binary.Varint(r.data[r.at:])
	if size <= 0 {
		r.failf("a number is cut off or too long")
		return 0
	}
	r.at += size
	return n
}

func (r *reader) take(n int64) []byte {
	if uint64(n) > uint64(r.left()) {
		r.failf("a value claims %d bytes, where %d are left", n, r.left())
		return nil
	}
	r.at += int(n)
	return r.data[r.at-int(n) : r.at]
}

func (r *reader) bytes() []byte { return r.take(r.long()) }

// index reads the number of one of n alternatives.
func (r *reader) index(n int, of string) (int, bool) {
	i := r.long()
	if uint64(i) >= uint64(n) {
		r.failf("%s has no member %d", of, i)
	}
	return int(i), r.err == nil
}

func (r *reader) countEmpty() {
	r.emptyBudget--
	if r.emptyBudget < 0 {
		r.failf("it claims far more values than it has bytes")
	}
}

// resolve returns the branch that follows if n is a union, and nil after a failure.
func (r *reader) resolve(n *node) *node {
	if n.op != opUnion {
		return n
	}
	if i, ok := r.index(len(n.branches), "a union"); ok {
		return n.branches[i]
	}
	return nil
}

// row reads one value, and sets the row's Schema and Shape.
func (r *reader) row(root *node, out *format.Builder) error {
	if n := r.resolve(root); n != nil {
		out.Schema, out.Shape = n.columns, n.shape
		r.value("", n, out)
	}
	return r.err
}

// end checks that nothing is left, which is what most often shows a wrong schema.
func (r *reader) end() error {
	if r.left() > 0 {
		r.failf("%d bytes are left over, so it was written with another schema", r.left())
	}
	return r.err
}

func (r *reader) value(name string, n *node, out *format.Builder) {
	if n = r.resolve(n); n == nil {
		return
	}
	if n.op > opUnion {
		r.compound(name, n, out)
		return
	}
	v := out.Next()
	if v == nil {
		r.fail(out.Grow())
		if r.err != nil {
			return
		}
		v = out.Next()
	}
	switch n.op {
	case opString:
		v.Kind, v.S = format.Text, format.View(r.take(r.long()))
	case opLong:
		v.Kind, v.Meaning, v.N = format.Int, n.meaning, r.long()
	case opTime:
		n.time.Set(v, r.long())
	case opBool:
		if b := r.take(1); b != nil {
			v.Kind, v.N = format.Bool, int64(b[0])
			if b[0] > 1 {
				r.failf("%d is not a boolean", b[0])
			}
		}
	case opFloat:
		if b := r.take(4); b != nil {
			v.Kind, v.N = format.Float32, format.OfFloat32(math.Float32frombits(binary.LittleEndian.Uint32(b))).N
		}
	case opDouble:
		if b := r.take(8); b != nil {
			v.Kind, v.N = format.Float64, int64(binary.LittleEndian.Uint64(b))
		}
	case opEnum:
		if i, ok := r.index(len(n.symbols), "an enum"); ok {
			v.Kind, v.S, v.N = format.Symbol, n.symbols[i], int64(i)
		}
	default:
		r.countEmpty()
	}
	v.Name = name
}

func (r *reader) compound(name string, n *node, out *format.Builder) {
	kind := format.Object
	switch n.op {
	case opRecord, opMap:
	case opArray:
		kind = format.Array
	case opVariableDecimal:
		scale := r.long()
		r.fail(out.AddDecimal(name, r.bytes(), int(scale)))
		return
	default:
		r.fail(r.binary(name, n, out))
		return
	}
	mark, err := out.Open(name, kind)
	r.fail(err)
	if r.err != nil {
		return
	}
	if n.op == opRecord {
		r.fields(n, out)
	} else {
		r.items(n, out)
	}
	out.Close(mark)
}

func (r *reader) fields(n *node, out *format.Builder) {
	r.countEmpty()
	for i := 0; i < len(n.fields) && r.err == nil; i++ {
		r.value(n.fields[i].name, n.fields[i].node, out)
		if r.err != nil {
			r.err = inField(n.fields[i].name, r.err)
		}
	}
}

// fieldError is an error that names its field already.
type fieldError struct{ error }

func (l fieldError) Unwrap() error { return l.error }

func inField(name string, err error) error {
	if _, ok := err.(fieldError); ok { //nolint:errorlint // nothing wraps it on the way out of a record
		return err
	}
	return fieldError{fmt.Errorf("field %q: %w", name, err)}
}

// blockCount reads the number of items in the next block of an array or a map, which is 0 at its end.
// Each item takes a byte or some of emptyBudget, so a false count soon fails.
func (r *reader) blockCount() int64 {
	count := r.long()
	if count < 0 {
		count = -count
		r.long() // the block's size
	}
	if uint64(count) > uint64(r.left()+r.emptyBudget) {
		r.failf("it claims %d items, where %d bytes are left", uint64(count), r.left())
	}
	if r.err != nil {
		return 0
	}
	return count
}

func (r *reader) items(n *node, out *format.Builder) {
	for count := r.blockCount(); count > 0; count = r.blockCount() {
		for ; count > 0 && r.err == nil; count-- {
			key := ""
			if n.op == opMap {
				key = format.View(r.bytes())
			}
			r.value(key, n.element, out)
		}
	}
}
