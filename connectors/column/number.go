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

func (opts typeOptions) integerType(width int, signed bool) *colType {
	var low, high uint256
	bitSize := 8 * width
	if signed {
		bitSize--
		low[bitSize/64] = 1 << (bitSize % 64)
	}
	for bit := range bitSize {
		high[bit/64] |= 1 << (bit % 64)
	}
	// This is the same range as int64s, for the fast path.
	lowest := -int64(low[0])
	highest := int64(min(high[0], math.MaxInt64))
	typ := &colType{width: width, family: integerFamily, usesOverflow: true, order: numberOrder(signed)}
	typ.put = func(b *buffer, v *format.Value) error {
		if (v.Kind == format.Int || v.Kind == format.Bool) && v.N >= lowest && v.N <= highest && width <= 8 {
			b.appendFixed(uint64(v.N))
			return nil
		}
		return opts.putInteger(b, v, &low, &high)
	}
	return typ
}

func (opts *typeOptions) putInteger(b *buffer, v *format.Value, low, high *uint256) error {
	b.state.noteBytes(v)
	// This is how ClickHouse itself writes the widest integers into Avro and Protobuf.
	if v.Kind == format.Bytes && v.Meaning != format.BitField && b.typ.width > 8 && len(v.S) == b.typ.width {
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
		return opts.rejectNumber(b, v)
	case !e.within(low, high):
		if err := opts.overflow(b, v, outOfRange); err != nil {
			return err
		}
		e.clamp(low, high)
	case e.inexact:
		return b.reject(v, "it has a fraction; use a Float or Decimal column")
	}
	b.appendScaled(&e)
	return nil
}

func (opts typeOptions) decimalType(precision, scale int) *colType {
	if scale < 0 || scale > precision || precision < 1 || precision > 76 {
		return nil
	}
	width := 4
	for _, maxDigits := range []int{9, 18, 38} {
		if precision > maxDigits {
			width *= 2
		}
	}
	var limit uint256
	for range precision {
		limit.mulAdd(10, 9)
	}
	typ := &colType{width: width, scale: scale, family: decimalFamily, usesOverflow: true, order: signedOrder}
	typ.put = func(b *buffer, v *format.Value) error {
		if opts.Debezium && v.Kind == format.Text && isBase64(v.S) && !isPlainDecimal(v.S) {
			return errBase64Decimal
		}
		e, ok := scaled(v, scale)
		if !ok || v.Kind == format.Symbol {
			return opts.rejectNumber(b, v)
		}
		overflows := false
		if e.half {
			overflows = !e.magnitude.mulAdd(1, 1) // Round half away from zero.
		}
		if overflows || !e.within(&limit, &limit) {
			if err := opts.overflow(b, v, outOfRange); err != nil {
				return err
			}
			e.clamp(&limit, &limit)
		}
		b.state.noteBytes(v)
		b.appendScaled(&e)
		return nil
	}
	return typ
}

// largestFloats has the largest finite value of each float type, by its width in bytes.
var largestFloats = [...]float64{2: 0x1.fep127, 4: math.MaxFloat32, 8: math.MaxFloat64}

func (opts typeOptions) floatType(width int) *colType {
	typ := &colType{width: width, family: floatFamily, usesOverflow: true}
	typ.put = func(b *buffer, v *format.Value) error {
		f, why := nearestFloat(v, width < 8)
		if why == notNumber {
			return opts.rejectNumber(b, v)
		}
		bits, fits := floatBits(f, width)
		if why != "" || !fits {
			if err := opts.overflow(b, v, outOfRange); err != nil {
				return err
			}
			bits, _ = floatBits(math.Copysign(largestFloats[width], f), width)
		}
		b.state.noteBytes(v)
		b.appendFixed(bits)
		return nil
	}
	return typ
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
	infinite := bits<<1 == 0xff<<24
	return uint64(bits >> (32 - 8*width)), !infinite || math.IsInf(f, 0)
}

// nearestFloat returns the float64 nearest to v. If single is set, it returns one that rounds to the nearest float32.
// why is notNumber, outOfRange or empty.
func nearestFloat(v *format.Value, single bool) (f float64, why string) {
	text := v.S
	switch v.Kind {
	case format.Float32, format.Float64:
		return v.Float(), ""
	case format.Bool, format.Int, format.Decimal, format.Date:
		// Up to 2^53 both operands are exact, so the quotient is correctly rounded. Beyond that it can be off in its last
		// bits, which changes a float32 only if it is almost halfway between two of them. Other cases are parsed as text.
		f = float64(v.N) / float64(format.Pow10(v.Scale))
		const middle, dropped = 1 << 28, 1<<29 - 1
		if single && math.Float64bits(f)&dropped-(middle-4) > 8 { // not almost halfway
			return f, ""
		}
		if !single && v.N <= 1<<53 && v.N >= -1<<53 {
			return f, ""
		}
	case format.Uint, format.Number:
	case format.Instant, format.Local, format.Clock:
		return float64(v.N)*float64(format.Pow10(v.Scale)) + float64(v.Nanos)/float64(format.Pow10(9-v.Scale)), ""
	case format.Bytes:
		if e, ok := scaled(v, 0); ok && e.within(&uint256{}, &uint256{math.MaxUint64}) {
			return float64(e.magnitude[0]), ""
		}
		return 0, notNumber
	case format.Text:
		if number, ok := format.ParseNumber(text); ok {
			return nearestFloat(&number, single)
		}
		text = strings.TrimSpace(text)
		// Only words such as "inf" and "nan" remain valid here.
		if strings.ContainsAny(text, "0123456789") {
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
	bitSize := 64
	if single {
		bitSize = 32
	}
	f, err := strconv.ParseFloat(text, bitSize)
	if err != nil {
		return f, outOfRange
	}
	return f, ""
}

func boolType() *colType {
	typ := &colType{width: 1, family: boolFamily, order: unsignedOrder}
	typ.put = func(b *buffer, v *format.Value) error {
		if v.Kind == format.Bool {
			b.data = append(b.data, byte(v.N))
			return nil
		}
		if truth, ok := parseBoolWord(v.S); ok && (v.Kind == format.Text || v.Kind == format.Symbol) {
			b.data = append(b.data, truth)
			return nil
		}
		e, ok := scaled(v, 0)
		if ok && v.Kind != format.Symbol && !v.IsTime() && !e.inexact && e.within(&uint256{}, &uint256{1}) {
			b.appendScaled(&e)
			return nil
		}
		return b.reject(v, "it is not true, false, 1 or 0")
	}
	return typ
}

// parseBoolWord reads the words that databases and spreadsheets write into CSV for a boolean, as ClickHouse does.
func parseBoolWord(s string) (truth byte, ok bool) {
	s = strings.TrimSpace(s)
	// The words alternate between false and true.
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
