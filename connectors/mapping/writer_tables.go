package mapping

import (
	"errors"
	"fmt"
	"slices"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/mapping/infer"
	"millrace/internal/dbname"
)

// This file opens the tables of a RowWriter, and creates and extends them for table.create and table.evolve.

// openTable returns a table's target. It queries the Catalog if the writer has none yet.
func (w *RowWriter) openTable(name dbname.Table) (*target, error) {
	if t := w.byName[name]; t != nil {
		return t, nil
	}
	table, err := w.catalog.Table(w.ctx, name)
	if errors.Is(err, column.ErrNoTable) && w.mapper.options.Create {
		table, err = w.createTable(name)
	}
	if err != nil {
		return nil, err
	}
	if err := w.mapper.checkTableLimit(name); err != nil {
		return nil, err
	}
	return w.addTarget(name, table)
}

// addTarget starts a target for one definition of a table. Later rows for that name go there.
func (w *RowWriter) addTarget(name dbname.Table, table *column.Table) (*target, error) {
	p := w.mapper.planFor(table)
	if p.problem != nil {
		return nil, p.problem
	}
	t := w.idle[table]
	delete(w.idle, table)
	if t == nil {
		t = newTarget(p, w.mapper.joined)
		if err := w.meterTarget(t); err != nil {
			return nil, err
		}
	}
	w.targets = append(w.targets, t)
	w.rows = append(w.rows, t.rows)
	w.byName[name] = t
	return t, nil
}

// Creates reports whether table.create is set and can create a missing table, which needs a schema.
func (m *Mapper) Creates() bool { return m.options.Create && m.format.CanCreateTable }

// createTable creates a table for the current row. That needs a schema, because the values of one message say
// too little about the types of a table that has to last.
func (w *RowWriter) createTable(name dbname.Table) (*column.Table, error) {
	if w.pipeline.Decoded.Schema == nil && !w.mapper.rowIsWholeMessage() {
		return nil, fault.KeySetupf("table.create", "the messages have no schema to make %s from; "+
			"create it, starting from the statement that `millrace preview -f FILE` suggests (%w)", name, column.ErrNoTable)
	}
	if err := w.mapper.checkTableLimit(name); err != nil {
		return nil, err
	}
	sample := infer.NewSample(w.mapper.inferConfig())
	if err := sample.Add(&w.pipeline.Scope); err != nil {
		return nil, err
	}
	if err := w.catalog.Create(w.ctx, name, sample.NullableColumns()); err != nil {
		return nil, err
	}
	return w.catalog.Table(w.ctx, name)
}

// columnsToAdd returns the columns that the row just written has values for and its table lacks.
func (w *RowWriter) columnsToAdd(t *target) []column.Def {
	additions := infer.Additions{Config: w.mapper.inferConfig(), Table: t.table, Scope: &w.pipeline.Scope}
	for _, name := range t.missingColumns {
		additions.AddConfigured(name)
	}
	for _, f := range t.unknown {
		if f.parent == &t.root {
			additions.AddField(f.name, f.value)
		}
	}
	return additions.Columns
}

// evolveTable takes back the row just written, adds columns to its table, and writes the row again.
func (w *RowWriter) evolveTable(t *target, defs []column.Def) error {
	t.resetRow()
	t.rows.Truncate(t.rows.Len() - 1)
	name := t.table.Name
	table, err := w.catalog.Table(w.ctx, name)
	if err != nil {
		return err
	}
	// If the table has changed, another writer may have added the columns. Writing the row again will show that.
	if table == t.table {
		if table, err = w.addColumns(t, defs); err != nil {
			return err
		}
	}
	w.routes.reset()
	if t, err = w.addTarget(name, table); err != nil {
		return err
	}
	return w.writeTo(t)
}

// addColumns alters a table, and returns its new definition.
func (w *RowWriter) addColumns(t *target, defs []column.Def) (*column.Table, error) {
	name := t.table.Name
	first := defs[0].Name
	if len(t.table.Columns)+len(t.table.Derived)+len(defs) > infer.MaxColumns {
		return nil, t.badRecord(first, fmt.Errorf("table.evolve stops at %d columns; add it by hand, or keep the fields "+
			"that vary in a Map or JSON column", infer.MaxColumns))
	}
	if err := w.catalog.Evolve(w.ctx, name, defs); err != nil {
		return nil, err
	}
	table, err := w.catalog.Table(w.ctx, name)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(table.Columns, func(d column.Def) bool { return d.Name == first }) {
		return nil, fmt.Errorf("%s does not show its new column %q yet", name, first)
	}
	return table, nil
}
