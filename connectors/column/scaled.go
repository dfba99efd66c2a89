package column

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"millrace/connectors/format"
)

// uint256 is an unsigned integer of 256 bits, low word first.
type uint256 [4]uint64

// mulAdd sets w to w*m + a, and reports whether that fits.
func (u *uint256) mulAdd(m, a uint64) bool {
	for i := range u {
		high, low := bits.Mul64(u[i], m)
		var carry uint64
		u[i], carry = bits.Add64(low, a, 0)
		a = high + carry
	}
	return a == 0
}

func (u *uint256) above(o *uint256) bool {
	for i := 3; i > 0; i-- {
		if u[i] != o[i] {
			return u[i] > o[i]
		}
	}
	return u[0] > o[0]
}

// scaledNumber is a number that has been multiplied by a power of ten and truncated to an integer. No float is
// involved, so no digit is lost to rounding.
type scaledNumber struct {
	magnitude uint256
	negative  bool
	// inexact is set if the digits that were dropped are not all zero, and half if they amount to at least one half.
	inexact, half bool
	overflow      bool
}

// scaled returns v * 10^scale. It reports false if v is not a finite number.
func scaled(v *format.Value, scale int) (scaledNumber, bool) {
	switch v.Kind {
	case format.Bool, format.Int, format.Decimal, format.Symbol, format.Date:
		return scaledInt(v.N, scale-int(v.Scale)), true
	case format.Uint, format.Number:
		if v.S != "" {
			return scaledText(v.S, scale), true
		}
		e := scaledNumber{magnitude: uint256{uint64(v.N)}}
		e.shift(scale)
		return e, true
	case format.Float32, format.Float64:
		f := v.Float()
		width := 64
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return scaledNumber{}, false
		}
		if v.Kind == format.Float32 {
			width = 32
		}
		// A float with a fraction is taken as its shortest decimal form, so 0.1 stays 0.1. A whole number is taken exactly.
		precision := -1
		if f == math.Trunc(f) && scale == 0 {
			precision = 0
		}
		var text [40]byte
		return scaledText(string(strconv.AppendFloat(text[:0], f, 'f', precision, width)), scale), true
	case format.Instant, format.Local, format.Clock:
		n, ok := ticks(v.N, v.Nanos, v.Scale)
		e := scaledInt(n, scale)
		e.overflow = e.overflow || !ok
		return e, true
	case format.Bytes:
		if v.Meaning == format.BitField {
			return scaledBits(v.S, scale), true
		}
	case format.Text:
		if number, ok := format.ParseNumber(v.S); ok {
			return scaled(&number, scale)
		}
	default:
	}
	return scaledNumber{}, false
}

func scaledInt(n int64, shift int) scaledNumber {
	e := scaledNumber{magnitude: uint256{uint64(n)}, negative: n < 0}
	if e.negative {
		e.magnitude[0] = -e.magnitude[0]
	}
	if shift < 0 {
		unit := uint64(format.Pow10(uint8(-shift)))
		rest := e.magnitude[0] % unit
		e.magnitude[0] /= unit
		e.inexact = rest != 0
		e.half = rest >= unit/2
	}
	e.shift(shift)
	return e
}

// scaledBits reads the bytes of a bit field as a little-endian number.
func scaledBits(bytes string, shift int) (e scaledNumber) {
	for i := len(bytes) - 1; i >= 0 && !e.overflow; i-- {
		e.overflow = !e.magnitude.mulAdd(256, uint64(bytes[i]))
	}
	e.shift(shift)
	return e
}

// scaledText reads what format.ScanNumber has accepted.
func scaledText(s string, shift int) scaledNumber {
	e := scaledNumber{negative: s[0] == '-'}
	s = strings.TrimLeft(s, "+-")
	if at := strings.IndexAny(s, "eE"); at >= 0 {
		exponent, _ := strconv.ParseInt(s[at+1:], 10, 30) // On overflow it is still larger than any count of digits.
		s = s[:at]
		shift += int(exponent)
	}
	whole, _, _ := strings.Cut(s, ".")
	keep := len(whole) + shift // This many digits are before the point after the shift.
	for i := 0; i < len(s) && !e.overflow; i++ {
		if s[i] == '.' {
			continue
		}
		digit := uint64(s[i] - '0')
		if keep > 0 {
			e.overflow = !e.magnitude.mulAdd(10, digit)
		} else {
			e.inexact = e.inexact || digit != 0
			e.half = e.half || (keep == 0 && digit >= 5)
		}
		keep--
	}
	e.shift(keep)
	return e
}

// shift multiplies by 10^n, if n is positive.
func (e *scaledNumber) shift(n int) {
	for ; n > 0 && !e.overflow && e.magnitude != (uint256{}); n -= format.MaxScale {
		e.overflow = !e.magnitude.mulAdd(uint64(format.Pow10(uint8(min(n, format.MaxScale)))), 0)
	}
}

// within reports whether the number lies from -low to high.
func (e *scaledNumber) within(low, high *uint256) bool {
	if e.negative {
		high = low
	}
	return !e.overflow && !e.magnitude.above(high)
}

// clamp makes the number -low or high, whichever is on its side.
func (e *scaledNumber) clamp(low, high *uint256) {
	e.magnitude = *high
	if e.negative {
		e.magnitude = *low
	}
}

// appendScaled appends e in two's complement.
func (b *buffer) appendScaled(e *scaledNumber) {
	end := len(b.data) + b.typ.width
	var borrow uint64
	for _, word := range e.magnitude[:(b.typ.width+7)/8] {
		if e.negative {
			word, borrow = bits.Sub64(0, word, borrow)
		}
		b.data = binary.LittleEndian.AppendUint64(b.data, word)
	}
	b.data = b.data[:end]
}
