package mapping

import (
	"slices"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/format"
	"millrace/connectors/transform"
)

// protobufPlan is what a plan needs to feed columns as ClickHouse's parser of Protobuf does.
type protobufPlan struct {
	// columns and groups hold the structure of each column and of each Nested column, by index.
	columns, groups []*column.TypeTree
	// hiding are the edits that drop or mask fields.
	hiding []*transform.Edit
}

// takes reports whether the column's name leads to a field that another column's tuple has no place for.
func (c namedColumn) takes(field column.Ignored) bool {
	rest, within := cutField(c.name, field.Column)
	_, ok := cutField(rest, field.Field)
	return within && ok
}

func (p *plan) addProtobuf(byName []int, edits []*transform.Edit) {
	p.protobuf = &protobufPlan{}
	for i := range p.table.Columns {
		p.protobuf.columns = append(p.protobuf.columns, p.schema.TypeTree(i))
	}
	for i := range p.schema.Groups() {
		p.protobuf.groups = append(p.protobuf.groups, p.schema.GroupTypeTree(i))
	}
	for _, i := range byName {
		p.row.byName = append(p.row.byName, namedColumn{name: p.table.Columns[i].Name, column: i})
	}
	for _, e := range edits {
		if e.Hides() {
			p.protobuf.hiding = append(p.protobuf.hiding, e)
		}
	}
	p.protobuf.markNeedsFitting(p.row)
}

func (p *protobufPlan) markNeedsFitting(n *node) {
	n.needsFitting = slices.ContainsFunc(n.columns, func(i int) bool { return !p.columns[i].Plain })
	for _, inner := range n.fields {
		p.markNeedsFitting(inner)
	}
	for _, inner := range n.elements {
		p.markNeedsFitting(inner)
	}
}

// columnsStartingWith returns the columns whose names start with a field's name, or spell it with other separators.
func (n *node) columnsStartingWith(field string) (columns []namedColumn) {
	for _, c := range n.byName {
		_, starts := cutField(c.name, strings.TrimPrefix(field, format.DeclaredPrefix))
		if starts && !strings.EqualFold(c.name, field) {
			columns = append(columns, c)
		}
	}
	return columns
}

// hasProtobufParts reports whether placeNested may find a use for a value that is neither an array nor an object.
func (t *target) hasProtobufParts(v *format.Value) bool { return t.protobuf != nil && hasParts(v) }

func (t *target) putFitted(c int, v *format.Value) error {
	v, err := t.fitted(t.table.Columns[c].Name, v, t.protobuf.columns[c])
	if v == nil {
		return err
	}
	return t.rows.Put(c, v)
}

func (t *target) putGroup(group int, array *format.Value) (err error) {
	if t.protobuf != nil && !fits(array, t.protobuf.groups[group]) {
		array, err = t.fitted(t.schema.Groups()[group], array, t.protobuf.groups[group])
		if array == nil {
			return err
		}
	}
	return t.rows.PutGroup(group, array)
}

// fitted returns v in the shape of a column, or nil if the column is to have no value.
func (t *target) fitted(name string, v *format.Value, want *column.TypeTree) (*format.Value, error) {
	if fits(v, want) {
		return v, nil
	}
	t.rows.NoteChangedRule()
	defer func() { clear(t.fitter.taken) }()
	return t.buildValue(name, func() error { return t.fitter.add(name, v, want) })
}

// buildValue returns the value that add builds for a column.
//
// That value may have names that the row did not: the names of oneofs, and of the parts of a map or a time. A drop or
// a mask of such a name found nothing in the row, so it is applied here, whatever its condition.
func (t *target) buildValue(name string, add func() error) (*format.Value, error) {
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
		return nil, t.badRecord(name, err)
	}
	return f.out.Root().Field(name), nil
}

// apply replaces the copy by what an edit makes of it.
func (f *fitter) apply(e *transform.Edit) error {
	changed := format.Builder{Memory: f.out.Memory}
	defer changed.Release()
	if _, err := e.Apply(f.out.Root(), f.in, &changed); err != nil {
		return err
	}
	f.out.Reset()
	return f.out.Copy("", changed.Root())
}

// placeOneofMember handles a oneof that has no column. Its member goes to the column of the member's name.
func (t *target) placeOneofMember(oneof fieldValue) error {
	for v := range oneof.value.Children {
		f := oneof.parent.find(v.Name, true)
		if f.column >= 0 {
			t.fed = true
			return t.rows.Put(f.column, v)
		}
		if f.matcher != nil || f.mayFeed != nil {
			return t.placeField(fieldValue{f, v})
		}
	}
	t.unknown = append(t.unknown, oneof)
	return nil
}

// placeNested feeds the columns that have no value yet from the insides of the row's fields.
func (t *target) placeNested(row *format.Value) error {
	defer t.resetNested()
	for _, f := range t.nested {
		if hasNoValues(f.value) {
			t.fed = t.fed || f.value.Meaning != format.Declared
			t.fitter.take(f.value, true)
		}
		for _, c := range f.mayFeed {
			leadsIntoField := len(c.name) > len(f.name)
			if t.rows.HasValue(c.column) || (leadsIntoField && !hasParts(f.value)) {
				continue
			}
			if err := t.placeByProtobufName(row, c); err != nil {
				return err
			}
		}
	}
	t.dropTakenFromUnknown()
	return nil
}

// dropTakenFromUnknown replaces each unknown field by the parts of it that no column has taken after all.
func (t *target) dropTakenFromUnknown() {
	if len(t.fitter.taken) == 0 {
		return
	}
	before := len(t.unknown)
	for i := range before {
		t.noteLeftovers(t.unknown[i])
	}
	t.unknown = slices.Delete(t.unknown, 0, before)
}

func (t *target) placeByProtobufName(row *format.Value, c namedColumn) error {
	want := t.protobuf.columns[c.column]
	v, err := t.buildValue(c.name, func() error { return t.fitter.addField(c.name, row, c.name, want) })
	if v == nil || v.Kind == format.Null {
		return err
	}
	t.fed = true
	t.rows.NoteChangedRule()
	t.rows.Unignore(c.takes)
	return t.rows.Put(c.column, v)
}

// noteLeftovers adds what no column has taken of a field to the unknown ones.
func (t *target) noteLeftovers(f fieldValue) {
	whole, touched := t.fitter.taken[f.value]
	switch {
	case whole, f.parent != &t.root && hasNoValues(f.value):
	case !touched:
		t.unknown = append(t.unknown, f)
	case f.value.Kind == format.Array:
		for element := range f.value.Children {
			t.noteLeftovers(fieldValue{f.field, element})
		}
	default:
		if f.leftovers == nil {
			f.leftovers = &matcher{node: newNode(""), path: f.parent.path + f.name + ".", storedWhole: f.parent.storedWhole}
		}
		for v := range f.value.Children {
			inner := f.leftovers.find(v.Name, len(f.leftovers.seen) < maxUnknown)
			if inner != nil && len(t.unknown) < maxUnknown {
				t.noteLeftovers(fieldValue{inner, v})
			}
		}
	}
}

func (t *target) resetNested() {
	if len(t.fitter.taken) > 0 {
		clear(t.fitter.taken)
	}
	clear(t.nested)
	t.nested = t.nested[:0]
}
