package column

import (
	"fmt"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/format/json"
)

func nullableType(inner *colType) *colType {
	typ := compositeType(colType{
		shape: nullableShape, family: inner.family, allowsEmpty: inner.allowsEmpty, nullable: true,
	}, inner)
	typ.put = func(b *buffer, v *format.Value) error {
		err := inner.put(b.children[0], v)
		if err == nil {
			b.data = append(b.data, 0)
		}
		return err
	}
	return typ
}

// arrayType returns an Array, or a QBit if length is not 0. A QBit has another layout in Native, so it is sent
// row-wise.
func arrayType(element *colType, length int) *colType {
	typ := compositeType(colType{shape: arrayShape, family: arrayFamily, length: length, rowWise: length > 0}, element)
	typ.put = func(b *buffer, v *format.Value) error {
		if v.Kind != format.Array {
			return b.putEmbedded(v, "an array")
		}
		n, err := b.children[0].writeEach(v)
		if err != nil {
			return err
		}
		if length > 0 && n != length {
			return b.reject(v, fmt.Sprintf("it has %d elements", n))
		}
		b.endArray(n)
		return nil
	}
	return typ
}

// writeEach appends the elements of an array, and counts them.
func (b *buffer) writeEach(array *format.Value) (int, error) {
	n := 0
	if err := b.state.charge(array.Len() * b.typ.zeroSize); err != nil {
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

// mapType returns a Map, which accepts an object or an array of pairs.
func mapType(key, value *colType) *colType {
	pair := Source{}.tupleType([]string{"key", "value"}, []*colType{key, value})
	pair.name = "a pair of key and value"
	typ := compositeType(colType{shape: arrayShape, family: mapFamily}, pair)
	typ.put = func(b *buffer, v *format.Value) error {
		pairs := b.children[0]
		if v.Kind == format.Array {
			n, err := pairs.writeEach(v)
			b.endArray(n)
			return err
		}
		if v.Kind != format.Object {
			return b.putEmbedded(v, "an object")
		}
		n := v.Len()
		if err := b.state.charge(n * pair.zeroSize); err != nil {
			return err
		}
		for field := range v.Children {
			if field.Meaning == format.Declared {
				n--
				continue
			}
			b.state.key = format.Value{Kind: format.Text, S: field.Name}
			err := key.put(pairs.children[0], &b.state.key)
			b.state.key.S = ""
			if err == nil {
				err = pairs.children[1].write(field)
			}
			if err != nil {
				return fmt.Errorf("key %.80q: %w", field.Name, err)
			}
		}
		b.endArray(n)
		return nil
	}
	return typ
}

// putEmbedded writes an array or an object that arrived as text, as it does in a header or a CSV cell. The text may be
// JSON or a ClickHouse literal. want describes the expected value, for an error.
func (b *buffer) putEmbedded(v *format.Value, want string) error {
	text := strings.TrimSpace(v.S)
	if v.Kind != format.Text || text == "" || !strings.Contains("[{(", text[:1]) {
		return b.reject(v, "it is not "+want)
	}
	if b.embedded == nil {
		b.embedded = new(format.Builder)
	}
	if g := b.state.growth; g != nil {
		b.embedded.Memory = g.Memory
	}
	defer b.embedded.Trim()
	defer b.embedded.Reset()
	if err := json.Parse("", text, b.embedded); err != nil {
		b.embedded.Reset()
		if b.embedded.Reserve(maxLiteralGrowth*len(text)) != nil ||
			json.Parse("", literalAsJSON(text, b.embedded), b.embedded) != nil {
			return b.reject(v, err.Error())
		}
	}
	firstNew := len(b.state.ignored)
	err := b.typ.put(b, b.embedded.Root())
	for i := firstNew; i < len(b.state.ignored); i++ {
		ignored := &b.state.ignored[i]
		ignored.Field = strings.Clone(ignored.Field) // It may point into the builder, which is about to be reset.
	}
	return err
}
