package json

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"millrace/connectors/format"
)

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// scanString reads the string whose quote is at i into out's scratch space, undoing its escapes.
func scanString(text string, i int, out *format.Builder) (string, int, error) {
	// No escape grows, so the rest of the text bounds the string. Spare room lets words be copied whole.
	start := len(out.Scratch)
	dst := slices.Grow(out.Scratch, len(text)-i+8)
	dst = dst[:cap(dst)]
	n := start
	i, n = copyQuoted(dst, text, i+1, n)
	for {
		if i+8 <= len(text) {
			w := format.Word(text, i)
			binary.LittleEndian.PutUint64(dst[n:], w)
			plain := bits.TrailingZeros64(special(w)) / 8
			if i, n = i+plain, n+plain; plain == 8 {
				continue
			}
		}
		switch c := peek(text, i); {
		case c == '\\':
			if dst[n] = escapes[peek(text, i+1)]; dst[n] != 0 {
				i, n = i+2, n+1
				continue
			}
			r, end := scanRune(text, i)
			if end == i {
				return "", 0, unexpected(text, i, `an escape such as \\, \n or \u00e9`)
			}
			i, n = end, n+utf8.EncodeRune(dst[n:], r)
		case c == '"':
			out.Scratch = dst[:n]
			return format.View(dst[start:n]), i + 1, nil
		case c < ' ':
			return "", 0, unexpected(text, i, "a closing quote (line breaks and tabs need an escape)")
		default:
			dst[n] = c
			i, n = i+1, n+1
		}
	}
}

// copyQuoted copies whole words from i to n while their only escapes are of quotes, as in a string that
// holds JSON. No step waits for the one before, as those from one escape to the next would.
func copyQuoted(dst []byte, text string, i, n int) (int, int) {
	var carry uint64 // marks the first byte, after a word that ended in a backslash
	for ; i+8 <= len(text); i += 8 {
		w := format.Word(text, i)
		slashes, controls := format.Marks(w, '\\'), (w-ones*' ')&^w&highs
		if format.Marks(w, '"')^(slashes<<8|carry)|controls != 0 {
			break
		}
		carry = slashes >> 56
		length := 8 - int(slashes>>7*ones>>56)
		for w, slashes = format.DropFirst(format.DropFirst(w, slashes)); slashes != 0; {
			w, slashes = format.DropFirst(w, slashes)
		}
		binary.LittleEndian.PutUint64(dst[n:n+8], w)
		n += length
	}
	return i - int(carry>>7), n
}

// scanRune reads a \u escape, or a pair of them. It returns i if there is none.
func scanRune(text string, i int) (rune, int) {
	r, ok := codeUnit(text, i)
	if !ok {
		return 0, i
	}
	if utf16.IsSurrogate(r) {
		low, _ := codeUnit(text, i+6)
		if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
			return r, i + 12
		}
	}
	return r, i + 6
}

func codeUnit(text string, i int) (rune, bool) {
	if i+6 > len(text) || text[i:i+2] != `\u` {
		return 0, false
	}
	n, err := strconv.ParseUint(text[i+2:i+6], 16, 16)
	return rune(n), err == nil
}
