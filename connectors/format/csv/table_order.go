package csv

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/record"
)

// InTableOrder is CSV or TSV whose cells are in the order of a table's columns, as ClickHouse writes them. The
// cells have no names until the table is known, so use NewTableDecoder in place of NewDecoder.
type InTableOrder struct{ Format }

// TableDecoder is the format.Decoder of the lines for one table.
type TableDecoder struct {
	cells format.Decoder
	isTSV bool
	// groups is nil if each column takes one cell as it is. Otherwise the cells go to line first, and from there
	// to out.
	groups []cellGroup
	line   format.Builder
	out    *format.Builder
}

// cellGroup is the cells of a column, or of one member of a tuple.
type cellGroup struct {
	name string
	// isLiteral is set for one cell that holds an array, a map or a tuple.
	isLiteral bool
	// members is set for a tuple in CSV, which has a cell for each member.
	members []cellGroup
}

// NewTableDecoder returns a decoder for lines that have the cells of these columns.
func (f InTableOrder) NewTableDecoder(columns []format.Column) *TableDecoder {
	d := &TableDecoder{isTSV: f.Escaped}
	for _, c := range columns {
		group := newCellGroup(c.Name, c.Type, !d.isTSV)
		d.groups = append(d.groups, group)
		f.Columns = group.appendNames(f.Columns)
	}
	if !slices.ContainsFunc(d.groups, func(g cellGroup) bool { return g.isLiteral || g.members != nil }) {
		d.groups = nil
	}
	d.cells = f.NewDecoder()
	d.line.Row = d.groupCells
	return d
}

func newCellGroup(name, typeName string, cellPerMember bool) cellGroup {
	g := cellGroup{name: name}
	members := tupleMembers(typeName)
	if !cellPerMember || members == nil {
		g.isLiteral = literalType.MatchString(typeName)
		return g
	}
	for i, member := range members {
		g.members = append(g.members, newCellGroup(name+"."+strconv.Itoa(i+1), member, true))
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

// Decode implements format.Decoder.
func (d *TableDecoder) Decode(ctx context.Context, rec *record.Record, out *format.Builder) error {
	if d.groups == nil {
		return d.cells.Decode(ctx, rec, out)
	}
	if d.isTSV && slices.Contains(rec.Value, '\\') {
		protected := *rec
		protected.Value = d.protectLiterals(format.View(rec.Value))
		rec = &protected
	}
	d.out = out
	d.line.Memory = out.Memory
	err := d.cells.Decode(ctx, rec, &d.line)
	d.line.Reset()
	d.line.Release()
	return err
}

// protectLiterals doubles the backslashes in the literals of the given TSV. Those are the literal's own escapes, which
// must still be there after the cell has been unescaped.
func (d *TableDecoder) protectLiterals(text string) (protected []byte) {
	for line := range strings.Lines(text) {
		for i, cell := range strings.SplitAfterN(line, "\t", len(d.groups)+1) {
			if i < len(d.groups) && d.groups[i].isLiteral && startsLiteral(cell) {
				cell = strings.ReplaceAll(cell, `\`, `\\`)
			}
			protected = append(protected, cell...)
		}
	}
	return protected
}

// groupCells turns the cells of a line into a row.
func (d *TableDecoder) groupCells(line *format.Value) error {
	if _, err := d.addCells("", format.Object, d.groups, line.Inside()); err != nil {
		return err
	}
	return d.out.EndRow()
}

// addCells adds an object or an array that has a value for each group, and returns the cells that are left.
func (d *TableDecoder) addCells(
	name string, kind format.Kind, groups []cellGroup, cells []format.Value,
) ([]format.Value, error) {
	mark, err := d.out.Open(name, kind)
	for i := 0; i < len(groups) && err == nil; i++ {
		g := groups[i]
		if kind == format.Array {
			g.name = ""
		}
		if g.members != nil {
			cells, err = d.addCells(g.name, format.Array, g.members, cells)
			continue
		}
		err = d.out.Add(g.name, cells[0])
		cells = cells[1:]
	}
	d.out.Close(mark)
	return cells, err
}
