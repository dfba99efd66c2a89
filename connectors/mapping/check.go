package mapping

import (
	"fmt"
	"maps"
	"slices"

	"github.com/agnivade/levenshtein"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/transform"
)

// maxTypos is the most edits between a mistyped name and the column that is suggested for it.
const maxTypos = 2

// CheckReshape lists the reshape.N keys that can never apply.
func (m *Mapper) CheckReshape() []error {
	input := transform.Input{Debezium: m.debezium, RecordColumns: m.sources.RecordColumns}
	if fixed, ok := m.formats.Value.(format.Fixed); ok {
		input.Fields = fixed.FieldNames()
	}
	return m.transforms.Check(input)
}

// Check lists the reasons why the options cannot feed a table as the user means them to.
func (m *Mapper) Check(t *column.Table) []error {
	var problems []error
	add := func(err error) {
		if err != nil {
			problems = append(problems, err)
		}
	}
	p := m.compile(t)
	add(p.problem)
	if m.joined != nil {
		return problems
	}
	for i := range t.Columns {
		add(m.checkColumn(p, i))
	}
	for _, name := range slices.Sorted(maps.Keys(m.sources.From)) {
		add(fault.ForKey(fromKey(name), m.checkColumnName(t, name)))
	}
	for _, name := range slices.Sorted(maps.Keys(m.layouts)) {
		add(fault.ForKey(layoutKey(name), m.checkColumnName(t, name)))
		add(fault.ForKey(layoutKey(name), m.layouts[name].Check()))
	}
	for _, name := range slices.Sorted(maps.Keys(m.options.Overflow)) {
		add(fault.ForKey(overflowKey(name), m.checkColumnName(t, name)))
	}
	return problems
}

// checkColumn checks that a column's type can be written, and goes with the column's keys.
func (m *Mapper) checkColumn(p *plan, i int) error {
	def := p.table.Columns[i]
	_, hasSource := m.sources.From[def.Name]
	_, hasLayout := m.layouts[def.Name]
	leftToServer := def.Default == column.DefaultComputed && !hasSource
	switch err := p.schema.Problem(i); {
	case err != nil && !leftToServer:
		return fmt.Errorf("column %q of %s cannot be fed: %w; compute it in a DEFAULT, "+
			"or in a materialized view over a Null table", def.Name, p.table.Name, err)
	case hasLayout && !p.schema.UsesLayout(i):
		return fault.KeyErrorf(layoutKey(def.Name), "the column is %s, which reads no such layout", def.Type)
	case m.options.Overflow[def.Name] != "" && !p.schema.UsesOverflow(i):
		return fault.KeyErrorf(overflowKey(def.Name), "the column is %s, and this key is for times and numbers", def.Type)
	}
	return nil
}

// checkColumnName checks that the NAME of a column.NAME.* key is a column that can be written.
func (m *Mapper) checkColumnName(t *column.Table, name string) error {
	if slices.Contains(t.Derived, name) {
		return fmt.Errorf("the column is MATERIALIZED or ALIAS in %s, and is never sent", t.Name)
	}
	nearest, distance := "", maxTypos+1
	for _, def := range t.Columns {
		if d := levenshtein.ComputeDistance(name, def.Name); d < distance {
			nearest, distance = def.Name, d
		}
	}
	// A key may be meant for another of the connector's tables, or for a column that table.evolve will add.
	feedsSeveralTables := m.tableName.dependsOnMessage() || len(m.options.TableMap) > 0
	switch {
	case distance == 0, feedsSeveralTables, m.options.Evolve:
		return nil
	case nearest != "":
		return fmt.Errorf("%s has no such column; did you mean %q?", t.Name, nearest)
	}
	return fmt.Errorf("%s has no such column; add it, or drop the key", t.Name)
}
