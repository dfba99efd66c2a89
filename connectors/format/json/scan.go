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

func scanValue(name, text string, i int, out *format.Builder) (int, error) {
	if c := peek(text, i); c == '{' || c == '[' {
		return scanChildren(name, text, i, out)
	}
	var v format.Value
	var err error
	if peek(text, i) == '"' {
		v.Kind = format.Text
		v.S, i, err = scanString(text, i, out)
	} else {
		i, err = scanBare(text, i, &v)
	}
	if err != nil {
		return 0, err
	}
	return i, out.Add(name, v)
}

// scanChildren reads an array or an object. It is the inner loop, so it spells out the search for
// the end of a plain string, which is too long for the compiler to inline.
func scanChildren(name, text string, i int, out *format.Builder) (int, error) {
	start, kind, closer := i, format.Object, byte('}')
	if text[i] == '[' {
		kind, closer = format.Array, ']'
	}
	mark, err := out.Open(name, kind)
	if err != nil {
		return 0, err
	}
	name, i = "", skipSpace(text, i+1)
	for more := peek(text, i) != closer; more; {
		if kind == format.Object {
			if peek(text, i) != '"' {
				return 0, unexpected(text, i, "a field name in double quotes")
			}
			if end := plainEnd(text, i+1); peek(text, end) == '"' {
				name, i = text[i+1:end], end+1
			} else if name, i, err = scanString(text, i, out); err != nil {
				return 0, err
			}
			if i = skipSpace(text, i); peek(text, i) != ':' {
				return 0, unexpected(text, i, "a colon")
			}
			i = skipSpace(text, i+1)
		}
		if c := peek(text, i); c|0x20 == '{' {
			i, err = scanChildren(name, text, i, out)
		} else {
			v := out.Next()
			if v == nil {
				if err := out.Grow(); err != nil {
					return 0, err
				}
				v = out.Next()
			}
			v.Name = name
			if c != '"' {
				i, err = scanBare(text, i, v)
			} else if end := plainEnd(text, i+1); peek(text, end) == '"' {
				v.Kind, v.S, i = format.Text, text[i+1:end], end+1
			} else {
				v.Kind = format.Text
				v.S, i, err = scanString(text, i, out)
			}
		}
		if err != nil {
			return 0, err
		}
		switch i = skipSpace(text, i); peek(text, i) {
		case ',':
			i = skipSpace(text, i+1)
		case closer:
			more = false
		default:
			return 0, unexpected(text, i, "a comma or "+string(closer))
		}
	}
	out.Close(mark).S = text[start : i+1]
	return i + 1, nil
}

// scanBare reads a number or a word into v, which is Null.
func scanBare(text string, i int, v *format.Value) (int, error) {
	rest, first := text[i:], i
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
	case strings.HasPrefix(rest, "NaN"):
		v.Kind, v.N = format.Float64, format.OfFloat64(math.NaN()).N
		return i + 3, nil
	case strings.HasPrefix(text[first:], "Infinity"):
		v.Kind, v.N = format.Float64, format.OfFloat64(math.Inf(i-first)).N
		return first + 8, nil
	}
	return 0, unexpected(text, i, "a value")
}

const (
	ones  = 0x0101010101010101
	highs = 0x8080808080808080
)

// special sets the high bit of the first quote, backslash or control character in w. Bits of later
// bytes mean nothing. Flipping bit 1 maps the quote onto 0x20 and keeps the controls below it.
func special(w uint64) uint64 {
	return ((w ^ ones*2 - ones*0x21) | (w ^ ones*'\\' - ones)) &^ w & highs
}

// plainEnd finds the first quote, backslash or control character from i on.
func plainEnd(text string, i int) int {
	for ; i+8 <= len(text); i += 8 {
		if found := special(format.Word(text, i)); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(text) && text[i] != '"' && text[i] != '\\' && text[i] >= ' ' {
		i++
	}
	return i
}
