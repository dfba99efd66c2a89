package column

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/format/json"
)

func nullableKind(inner *kind) *kind {
	return around(kind{shape: nullableShape, family: inner.family, text: inner.text, nullable: true,
		put: func(b *buffer, v *format.Value) error {
			err := inner.put(b.kids[0], v)
			if err == nil {
				b.data = append(b.data, 0)
			}
			return err
		}}, inner)
}

// arrayKind takes a length for a QBit, whose Native layout differs from an array's.
func arrayKind(element *kind, length int) *kind {
	return around(kind{shape: arrayShape, family: arrayFamily, length: length, rowWise: length > 0,
		put: func(b *buffer, v *format.Value) error {
			if v.Kind != format.Array {
				return b.putEmbedded(v, "an array")
			}
			n, err := b.kids[0].writeEach(v)
			if err != nil {
				return err
			}
			if length > 0 && n != length {
				return b.refuse(v, fmt.Sprintf("it has %d elements", n))
			}
			b.endArray(n)
			return nil
		}}, element)
}

// writeEach appends the elements of an array, and counts them.
func (b *buffer) writeEach(array *format.Value) (int, error) {
	n := 0
	if err := b.notes.claim(array.Len() * b.kind.floor); err != nil {
		return 0, err
	}
	for element := range array.Children {
		if err := b.write(element); err != nil {
			return 0, fmt.Errorf("element %d: %w", n, err)
		}
		n++
	}
	return n, nil
}

// mapKind takes an object, or an array of pairs.
func mapKind(key, value *kind) *kind {
	pair := Source{}.tupleKind([]string{"key", "value"}, []*kind{key, value})
	pair.name = "a pair of key and value"
	return around(kind{shape: arrayShape, family: mapFamily, put: func(b *buffer, v *format.Value) error {
		pairs := b.kids[0]
		if v.Kind == format.Array {
			n, err := pairs.writeEach(v)
			b.endArray(n)
			return err
		}
		if v.Kind != format.Object {
			return b.putEmbedded(v, "an object")
		}
		n := v.Len()
		if err := b.notes.claim(n * pair.floor); err != nil {
			return err
		}
		for field := range v.Children {
			if field.Meaning == format.Declared {
				n--
				continue
			}
			b.notes.key = format.Value{Kind: format.Text, S: field.Name}
			err := key.put(pairs.kids[0], &b.notes.key)
			b.notes.key.S = ""
			if err == nil {
				err = pairs.kids[1].write(field)
			}
			if err != nil {
				return fmt.Errorf("key %.80q: %w", field.Name, err)
			}
		}
		b.endArray(n)
		return nil
	}}, pair)
}

// tupleKind takes an array or, if it has names, an object.
func (s Source) tupleKind(names []string, elements []*kind) *kind {
	hidden := slices.IndexFunc(names, func(name string) bool {
		return slices.ContainsFunc(s.Hidden, func(h string) bool { return strings.EqualFold(h, name) })
	})
	positions := make(map[string]int, len(names))
	for i, name := range names {
		positions[name] = i
	}
	return around(kind{shape: tupleShape, family: tupleFamily, name: "Tuple", names: names, put: func(b *buffer, v *format.Value) error {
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
			return b.refuse(v, fmt.Sprintf("it has %d elements, not %d", v.Len(), len(elements)))
		}
		i := 0
		for element := range v.Children {
			if err := b.kids[i].write(element); err != nil {
				return fmt.Errorf("element %d: %w", i, err)
			}
			i++
		}
		return nil
	}}, elements...)
}

// putNamed matches fields to elements by exact name, then ignoring letter case.
func (b *buffer) putNamed(v *format.Value, names []string, positions map[string]int) error {
	if b.fields == nil {
		b.fields = make([]*format.Value, len(names))
	}
	defer clear(b.fields)
	next, matched := 0, false
	var declared int64
	for field := range v.Children {
		i := next
		if i >= len(names) || names[i] != field.Name {
			i = position(v, field.Name, names, positions)
		}
		if i < 0 && field.Meaning == format.Declared {
			declared++
			continue
		}
		if i < 0 {
			b.notes.ignored = append(b.notes.ignored, Ignored{b.notes.column, field.Name})
			continue
		}
		if b.fields[i] != nil {
			return GivenTwice(field.Name)
		}
		b.fields[i], next, matched = field, i+1, true
	}
	if !matched && v.N > declared {
		return b.refuse(v, "none of its fields is one of "+strings.Join(names, ", "))
	}
	for i, field := range b.fields {
		if field == nil {
			b.kids[i].pad(1)
		} else if err := b.kids[i].write(field); err != nil {
			return fmt.Errorf("field %q: %w", names[i], err)
		}
	}
	return nil
}

// putTimeParts gives a tuple the fields of the Protobuf message that a time stands for.
func (b *buffer) putTimeParts(v *format.Value, names []string) error {
	withHours := slices.Contains(names, "hours")
	for i, name := range names {
		n, ok := v.TimePart(name, withHours)
		if !ok {
			return b.refuse(v, fmt.Sprintf("it has no part named %q", name))
		}
		b.notes.part = format.OfInt(n)
		if err := b.kids[i].write(&b.notes.part); err != nil {
			return fmt.Errorf("field %q: %w", name, err)
		}
	}
	return nil
}

// pointKind takes a pair, an object with x and y such as Debezium's, or GeoJSON.
func pointKind(pair *kind) *kind {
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
			return b.refuse(v, `it has neither "x" and "y" nor "coordinates"`)
		}
		return errors.Join(b.kids[0].write(x), b.kids[1].write(y))
	}
	return &point
}

// position finds the element that a field of the object feeds, or -1.
func position(object *format.Value, field string, names []string, positions map[string]int) int {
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

// putEmbedded writes a composite that came inside text as JSON or as ClickHouse writes it, as in a header or a CSV cell.
func (b *buffer) putEmbedded(v *format.Value, want string) error {
	text := strings.TrimSpace(v.S)
	if v.Kind != format.Text || text == "" || !strings.Contains("[{(", text[:1]) {
		return b.refuse(v, "it is not "+want)
	}
	if b.embedded == nil {
		b.embedded = new(format.Builder)
	}
	if g := b.notes.growth; g != nil {
		b.embedded.Memory = g.Memory
	}
	defer b.embedded.Trim()
	defer b.embedded.Reset()
	if err := json.Parse("", text, b.embedded); err != nil {
		b.embedded.Reset()
		if b.embedded.Reserve(maxLiteralGrowth*len(text)) != nil || json.Parse("", literalAsJSON(text, b.embedded), b.embedded) != nil {
			return b.refuse(v, err.Error())
		}
	}
	known := len(b.notes.ignored)
	err := b.kind.put(b, b.embedded.Root())
	for i := known; i < len(b.notes.ignored); i++ {
		ignored := &b.notes.ignored[i]
		ignored.Field = strings.Clone(ignored.Field) // it may lie in the builder's scratch space
	}
	return err
}
