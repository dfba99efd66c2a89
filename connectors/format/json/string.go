package json

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"

	"millrace/connectors/format"
)

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// A string with escapes is read in windows of 64 bytes, with one bit of a mask for each byte. All escapes of a
// window are found first, so that the processor can overlap the copying between them.
const windowBytes = 64

// window has room after its bytes, so that runs of any length are copied in whole strides.
type window [windowBytes + 16]byte

// specials sets a bit for each quote, backslash and control character, and for a few bytes after them.
func (w *window) specials() uint64 {
	bitsOf := func(i int) uint64 {
		const gather = 0x0002040810204081 // moves the high bit of each byte into the top byte
		return special(binary.LittleEndian.Uint64(w[i:])) * gather >> 56 << i
	}
	return bitsOf(0) | bitsOf(8) | bitsOf(16) | bitsOf(24) | bitsOf(32) | bitsOf(40) | bitsOf(48) | bitsOf(56)
}

// stride copies 16 bytes from index i of w to index i-behind of dst.
func (w *window) stride(i uint, dst *window, behind uint) {
	*(*[16]byte)(dst[(i-behind)%windowBytes:]) = *(*[16]byte)(w[i%windowBytes:])
}

// unescape copies from byte i of the window on, to byte n of dst, and undoes the escapes of one letter.
// It stops at the end of the window, or at any other byte that the mask has.
func (w *window) unescape(mask uint64, i uint, dst *window, n uint) (uint, uint) {
	behind := i - n     // grows with each escape, which takes two bytes and gives one
	_, _ = w[0], dst[0] // checks for nil once, outside the loop
	for ; mask != 0; behind++ {
		at := uint(bits.TrailingZeros64(mask)) % windowBytes
		for w.stride(i, dst, behind); i+16 < at; w.stride(i, dst, behind) {
			i += 16
		}
		letter := escapes[w[at+1]]
		if w[at] != '\\' || letter == 0 {
			return at, at - behind
		}
		dst[(at-behind)%windowBytes] = letter
		i = at + 2
		mask &^= mask & -mask * 3 // clears the bits of both bytes of the escape
	}
	end := max(i, windowBytes)
	for ; i < windowBytes; i += 16 {
		w.stride(i, dst, behind)
	}
	return end, end - behind
}

// moveString copies the start of a string to scratch space that has room for more of it, and returns
// that space. A long string gets room for all its rest, so that it moves only once more.
func moveString(start []byte, rest string, out *format.Builder) ([]byte, error) {
	const long = 64 << 10
	more := 0
	for len(start) > long && more < len(rest) && rest[more] != '"' {
		more++
		if rest[more-1] == '\\' {
			more++
		}
	}
	if err := out.Reserve(len(start) + more + 2*len(window{})); err != nil {
		return nil, err
	}
	return append(out.Scratch, start...), nil
}

// scanString reads the string whose quote is at start into out's scratch space, undoing its escapes.
func scanString(text string, start int, out *format.Builder) (string, int, error) {
	all, first := out.Scratch, len(out.Scratch)
	var last window // its zeros mark the end of the text
	for from, length := start+1, uint(first); ; {
		w := &last
		if rest := text[from:]; len(rest) >= len(w) {
			w = (*window)(unsafe.Slice(unsafe.StringData(rest), len(w)))
		} else {
			clear(last[copy(last[:], rest):])
		}
		if cap(all)-int(length) < len(w) { // no escape is shorter than what it stands for
			var err error
			if all, err = moveString(all[first:length], text[from:], out); err != nil {
				return "", 0, err
			}
			first, length = len(out.Scratch), uint(len(all))
		}
		dst, mask := (*window)(all[length:cap(all)]), w.specials()
		i, n := w.unescape(mask, 0, dst, 0)
		for ; i < windowBytes; i, n = w.unescape(mask>>i<<i, i, dst, n) {
			switch c, at := w[i], from+int(i); {
			case c == '"':
				out.Scratch = all[:length+n]
				return format.View(out.Scratch[first:]), at + 1, nil
			case c == '\\':
				r, end := scanRune(text, at)
				if end == at {
					return "", 0, unexpected(text, at, `an escape such as \\, \n or \u00e9`)
				}
				i, n = uint(end-from), n+uint(utf8.EncodeRune(dst[n:], r))
			case c < ' ':
				return "", 0, unexpected(text, at, "a closing quote (line breaks and tabs need an escape)")
			default:
				dst[n] = c
				i, n = i+1, n+1
			}
		}
		from, length = from+int(i), length+n
	}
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

// ReplaceHalfSurrogates changes each escape in JSON text that is half of a surrogate pair into that of
// U+FFFD, as reading a string does. A producer that cuts text by UTF-16 units leaves such halves.
func ReplaceHalfSurrogates(text []byte) {
	for i := 0; i < len(text); {
		found := bytes.IndexByte(text[i:], '\\')
		if found < 0 {
			return
		}
		i += found
		r, end := scanRune(format.View(text), i)
		if r == utf8.RuneError {
			copy(text[i:], `\ufffd`)
		}
		i = max(end, i+2)
	}
}
