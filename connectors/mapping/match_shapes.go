package mapping

import (
	"slices"

	"millrace/connectors/format"
)

const (
	// maxCachedShapes bounds the shapes that a target remembers, such as the versions of a schema.
	maxCachedShapes = 8
	// missesPerEviction is how many rows of other shapes it takes to replace one in a full cache. With more shapes
	// than that in turn, learning each one again would cost more than matching the fields does.
	missesPerEviction = 256
)

// shapeCache remembers how the fields of some format.Shapes were placed, so that their rows need no matching.
type shapeCache struct {
	entries []cachedShape
	// misses counts the rows whose shape found the cache full.
	misses uint
}

type cachedShape struct {
	shape *format.Shape
	// usable is false if the shape's rows must be matched field by field after all.
	usable bool
	// feeds is what columns contributes to target.fed.
	feeds bool
	// columns has the one column of each field, or none.
	columns []int
	// fields has each field. It is nil if every field has a column.
	fields []*field
}

// find returns the entry of a shape, which may be nil, or else nil.
func (c *shapeCache) find(shape *format.Shape) *cachedShape {
	for i := len(c.entries) - 1; i >= 0 && shape != nil; i-- {
		if c.entries[i].shape == shape {
			return &c.entries[i]
		}
	}
	return nil
}

// add returns a new entry that is not usable yet, or nil if the shape is not to be cached this time.
func (c *shapeCache) add(shape *format.Shape) *cachedShape {
	if len(c.entries) == maxCachedShapes {
		c.misses++
		if c.misses%missesPerEviction != 0 {
			return nil
		}
		c.entries = slices.Delete(c.entries, 0, 1)
	}
	c.entries = append(c.entries, cachedShape{shape: shape})
	return &c.entries[len(c.entries)-1]
}

// cacheShape remembers the fields of a row that has just been placed without error, so none is there twice.
func (t *target) cacheShape(shape *format.Shape, row *format.Value) {
	cached := t.shapes.add(shape)
	// With that many unknown fields, the matcher has not learned them all.
	if cached == nil || len(t.unknown) >= maxUnknown {
		return
	}
	var fields []*field
	for v := range row.Children {
		f := t.root.seen[v.Name]
		if f.exact != nil {
			return // only placeFields handles names in another letter case
		}
		fields = append(fields, f)
		cached.columns = append(cached.columns, f.column)
		cached.feeds = cached.feeds || (f.column >= 0 && !v.Synthetic)
	}
	cached.usable = true
	if slices.Contains(cached.columns, none) {
		cached.fields = fields
	}
}

// placeOtherFields places the fields of a cached shape that do not simply go to one column.
func (t *target) placeOtherFields(cached *cachedShape, row *format.Value) error {
	i := 0
	for v := range row.Children {
		if f := cached.fields[i]; f.column < 0 {
			if err := t.placeField(fieldValue{f, v}); err != nil {
				return err
			}
		}
		i++
	}
	return nil
}
