package format

import (
	"math"
	"strconv"
	"strings"
)

// ScanNumber reads the number that s starts with into v, and returns its length, or 0 if there is
// none. Besides JSON's spellings it takes a plus sign, leading zeros and a bare point.
func ScanNumber(s string, v *Value) int {
	i := 0
	negative := false
	if len(s) > 0 && (s[0] == '-' || s[0] == '+') {
		i, negative = 1, s[0] == '-'
	}
	first := i
	var n uint64
	for ; i < len(s) && s[i]-'0' <= 9; i++ {
		n = n*10 + uint64(s[i]-'0')
	}
	kind := Int
	digits := i - first
	scale := 0
	if i < len(s) && s[i] == '.' {
		for i++; i < len(s) && s[i]-'0' <= 9; i++ {
			n = n*10 + uint64(s[i]-'0')
			scale++
		}
		kind = Decimal
		digits += scale
	}
	if digits == 0 {
		return 0
	}
	if i < len(s) && s[i]|0x20 == 'e' {
		if end := exponentEnd(s, i+1); end > 0 {
			kind = Number
			i = end
		}
	}
	v.S = s[:i]
	switch {
	case kind == Number, negative && n == 0: // only a float can keep the sign of zero
		v.Kind = Number
	case digits <= 19 && n <= math.MaxInt64 && scale <= MaxScale:
		v.Kind, v.N, v.Scale = kind, int64(n), uint8(scale)
		if negative {
			v.N = -v.N
		}
	default:
		v.Kind = Number
		if kind == Int && !negative && digits <= 20 {
			if n, err := strconv.ParseUint(s[first:i], 10, 64); err == nil {
				v.Kind, v.N = OfUint(n).Kind, int64(n)
			}
		}
	}
	return i
}

// exponentEnd returns the index after the exponent that starts at i, or 0 if it has no digits.
func exponentEnd(s string, i int) int {
	if i < len(s) && (s[i] == '-' || s[i] == '+') {
		i++
	}
	end := 0
	for ; i < len(s) && s[i]-'0' <= 9; i++ {
		end = i + 1
	}
	return end
}

// ParseNumber reads text that is one number, perhaps between spaces.
func ParseNumber(s string) (Value, bool) {
	var v Value
	s = strings.TrimSpace(s)
	return v, s != "" && ScanNumber(s, &v) == len(s)
}

// IsNumber reports whether v is of one of the kinds of number.
func (v *Value) IsNumber() bool { return v.Kind >= Int && v.Kind <= Float64 }
