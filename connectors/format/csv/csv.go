// Package csv reads lines of separated values: CSV, with quotes, and TSV, with backslash escapes.
package csv

import (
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

// maxNames bounds the cells of a header line.
const maxNames = 10_000

// Format reads messages of any number of lines. It needs Columns or Header.
type Format struct {
	Delimiter byte
	// Escaped selects TSV.
	Escaped bool
	// Columns names the cells of a line. An empty name drops its cell.
	Columns []string
	// Header says that each message starts with a line of names. Columns, if any, replace them.
	Header bool
}

// NewDecoder implements format.Format.
func (f Format) NewDecoder() format.Decoder { return &decoder{Format: f} }

type decoder struct {
	Format
	// header is the last header line, and names are its cells.
	header string
	names  []string
}

// Decode implements format.Decoder.
func (d *decoder) Decode(_ context.Context, rec *record.Record, out *format.Builder) error {
	text := strings.TrimPrefix(format.View(rec.Value), json.ByteOrderMark)
	if !utf8.ValidString(text) || len(text) > 3 && (text[0]|text[2] == 0 || text[1]|text[3] == 0) {
		return fault.Badf("the message is not UTF-8 text; convert it from UTF-16, Latin-1 or whichever encoding it has")
	}
	s := scanner{text: text, delimiter: d.Delimiter, escaped: d.Escaped}
	if !s.nextLine() {
		return nil
	}
	names := d.Columns
	if d.Header {
		if err := d.readHeader(&s, out); err != nil {
			return err
		}
		if !s.nextLine() {
			return fault.Badf("the message has one line, which format.header=true takes for its header; " +
				"if messages have none, set format.columns instead")
		}
		if names == nil {
			names = d.names
		}
	}
	for more := true; more; more = s.nextLine() {
		start := s.at
		if err := s.row(names, out); err != nil {
			return fault.Badf("line %d: %w", 1+strings.Count(text[:start], "\n"), err)
		}
		if err := endRow(names, out); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) readHeader(s *scanner, out *format.Builder) error {
	start := s.at
	if end := start + len(d.header); d.header != "" && strings.HasPrefix(s.text[start:], d.header) && s.endsLine(end) {
		s.at = end
		return nil
	}
	defer out.Reset()
	d.header, d.names = "", nil
	for more := true; more; more = s.nextCell() {
		var v format.Value
		if err := s.cell(&v, out); err != nil {
			return fault.Badf("in the header line: %w", err)
		}
		if d.names = append(d.names, strings.Clone(strings.TrimSpace(v.S))); len(d.names) > maxNames {
			return fault.Badf("the header line has more than %d names", maxNames)
		}
	}
	if advice := s.otherDelimiter(start); len(d.names) == 1 && advice != "" {
		return fault.Badf("the header line is a single name, %.80q%s", d.names[0], advice)
	}
	d.header = strings.Clone(s.text[start:s.at])
	return nil
}

// row adds the cells of one line. Empty cells may follow those that have names.
func (s *scanner) row(names []string, out *format.Builder) error {
	start, count, extra := s.at, 0, false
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
		extra = extra || count > len(names) && v.S != ""
	}
	if err != nil {
		return err
	}
	if extra || count < len(names) && slices.ContainsFunc(names[count:], func(name string) bool { return name != "" }) {
		return fmt.Errorf("it has %d cells for the %d columns %.200s%s", count, len(names), strings.Join(names, ", "), s.otherDelimiter(start))
	}
	out.Close(mark)
	return nil
}

// endRow skips a line that repeats the names: the header of a file that is sent line by line.
func endRow(names []string, out *format.Builder) error {
	cells, ordered := out.Root().Inside(), true
	for i := range cells {
		cell := strings.TrimSpace(cells[i].S)
		if cell == "" || !slices.ContainsFunc(names, func(name string) bool { return len(name) == len(cell) && strings.EqualFold(name, cell) }) ||
			slices.ContainsFunc(cells[:i], func(v format.Value) bool { return v.S == cells[i].S }) {
			return out.EndRow()
		}
		ordered = ordered && strings.EqualFold(cells[i].Name, cell)
	}
	switch {
	case len(cells) < 2: // one value may well equal its name
		return out.EndRow()
	case !ordered:
		return fault.Badf("a line names the columns in another order than %.200s; correct format.columns", strings.Join(names, ", "))
	}
	out.Reset()
	return nil
}

// otherDelimiter returns advice if the line from start on holds another common delimiter more often than ours.
func (s *scanner) otherDelimiter(start int) string {
	line, advice := s.text[start:s.at], ""
	most := strings.Count(line, string(rune(s.delimiter)))
	for _, other := range []string{",", ";", "\t", "|"} {
		if n := strings.Count(line, other); n > most {
			most, advice = n, "; it looks like another delimiter: set format.delimiter="+strings.ReplaceAll(other, "\t", "tab")
		}
	}
	return advice
}
