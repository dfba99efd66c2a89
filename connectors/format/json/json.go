// Package json reads JSON messages: one object, several of them, or an array of them.
//
// Beyond RFC 8259 it takes a byte-order mark, the zero bytes that end a string in C, and bare words
// for NaN and infinity, as Python and printf write them.
//
// The scanner is our own because it is 3 to 5 times as fast as jx, and scanning is a large part of the work for
// each row. It builds the value tree directly, and learns the text between a row's values (see rowTemplate).
package json

import (
	"context"
	"strings"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/record"
)

// ByteOrderMark is what some editors put before UTF-8.
const ByteOrderMark = "\xef\xbb\xbf"

// Format is plain JSON.
type Format struct{}

// NewDecoder implements format.Format.
func (Format) NewDecoder() format.Decoder { return new(Decoder) }

// Decoder reads rows, and is fastest when they all have the same fields. The zero Decoder is ready.
type Decoder struct{ template rowTemplate }

// Decode implements format.Decoder.
func (d *Decoder) Decode(_ context.Context, rec *record.Record, out *format.Builder) error {
	return d.Rows(format.View(rec.Value), out)
}

// Rows is Decoder.Rows for a caller that keeps no Decoder.
func Rows(text string, out *format.Builder) error { return (*Decoder)(nil).Rows(text, out) }

// Rows emits each value of the text as a row, and each element of an array. It skips null.
func (d *Decoder) Rows(text string, out *format.Builder) error {
	for i := skipSpace(text, 0); i < len(text); i = skipSpace(text, i) {
		var err error
		switch {
		case text[i] == '{' && d != nil:
			if i, err = d.template.scanRow(text, i, out); err == nil {
				err = out.EndRow()
			}
		case text[i] == '[':
			i, err = d.arrayRows(text, i, out)
		case text[i] == ByteOrderMark[0] && strings.HasPrefix(text[i:], ByteOrderMark):
			i += len(ByteOrderMark)
		case text[i] == 0 && isPadding(text, i):
			return nil
		default:
			i, err = d.row(text, i, out)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isClosingBracket reports whether c is } or ], which differ in one bit.
func isClosingBracket(c byte) bool { return c|0x20 == '}' }

// isPadding reports whether only zero bytes follow a whole object or array.
func isPadding(text string, i int) bool {
	before := strings.TrimSpace(text[:i])
	return before != "" && isClosingBracket(before[len(before)-1]) && strings.Trim(text[i:], "\x00 \t\r\n") == ""
}

// Parse adds the one value that the text holds.
func Parse(name, text string, out *format.Builder) error {
	end, err := Scan(name, text, 0, out)
	if err == nil && end < len(text) {
		return unexpected(text, end, "the end")
	}
	return err
}

// Scan adds the next value of the text, looking from a byte on, and returns where the one after it starts.
func Scan(name, text string, from int, out *format.Builder) (int, error) {
	end, err := scanValue(name, text, from, out)
	return skipSpace(text, end), err
}

func (d *Decoder) row(text string, i int, out *format.Builder) (_ int, err error) {
	if peek(text, i) == '{' && d != nil {
		i, err = d.template.scanRow(text, i, out)
	} else {
		i, err = scanValue("", text, i, out)
	}
	if err != nil {
		return 0, err
	}
	if out.Root().Kind == format.Null {
		out.Reset()
		return i, nil
	}
	return i, out.EndRow()
}

func (d *Decoder) arrayRows(text string, i int, out *format.Builder) (int, error) {
	i = skipSpace(text, i+1)
	if peek(text, i) == ']' {
		return i + 1, nil
	}
	for {
		var err error
		if i, err = d.row(text, i, out); err != nil {
			return 0, err
		}
		i = skipSpace(text, i)
		switch peek(text, i) {
		case ']':
			return i + 1, nil
		case ',':
			i = skipSpace(text, i+1)
		default:
			return 0, unexpected(text, i, "a comma or ]")
		}
	}
}

// looksLikeUTF16 reports whether text starts with a byte-order mark of UTF-16, or with two ASCII characters in it.
func looksLikeUTF16(text string) bool {
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		return true
	}
	if len(text) < 4 || text[0] == text[1] {
		return false
	}
	bigEndian := text[0]|text[2] == 0 && text[3] != 0 && text[1] >= '['
	littleEndian := text[1]|text[3] == 0
	return bigEndian || littleEndian
}

// unexpected returns the error for the text at i, with a hint at the likely cause.
func unexpected(text string, i int, want string) error {
	switch {
	case looksLikeUTF16(text):
		return fault.Badf("not JSON: the message looks like UTF-16; send UTF-8")
	case len(text) > 5 && text[0] == 0:
		return fault.Badf("not JSON: the message starts with a zero byte, as a schema registry's do; " +
			"set format and schema.registry.url")
	case i >= len(text):
		return fault.Badf("malformed JSON: it is cut off after %d bytes, where %s should follow", len(text), want)
	}
	hint := ""
	switch c := text[i]; {
	case isClosingBracket(c) && strings.HasSuffix(strings.TrimSpace(text[:i]), ","):
		hint = "; drop the comma before it"
	case c == '/' || c == '#':
		hint = "; JSON has no comments"
	case c == '`':
		hint = "; drop the Markdown fence"
	case i == 0:
		hint = "; if the messages are not JSON, set format"
	}
	return fault.Badf("malformed JSON at byte %d (line %d): expected %s, found %q%s",
		i+1, strings.Count(text[:i], "\n")+1, want, text[i:min(i+20, len(text))], hint)
}
