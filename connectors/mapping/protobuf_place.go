package mapping

import (
	"slices"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/format"
)

// protobufPlan is what a plan needs to feed columns as ClickHouse's parser of Protobuf does.
type protobufPlan struct {
	// columns and groups hold the outline of each.
	columns, groups []*column.Outline
	// hiding are the changes that drop or mask fields.
	hiding []edit
}

type namedColumn struct {
	name   string
	column int
}

// takes reports whether the column's name leads to a field that another column's tuple has no place for.
func (c namedColumn) takes(field column.Ignored) bool {
	rest, within := cutField(c.name, field.Column)
	_, ok := cutField(rest, field.Field)
	return within && ok
}

func (p *plan) addProtobuf(byName []int, edits []edit) {
	p.protobuf = &protobufPlan{}
	for i := range p.table.Columns {
		p.protobuf.columns = append(p.protobuf.columns, p.schema.Outline(i))
	}
	for i := range p.schema.Groups() {
		p.protobuf.groups = append(p.protobuf.groups, p.schema.GroupOutline(i))
	}
	for _, i := range byName {
		p.row.byName = append(p.row.byName, namedColumn{p.table.Columns[i].Name, i})
	}
	for _, e := range edits {
		if e.hides() {
			p.protobuf.hiding = append(p.protobuf.hiding, e)
		}
	}
	p.protobuf.markFitted(p.row)
}

func (p *protobufPlan) markFitted(n *node) {
	n.fitted = slices.ContainsFunc(n.columns, func(i int) bool { return !p.columns[i].Plain })
	for _, inner := range n.fields {
		p.markFitted(inner)
	}
	for _, inner := range n.elements {
		p.markFitted(inner)
	}
}

// mayFeed returns the columns whose names start with a field's, or spell it otherwise.
func (n *node) mayFeed(field string) (columns []namedColumn) {
	for _, c := range n.byName {
		if _, ok := cutField(c.name, strings.TrimPrefix(field, format.DeclaredPrefix)); ok && !strings.EqualFold(c.name, field) {
			columns = append(columns, c)
		}
	}
	return columns
}

// hasParts reports whether placeNested may find a use for a value that is neither an array nor an object.
func (t *target) hasParts(v *format.Value) bool { return t.protobuf != nil && hasInside(v) }

func (t *target) putFitted(c int, v *format.Value) error {
	v, err := t.fitted(t.table.Columns[c].Name, v, t.protobuf.columns[c])
	if v == nil {
		return err
	}
	return t.rows.Put(c, v)
}

func (t *target) putGroup(group int, array *format.Value) (err error) {
	if t.protobuf != nil && !fits(array, t.protobuf.groups[group]) {
		if array, err = t.fitted(t.schema.Groups()[group], array, t.protobuf.groups[group]); array == nil {
			return err
		}
	}
	return t.rows.PutGroup(group, array)
}

// fitted returns v in the shape of a column, or nil if the column is to have no value.
func (t *target) fitted(name string, v *format.Value, want *column.Outline) (*format.Value, error) {
	if fits(v, want) {
		return v, nil
	}
	t.rows.NoteChangedRule()
	defer func() { clear(t.fitter.taken) }()
	return t.copied(name, func() error { return t.fitter.add(name, v, want) })
}

// copied returns the value that add makes for a column. Reshaping has not seen the names of oneofs and
// of a map's or a time's parts, so what drops or masks those names is applied here, whatever its condition.
func (t *target) copied(name string, add func() error) (*format.Value, error) {
	f := &t.fitter
	f.reset()
	mark, err := f.out.Open("", format.Object)
	if err == nil {
		err = add()
	}
	f.out.Close(mark)
	for i := 0; i < len(t.protobuf.hiding) && f.renamed && err == nil; i++ {
		err = f.apply(t.protobuf.hiding[i])
	}
	if err != nil {
		return nil, t.bad(name, err)
	}
	return f.out.Root().Field(name), nil
}

// apply replaces the copy by what a change makes of it.
func (f *fitter) apply(e edit) error {
	changed := format.Builder{Memory: f.out.Memory}
	defer changed.Release()
	if _, err := e.apply(f.out.Root(), f.in, &changed); err != nil {
		return err
	}
	f.out.Reset()
	return f.out.Copy("", changed.Root())
}

// placeMember gives the member of a oneof that has no column to the column of its own name.
func (t *target) placeMember(oneof found) error {
	for v := range oneof.value.Children {
		f := oneof.in.find(v.Name, true)
		if f.column >= 0 {
			t.fed = true
			return t.rows.Put(f.column, v)
		}
		if f.to != nil || f.feeds != nil {
			return t.placeField(found{f, v})
		}
	}
	t.unknown = append(t.unknown, oneof)
	return nil
}

// placeNested feeds the columns that the row has no field for from the insides of its fields.
func (t *target) placeNested(row *format.Value) error {
	defer t.forgetNested()
	for _, f := range t.nested {
		if isHollow(f.value) {
			t.fed = t.fed || f.value.Meaning != format.Declared
			t.fitter.take(f.value, true)
		}
		for _, c := range f.feeds {
			if t.rows.Given(c.column) || len(c.name) > len(f.name) && !hasInside(f.value) {
				continue
			}
			if err := t.placeByProtobufName(row, c); err != nil {
				return err
			}
		}
	}
	t.dropTaken()
	return nil
}

// dropTaken leaves those of the unknown fields, or their parts, that no column has taken since.
func (t *target) dropTaken() {
	if len(t.fitter.taken) == 0 {
		return
	}
	before := len(t.unknown)
	for i := range before {
		t.noteLeft(t.unknown[i])
	}
	t.unknown = slices.Delete(t.unknown, 0, before)
}

func (t *target) placeByProtobufName(row *format.Value, c namedColumn) error {
	want := t.protobuf.columns[c.column]
	v, err := t.copied(c.name, func() error { return t.fitter.addField(c.name, row, c.name, want) })
	if v == nil || v.Kind == format.Null {
		return err
	}
	t.fed = true
	t.rows.NoteChangedRule()
	t.rows.Unignore(c.takes)
	return t.rows.Put(c.column, v)
}

// noteLeft adds what no column has taken of a field to the unknown ones.
func (t *target) noteLeft(f found) {
	whole, touched := t.fitter.taken[f.value]
	switch {
	case whole, f.in != &t.root && isHollow(f.value):
	case !touched:
		t.unknown = append(t.unknown, f)
	case f.value.Kind == format.Array:
		for element := range f.value.Children {
			t.noteLeft(found{f.field, element})
		}
	default:
		if f.parts == nil {
			f.parts = &matcher{node: &node{group: -1}, path: f.in.path + f.name + ".", covered: f.in.covered}
		}
		for v := range f.value.Children {
			if inner := f.parts.find(v.Name, len(f.parts.seen) < maxUnknown); inner != nil && len(t.unknown) < maxUnknown {
				t.noteLeft(found{inner, v})
			}
		}
	}
}

func (t *target) forgetNested() {
	if len(t.fitter.taken) > 0 {
		clear(t.fitter.taken)
	}
	clear(t.nested)
	t.nested = t.nested[:0]
}
