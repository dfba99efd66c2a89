package mapping

import (
	"slices"

	"millrace/connectors/format"
)

// known is how the fields of the last Shape were placed, so that its next rows need no matching.
type known struct {
	shape *format.Shape
	// usable is unset if the fields need more than is noted here, and feeds is set if one of
	// columns counts as fed.
	usable, feeds bool
	// For each field, columns has its one column or -1. others is nil if all have one.
	columns []int
	others  []*field
}

// remember notes the fields of a row that has just been placed, so none of them is there twice.
func (t *target) remember(shape *format.Shape, row *format.Value) {
	k := &t.known
	*k = known{shape: shape, columns: k.columns[:0]}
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
func (t *target) placeOthers(row *format.Value) error {
	i := 0
	for v := range row.Children {
		if f := t.known.others[i]; f.column < 0 {
			if err := t.placeField(found{f, v}); err != nil {
				return err
			}
		}
		i++
	}
	return nil
}
