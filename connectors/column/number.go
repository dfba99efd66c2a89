package column

import (
	"math"
	"strconv"
	"strings"

	"millrace/connectors/format"
)

const (
	notNumber  = "it is not a number (digits, with a point for decimals and no separators)"
	outOfRange = "it is out of range; widen the column"
)

func (r reading) integerKind(width int, signed bool) *kind {
	var low, high wide
	size := 8 * width
	if signed {
		size--
		low[size/64] = 1 << (size % 64)
	}
	for bit := range size {
		high[bit/64] |= 1 << (bit % 64)
	}
	// The same range, for the values that need no arithmetic.
	least, most := -int64(low[0]), int64(min(high[0], math.MaxInt64))
	return &kind{width: width, family: integerFamily, bounded: true, order: numberOrder(signed), put: func(b *buffer, v *format.Value) error {
		if (v.Kind == format.Int || v.Kind == format.Bool) && v.N >= least && v.N <= most && width <= 8 {
			b.appendFixed(uint64(v.N))
			return nil
		}
		return r.putInteger(b, v, &low, &high)
	}}
}

func (r *reading) putInteger(b *buffer, v *format.Value, low, high *wide) error {
	b.notes.noteBytes(v)
	// This is how ClickHouse itself writes the widest integers into Avro and Protobuf.
	if v.Kind == format.Bytes && v.Meaning != format.BitField && b.kind.width > 8 && len(v.S) == b.kind.width {
		b.data = append(b.data, v.S...)
		return nil
	}
	e, ok := scaled(v, 0)
	if !ok && v.Kind == format.Text {
		var truth format.Value
		if truth, ok = parseBool(v.S); ok {
			e, _ = scaled(&truth, 0)
		}
	}
	switch {
	case !ok:
		return r.refuseNumber(b, v)
	case !e.within(low, high):
		if err := r.overflow(b, v, outOfRange); err != nil {
			return err
		}
		e.clamp(low, high)
	case e.inexact:
		return b.refuse(v, "it has a fraction; use a Float or Decimal column")
	}
	b.appendExact(&e)
	return nil
}

func (r reading) decimalKind(precision, scale int) *kind {
	if scale < 0 || scale > precision || precision < 1 || precision > 76 {
		return nil
	}
	width := 4
	for _, most := range []int{9, 18, 38} {
		if precision > most {
			width *= 2
		}
	}
	var limit wide
	for range precision {
		limit.mulAdd(10, 9)
	}
	return &kind{width: width, scale: scale, family: decimalFamily, bounded: true, order: signedOrder, put: func(b *buffer, v *format.Value) error {
		if r.Debezium && v.Kind == format.Text && isBase64(v.S) && !isPlainDecimal(v.S) {
			return errBase64Decimal
		}
		e, ok := scaled(v, scale)
		if !ok || v.Kind == format.Symbol {
			return r.refuseNumber(b, v)
		}
		if e.half && !e.size.mulAdd(1, 1) || !e.within(&limit, &limit) {
			if err := r.overflow(b, v, outOfRange); err != nil {
				return err
			}
			e.clamp(&limit, &limit)
		}
		b.notes.noteBytes(v)
		b.appendExact(&e)
		return nil
	}}
}

// largestFloats are by width.
var largestFloats = [...]float64{2: 0x1.fep127, 4: math.MaxFloat32, 8: math.MaxFloat64}

func (r reading) floatKind(width int) *kind {
	return &kind{width: width, family: floatFamily, bounded: true, put: func(b *buffer, v *format.Value) error {
		f, why := nearestFloat(v, width < 8)
		if why == notNumber {
			return r.refuseNumber(b, v)
		}
		bits, fits := floatBits(f, width)
		if why != "" || !fits {
			if err := r.overflow(b, v, outOfRange); err != nil {
				return err
			}
			bits, _ = floatBits(math.Copysign(largestFloats[width], f), width)
		}
		b.notes.noteBytes(v)
		b.appendFixed(bits)
		return nil
	}}
}

