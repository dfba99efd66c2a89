package column

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/format"
	"millrace/connectors/format/json"
)

// jsonType returns JSON, whose objects are sent as text. Row-wise blocks need input_format_binary_read_json_as_string.
func jsonType(paths typedPaths) *colType {
	typ := &colType{shape: jsonShape, family: jsonFamily}
	typ.put = func(b *buffer, v *format.Value) (err error) {
		if v.Kind != format.Object {
			return b.putEmbedded(v, "an object")
		}
		if err := b.expectText(textSize(v)); err != nil {
			return err
		}
		start := len(b.data)
		if len(paths) == 0 {
			b.data = v.AppendJSON(b.data)
		} else {
			err = paths.appendObject(b, v, "")
		}
		json.ReplaceHalfSurrogates(b.data[start:])
		b.endString(start)
		return err
	}
	return typ
}

// typedPaths has the type of each path that a JSON column declares, and nil for each prefix of such a path. The server
// would silently clamp or truncate their values, so they are checked here first.
type typedPaths map[string]*colType

func (opts typeOptions) parseJSON(args []string) (*colType, error) {
	args = slices.DeleteFunc(args, func(arg string) bool {
		return strings.HasPrefix(arg, "SKIP ") || (strings.HasPrefix(arg, "max_dynamic_") && strings.Contains(arg, "="))
	})
	names, types := splitNames(args)
	if len(names) != len(types) {
		return nil, nil
	}
	paths := typedPaths{}
	usesLayout := false
	for i, path := range names {
		typ, err := opts.parse(types[i])
		if err != nil {
			return nil, err
		}
		paths[path] = typ
		usesLayout = usesLayout || typ.usesLayout
		for end := range len(path) {
			if _, known := paths[path[:end]]; path[end] == '.' && !known {
				paths[path[:end]] = nil
			}
		}
	}
	typ := jsonType(paths)
	typ.usesLayout = usesLayout
	return typ, nil
}

func (p typedPaths) appendObject(b *buffer, object *format.Value, prefix string) error {
	return b.appendMembers(object, func(_ int, field *format.Value) error {
		path := prefix + field.Name
		switch typ, known := p[path]; {
		case typ != nil:
			_, err := b.encodeAs(typ, field)
			if err == nil || isAsNull(err) {
				err = b.appendNormalized(typ, field)
			}
			if err != nil {
				return fmt.Errorf("path %s: %w", path, err)
			}
		case known && field.Kind == format.Object:
			return p.appendObject(b, field, path+".")
		default:
			b.data = field.AppendJSON(b.data)
		}
		return nil
	})
}

// appendMembers appends the punctuation and the keys of an array or an object, and calls member to append each value.
func (b *buffer) appendMembers(v *format.Value, member func(int, *format.Value) error) error {
	brackets := "[]"
	if v.Kind == format.Object {
		brackets = "{}"
	}
	b.data = append(b.data, brackets[0])
	i := 0
	for child := range v.Children {
		if i > 0 {
			b.data = append(b.data, ',')
		}
		if v.Kind == format.Object {
			b.data = append((&format.Value{Kind: format.Text, S: child.Name}).AppendJSON(b.data), ':')
		}
		if err := member(i, child); err != nil {
			return err
		}
		i++
	}
	b.data = append(b.data, brackets[1])
	return nil
}

// encodeAs writes v into a scratch buffer of another type, and returns the encoded value.
func (b *buffer) encodeAs(typ *colType, v *format.Value) ([]byte, error) {
	if b.scratch == nil {
		b.scratch = map[*colType]*buffer{}
	}
	if b.scratch[typ] == nil {
		b.scratch[typ] = new(buffer).init(typ, b.state)
	}
	trial := b.scratch[typ]
	trial.truncate(0)
	if typ.isEmpty(v) {
		return nil, errAsNull
	}
	err := typ.put(trial, v)
	return trial.data, err
}

// appendNormalized appends a value of a typed path as JSON. Times, decimals and booleans are rewritten in a standard
// form, so that the server stores what a column of that type would get.
func (b *buffer) appendNormalized(typ *colType, v *format.Value) error {
	switch {
	case typ.isEmpty(v):
		b.data = append(b.data, "null"...)
	case typ.shape == nullableShape:
		return b.appendNormalized(typ.children[0], v)
	case v.Kind >= format.Array && (typ.shape == arrayShape || typ.shape == tupleShape):
		return b.appendMembers(v, func(i int, child *format.Value) error {
			switch {
			case typ.family == mapFamily && v.Kind == format.Object:
				return b.appendNormalized(typ.children[0].children[1], child)
			case typ.shape == arrayShape:
				i = 0
			case v.Kind == format.Object:
				i = slices.Index(typ.names, child.Name)
			}
			if i < 0 {
				b.data = child.AppendJSON(b.data)
				return nil
			}
			return b.appendNormalized(typ.children[i], child)
		})
	case typ.family == dateFamily, typ.family == instantFamily, typ.family == decimalFamily, typ.family == boolFamily:
		switch stored, err := b.encodeAs(typ, v); {
		case isAsNull(err):
			b.data = append(b.data, "null"...)
		case err != nil:
			return err
		case typ.family == boolFamily:
			b.data = strconv.AppendBool(b.data, stored[0] == 1)
		default:
			b.data = append(typ.appendText(append(b.data, '"'), stored), '"')
		}
	default:
		b.data = v.AppendJSON(b.data)
	}
	return nil
}

// appendText appends the text form of an encoded date, instant or decimal.
func (typ *colType) appendText(dst, stored []byte) []byte {
	if typ.family == decimalFamily {
		var decimal format.Builder
		slices.Reverse(stored)
		_ = decimal.AddDecimal("", stored, typ.scale) // fails only for more bytes than any type has
		return decimal.Root().AppendText(dst)
	}
	var word [8]byte
	copy(word[:], stored)
	n := int64(binary.LittleEndian.Uint64(word[:]))
	if typ.basicZone != nil {
		return typ.appendBasicTime(dst, n)
	}
	v := format.OfDate(int64(int32(n)))
	if typ.family == instantFamily {
		v = format.OfTime(format.Instant, n, format.Unit(typ.scale))
	}
	return v.AppendText(dst)
}
