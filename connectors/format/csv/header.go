package csv

import (
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/fault"
	"millrace/connectors/format"
)

const (
	// maxNames bounds the cells of a header line.
	maxNames         = 10_000
	commonDelimiters = ",;\t|"
)

func (d *decoder) readHeader(s *scanner, out *format.Builder) error {
	start := s.at
	if end := start + len(d.header); d.header != "" && strings.HasPrefix(s.text[start:], d.header) && s.endsLine(end) {
		s.at, s.delimiter = end, d.headerDelimiter
		return nil
	}
	if d.Delimiter == 0 {
		s.adoptDelimiter()
	}
	names, err := s.names(out)
	if out.Reset(); err != nil {
		return fault.Badf("in the header line: %w", err)
	}
	if advice := s.otherDelimiter(start); len(names) == 1 && advice != "" {
		return fault.Badf("the header line is a single name, %.80q%s", names[0], advice)
	}
	if d.header, d.headerDelimiter = strings.Clone(s.text[start:s.at]), s.delimiter; d.Columns == nil {
		d.names, d.shape = names, new(format.Shape)
	}
	return nil
}

// adoptDelimiter takes the common delimiter of the next line, if it has just one.
func (s *scanner) adoptDelimiter() {
	line := s.text[s.at:]
	if end := strings.IndexAny(line, "\r\n"); end >= 0 {
		line = line[:end]
	}
	if i := strings.IndexAny(line, commonDelimiters); i >= 0 && !strings.ContainsAny(line, strings.Replace(commonDelimiters, line[i:i+1], "", 1)) {
		s.delimiter = line[i]
	}
}

// names reads a header line. A cell without a name goes by its number, so that it counts as an unknown field.
func (s *scanner) names(out *format.Builder) ([]string, error) {
	var names []string
	named := 0
	for more := true; more; more = s.nextCell() {
		var v format.Value
		if err := s.cell(&v, out); err != nil {
			return nil, err
		}
		name := strings.Clone(strings.TrimSpace(v.S))
		if name == "" {
			name = "#" + strconv.Itoa(len(names)+1)
		} else {
			named = len(names) + 1
		}
		if names = append(names, name); len(names) > maxNames {
			return nil, fault.Badf("it has more than %d names", maxNames)
		}
	}
	return names[:named], nil
}

// endRow skips a line that repeats the names: the header of a file that is sent line by line.
func endRow(names []string, out *format.Builder) error {
	cells, ordered := out.Root().Inside(), true
	for i := range cells {
		cell := strings.TrimSpace(cells[i].S)
		isName := slices.ContainsFunc(names, func(name string) bool { return len(name) == len(cell) && strings.EqualFold(name, cell) })
		if !isName || cell == "" || slices.ContainsFunc(cells[:i], func(v format.Value) bool { return v.S == cells[i].S }) {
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
	for _, other := range strings.Split(commonDelimiters, "") {
		if n := strings.Count(line, other); n > most {
			most, advice = n, "; it looks like another delimiter: set format.delimiter="+strings.ReplaceAll(other, "\t", "tab")
		}
	}
	return advice
}
