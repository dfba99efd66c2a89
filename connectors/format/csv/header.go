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
		s.at = end
		s.delimiter = d.headerDelimiter
		return nil
	}
	if d.Delimiter == 0 {
		s.detectDelimiter()
	}
	names, err := s.names(out)
	out.Reset()
	if err != nil {
		return fault.Badf("in the header line: %w", err)
	}
	if advice := s.delimiterAdvice(start); len(names) == 1 && advice != "" {
		return fault.Badf("the header line is a single name, %.80q%s", names[0], advice)
	}
	d.header = strings.Clone(s.text[start:s.at])
	d.headerDelimiter = s.delimiter
	if d.Columns == nil {
		d.names = names
		d.shape = new(format.Shape)
	}
	return nil
}

// detectDelimiter switches to the delimiter of the next line, if that has exactly one of the common ones.
func (s *scanner) detectDelimiter() {
	line := s.text[s.at:]
	if end := strings.IndexAny(line, "\r\n"); end >= 0 {
		line = line[:end]
	}
	i := strings.IndexAny(line, commonDelimiters)
	if i < 0 {
		return
	}
	if others := strings.Replace(commonDelimiters, line[i:i+1], "", 1); !strings.ContainsAny(line, others) {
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
		names = append(names, name)
		if len(names) > maxNames {
			return nil, fault.Badf("it has more than %d names", maxNames)
		}
	}
	return names[:named], nil
}

// endRow emits the row, unless its line repeats the names, as does the header of a file that is sent line by line.
func endRow(names []string, out *format.Builder) error {
	cells := out.Root().Inside()
	ordered := true
	for i := range cells {
		cell := strings.TrimSpace(cells[i].S)
		isName := slices.ContainsFunc(names, func(name string) bool {
			return len(name) == len(cell) && strings.EqualFold(name, cell)
		})
		if !isName || cell == "" || slices.ContainsFunc(cells[:i], func(v format.Value) bool { return v.S == cells[i].S }) {
			return out.EndRow()
		}
		ordered = ordered && strings.EqualFold(cells[i].Name, cell)
	}
	switch {
	case len(cells) < 2: // one value may well equal its name
		return out.EndRow()
	case !ordered:
		return fault.Badf("a line names the columns in another order than %.200s; correct format.columns",
			strings.Join(names, ", "))
	}
	out.Reset()
	return nil
}

// delimiterAdvice returns advice if the line from start on holds another common delimiter more often than ours.
func (s *scanner) delimiterAdvice(start int) string {
	line := s.text[start:s.at]
	advice := ""
	maxCount := strings.Count(line, string(rune(s.delimiter)))
	for _, other := range strings.Split(commonDelimiters, "") {
		if n := strings.Count(line, other); n > maxCount {
			maxCount = n
			advice = "; it looks like another delimiter: set format.delimiter=" + strings.ReplaceAll(other, "\t", "tab")
		}
	}
	return advice
}
