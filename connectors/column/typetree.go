package column

import "slices"

// TypeTree describes how a type is nested, for a caller that builds a value of that type.
type TypeTree struct {
	// Names and Members are set for a named tuple.
	Names   []string
	Members []*TypeTree
	// Element is set for an array, and Value for a map.
	Element, Value *TypeTree
	// TakesObject is set for a type that holds any object: String, JSON or Dynamic.
	TakesObject bool
	Variant     bool
	// Plain is set if neither the type nor one within it is a named tuple, a Variant or an array of arrays.
	Plain bool
}

// TypeTree describes the type of a column.
func (s *Schema) TypeTree(column int) *TypeTree { return typeTreeOf(s.columns[column].typ) }

// GroupTypeTree describes the array that PutGroup takes.
func (s *Schema) GroupTypeTree(group int) *TypeTree {
	return &TypeTree{Element: typeTreeOf(s.groups[group].element)}
}

func typeTreeOf(typ *colType) *TypeTree {
	switch {
	case typ == nil:
		return &TypeTree{Plain: true}
	case typ.shape == nullableShape:
		return typeTreeOf(typ.children[0])
	case typ.shape == variantShape:
		return &TypeTree{Variant: true}
	case typ.shape == arrayShape && typ.family == mapFamily:
		value := typeTreeOf(typ.children[0].children[1])
		return &TypeTree{Value: value, Plain: value.Plain}
	case typ.shape == arrayShape:
		element := typeTreeOf(typ.children[0])
		return &TypeTree{Element: element, Plain: element.Plain && element.Element == nil}
	case typ.shape == tupleShape && typ.names != nil:
		o := &TypeTree{Names: typ.names}
		for _, child := range typ.children {
			o.Members = append(o.Members, typeTreeOf(child))
		}
		return o
	}
	takesObject := typ.family == stringFamily || typ.family == jsonFamily || typ.shape == dynamicShape
	return &TypeTree{Plain: true, TakesObject: takesObject}
}

// HasValue reports whether a column has had its value, or a null, in the current row.
func (r *Rows) HasValue(column int) bool { return r.columns[column].rows > r.Len() }

// Unignore removes from the list of Ignored the fields for which taken returns true.
func (r *Rows) Unignore(taken func(Ignored) bool) {
	r.message.ignored = slices.DeleteFunc(r.message.ignored, taken)
}

// NoteChangedRule sets Counts.ChangedRule.
func (r *Rows) NoteChangedRule() { r.message.counts.ChangedRule = true }
