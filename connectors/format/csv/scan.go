package csv

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"millrace/connectors/format"
)

const (
	// null is how ClickHouse, MySQL and PostgreSQL write a null.
	null = `\N`
	ones = 0x0101010101010101
)

type scanner struct {
	text      string
	at        int
	delimiter byte
	escaped   bool
}

func (s *scanner) endsLine(i int) bool {
	return i == len(s.text) || s.text[i] == '\n' || s.text[i] == '\r'
}

func (s *scanner) endsCell(i int) bool { return s.endsLine(i) || s.text[i] == s.delimiter }

// nextLine moves to the next line that has more than spaces and delimiters.
func (s *scanner) nextLine() bool {
	for i := s.at; i < len(s.text); i++ {
		if c := s.text[i]; c == '\n' || c == '\r' {
			s.at = i + 1
		} else if c != s.delimiter && c != ' ' && c != '\t' {
			return true
		}
	}
	return false
}

// nextCell moves past the delimiter, if the line has another cell.
func (s *scanner) nextCell() bool {
	if s.endsLine(s.at) {
		return false
	}
	s.at++
	return true
}

func (s *scanner) isSpace(i int) bool {
	return i < len(s.text) && (s.text[i] == ' ' || s.text[i] == '\t') && s.text[i] != s.delimiter
}

func (s *scanner) skipSpace() {
	for s.isSpace(s.at) {
		s.at++
	}
}

// cell reads into v, which is Null, and stops at the end of the cell.
func (s *scanner) cell(v *format.Value, out *format.Builder) error {
	if s.escaped {
		return s.escapedCell(v, out)
	}
	s.skipSpace()
	if s.at < len(s.text) && s.text[s.at] == '"' {
		return s.quotedCell(v, out)
	}
	start := s.at
	s.at = s.find(start, s.delimiter)
	end := s.at
	for end > start && s.isSpace(end-1) {
		end--
	}
	if text := s.text[start:end]; text != "" && text != null {
		v.Kind, v.S = format.Text, text
	}
	return nil
}

// find returns the index of the end of the cell that i is in, or of the byte other if that comes first.
func (s *scanner) find(i int, other byte) int {
	for ; i+8 <= len(s.text); i += 8 {
		w := format.Word(s.text, i)
		// This marks the delimiter, other, and all bytes below 14, among which are the line breaks. A borrow may
		// mark later bytes wrongly, but only the first mark is used.
		a, b := w^ones*uint64(s.delimiter), w^ones*uint64(other)
		if found := ((a-ones)&^a | (b-ones)&^b | (w-ones*14)&^w) & (ones << 7); found != 0 {
			i += bits.TrailingZeros64(found) / 8
			break
		}
	}
	for !s.endsCell(i) && s.text[i] != other {
		i++
	}
	return i
}

func (s *scanner) quotedCell(v *format.Value, out *format.Builder) error {
	text, from := s.text, s.at+1
	end := from + strings.IndexByte(text[from:], '"')
	if end < from {
		return errOpenQuote
	}
	v.Kind, v.S = format.Text, text[from:end]
	if strings.HasPrefix(text[end:], `""`) {
		// The rest of the text bounds the value. Spare room lets words be copied whole.
		if err := out.Reserve(len(text) - from + 8); err != nil {
			return err
		}
		if v.S, end = unquote(text, from, out); end < 0 {
			return errOpenQuote
		}
	}
	s.at = end + 1
	s.skipSpace()
	if !s.endsCell(s.at) {
		after := s.at
		s.at = s.find(s.at, s.delimiter)
		return fmt.Errorf("%.20q follows a closing quote; write a quote within quotes twice%s",
			text[after:s.at], s.delimiterAdvice(after))
	}
	return nil
}

var errOpenQuote = errors.New("a quote is not closed; a value with a line break must come in one message")

// unquote copies quoted text to out's scratch space, and returns it with the index of the closing quote, or -1.
func unquote(text string, i int, out *format.Builder) (string, int) {
	start := len(out.Scratch)
	dst := out.Scratch[:cap(out.Scratch)]
	i, n := unquoteWords(dst, text, i, start)
	for ; i < len(text); i, n = i+1, n+1 {
		dst[n] = text[i]
		if text[i] == '"' {
			if i+1 == len(text) || text[i+1] != '"' {
				out.Scratch = dst[:n]
				return format.View(dst[start:n]), i
			}
			i++
		}
	}
	return "", -1
}

// unquoteWords copies whole words from i to n while their quotes come in pairs, and keeps one of each.
func unquoteWords(dst []byte, text string, i, n int) (int, int) {
	var carry uint64 // marks the first byte, after a word that ended in the first of a pair
	for ; i+8 <= len(text); i += 8 {
		w := format.Word(text, i)
		quotes := format.Marks(w, '"')
		firsts := quotes & ((quotes>>7 + carry>>7) * ones << 7) // the product counts the quotes up to each byte
		if quotes^firsts != firsts<<8|carry {
			break
		}
		carry = firsts >> 56
		length := 8 - bits.OnesCount64(firsts)
		for w, firsts = format.DropFirst(format.DropFirst(w, firsts)); firsts != 0; {
			w, firsts = format.DropFirst(w, firsts)
		}
		binary.LittleEndian.PutUint64(dst[n:n+8], w)
		n += length
	}
	return i - int(carry>>7), n
}

var escapes = map[byte]byte{
	'0': 0, 'a': '\a', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v',
	'\\': '\\', '\'': '\'', '"': '"', '\n': '\n',
}

func (s *scanner) escapedCell(v *format.Value, out *format.Builder) error {
	from := s.at
	s.at = s.find(from, '\\')
	if s.endsCell(s.at) {
		v.Kind, v.S = format.Text, s.text[from:s.at]
		return nil
	}
	if strings.HasPrefix(s.text[from:], null) && s.endsCell(from+len(null)) {
		s.at = from + len(null)
		return nil
	}
	if err := out.Reserve(len(s.text) - from); err != nil {
		return err
	}
	start := len(out.Scratch)
	for !s.endsCell(s.at) {
		c, size := s.unescape(s.text[s.at+1:])
		out.Scratch = append(append(out.Scratch, s.text[from:s.at]...), c)
		from = s.at + 1 + size
		s.at = s.find(from, '\\')
	}
	out.Scratch = append(out.Scratch, s.text[from:s.at]...)
	v.Kind, v.S = format.Text, format.View(out.Scratch[start:])
	return nil
}

// unescape reads what follows a backslash. One that starts no escape stands for itself.
func (s *scanner) unescape(text string) (c byte, size int) {
	if text == "" {
		return '\\', 0
	}
	if c, ok := escapes[text[0]]; ok {
		return c, 1
	}
	if text[0] == s.delimiter {
		return s.delimiter, 1
	}
	if len(text) >= 3 && text[0] == 'x' {
		if n, err := strconv.ParseUint(text[1:3], 16, 8); err == nil {
			return byte(n), 3
		}
	}
	return '\\', 0
}
