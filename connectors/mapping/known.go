package mapping

import (
	"slices"

	"millrace/connectors/format"
)

// maxKnown bounds the shapes that a target remembers, such as the versions of a schema.
const maxKnown = 8

// relearnEvery is how many rows of further shapes it takes to replace one.
const relearnEvery = 256

// known is how the fields of a Shape were placed, so that its next rows need no matching.
type known struct {
	shape *format.Shape
	// usable is unset if the fields need more than is noted here, and feeds is set if one of
	// columns counts as fed.
	usable, feeds bool
	// For each field, columns has its one column or -1. others is nil if all have one.
	columns []int
	others  []*field
}

// recall returns what is known of a shape, or nil.
func (t *target) recall(shape *format.Shape) *known {
	for i := len(t.known) - 1; i >= 0 && shape != nil; i-- {
		if t.known[i].shape == shape {
			return &t.known[i]
		}
	}
	return nil
}

// remember notes the fields of a row that has just been placed, so none of them is there twice.
func (t *target) remember(shape *format.Shape, row *format.Value) {
	if len(t.known) == maxKnown {
		// With more shapes than that in turn, learning each again would cost more than matching does.
		if t.strangers++; t.strangers%relearnEvery != 0 {
			return
		}
		t.known = slices.Delete(t.known, 0, 1)
	}
	t.known = append(t.known, known{shape: shape})
	k := &t.known[len(t.known)-1]
	if len(t.unknown) >= maxUnknown {
		return
	}
	var fields []*field
	for v := range row.Children {
		f := t.root.seen[v.Name]
		if f.exact != nil {
			return
		}
		k.columns, fields = append(k.columns, f.column), append(fields, f)
		k.feeds = k.feeds || f.column >= 0 && !v.Aside
	}
	if k.usable = true; slices.Contains(k.columns, -1) {
		k.others = fields
	}
}

// placeOthers places the fields that do not simply go to one column.
func (t *target) placeOthers(k *known, row *format.Value) error {
	i := 0
	for v := range row.Children {
		if f := k.others[i]; f.column < 0 {
			if err := t.placeField(found{f, v}); err != nil {
				return err
			}
		}
		i++
	}
	return nil
}
