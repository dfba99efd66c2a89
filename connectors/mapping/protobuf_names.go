package mapping

import (
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/format"
)

// This file finds the Protobuf field that a column's name stands for, as ClickHouse's own parser does:
// letter case does not count, and a dot or an underscore may be part of a field's name or lead into a message.

func isSeparator(c byte) bool { return c == '.' || c == '_' }

// sameLetter ignores ASCII letter case, and takes the two separators as equal.
func sameLetter(a, b byte) bool {
	lower := a | 0x20
	return a == b || (lower == b|0x20 && lower >= 'a' && lower <= 'z') || (isSeparator(a) && isSeparator(b))
}

// cutField reports whether a column's name is a field's name, or starts with that and a separator. It returns the
// rest after the separator.
func cutField(name, field string) (rest string, ok bool) {
	// After the field's name comes nothing, or a separator and at least one more byte.
	if len(name) != len(field) && (len(name) < len(field)+2 || !isSeparator(name[len(field)])) {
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

// hasNoValues reports whether v is a message, or a list of them, with no value in it.
func hasNoValues(v *format.Value) bool {
	for inner := range v.Children {
		if !hasNoValues(inner) {
			return false
		}
	}
	return v.IsContainer() || v.Meaning == format.Declared
}

// hasParts reports whether a name can lead into v.
func hasParts(v *format.Value) bool {
	return v.IsContainer() || v.IsTime() || v.Meaning == format.Wrapped
}

func takesOneof(want *column.TypeTree) bool {
	return want.TakesObject || want.Variant || want.Names != nil
}

// fieldFor returns the field of a message that a name stands for. Failing that, it returns a field whose name
// starts the name, and the rest, which leads into that field. Of several the longest wins. It returns nil for none.
func fieldFor(message *format.Value, name string, want *column.TypeTree) (best *format.Value, bestRest string) {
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
func leadsInto(v *format.Value, name string, want *column.TypeTree) bool {
	switch {
	case isMessage(v):
		field, _ := fieldFor(v, name, want)
		return field != nil
	case v.IsContainer() && want.Element == nil:
		return false
	case isMap(v):
		rest, isValue := cutField(name, "value")
		return isNamed(name, "key") || (isValue && (rest == "" || leadsIntoAny(v, rest, want.Element)))
	case v.Kind == format.Array:
		return leadsIntoAny(v, name, want.Element)
	case isUnset(v):
		for field := range strings.FieldsSeq(v.S) {
			if _, ok := cutField(name, field); ok {
				return true
			}
		}
	}
	_, ok := wellKnownPart(v, name)
	return ok
}

func leadsIntoAny(list *format.Value, name string, want *column.TypeTree) bool {
	for element := range list.Children {
		if leadsInto(element, name, want) {
			return true
		}
	}
	return list.N == 0
}

// wellKnownPart returns a field of the well-known message that v stands for.
func wellKnownPart(v *format.Value, name string) (format.Value, bool) {
	if v.Meaning == format.Wrapped {
		return *v, isNamed(name, "value")
	}
	if !v.IsTime() {
		return format.Value{}, false
	}
	n, ok := v.TimePart(strings.ToLower(name), v.Meaning == format.OfDay)
	return format.OfInt(n), ok
}
