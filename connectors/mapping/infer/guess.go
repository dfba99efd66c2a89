package infer

import (
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/format"
)

// The types that are inferred from values.
const (
	typeString  = "String"
	typeInt     = "Int64"
	typeUint    = "UInt64"
	typeWide    = "Int128"
	typeFloat   = "Float64"
	typeDate    = "Date32"
	typeInstant = "DateTime64(6, 'UTC')"
)

// textMode says what is guessed for text that looks like a date or a time.
type textMode int

const (
	textIsString textMode = iota
	detectTimes
)

// guess is the type that holds all the values of a field that were seen.
type guess struct {
	// scalar is empty while only nulls were seen, and when element is set.
	scalar string
	// element is the guess for the elements of an array.
	element  *guess
	nullable bool
	// negative is set once a negative integer was seen, which rules out UInt64.
	negative bool
	// count counts the values, with nulls.
	count int
}

// add widens the guess so that it holds v too.
func (g *guess) add(v *format.Value, mode textMode) {
	g.count++
	switch {
	case v.Kind == format.Null:
		g.nullable = true
	case v.Kind == format.Array && g.scalar == "":
		if g.element == nil {
			g.element = &guess{}
		}
		for element := range v.Children {
			g.element.add(element, mode)
		}
	case g.element != nil:
		// Only a String holds both arrays and other values.
		g.scalar, g.element = typeString, nil
	default:
		isNegative := (v.Kind == format.Int && v.N < 0) || (v.Kind == format.Number && strings.HasPrefix(v.S, "-"))
		g.negative = g.negative || isNegative
		g.widen(scalarType(v, mode))
	}
}

func (g *guess) widen(other string) {
	both := func(types ...string) bool { return slices.Contains(types, g.scalar) && slices.Contains(types, other) }
	switch {
	case g.scalar == "" || g.scalar == other:
		g.scalar = other
	case both(typeInt, typeUint, typeWide) && g.negative:
		g.scalar = typeWide
	case both(typeInt, typeUint):
		g.scalar = typeUint
	case both(typeInt, typeFloat):
		g.scalar = typeFloat
	case both(typeDate, typeInstant):
		g.scalar = typeInstant
	default:
		g.scalar = typeString
	}
}

func scalarType(v *format.Value, mode textMode) string {
	switch v.Kind {
	case format.Bool:
		return "Bool"
	case format.Int:
		return typeInt
	case format.Uint:
		return typeUint
	case format.Number:
		if strings.ContainsAny(v.S, ".eE") {
			return typeFloat
		}
		if _, err := strconv.ParseInt(v.S, 10, 64); err == nil { // the smallest Int64, or -0
			return typeInt
		}
	case format.Decimal, format.Float32, format.Float64:
		return typeFloat
	case format.Instant, format.Local:
		return typeInstant
	case format.Date:
		return typeDate
	case format.Text:
		if isTime, dateOnly := column.IsTime(v.S); isTime && mode == detectTimes {
			if dateOnly {
				return typeDate
			}
			return typeInstant
		}
	default:
	}
	return typeString
}

// hasType reports whether any value has shown the type.
func (g *guess) hasType() bool { return g.scalar != "" || (g.element != nil && g.element.hasType()) }

func (g *guess) typeName() string {
	if g.element != nil {
		return "Array(" + g.element.typeName() + ")"
	}
	name := g.scalar
	if name == "" {
		name = typeString
	}
	if g.nullable {
		return "Nullable(" + name + ")"
	}
	return name
}
