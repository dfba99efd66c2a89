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

// jsonKind passes an object on as text. Row-wise blocks need input_format_binary_read_json_as_string.
func jsonKind(paths typedPaths) *kind {
	return &kind{shape: jsonShape, family: jsonFamily, put: func(b *buffer, v *format.Value) (err error) {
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
	}}
}

// typedPaths are the types that a JSON column declares, by path; a path that leads to one has nil.
// The server would clamp and cut their values, so they pass through our writers first.
type typedPaths map[string]*kind

func (r reading) parseJSON(args []string) (*kind, error) {
	args = slices.DeleteFunc(args, func(arg string) bool {
		return strings.HasPrefix(arg, "SKIP ") || strings.HasPrefix(arg, "max_dynamic_") && strings.Contains(arg, "=")
	})
	names, types := splitNames(args)
	if len(names) != len(types) {
		return nil, nil
	}
	paths, timed := typedPaths{}, false
	for i, path := range names {
		k, err := r.parse(types[i])
		if err != nil {
			return nil, err
		}
		paths[path], timed = k, timed || k.timed
		for end := range len(path) {
			if _, known := paths[path[:end]]; path[end] == '.' && !known {
				paths[path[:end]] = nil
			}
		}
	}
	k := jsonKind(paths)
	k.timed = timed
	return k, nil
}

func (p typedPaths) appendObject(b *buffer, object *format.Value, prefix string) error {
	return b.appendMembers(object, func(_ int, field *format.Value) error {
		path := prefix + field.Name
		switch k, known := p[path]; {
		case k != nil:
			_, err := b.try(k, field)
			if err == nil || isAsNull(err) {
				err = b.appendSettled(k, field)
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

// appendMembers appends an array or an object, and leaves its values to member.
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

// try writes v into an empty buffer of another type, and returns that buffer's bytes.
func (b *buffer) try(k *kind, v *format.Value) ([]byte, error) {
	if b.trials == nil {
		b.trials = map[*kind]*buffer{}
	}
	if b.trials[k] == nil {
		b.trials[k] = new(buffer).init(k, b.notes)
	}
	trial := b.trials[k]
	trial.cut(0)
	if k.blank(v) {
		return nil, errAsNull
	}
	err := k.put(trial, v)
	return trial.data, err
}

// appendSettled appends a value that k takes, with its times, decimals and booleans as our writers read them.
func (b *buffer) appendSettled(k *kind, v *format.Value) error {
	switch {
	case k.blank(v):
		b.data = append(b.data, "null"...)
	case k.shape == nullableShape:
		return b.appendSettled(k.kids[0], v)
	case v.Kind >= format.Array && (k.shape == arrayShape || k.shape == tupleShape):
		return b.appendMembers(v, func(i int, child *format.Value) error {
			switch {
			case k.family == mapFamily && v.Kind == format.Object:
				return b.appendSettled(k.kids[0].kids[1], child)
			case k.shape == arrayShape:
				i = 0
			case v.Kind == format.Object:
				i = slices.Index(k.names, child.Name)
			}
			if i < 0 {
				b.data = child.AppendJSON(b.data)
				return nil
			}
			return b.appendSettled(k.kids[i], child)
		})
	case k.family == dateFamily, k.family == instantFamily, k.family == decimalFamily, k.family == boolFamily:
		switch stored, err := b.try(k, v); {
		case isAsNull(err):
			b.data = append(b.data, "null"...)
		case err != nil:
			return err
		case k.family == boolFamily:
			b.data = strconv.AppendBool(b.data, stored[0] == 1)
		default:
			b.data = append(k.appendSpelling(append(b.data, '"'), stored), '"')
		}
	default:
		b.data = v.AppendJSON(b.data)
	}
	return nil
}

// appendSpelling appends the text of a stored date, instant or decimal.
func (k *kind) appendSpelling(dst, stored []byte) []byte {
	if k.family == decimalFamily {
		var decimal format.Builder
		slices.Reverse(stored)
		_ = decimal.AddDecimal("", stored, k.scale) // fails only for more bytes than any type has
		return decimal.Root().AppendText(dst)
	}
	var word [8]byte
	copy(word[:], stored)
	n := int64(binary.LittleEndian.Uint64(word[:]))
	if k.basicZone != nil {
		return k.appendBasicTime(dst, n)
	}
	v := format.OfDate(int64(int32(n)))
	if k.family == instantFamily {
		v = format.OfTime(format.Instant, n, format.Unit(k.scale))
	}
	return v.AppendText(dst)
}
