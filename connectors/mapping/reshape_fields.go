package mapping

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/record"
)

// DecodedKey is the source, for set alone, of the whole key as its format reads it.
const DecodedKey = "decoded-key"

// parse reads the value of a reshape.N key.
func (e *edit) parse(text string, names naming) error {
	words, err := splitWords(text)
	if err != nil || len(words) == 0 {
		return errors.Join(err, errors.New("give a verb and its words, such as rename user_id uid"))
	}
	e.verb, e.words = words[0], words[1:]
	if slices.Contains([]string{"keep", "drop", "mask"}, e.verb) {
		words, _ = splitList(text) // Its quotes are well formed.
		e.words = words[1:]
		e.paths = names.paths(e.words)
	} else if e.verb == "mask-with" && len(e.words) > 1 {
		words, _ = splitList(text[word.FindAllStringIndex(text, 2)[1][1]:])
		e.words = append(e.words[:1], words...)
		e.paths = names.paths(words)
	}
	e.change, err = e.compile(text, names)
	return err
}

func (e *edit) compile(text string, names naming) (change, error) {
	switch verb, args, n := e.verb, e.words, len(e.words); {
	case verb == "pick" && n == 1:
		return pick(args[0])
	case verb == "wrap" && n == 1:
		return wrap(args[0]), nil
	case verb == "flatten" && n == 1:
		return flatten(args[0]), nil
	case verb == "keep" && n > 0:
		return names.keep(e.paths), nil
	case verb == "drop" && n > 0:
		return names.drop(e.paths), nil
	case verb == "mask" && n > 0:
		return names.mask(e.paths, nil), nil
	case verb == "mask-with" && n > 1:
		return names.mask(e.paths, &args[0]), nil
	case verb == "rename" && n > 0 && n%2 == 0:
		return rename(args), nil
	case verb == "set" && n == 2:
		return setFrom(args[0], args[1])
	case verb == "set-text" && n == 2:
		v := &format.Value{Kind: format.Text, S: args[1]}
		return set(args[0], func(*scope) (*format.Value, error) { return v, nil }), nil
	case verb == "cast" && n == 2:
		to, err := cast(args[1])
		return names.convert(args[0], to), err
	case verb == "read-time" && (n == 2 || n == 3):
		to, err := readTime(args[1], strings.Join(args[2:], ""))
		return names.convert(args[0], to), err
	case verb == "write-time" && n == 2:
		to, err := writeTime(args[1])
		return names.convert(args[0], to), err
	}
	return change{}, fmt.Errorf("%q is not one of pick PATH, wrap FIELD, flatten DELIMITER, keep FIELD..., drop FIELD..., "+
		"mask FIELD..., mask-with TEXT FIELD..., rename OLD NEW..., set FIELD SOURCE, set-text FIELD TEXT, cast FIELD TYPE, "+
		"read-time FIELD UNIT [LAYOUT] or write-time FIELD FORM", text)
}

func pick(path string) (change, error) {
	src, err := parseSource(path)
	if err != nil || src.part != rowPath {
		return change{}, fmt.Errorf("%q is not a path such as $.after", path)
	}
	return change{apply: func(row *format.Value, _ *scope, out *format.Builder) (bool, error) {
		if row.Kind < format.Array {
			return false, notObject(row)
		}
		v := follow(row, src.path)
		if v == nil || v.Kind == format.Null {
			return false, nil
		}
		return true, out.Copy("", v)
	}}, nil
}

func wrap(name string) change {
	return change{apply: func(row *format.Value, _ *scope, out *format.Builder) (bool, error) {
		mark, err := out.Open("", format.Object)
		if err == nil {
			err = out.Copy(name, row)
			out.Close(mark)
		}
		return true, err
	}}
}

func notObject(row *format.Value) error { return fault.Badf("%s is not an object", row) }

// object builds a change whose fill writes the fields of the new row.
func object(fill func(row *format.Value, in *scope, out *format.Builder) error) change {
	return change{apply: func(row *format.Value, in *scope, out *format.Builder) (bool, error) {
		if row.Kind != format.Object {
			return false, notObject(row)
		}
		mark, err := out.Open("", format.Object)
		if err == nil {
			err = fill(row, in, out)
			out.Close(mark)
		}
		return true, err
	}}
}

// byField copies the fields that keep accepts, under the names that it gives, and lets more add others.
func byField(keep func(name string) (string, bool), more func(*scope, *format.Builder) error) change {
	return object(func(row *format.Value, in *scope, out *format.Builder) error {
		for field := range row.Children {
			if name, ok := keep(field.Name); ok {
				if err := out.Copy(name, field); err != nil {
					return err
				}
			}
		}
		if more == nil {
			return nil
		}
		return more(in, out)
	})
}

func rename(pairs []string) change {
	names := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		names[pair[0]] = pair[1]
	}
	return byField(func(name string) (string, bool) {
		if renamed, ok := names[name]; ok {
			return renamed, true
		}
		return name, true
	}, nil)
}

func setFrom(name, from string) (change, error) {
	src, err := source{part: keyPath}, error(nil)
	if from != DecodedKey {
		src, err = parseSource(from)
	}
	c := set(name, func(in *scope) (*format.Value, error) { return in.find(&src) })
	c.readsKey = src.part == keyPath
	return c, err
}

func set(name string, find func(*scope) (*format.Value, error)) change {
	return byField(func(other string) (string, bool) { return other, other != name }, func(in *scope, out *format.Builder) error {
		v, err := find(in)
		if err != nil || v == nil {
			return err
		}
		return out.Copy(name, v)
	})
}

func flatten(delimiter string) change {
	var spread func(prefix string, nested bool, v *format.Value, out *format.Builder) error
	spread = func(prefix string, nested bool, v *format.Value, out *format.Builder) (err error) {
		for field := range v.Children {
			name := field.Name
			if nested {
				// A long name is repeated for each field within, so a small message could claim much memory.
				size := len(prefix) + len(delimiter) + len(name)
				if out.TextSize() > record.MaxMessageBytes {
					return fault.Badf("the names of its flattened fields take more than %d MiB", record.MaxMessageBytes>>20)
				}
				if err := out.Reserve(size); err != nil {
					return err
				}
				start := len(out.Scratch)
				out.Scratch = append(append(append(out.Scratch, prefix...), delimiter...), name...)
				name = format.View(out.Scratch[start:])
			}
			if field.Kind == format.Object {
				err = spread(name, true, field, out)
			} else {
				err = out.Copy(name, field)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return object(func(row *format.Value, _ *scope, out *format.Builder) error { return spread("", false, row, out) })
}

// conversion gives a value's new form. New text goes to the Builder's Scratch.
type conversion func(*format.Value, *format.Builder) (format.Value, error)

// convert changes one field, unless it is absent or null.
func (n naming) convert(field string, to conversion) change {
	s := selection{naming: n, paths: []fieldPath{n.path(field)}, selected: func(name string, v *format.Value, out *format.Builder) error {
		switch {
		case v.Kind == format.Null:
			return out.Copy(name, v)
		case v.Kind >= format.Array:
			return fault.Badf("field %q is %s, not a single value", field, v)
		}
		if err := out.Reserve(2 * len(v.S)); err != nil {
			return err
		}
		converted, err := to(v, out)
		if err != nil {
			return fault.Badf("field %q is %s, which %w", field, v, err)
		}
		return out.Add(name, converted)
	}}
	return s.change()
}
