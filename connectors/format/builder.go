package format

import (
	"math"
	"math/big"
	"strconv"
	"unsafe"

	"millrace/connectors/fault"
	"millrace/connectors/memory"
)

const (
	// MaxDepth bounds the nesting of a row.
	MaxDepth = 128
	// MaxValues bounds the values of one row, and so the memory that a small message can claim.
	MaxValues = 1 << 21
	// maxKeptBytes is the most memory that a Builder holds on to between messages.
	maxKeptBytes = 1 << 20
	valueBytes   = int(unsafe.Sizeof(Value{}))
	// maxDecimalBytes is twice the width of the widest column, to allow for padding.
	maxDecimalBytes = 64
)

// Shape identifies a list of fields. Two rows have the same Shape if the pointers are equal.
type Shape struct {
	// Finder, unless nil, handles column names that only the schema can resolve, such as one that names a branch
	// of a union. For such a column it returns a function that finds its value in a row, and for others nil.
	Finder func(column string) func(row *Value) *Value
}

// Builder collects one row at a time.
type Builder struct {
	// Row receives each finished row, which is valid until it returns.
	Row func(*Value) error
	// Schema suggests columns for the top-level fields of the row. A decoder sets it before EndRow,
	// to a slice that it built once for the schema. Without one, types are inferred from values.
	Schema []Column
	// Shape may be set before EndRow, to spare the row the matching of its fields with columns. All
	// rows of one Shape are Objects with the same names, in the same order, and the same Synthetic.
	Shape *Shape
	// Scratch holds text that is not in the message as it stands. Append to it and refer to the
	// new part; it is emptied after each row. Call Reserve before appending more than a number's text.
	Scratch []byte
	// Memory counts what the Builder allocates, unless it is nil. A decoder hands it on to Builders
	// of its own, and counts in it any other memory that grows with the message.
	Memory *memory.Meter

	values []Value
	// outgrown counts the bytes of earlier Scratch, to which the row may still refer.
	outgrown int
	// outgrownText counts the bytes of the current row's text in that earlier Scratch.
	outgrownText int
	depth        int
}

// Next adds a Null and returns it to be filled in, or nil if the Builder must Grow first. It is the
// form of Add for inner loops.
func (b *Builder) Next() *Value {
	n := len(b.values)
	if n == cap(b.values) {
		return nil
	}
	b.values = b.values[:n+1]
	return &b.values[n]
}

// Grow makes room for more values.
func (b *Builder) Grow() error {
	n := len(b.values)
	if n >= MaxValues {
		return fault.Badf("the row has more than %d values; send smaller rows", MaxValues)
	}
	if n == 0 {
		// The first few values are not counted, so this cannot fail, and a row always has its Root.
		b.values = make([]Value, 0, 16)
		return nil
	}
	size := 2 * n
	if err := b.Memory.Use(size * valueBytes); err != nil {
		return err
	}
	b.values = append(make([]Value, 0, size), b.values...)
	b.Memory.Free(n * valueBytes)
	// Decoders append the text of numbers without calling Reserve, so count the memory for more of it here.
	return b.Reserve(min(len(b.Scratch), n*valueBytes))
}

// Reserve makes room for n more bytes in Scratch, for which it may replace Scratch by an empty one.
func (b *Builder) Reserve(n int) error {
	if n <= cap(b.Scratch)-len(b.Scratch) {
		return nil
	}
	size := max(n, 2*min(cap(b.Scratch), maxKeptBytes)+cap(b.Scratch)/8)
	if err := b.Memory.Use(size); err != nil {
		return err
	}
	b.outgrown += cap(b.Scratch)
	b.outgrownText += len(b.Scratch)
	b.Scratch = make([]byte, 0, size)
	return nil
}

// TextSize counts the bytes that the row has put into Scratch.
func (b *Builder) TextSize() int { return b.outgrownText + len(b.Scratch) }

