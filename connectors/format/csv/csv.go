// Package csv reads lines of separated values: CSV, with quotes, and TSV, with backslash escapes.
package csv

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/json"
	"millrace/connectors/record"
)

// Format reads messages of any number of lines. It needs Columns or Header.
type Format struct {
	// Delimiter, if 0, is the header line's, or else a comma for CSV and a tab for TSV.
	Delimiter byte
	// Escaped selects TSV.
	Escaped bool
	// Columns names the cells of a line. An empty name drops its cell.
	Columns []string
	// Header says that each message starts with a line of names. Columns, if any, replace them.
	Header bool
}

// NewDecoder implements format.Format.
func (f Format) NewDecoder() format.Decoder {
	d := &decoder{Format: f, delimiter: cmp.Or(f.Delimiter, ','), names: f.Columns, shape: new(format.Shape)}
	if f.Escaped {
		d.delimiter = cmp.Or(f.Delimiter, '\t')
	}
	return d
}

// FieldNames implements format.Fixed.
func (f Format) FieldNames() []string { return f.Columns }

type decoder struct {
	Format
	delimiter byte
	names     []string
	shape     *format.Shape
	// header is the last header line, and headerDelimiter the delimiter that was found in it.
	header          string
	headerDelimiter byte
}

// Decode implements format.Decoder.
func (d *decoder) Decode(_ context.Context, rec *record.Record, out *format.Builder) error {
	text := strings.TrimPrefix(format.View(rec.Value), json.ByteOrderMark)
	if strings.HasSuffix(text, "\x00") { // a producer written in C may send the end of its string
		text = strings.TrimRight(text, "\x00")
	}
	if !utf8.ValidString(text) || isUTF16(text, len(rec.Value)) {
		return fault.Badf("the message is not UTF-8 text; convert it from UTF-16, Latin-1 or whichever encoding it has")
	}
	s := scanner{text: text, delimiter: d.delimiter, escaped: d.Escaped}
	if !s.nextLine() {
		return nil
	}
	if d.Header {
		if err := d.readHeader(&s, out); err != nil {
			return err
		}
		if !s.nextLine() {
			return fault.Badf("the message has one line, which format.header=true takes for its header; " +
				"if messages have none, set format.columns instead")
		}
	}
	for more := true; more; more = s.nextLine() {
		start := s.at
		if err := s.row(d.names, out); err != nil {
			if d.Header {
				err = fmt.Errorf("%w; the first line, %.40q, was taken for the header", err, d.header)
			}
			return fault.Badf("line %d: %w", 1+strings.Count(text[:start], "\n"), err)
		}
		out.Shape = d.shape
		if err := endRow(d.names, out); err != nil {
			return err
		}
	}
	return nil
}

// isUTF16 reports whether every other byte at the start is zero. size is the length of the whole message.
func isUTF16(text string, size int) bool {
	if len(text) == 3 && size == 4 {
		return text[1] == 0
	}
	return len(text) > 3 && (text[0]|text[2] == 0 || text[1]|text[3] == 0)
}

// row adds the cells of one line. Empty cells may follow those that have names.
func (s *scanner) row(names []string, out *format.Builder) error {
	start := s.at
	count := 0
	hasExtra := false
	mark, err := out.Open("", format.Object)
	for more := err == nil; more; more = s.nextCell() {
		var dropped format.Value
		v := &dropped
		if count < len(names) && names[count] != "" {
			if v = out.Next(); v == nil {
				if err := out.Grow(); err != nil {
					return err
				}
				v = out.Next()
			}
			v.Name = names[count]
		}
		if err := s.cell(v, out); err != nil {
			return err
		}
		count++
		hasExtra = hasExtra || (count > len(names) && v.S != "")
	}
	if err != nil {
		return err
	}
	lacksSome := count < len(names) && slices.ContainsFunc(names[count:], func(name string) bool { return name != "" })
	if hasExtra || lacksSome {
		return fmt.Errorf("it has %d cells for the %d columns %.200s%s",
			count, len(names), strings.Join(names, ", "), s.delimiterAdvice(start))
	}
	out.Close(mark)
	return nil
}
