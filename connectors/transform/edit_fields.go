package transform

import (
	"millrace/connectors/fault"
	"millrace/connectors/format"
)

// This file has the edits that work on fields at any depth. A selection finds those fields.

func drop(names naming, fields []fieldPath) editFunc {
	s := &selection{naming: names, dropsSelected: true}
	s.addSelected = func(string, *format.Value, *format.Builder) error { return nil }
	return s.edit(fields)
}

func keep(names naming, fields []fieldPath) editFunc {
	s := &selection{naming: names, dropsOthers: true}
	s.addSelected = func(name string, v *format.Value, out *format.Builder) error { return out.Copy(name, v) }
	return s.edit(fields)
}

// mask gives fields a replacement or, if that is nil, the zero value of their kind. A null stays null.
func mask(names naming, fields []fieldPath, replacement *string) editFunc {
	s := &selection{naming: names}
	s.addSelected = func(name string, v *format.Value, out *format.Builder) error {
		if replacement == nil || v.Kind == format.Null {
			return out.Add(name, zeroOf(v))
		}
		if number, isNumber := format.ParseNumber(*replacement); isNumber && v.IsNumber() {
			return out.Add(name, number)
		}
		return out.Add(name, format.Value{Kind: format.Text, S: *replacement})
	}
	return s.edit(fields)
}

func zeroOf(v *format.Value) format.Value {
	switch v.Kind {
	case format.Uint, format.Number:
		return format.OfInt(0)
	case format.Symbol:
		return format.Value{Kind: format.Text}
	default:
		return format.Value{Kind: v.Kind, Scale: v.Scale, Meaning: v.Meaning}
	}
}

// conversion returns the new form of a single value. It writes any new text to the Builder's Scratch.
// Its error continues a sentence about the value, as in "is no int8".
type conversion func(*format.Value, *format.Builder) (format.Value, error)

// convert changes one field, unless it is absent or null.
func convert(names naming, field string, to conversion) editFunc {
	s := &selection{naming: names}
	s.addSelected = func(name string, v *format.Value, out *format.Builder) error {
		switch {
		case v.Kind == format.Null:
			return out.Copy(name, v)
		case v.IsContainer():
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
	}
	return s.edit([]fieldPath{names.parseField(field)})
}