// Add adds a value that has no children. The name is empty outside an Object.
func (b *Builder) Add(name string, v Value) error {
	if len(b.values) == cap(b.values) {
		if err := b.Grow(); err != nil {
			return err
		}
	}
	// The fields are copied one by one. The caller has just stored them that way, and a wider load of those stores
	// would stall the processor.
	to := b.Next()
	to.Kind, to.Scale, to.Synthetic, to.Meaning = v.Kind, v.Scale, v.Synthetic, v.Meaning
	to.Nanos, to.N, to.S, to.Name = v.Nanos, v.N, v.S, name
	return nil
}

// AddDecimal adds unscaled / 10^scale, where unscaled is a big-endian two's complement integer.
func (b *Builder) AddDecimal(name string, unscaled []byte, scale int) error {
	if len(unscaled) > maxDecimalBytes {
		return fault.Badf("field %q is a decimal of %d bytes, more than any column holds", name, len(unscaled))
	}
	negative := len(unscaled) > 0 && unscaled[0] >= 0x80
	if len(unscaled) <= 8 && scale >= 0 && scale <= MaxScale {
		var n int64
		if negative {
			n = -1
		}
		for _, c := range unscaled {
			n = n<<8 | int64(c)
		}
		return b.Add(name, Value{Kind: Decimal, N: n, Scale: uint8(scale)})
	}
	n := new(big.Int).SetBytes(unscaled)
	if negative {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	v := Value{Kind: Number}
	start := len(b.Scratch)
	b.Scratch = n.Append(b.Scratch, 10)
	if scale >= 0 && scale <= math.MaxUint8 {
		v.Scale = uint8(scale)
		b.Scratch = placePoint(b.Scratch, start, scale)
	} else {
		b.Scratch = strconv.AppendInt(append(b.Scratch, 'e'), -int64(scale), 10)
	}
	v.S = View(b.Scratch[start:])
	return b.Add(name, v)
}

// Copy adds v, with all that is in it, from another Builder. The text stays where it is.
func (b *Builder) Copy(name string, v *Value) error {
	err := b.Add(name, *v)
	inside := v.Inside()
	for i := 0; i < len(inside) && err == nil; i++ {
		err = b.Add(inside[i].Name, inside[i])
	}
	return err
}

// Open starts an Array or an Object, and returns the mark for Close. After an error it is
// still safe to call Close with the mark, but the row must be dropped.
func (b *Builder) Open(name string, kind Kind) (int, error) {
	b.depth++
	if b.depth > MaxDepth {
		return 0, fault.Badf("the message is nested more than %d levels deep; flatten it", MaxDepth)
	}
	mark := len(b.values)
	if v := b.Next(); v != nil {
		v.Kind, v.Name = kind, name
		return mark, nil
	}
	if err := b.Add(name, Value{Kind: kind}); err != nil {
		return 0, err
	}
	return mark, nil
}

// Close ends what Open started. The result is valid until the next value is added.
func (b *Builder) Close(mark int) *Value {
	b.depth--
	v := &b.values[mark]
	v.N = int64(len(b.values) - mark - 1)
	return v
}

// Root returns the first value that was added: the row.
func (b *Builder) Root() *Value { return &b.values[0] }

// EndRow hands the row on, and starts the next.
func (b *Builder) EndRow() error {
	err := b.Row(&b.values[0])
	b.Reset()
	return err
}

// Reset drops the row, and with it every reference to the message.
func (b *Builder) Reset() {
	clear(b.values)
	b.values = b.values[:0]
	b.Scratch = b.Scratch[:0]
	b.depth = 0
	b.Shape = nil
	b.outgrownText = 0
}

// Trim gives back the memory that an unusually large message took. Call it between messages.
func (b *Builder) Trim() {
	if b.Cap()+b.outgrown > maxKeptBytes {
		b.Release()
	}
}

// Release gives back all memory.
func (b *Builder) Release() {
	b.Memory.Free(b.Cap() + b.outgrown)
	b.values, b.Scratch = nil, nil
	b.outgrown = 0
}

// Cap counts the bytes of memory held.
func (b *Builder) Cap() int { return cap(b.values)*valueBytes + cap(b.Scratch) }
