package mapping

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/internal/dbname"
)

// create makes a table for the row that is in scope. One message without a schema says too little
// about types and keys to make a table that will have to last.
func (s *RowWriter) create(name dbname.Table) (*column.Table, error) {
	if s.valueOut.Schema == nil && !s.mapper.isRaw() {
		return nil, fault.Setupf("table.create: the messages have no schema to make %s from; "+
			"create it, starting from the statement that `millrace preview -f FILE` suggests (%w)", name, column.ErrNoTable)
	}
	if err := s.mapper.admit(name); err != nil {
		return nil, err
	}
	survey := s.mapper.newSurvey()
	if err := survey.see(&s.scope, s.valueOut.Schema); err != nil {
		return nil, err
	}
	if err := s.catalog.Create(s.ctx, name, survey.defs(true)); err != nil {
		return nil, err
	}
	return s.catalog.Table(s.ctx, name)
}

// newColumns returns the columns that the last row has values for and the table lacks. A field waits
// until a value shows its type.
func (s *RowWriter) newColumns(t *target) []column.Def {
	var defs []column.Def
	add := func(name string, src source, v *format.Value) {
		if v == nil || v.Kind == format.Null {
			return
		}
		typeName := offeredType(s.valueOut.Schema, src)
		if _, timed := s.mapper.layouts[name]; timed && v.Kind != format.Array {
			typeName = "Nullable(" + typeInstant + ")"
		}
		// The rows from before the column have no value, and a zero would pass for one.
		g := guess{nullable: true}
		g.see(v, false)
		named := func(other string) bool { return strings.EqualFold(name, other) }
		namedDef := func(d column.Def) bool { return named(d.Name) }
		if (typeName != "" || g.settled()) && !slices.ContainsFunc(defs, namedDef) &&
			!slices.ContainsFunc(t.table.Columns, namedDef) && !slices.ContainsFunc(t.table.Derived, named) {
			defs = append(defs, column.Def{Name: strings.Clone(name), Type: unnested(name, cmp.Or(typeName, g.typeName()))})
		}
	}
	for _, name := range t.lacking {
		src := s.mapper.from[name]
		v, _ := s.find(&src) // a key that cannot be read shows no type
		add(name, src, v)
	}
	for _, f := range t.unknown {
		if f.in != &t.root || f.value.Aside || len(defs) > maxColumns {
			continue
		}
		if _, sourced := s.mapper.sourceOf(f.name); !sourced && plausibleColumn(f.name) {
			add(f.name, source{part: rowPath, path: []step{{f.name, -1}}}, f.value)
		}
	}
	return defs
}

// plausibleColumn leaves out the names that ClickHouse refuses, or that would hide one of its own columns.
func plausibleColumn(name string) bool {
	return plausibleName([]byte(name)) && !slices.Contains([]string{"_row_exists", "_block_number", "_block_offset",
		"_part", "_part_offset", "_partition_id", "_table", "_database"}, name)
}

// unnested keeps an array with a dot in its name as text. The server would take it for a member of a
// Nested column, and demand the same length of the others.
func unnested(name, typeName string) string {
	if strings.Contains(name, ".") && strings.HasPrefix(typeName, "Array(") {
		return "Nullable(String)"
	}
	return typeName
}

// evolve adds columns, and writes the last row again for the table that has them.
func (s *RowWriter) evolve(t *target, defs []column.Def) error {
	t.forget()
	t.rows.Cut(t.rows.Len() - 1)
	name := t.table.Name
	// Another sheet may have added them since this one asked.
	table, err := s.catalog.Table(s.ctx, name)
	if err == nil && table == t.table {
		if len(table.Columns)+len(table.Derived)+len(defs) > maxColumns {
			return t.bad(defs[0].Name, fmt.Errorf("table.evolve stops at %d columns; add it by hand, or keep the fields "+
				"that vary in a Map or JSON column", maxColumns))
		}
		if err = s.catalog.Evolve(s.ctx, name, defs); err == nil {
			table, err = s.catalog.Table(s.ctx, name)
		}
		if err == nil && !slices.ContainsFunc(table.Columns, func(d column.Def) bool { return d.Name == defs[0].Name }) {
			err = fmt.Errorf("%s does not show its new column %q yet", name, defs[0].Name)
		}
	}
	if err != nil {
		return err
	}
	s.forgetRoutes()
	if t, err = s.adopt(name, table); err != nil {
		return err
	}
	return s.addTo(t)
}

// Creates reports whether table.create can make a missing table, which takes a schema.
func (m *Mapper) Creates() bool {
	return m.options.Create && slices.Contains([]string{formatAvro, formatProtobuf, formatConnect, formatRaw}, m.options.Format)
}
