package mapping

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/format"
	"millrace/connectors/format/csv"
	"millrace/connectors/record"
	"millrace/internal/dbname"
)

// TableOrder, as format.columns, gives the cells of a line to the table's columns in their order, as an
// INSERT that names no columns does.
const TableOrder = "*"

// tableOrder is CSV or TSV whose cells have no names until the table is known. A sheet makes its decoder.
type tableOrder struct{ csv.Format }

func inTableOrder(o Options) (format.Format, error) {
	// The problems of these keys are reported under their own names.
	table, _ := parseRoute(o.Table)
	renames, _ := ParseRenames(o.Renames)
	if table.reads(rowPath) || renames.read(rowPath) {
		return nil, errors.New("format.columns: with *, the table names the cells, so no cell can choose the table; name the cells")
	}
	return tableOrder{csv.Format{Delimiter: o.Delimiter, Escaped: o.Format == formatTSV, Header: o.Header}}, nil
}

func (s *RowWriter) newDecoder() format.Decoder {
	if f, ok := s.mapper.value.(tableOrder); ok {
		return &tableOrderDecoder{sheet: s, format: f.Format, readers: map[dbname.Table]*lineReader{}}
	}
	return s.mapper.value.NewDecoder()
}

type tableOrderDecoder struct {
	sheet   *RowWriter
	format  csv.Format
	readers map[dbname.Table]*lineReader
}

// Decode implements format.Decoder.
func (d *tableOrderDecoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	if len(rec.Value) == 0 {
		return nil
	}
	t, err := d.sheet.route()
	if err != nil {
		return err
	}
	// The table may have gained a column since it was described.
	t.unsure = true
	r := d.readers[t.table.Name]
	if r == nil || r.table != t.table {
		if len(d.readers) == maxTables {
			clear(d.readers)
		}
		r = d.sheet.mapper.newLineReader(t.table, d.format)
		d.readers[t.table.Name] = r
	}
	return r.decode(ctx, rec, out)
}

// lineReader reads the lines for one table.
type lineReader struct {
	table   *column.Table
	decoder format.Decoder
	isTSV   bool
	// columns is nil if each takes one cell as it is. Otherwise the cells go to line first, and then to out.
	columns []cellGroup
	line    format.Builder
	out     *format.Builder
}

// cellGroup is the cells of a column, or of one member of a tuple.
type cellGroup struct {
	name string
	// isLiteral is set for one cell that holds an array, a map or a tuple.
	isLiteral bool
	// members is set for a tuple in CSV, which has a cell for each.
	members []cellGroup
}

func (m *Mapper) newLineReader(table *column.Table, f csv.Format) *lineReader {
	r := &lineReader{table: table, isTSV: f.Escaped}
	for _, def := range table.Columns {
		if src, apart := m.sourceOf(def.Name); !apart || src.part == rowPath {
			group := cellsOf(def.Name, def.Type, !f.Escaped)
			r.columns = append(r.columns, group)
			f.Columns = group.appendNames(f.Columns)
		}
	}
	if !slices.ContainsFunc(r.columns, func(g cellGroup) bool { return g.isLiteral || g.members != nil }) {
		r.columns = nil
	}
	r.decoder, r.line.Row = f.NewDecoder(), r.regroup
	return r
}

func cellsOf(name, typeName string, spreadsTuples bool) cellGroup {
	g := cellGroup{name: name}
	members := tupleMembers(typeName)
	if !spreadsTuples || members == nil {
		g.isLiteral = literalType.MatchString(typeName)
		return g
	}
	for i, member := range members {
		g.members = append(g.members, cellsOf(name+"."+strconv.Itoa(i+1), member, true))
	}
	return g
}

func (g cellGroup) appendNames(names []string) []string {
	if g.members == nil {
		return append(names, g.name)
	}
	for _, member := range g.members {
		names = member.appendNames(names)
	}
	return names
}

func (r *lineReader) decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	if r.columns == nil {
		return r.decoder.Decode(ctx, rec, out)
	}
	if r.isTSV && slices.Contains(rec.Value, '\\') {
		protected := *rec
		protected.Value = r.protectLiterals(format.View(rec.Value))
		rec = &protected
	}
	r.out, r.line.Memory = out, out.Memory
	err := r.decoder.Decode(ctx, rec, &r.line)
	r.line.Reset()
	r.line.Release()
	return err
}

// protectLiterals doubles the backslashes in the literals of some TSV. Those are the literal's own
// escapes, which the decoder must leave.
func (r *lineReader) protectLiterals(text string) (protected []byte) {
	for line := range strings.Lines(text) {
		for i, cell := range strings.SplitAfterN(line, "\t", len(r.columns)+1) {
			if i < len(r.columns) && r.columns[i].isLiteral && startsLiteral(cell) {
				cell = strings.ReplaceAll(cell, `\`, `\\`)
			}
			protected = append(protected, cell...)
		}
	}
	return protected
}

// regroup turns the cells of a line into a row.
func (r *lineReader) regroup(line *format.Value) error {
	if _, err := addCells("", format.Object, r.columns, line.Inside(), r.out); err != nil {
		return err
	}
	return r.out.EndRow()
}

// addCells adds an object or an array that has a value for each group, and returns the cells that are left.
func addCells(name string, kind format.Kind, groups []cellGroup, cells []format.Value, out *format.Builder) ([]format.Value, error) {
	mark, err := out.Open(name, kind)
	for i := 0; i < len(groups) && err == nil; i++ {
		g := groups[i]
		if kind == format.Array {
			g.name = ""
		}
		if g.members != nil {
			cells, err = addCells(g.name, format.Array, g.members, cells, out)
			continue
		}
		err = out.Add(g.name, cells[0])
		cells = cells[1:]
	}
	out.Close(mark)
	return cells, err
}
