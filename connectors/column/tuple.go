package column

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/format"
)

// tupleType returns a Tuple, which accepts an array or, if its elements have names, an object.
func (s Source) tupleType(names []string, elements []*colType) *colType {
	hidden := slices.IndexFunc(names, func(name string) bool {
		return slices.ContainsFunc(s.Hidden, func(h string) bool { return strings.EqualFold(h, name) })
	})
	positions := make(map[string]int, len(names))
	for i, name := range names {
		positions[name] = i
	}
	typ := compositeType(colType{shape: tupleShape, family: tupleFamily, name: "Tuple", names: names}, elements...)
	typ.put = func(b *buffer, v *format.Value) error {
		switch {
		case v.Kind == format.Object && names != nil:
			return b.putNamed(v, names, positions)
		case v.IsTime() && names != nil:
			return b.putTimeParts(v, names)
		case v.Kind != format.Array && names != nil:
			return b.putEmbedded(v, "an object or an array")
		case v.Kind != format.Array:
			return b.putEmbedded(v, "an array")
		case hidden >= 0:
			return fmt.Errorf("a drop or mask cannot find %q in a tuple that comes without names; "+
				"send an object, or mask the element by its place, [%d], in place of its name", names[hidden], hidden)
		case v.Len() != len(elements):
			return b.reject(v, fmt.Sprintf("it has %d elements, not %d", v.Len(), len(elements)))
		}
		i := 0
		for element := range v.Children {
			if err := b.children[i].write(element); err != nil {
				return fmt.Errorf("element %d: %w", i, err)
			}
			i++
		}
		return nil
	}
	return typ
}

// putNamed matches fields to elements by exact name, then ignoring letter case.
func (b *buffer) putNamed(v *format.Value, names []string, positions map[string]int) error {
	if b.fields == nil {
		b.fields = make([]*format.Value, len(names))
	}
	defer clear(b.fields)
	next := 0 // Fields usually come in the tuple's order, so this element is tried first.
	matched := false
	var declared int64
	for field := range v.Children {
		i := next
		if i >= len(names) || names[i] != field.Name {
			i = elementIndex(v, field.Name, names, positions)
		}
		if i < 0 && field.Meaning == format.Declared {
			declared++
			continue
		}
		if i < 0 {
			b.state.ignored = append(b.state.ignored, Ignored{Column: b.state.column, Field: field.Name})
			continue
		}
		if b.fields[i] != nil {
			return GivenTwice(field.Name)
		}
		b.fields[i] = field
		next = i + 1
		matched = true
	}
	if !matched && v.N > declared {
		return b.reject(v, "none of its fields is one of "+strings.Join(names, ", "))
	}
	for i, field := range b.fields {
		if field == nil {
			b.children[i].appendZeros(1)
		} else if err := b.children[i].write(field); err != nil {
			return fmt.Errorf("field %q: %w", names[i], err)
		}
	}
	return nil
}

// putTimeParts fills a tuple from a time that was decoded from a Protobuf message, with the fields of that message.
func (b *buffer) putTimeParts(v *format.Value, names []string) error {
	withHours := slices.Contains(names, "hours")
	for i, name := range names {
		n, ok := v.TimePart(name, withHours)
		if !ok {
			return b.reject(v, fmt.Sprintf("it has no part named %q", name))
		}
		b.state.part = format.OfInt(n)
		if err := b.children[i].write(&b.state.part); err != nil {
			return fmt.Errorf("field %q: %w", name, err)
		}
	}
	return nil
}

// pointType returns a Point, which accepts a pair, an object with x and y such as Debezium's, or GeoJSON.
func pointType(pair *colType) *colType {
	point := *pair
	point.put = func(b *buffer, v *format.Value) error {
		if v.Kind != format.Object {
			return pair.put(b, v)
		}
		x, y := v.Field("x"), v.Field("y")
		if coordinates := v.Field("coordinates"); x == nil && coordinates != nil && coordinates.Kind == format.Array {
			return pair.put(b, coordinates)
		}
		if x == nil || y == nil {
			return b.reject(v, `it has neither "x" and "y" nor "coordinates"`)
		}
		return errors.Join(b.children[0].write(x), b.children[1].write(y))
	}
	return &point
}

// elementIndex returns the index of the tuple element that a field of the object feeds, or -1.
func elementIndex(object *format.Value, field string, names []string, positions map[string]int) int {
	if i, ok := positions[field]; ok {
		return i
	}
	for i, name := range names {
		if strings.EqualFold(name, field) && object.Field(name).Name != name {
			return i
		}
	}
	return -1
}

// GivenTwice is the error for a field that an object repeats.
func GivenTwice(field string) error {
	return fmt.Errorf("field %.80q is given twice; send it once", field)
}
