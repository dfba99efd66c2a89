package column

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"millrace/connectors/format"
)

// wide is an unsigned integer of 256 bits, low word first.
type wide [4]uint64

// mulAdd sets w to w*m + a, and reports whether that fits.
func (w *wide) mulAdd(m, a uint64) bool {
	for i := range w {
		high, low := bits.Mul64(w[i], m)
		var carry uint64
		w[i], carry = bits.Add64(low, a, 0)
		a = high + carry
	}
	return a == 0
}

func (w *wide) above(o *wide) bool {
	for i := 3; i > 0; i-- {
		if w[i] != o[i] {
			return w[i] > o[i]
		}
	}
	return w[0] > o[0]
}

// exact is a number times a power of ten, cut to an integer. It never passes through a float.
type exact struct {
	size     wide
	negative bool
	// inexact is set when the digits that were cut are not all zero, and half when they reach one half.
	inexact, half bool
	overflow      bool
}

// scaled returns v * 10^scale. It reports false if v is not a finite number.
func scaled(v *format.Value, scale int) (exact, bool) {
	switch v.Kind {
	case format.Bool, format.Int, format.Decimal, format.Symbol, format.Date:
		return scaledInt(v.N, scale-int(v.Scale)), true
	case format.Uint, format.Number:
		if v.S != "" {
			return scaledText(v.S, scale), true
		}
		e := exact{size: wide{uint64(v.N)}}
		e.shift(scale)
		return e, true
	case format.Float32, format.Float64:
		f, width := v.Float(), 64
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return exact{}, false
		}
		if v.Kind == format.Float32 {
			width = 32
		}
		// A fraction means its shortest spelling; a whole number is exact as it is.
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
	return exact{}, false
}

func scaledInt(n int64, shift int) exact {
	e := exact{size: wide{uint64(n)}, negative: n < 0}
	if e.negative {
		e.size[0] = -e.size[0]
	}
	if shift < 0 {
		unit := uint64(format.Pow10(uint8(-shift)))
		rest := e.size[0] % unit
		e.size[0] /= unit
		e.inexact, e.half = rest != 0, rest >= unit/2
	}
	e.shift(shift)
	return e
}

func scaledBits(bytes string, shift int) (e exact) {
	for i := len(bytes) - 1; i >= 0 && !e.overflow; i-- {
		e.overflow = !e.size.mulAdd(256, uint64(bytes[i]))
	}
	e.shift(shift)
	return e
}

// scaledText reads what format.ScanNumber has accepted.
func scaledText(s string, shift int) exact {
	e := exact{negative: s[0] == '-'}
	s = strings.TrimLeft(s, "+-")
	if at := strings.IndexAny(s, "eE"); at >= 0 {
		exponent, _ := strconv.ParseInt(s[at+1:], 10, 30) // saturates, far beyond any message's digits
		s, shift = s[:at], shift+int(exponent)
	}
	whole, _, _ := strings.Cut(s, ".")
	keep := len(whole) + shift
	for i := 0; i < len(s) && !e.overflow; i++ {
		if s[i] == '.' {
			continue
		}
		digit := uint64(s[i] - '0')
		if keep > 0 {
			e.overflow = !e.size.mulAdd(10, digit)
		} else {
			e.inexact = e.inexact || digit != 0
			e.half = e.half || keep == 0 && digit >= 5
		}
		keep--
	}
	e.shift(keep)
	return e
}

// shift multiplies by 10^n, if n is positive.
func (e *exact) shift(n int) {
	for ; n > 0 && !e.overflow && e.size != (wide{}); n -= format.MaxScale {
		e.overflow = !e.size.mulAdd(uint64(format.Pow10(uint8(min(n, format.MaxScale)))), 0)
	}
}

// within reports whether the number lies from -low to high.
func (e *exact) within(low, high *wide) bool {
	if e.negative {
		high = low
	}
	return !e.overflow && !e.size.above(high)
}

// clamp makes the number -low or high, whichever is on its side.
func (e *exact) clamp(low, high *wide) {
	if e.size = *high; e.negative {
		e.size = *low
	}
}

// appendExact appends e in two's complement.
func (b *buffer) appendExact(e *exact) {
	end := len(b.data) + b.kind.width
	var borrow uint64
	for _, word := range e.size[:(b.kind.width+7)/8] {
		if e.negative {
			word, borrow = bits.Sub64(0, word, borrow)
		}
		b.data = binary.LittleEndian.AppendUint64(b.data, word)
	}
	b.data = b.data[:end]
}
