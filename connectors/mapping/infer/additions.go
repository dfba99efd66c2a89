package infer

import (
	"cmp"
	"slices"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/format"
	"millrace/connectors/transform"
)

// Additions collects the columns that one row has values for and its table lacks. A field gets no column until
// a value shows its type, so a null or an empty array adds nothing.
type Additions struct {
	Config Config
	Table  *column.Table
	// Scope has the row.
	Scope *transform.Scope
	// Columns is the result.
	Columns []column.Def
}

// AddConfigured considers a column that has a column.NAME.from.
func (a *Additions) AddConfigured(name string) {
	src := a.Config.Sources.From[name]
	v, _ := a.Scope.Find(&src) // a key that cannot be read shows no type
	a.add(name, src, v)
}

// AddField considers a top-level field that feeds no column.
func (a *Additions) AddField(name string, v *format.Value) {
	if v.Synthetic || len(a.Columns) > MaxColumns || !a.Config.getsColumn(name) {
		return
	}
	a.add(name, transform.Source{Part: transform.RowPath, Path: transform.Path{transform.Field(name)}}, v)
}

func (a *Additions) add(name string, src transform.Source, v *format.Value) {
	if v == nil || v.Kind == format.Null {
		return
	}
	known := schemaType(a.Scope.Decoded.Schema, src)
	if a.Config.hasLayout(name) && v.Kind != format.Array {
		known = "Nullable(" + typeInstant + ")"
	}
	// The table's earlier rows have no value for the column, and a zero would look like one.
	g := guess{nullable: true}
	g.add(v, textIsString)
	if (known != "" || g.hasType()) && !a.isTaken(name) {
		a.Columns = append(a.Columns, newDef(strings.Clone(name), cmp.Or(known, g.typeName())))
	}
}

// isTaken reports whether the table or an addition has the name, in any letter case.
func (a *Additions) isTaken(name string) bool {
	isSame := func(other string) bool { return strings.EqualFold(name, other) }
	hasName := func(d column.Def) bool { return isSame(d.Name) }
	return slices.ContainsFunc(a.Columns, hasName) ||
		slices.ContainsFunc(a.Table.Columns, hasName) ||
		slices.ContainsFunc(a.Table.Derived, isSame)
}
