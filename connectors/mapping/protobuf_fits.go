package mapping

import (
	"slices"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/format"
)

// This file decides whether a Protobuf value has the shape of its column already, as most do, and needs no copy.

// fits reports whether a column can take v as it is, and still get all the values that its members' names stand for.
func fits(v *format.Value, want *column.TypeTree) bool {
	switch {
	case want.Element != nil && wrappedList(v) != nil:
		return false
	case want.Plain:
		return true
	case want.Variant:
		return v.Meaning != format.Oneof
	case want.Names != nil && v.Meaning == format.Wrapped:
		return !slices.ContainsFunc(want.Names, func(name string) bool { return isNamed(name, "value") })
	case want.Names != nil:
		return !isMessage(v) || fitsTuple(v, want)
	case want.Element != nil && isMap(v):
		return want.Element.Names == nil
	}
	inner := elementOf(want)
	for element := range v.Children {
		if !fits(element, inner) {
			return false
		}
	}
	return true
}

// wrappedList returns the field of a message that has nothing but one repeated field, which is how
// Protobuf holds an array within an array.
func wrappedList(v *format.Value) *format.Value {
	inside := v.Inside()
	if isMessage(v) && len(inside) > 0 && inside[0].Kind == format.Array && inside[0].Span() == len(inside) {
		return &inside[0]
	}
	return nil
}

func elementOf(want *column.TypeTree) *column.TypeTree {
	if want.Element != nil {
		return want.Element
	}
	return want.Value
}

func fitsTuple(message *format.Value, want *column.TypeTree) bool {
	// The fields are mostly in the order of the members, so next is tried before a search.
	next := 0
	matched := 0
	for v := range message.Children {
		if next == len(want.Names) || want.Names[next] != v.Name {
			i := slices.IndexFunc(want.Names, func(name string) bool { return strings.EqualFold(name, v.Name) })
			if i < 0 {
				// No member has the field's name, but one may name something within the field.
				isEmpty := v.IsContainer() && hasNoValues(v)
				if v.Meaning == format.Oneof || (isEmpty && anyStartsWith(want.Names, v.Name)) {
					return false
				}
				continue
			}
			next = i
		}
		if !fits(v, want.Members[next]) {
			return false
		}
		next++
		matched++
	}
	if matched == len(want.Names) {
		return true
	}
	for i, name := range want.Names {
		if v, _ := fieldFor(message, name, want.Members[i]); v != nil && !isUnset(v) && !strings.EqualFold(v.Name, name) {
			return false
		}
	}
	return matched > 0 || !lacksOnlyUnset(message, want.Names)
}

// lacksOnlyUnset reports whether a message has none of the given names only because of what is unset in it.
// A tuple refuses any other such message as a mistake.
func lacksOnlyUnset(message *format.Value, names []string) bool {
	for v := range message.Children {
		if message.Meaning == format.Sparse && v.Meaning != format.Declared {
			return true
		}
		if hasParts(v) && anyStartsWith(names, v.Name) {
			return true
		}
	}
	return message.Meaning == format.Oneof
}

func anyStartsWith(names []string, field string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, ok := cutField(name, field)
		return ok
	})
}
