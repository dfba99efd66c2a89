package transform

import (
	"fmt"
	"slices"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/record"
)

// This file has the edits that work on the whole row or on its top-level fields, by their exact names.

// pick replaces the row by the value at a path, and drops a row that has none there.
func pick(path string) (editFunc, error) {
	src, err := ParseSource(path)
	if err != nil || src.Part != RowPath {
		return nil, fmt.Errorf("%q is not a path such as $.after", path)
	}
	return func(row *format.Value, _ *Scope, out *format.Builder) (bool, error) {
		if !row.IsContainer() {
			return false, errNotObject(row)
		}
		v := src.Path.Follow(row)
		if v == nil || v.Kind == format.Null {
			return false, nil
		}
		return true, out.Copy("", v)
	}, nil
}

// wrap makes the row the one field of a new object.
func wrap(name string) editFunc {
	return func(row *format.Value, _ *Scope, out *format.Builder) (bool, error) {
		mark, err := out.Open("", format.Object)
		if err == nil {
			err = out.Copy(name, row)
			out.Close(mark)
		}
		return true, err
	}
}

func errNotObject(row *format.Value) error { return fault.Badf("%s is not an object", row) }

// rewriteObject returns an edit of rows that are objects. addFields adds the fields of the new row.
func rewriteObject(addFields func(row *format.Value, in *Scope, out *format.Builder) error) editFunc {
	return func(row *format.Value, in *Scope, out *format.Builder) (bool, error) {
		if row.Kind != format.Object {
			return false, errNotObject(row)
		}
		mark, err := out.Open("", format.Object)
		if err == nil {
			err = addFields(row, in, out)
			out.Close(mark)
		}
		return true, err
	}
}

// rename takes pairs of an old and a new name.
func rename(pairs []string) editFunc {
	newNames := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		newNames[pair[0]] = pair[1]
	}
	return rewriteObject(func(row *format.Value, _ *Scope, out *format.Builder) error {
		for field := range row.Children {
			name, renamed := newNames[field.Name]
			if !renamed {
				name = field.Name
			}
			if err := out.Copy(name, field); err != nil {
				return err
			}
		}
		return nil
	})
}

// set replaces a field by the value that find returns. If that is nil, the row has no such field afterwards.
func set(name string, find func(*Scope) (*format.Value, error)) editFunc {
	return rewriteObject(func(row *format.Value, in *Scope, out *format.Builder) error {
		for field := range row.Children {
			if field.Name == name {
				continue
			}
			if err := out.Copy(field.Name, field); err != nil {
				return err
			}
		}
		v, err := find(in)
		if err != nil || v == nil {
			return err
		}
		return out.Copy(name, v)
	})
}

// flatten moves the fields of nested objects to the top level, with a delimiter between the parts of their names.
func flatten(delimiter string) editFunc {
	var addFields func(prefix string, nested bool, object *format.Value, out *format.Builder) error
	addFields = func(prefix string, nested bool, object *format.Value, out *format.Builder) (err error) {
		for field := range object.Children {
			name := field.Name
			if nested {
				if name, err = joinName(prefix, delimiter, name, out); err != nil {
					return err
				}
			}
			if field.Kind == format.Object {
				err = addFields(name, true, field, out)
			} else {
				err = out.Copy(name, field)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return rewriteObject(func(row *format.Value, _ *Scope, out *format.Builder) error {
		return addFields("", false, row, out)
	})
}

// joinName builds the name of a flattened field in out's Scratch.
func joinName(prefix, delimiter, name string, out *format.Builder) (string, error) {
	// An object's name is repeated for each field within it, so a small message could claim much memory.
	if out.TextSize() > record.MaxMessageBytes {
		return "", fault.Badf("the names of its flattened fields take more than %d MiB", record.MaxMessageBytes>>20)
	}
	if err := out.Reserve(len(prefix) + len(delimiter) + len(name)); err != nil {
		return "", err
	}
	start := len(out.Scratch)
	out.Scratch = append(append(append(out.Scratch, prefix...), delimiter...), name...)
	return format.View(out.Scratch[start:]), nil
}
