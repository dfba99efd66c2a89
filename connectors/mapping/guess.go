package mapping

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
	typeFloat   = "Float64"
	typeDate    = "Date32"
	typeInstant = "DateTime64(6, 'UTC')"
)

// guess is the type that holds all the values of a field that were seen.
type guess struct {
	// scalar is empty while only nulls were seen, and when element is set.
	scalar   string
	element  *guess
	nullable bool
	negative bool
	count    int
}

// see widens the guess. With times unset, text is always a String.
func (g *guess) see(v *format.Value, times bool) {
	g.count++
	switch {
	case v.Kind == format.Null:
		g.nullable = true
	case v.Kind == format.Array && g.scalar == "":
		if g.element == nil {
			g.element = &guess{}
		}
		for element := range v.Children {
			g.element.see(element, times)
		}
	case g.element != nil:
		g.scalar, g.element = typeString, nil
	default:
		g.negative = g.negative || v.Kind == format.Int && v.N < 0 || v.Kind == format.Number && strings.HasPrefix(v.S, "-")
		g.widen(scalarType(v, times))
	}
}

func (g *guess) widen(other string) {
	both := func(types ...string) bool { return slices.Contains(types, g.scalar) && slices.Contains(types, other) }
	switch {
	case g.scalar == "" || g.scalar == other:
		g.scalar = other
	case both(typeInt, typeUint, "Int128") && g.negative:
		g.scalar = "Int128"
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

func scalarType(v *format.Value, times bool) string {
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
		if _, err := strconv.ParseInt(v.S, 10, 64); err == nil { // the least Int64, or -0
			return typeInt
		}
	case format.Decimal, format.Float32, format.Float64:
		return typeFloat
	case format.Instant, format.Local:
		return typeInstant
	case format.Date:
		return typeDate
	case format.Text:
		if isTime, dateOnly := column.IsTime(v.S); times && isTime {
			if dateOnly {
				return typeDate
			}
			return typeInstant
		}
	default:
	}
	return typeString
}

// settled reports whether any value has shown the type.
func (g *guess) settled() bool { return g.scalar != "" || g.element != nil && g.element.settled() }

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
