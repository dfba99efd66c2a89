package column

import "slices"

// Outline describes how a type is nested, for a caller that builds a value of that type.
type Outline struct {
	// Names and Members are set for a named tuple.
	Names   []string
	Members []*Outline
	// Element is set for an array, and Value for a map.
	Element, Value *Outline
	// TakesObject is set for a type that holds any object: String, JSON or Dynamic.
	TakesObject bool
	Variant     bool
	// Plain is set if neither the type nor one within it is a named tuple, a Variant or an array of arrays.
	Plain bool
}

// Outline describes the type of a column.
func (s *Schema) Outline(column int) *Outline { return typeTreeOf(s.columns[column].typ) }

// GroupOutline describes the array that PutGroup takes.
func (s *Schema) GroupOutline(group int) *Outline {
	return &Outline{Element: typeTreeOf(s.groups[group].element)}
}

func typeTreeOf(typ *colType) *Outline {
	switch {
	case typ == nil:
		return &Outline{Plain: true}
	case typ.shape == nullableShape:
		return typeTreeOf(typ.children[0])
	case typ.shape == variantShape:
		return &Outline{Variant: true}
	case typ.shape == arrayShape && typ.family == mapFamily:
		value := typeTreeOf(typ.children[0].children[1])
		return &Outline{Value: value, Plain: value.Plain}
	case typ.shape == arrayShape:
		element := typeTreeOf(typ.children[0])
		return &Outline{Element: element, Plain: element.Plain && element.Element == nil}
	case typ.shape == tupleShape && typ.names != nil:
		o := &Outline{Names: typ.names}
		for _, child := range typ.children {
			o.Members = append(o.Members, typeTreeOf(child))
		}
		return o
	}
	takesObject := typ.family == stringFamily || typ.family == jsonFamily || typ.shape == dynamicShape
	return &Outline{Plain: true, TakesObject: takesObject}
}

// Given reports whether a column has had its value, or a null, in the current row.
func (r *Rows) Given(column int) bool { return r.columns[column].rows > r.Len() }

// Unignore removes from the list of Ignored the fields for which taken returns true.
func (r *Rows) Unignore(taken func(Ignored) bool) {
	r.message.ignored = slices.DeleteFunc(r.message.ignored, taken)
}

// NoteChangedRule sets Counts.ChangedRule.
func (r *Rows) NoteChangedRule() { r.message.counts.ChangedRule = true }
