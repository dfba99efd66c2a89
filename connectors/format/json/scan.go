package json

import (
	"math"
	"math/bits"
	"strings"

	"millrace/connectors/format"
)

// The scanning functions take the text and the index of a token, and return the index after it.

// peek returns 0, which starts no token, at the end of the text.
func peek(text string, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}

func skipSpace(text string, i int) int {
	const spaces uint64 = 1<<' ' | 1<<'\t' | 1<<'\n' | 1<<'\r'
	for uint(i) < uint(len(text)) && text[i] <= ' ' && spaces>>(text[i]&63)&1 != 0 {
		i++
	}
	return i
}

// scanValue skips any whitespace at i, and adds the value that follows. It is the inner loop, so it finds the end
// of a plain string and reads a short integer itself.
func scanValue(name, text string, i int, out *format.Builder) (end int, err error) {
	c := peek(text, i)
	if c <= ' ' {
		i = skipSpace(text, i)
		c = peek(text, i)
	}
	if c|0x20 == '{' { // { or [
		return scanChildren(name, text, i, out)
	}
	v := out.Next()
	if v == nil {
		if err := out.Grow(); err != nil {
			return 0, err
		}
		v = out.Next()
	}
	v.Name = name
	if c == '"' {
		v.Kind = format.Text
		if end = plainEnd(text, i+1); peek(text, end) == '"' {
			v.S = text[i+1 : end]
			return end + 1, nil
		}
		v.S, end, err = scanString(text, i, out)
		return end, err
	}
	// An integer of up to eight digits is read as one uint64: find the first byte that is no digit, shift the rest
	// out, and add up neighbouring digits in pairs, then in fours, then all eight.
	if c-'1' <= 8 && i+8 <= len(text) {
		w := format.Word(text, i) ^ ones*'0'
		length := bits.TrailingZeros64((w+ones*(0x80-10)|w)&highs) / 8
		if after := peek(text, i+length); after == ',' || after|0x20 == '}' {
			w <<= (64 - 8*uint(length)) & 63
			w = w * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
			w = w * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
			v.Kind, v.N, v.S = format.Int, int64(w*(10000<<32+1)>>32), text[i:i+length]
			return i + length, nil
		}
	}
	return scanBare(text, i, v)
}

// scanChildren reads an array or an object.
func scanChildren(name, text string, start int, out *format.Builder) (int, error) {
	kind := format.Object
	if text[start] == '[' {
		kind = format.Array
	}
	mark, err := out.Open(name, kind)
	if err != nil {
		return 0, err
	}
	i, err := scanMembers(text, start, true, kind, out)
	if err != nil {
		return 0, err
	}
	out.Close(mark).S = text[start : i+1]
	return i + 1, nil
}

// scanMembers reads the rest of an array or an object. i is at its opening bracket if first is set, and otherwise
// at the end of a member. It returns the index of the closing bracket.
func scanMembers(text string, i int, first bool, kind format.Kind, out *format.Builder) (_ int, err error) {
	closer := byte('}')
	if kind == format.Array {
		closer = ']'
	}
	if first {
		if end := skipSpace(text, i+1); peek(text, end) == closer {
			return end, nil
		}
	}
	for ; ; first = false {
		if !first && peek(text, i) != ',' {
			i = skipSpace(text, i)
			if peek(text, i) == closer {
				return i, nil
			}
			if peek(text, i) != ',' {
				return 0, unexpected(text, i, "a comma or "+string(closer))
			}
		}
		name := ""
		if kind == format.Object {
			i = skipSpace(text, i+1)
			if peek(text, i) != '"' {
				return 0, unexpected(text, i, "a field name in double quotes")
			}
			if end := plainEnd(text, i+1); peek(text, end) == '"' {
				name, i = text[i+1:end], end+1
			} else if name, i, err = scanString(text, i, out); err != nil {
				return 0, err
			}
			i = skipSpace(text, i)
			if peek(text, i) != ':' {
				return 0, unexpected(text, i, "a colon")
			}
		}
		if i, err = scanValue(name, text, i+1, out); err != nil {
			return 0, err
		}
	}
}

// scanBare reads an unquoted value, such as a number, true or NaN, into v. The caller passes v as a Null.
func scanBare(text string, i int, v *format.Value) (int, error) {
	rest := text[i:]
	first := i
	if peek(text, i) == '-' {
		first++
	}
	if c := peek(text, first); c-'0' <= 9 {
		n := format.ScanNumber(rest, v)
		if c == '0' && peek(text, first+1)-'0' <= 9 {
			return 0, unexpected(text, i, "a number without leading zeros, or quotes around it")
		}
		if v.Kind != format.Int && v.Scale == 0 {
			if point := strings.IndexByte(v.S, '.'); point >= 0 && peek(rest, point+1)-'0' > 9 {
				return 0, unexpected(text, i+point+1, "a digit")
			}
		}
		return i + n, nil
	}
	switch {
	case strings.HasPrefix(rest, "null"):
		return i + 4, nil
	case strings.HasPrefix(rest, "true"):
		v.Kind, v.N = format.Bool, 1
		return i + 4, nil
	case strings.HasPrefix(rest, "false"):
		v.Kind = format.Bool
		return i + 5, nil
	}
	if peek(text, i) == '+' {
		first++
	}
	for _, word := range [...]string{"nan", "infinity", "inf"} {
		if end := first + len(word); end <= len(text) && strings.EqualFold(text[first:end], word) {
			f := math.NaN()
			if word != "nan" {
				f = math.Inf(1)
			}
			if text[i] == '-' && word != "nan" {
				f = -f
			}
			v.Kind, v.N = format.Float64, format.OfFloat64(f).N
			return end, nil
		}
	}
	return 0, unexpected(text, i, "a value")
}

// ones has the lowest bit of each byte set, and highs the highest bit.
const (
	ones  = 0x0101010101010101
	highs = 0x8080808080808080
)

// special sets the high bit of the first quote, backslash or control character in w. Bits of later
// bytes mean nothing. Flipping bit 1 maps the quote onto 0x20 and keeps the controls below it.
func special(w uint64) uint64 {
	return ((w ^ ones*2 - ones*0x21) | (w ^ ones*'\\' - ones)) &^ w & highs
}

// plainEnd finds the first quote, backslash or control character from i on. It takes 16 bytes at a
// time, so that short strings of varying length cost no mispredicted branch.
func plainEnd(text string, i int) int {
	for ; i+16 <= len(text); i += 16 {
		next := text[i : i+16]
		if low, high := special(format.Word(next, 0)), special(format.Word(next, 8)); low|high != 0 {
			at := uint(bits.TrailingZeros64(low))
			return i + int(at+at/64*uint(bits.TrailingZeros64(high)))/8
		}
	}
	for ; i < len(text) && len(text) >= 8; i += 8 {
		// The last eight bytes may overlap bytes that were already read. The zeros that are shifted in mark the end.
		from := min(i, len(text)-8)
		if found := special(format.Word(text, from) >> (8 * uint(i-from) & 63)); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(text) && text[i] != '"' && text[i] != '\\' && text[i] >= ' ' {
		i++
	}
	return i
}