// floatBits reports false if a finite number would become infinite.
func floatBits(f float64, width int) (uint64, bool) {
	if width == 8 {
		return math.Float64bits(f), true
	}
	bits := math.Float32bits(float32(f))
	if width == 2 && !math.IsNaN(f) {
		bits = (bits + 0x7fff + bits>>16&1) &^ 0xffff // to the nearest, ties to even
	}
	return uint64(bits >> (32 - 8*width)), bits<<1 != 0xff<<24 || math.IsInf(f, 0)
}

// nearestFloat returns the float64 nearest to v or, if single, one that rounds to the nearest float32.
func nearestFloat(v *format.Value, single bool) (f float64, why string) {
	text := v.S
	switch v.Kind {
	case format.Float32, format.Float64:
		return v.Float(), ""
	case format.Bool, format.Int, format.Decimal, format.Date:
		// Up to 2^53 both operands are exact, so the quotient is right. Beyond that it is off by a
		// step or two, which changes a float32 only next to the middle between two of them.
		f = float64(v.N) / float64(format.Pow10(v.Scale))
		const middle, dropped = 1 << 28, 1<<29 - 1
		if single && math.Float64bits(f)&dropped-(middle-4) > 8 || !single && v.N <= 1<<53 && v.N >= -1<<53 {
			return f, ""
		}
	case format.Uint, format.Number:
	case format.Instant, format.Local, format.Clock:
		return float64(v.N)*float64(format.Pow10(v.Scale)) + float64(v.Nanos)/float64(format.Pow10(9-v.Scale)), ""
	case format.Bytes:
		if e, ok := scaled(v, 0); ok && e.within(&wide{}, &wide{math.MaxUint64}) {
			return float64(e.size[0]), ""
		}
		return 0, notNumber
	case format.Text:
		if number, ok := format.ParseNumber(text); ok {
			return nearestFloat(&number, single)
		}
		if text = strings.TrimSpace(text); strings.ContainsAny(text, "0123456789") {
			return 0, notNumber // such as hexadecimal, which ParseFloat would take
		}
		f, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return 0, notNumber
		}
		return f, ""
	default:
		return 0, notNumber
	}
	if text == "" {
		text = string(v.AppendText(nil))
	}
	size := 64
	if single {
		size = 32
	}
	f, err := strconv.ParseFloat(text, size)
	if err != nil {
		return f, outOfRange
	}
	return f, ""
}

func boolKind() *kind {
	return &kind{width: 1, family: boolFamily, order: unsignedOrder, put: func(b *buffer, v *format.Value) error {
		if v.Kind == format.Bool {
			b.data = append(b.data, byte(v.N))
			return nil
		}
		if truth, ok := parseBoolWord(v.S); ok && (v.Kind == format.Text || v.Kind == format.Symbol) {
			b.data = append(b.data, truth)
			return nil
		}
		if e, ok := scaled(v, 0); ok && v.Kind != format.Symbol && !v.IsTime() && !e.inexact && e.within(&wide{}, &wide{1}) {
			b.appendExact(&e)
			return nil
		}
		return b.refuse(v, "it is not true, false, 1 or 0")
	}}
}

// parseBoolWord reads what databases and spreadsheets write into CSV, as ClickHouse does.
func parseBoolWord(s string) (truth byte, ok bool) {
	s = strings.TrimSpace(s)
	for i, word := range [...]string{"false", "true", "f", "t", "no", "yes", "n", "y", "off", "on"} {
		if strings.EqualFold(s, word) {
			return byte(i % 2), true
		}
	}
	return 0, false
}

func parseBool(s string) (format.Value, bool) {
	s = strings.TrimSpace(s)
	truth := strings.EqualFold(s, "true")
	return format.OfBool(truth), truth || strings.EqualFold(s, "false")
}
