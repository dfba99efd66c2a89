// Package logical holds what the formats with schemas share: the column type for each type of a
// schema, and the meanings that Kafka Connect and Debezium give to numbers.
package logical

import (
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/format"
)

// maxNameBytes bounds a type's name, which a schema that reuses its records can double at each level.
const maxNameBytes = 8 << 10

// Type is a ClickHouse type that holds every value of a schema's type.
type Type struct {
	name string
	// composite types cannot be Nullable.
	composite bool
	fields    []Field
}

// Field is one field of a record.
type Field struct {
	Name string
	Type Type
}

// Scalar returns the type of that name.
func Scalar(name string) Type { return Type{name: name} }

// Text takes any value, as JSON if need be, so it also stands for a type that holds itself.
func Text() Type { return Scalar("String") }

// Symbol is the type of an enum. An Enum column would refuse the members of later versions.
func Symbol() Type { return Scalar("LowCardinality(String)") }

// Decimal returns the type of a decimal; precision is 0 if it is not known.
func Decimal(precision, scale int) Type {
	if precision == 0 {
		precision = 76
	}
	if precision > 76 || scale < 0 || scale > precision {
		return Text()
	}
	return Scalar(fmt.Sprintf("Decimal(%d, %d)", precision, scale))
}

// Nullable lets a type hold null. A composite stays as it is, and is empty for null.
func Nullable(t Type) Type {
	switch {
	case t.composite:
		return t
	case t.name == Symbol().name:
		return composite("LowCardinality(Nullable(String))")
	}
	return Type{name: "Nullable(" + t.name + ")", composite: true, fields: t.fields}
}

// Array returns the type of an array.
func Array(element Type) Type { return composite("Array(" + element.name + ")") }

// Map returns the type of a map.
func Map(key, value Type) Type {
	if key.composite {
		return Array(composite("Tuple(" + key.name + ", " + value.name + ")"))
	}
	return composite("Map(" + key.name + ", " + value.name + ")")
}

// Record returns the type of a record.
func Record(fields []Field) Type {
	quote := strings.NewReplacer(`\`, `\\`, "`", "\\`")
	var elements strings.Builder
	for i, f := range fields {
		if elements.Len() > maxNameBytes {
			break
		}
		if i > 0 {
			elements.WriteString(", ")
		}
		elements.WriteString("`" + quote.Replace(f.Name) + "` " + f.Type.name)
	}
	t := Text()
	if len(fields) > 0 {
		t = composite("Tuple(" + elements.String() + ")")
	}
	t.fields = fields
	return t
}

// Union returns the type of several types other than null. ClickHouse refuses a Variant whose
// members it might confuse, so anything but one number beside String and Bool is text.
func Union(members []Type) Type {
	var names []string
	// others counts the members apart from String and Bool. One that is no number counts twice, to rule it out.
	others := 0
	for _, t := range members {
		if slices.Contains(names, t.name) {
			continue
		}
		names = append(names, t.name)
		switch {
		case t.name == "String", t.name == "Bool":
		case strings.HasPrefix(t.name, "Int"), strings.HasPrefix(t.name, "Float"):
			others++
		default:
			others += 2
		}
	}
	switch {
	case len(names) == 1:
		return members[0]
	case len(names) == 0, others > 1:
		return Text()
	}
	slices.Sort(names)
	return composite("Variant(" + strings.Join(names, ", ") + ")")
}

func composite(name string) Type {
	if len(name) > maxNameBytes {
		return Text()
	}
	return Type{name: name, composite: true}
}

// Columns returns a column for each field of a record, and none for other types. within is empty, or names the
// field in which an envelope holds the row. If the record has that field, the columns are for the fields in it.
func (t Type) Columns(within string) []format.Column {
	var columns []format.Column
	for _, f := range t.fields {
		if within != "" && f.Name == within {
			return f.Type.Columns("")
		}
		columns = append(columns, format.Column{Name: f.Name, Type: f.Type.name})
	}
	return columns
}
