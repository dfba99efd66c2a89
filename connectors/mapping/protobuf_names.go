package mapping

import (
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/format"
)

// This file finds the Protobuf field that a column's name stands for, as ClickHouse's own parser does:
// letter case does not count, and a dot or an underscore may be part of a field's name or lead into a message.

func isSeparator(c byte) bool { return c == '.' || c == '_' }

func sameLetter(a, b byte) bool {
	return a == b || a|0x20 == b|0x20 && a|0x20 >= 'a' && a|0x20 <= 'z' || isSeparator(a) && isSeparator(b)
}

// cutField returns what follows a field's name in a column's, which is nothing if the two are the same.
func cutField(name, field string) (rest string, ok bool) {
	if len(field) > len(name) || len(field) < len(name) && !isSeparator(name[len(field)]) || len(field) == len(name)-1 {
		return "", false
	}
	for i := range len(field) {
		if !sameLetter(name[i], field[i]) {
			return "", false
		}
	}
	return name[min(len(field)+1, len(name)):], true
}

func isNamed(name, field string) bool {
	rest, ok := cutField(name, field)
	return ok && rest == ""
}

// schemaName is the name that the schema has for a field or a oneof.
func schemaName(v *format.Value) string {
	if v.Meaning == format.Declared {
		return strings.TrimPrefix(v.Name, format.DeclaredPrefix)
	}
	return v.Name
}

func isMessage(v *format.Value) bool { return v.Kind == format.Object && v.Meaning != format.Entries }

func isMap(v *format.Value) bool { return v.Kind == format.Object && v.Meaning == format.Entries }

func isUnset(v *format.Value) bool { return v.Meaning == format.Declared && v.N == 0 }

// isFlatOneof reports whether v declares a oneof whose member is a field beside it.
func isFlatOneof(v *format.Value) bool { return v.Meaning == format.Declared && v.N == 1 }

// isHollow reports whether v is a message, or a list of them, with no value in it.
func isHollow(v *format.Value) bool {
	for inner := range v.Children {
		if !isHollow(inner) {
			return false
		}
	}
	return v.Kind >= format.Array || v.Meaning == format.Declared
}

// hasInside reports whether a name can lead into v.
func hasInside(v *format.Value) bool {
	return v.Kind >= format.Array || v.IsTime() || v.Meaning == format.Wrapped
}

func takesOneof(want *column.Outline) bool {
	return want.TakesObject || want.Variant || want.Names != nil
}

// fieldFor returns the field of a message that a name stands for, or else the one with the longest
// name into which the rest of it leads, or nil.
func fieldFor(message *format.Value, name string, want *column.Outline) (best *format.Value, bestRest string) {
	for v := range message.Children {
		rest, ok := cutField(name, schemaName(v))
		switch {
		case !ok, isFlatOneof(v) && !takesOneof(want):
		case rest == "" && schemaName(v) == name:
			return v, ""
		case best != nil && len(rest) >= len(bestRest):
		case rest == "" || leadsInto(v, rest, want):
			best, bestRest = v, rest
		}
	}
	return best, bestRest
}

// leadsInto reports whether v has a part of that name. An empty list is taken to have it.
func leadsInto(v *format.Value, name string, want *column.Outline) bool {
	switch {
	case isMessage(v):
		field, _ := fieldFor(v, name, want)
		return field != nil
	case v.Kind >= format.Array && want.Element == nil:
		return false
	case isMap(v):
		rest, isValue := cutField(name, "value")
		return isNamed(name, "key") || isValue && (rest == "" || leadsIntoAny(v, rest, want.Element))
	case v.Kind == format.Array:
		return leadsIntoAny(v, name, want.Element)
	case isUnset(v):
		for field := range strings.FieldsSeq(v.S) {
			if _, ok := cutField(name, field); ok {
				return true
			}
		}
	}
	_, ok := partOf(v, name)
	return ok
}

func leadsIntoAny(list *format.Value, name string, want *column.Outline) bool {
	for element := range list.Children {
		if leadsInto(element, name, want) {
			return true
		}
	}
	return list.N == 0
}

// partOf returns a field of the well-known message that v stands for.
func partOf(v *format.Value, name string) (format.Value, bool) {
	if v.Meaning == format.Wrapped {
		return *v, isNamed(name, "value")
	}
	if !v.IsTime() {
		return format.Value{}, false
	}
	n, ok := v.TimePart(strings.ToLower(name), v.Meaning == format.OfDay)
	return format.OfInt(n), ok
}
