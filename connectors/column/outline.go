package column

import "slices"

// Outline is how a type nests, for a caller that arranges a value for it.
type Outline struct {
	// Names and Members are those of a named tuple.
	Names   []string
	Members []*Outline
	// Element is that of an array, and Value that of a map.
	Element, Value *Outline
	// TakesObject is set for a type that holds any object: String, JSON or Dynamic.
	TakesObject bool
	Variant     bool
	// Plain is set if neither the type nor one within it is a named tuple, a Variant or an array of arrays.
	Plain bool
}

// Outline returns that of a column.
func (s *Schema) Outline(column int) *Outline { return outlineOf(s.columns[column].kind) }

// GroupOutline returns that of the array which PutGroup takes.
func (s *Schema) GroupOutline(group int) *Outline {
	return &Outline{Element: outlineOf(s.groups[group].element)}
}

func outlineOf(k *kind) *Outline {
	switch {
	case k == nil:
		return &Outline{Plain: true}
	case k.shape == nullableShape:
		return outlineOf(k.kids[0])
	case k.shape == variantShape:
		return &Outline{Variant: true}
	case k.shape == arrayShape && k.family == mapFamily:
		value := outlineOf(k.kids[0].kids[1])
		return &Outline{Value: value, Plain: value.Plain}
	case k.shape == arrayShape:
		element := outlineOf(k.kids[0])
		return &Outline{Element: element, Plain: element.Plain && element.Element == nil}
	case k.shape == tupleShape && k.names != nil:
		o := &Outline{Names: k.names}
		for _, kid := range k.kids {
			o.Members = append(o.Members, outlineOf(kid))
		}
		return o
	}
	return &Outline{Plain: true, TakesObject: k.family == stringFamily || k.family == jsonFamily || k.shape == dynamicShape}
}

// Given reports whether a column has had its value, or a null, in the current row.
func (r *Rows) Given(column int) bool { return r.columns[column].rows > r.Len() }

// Unignore takes fields off the list of Ignored.
func (r *Rows) Unignore(taken func(Ignored) bool) {
	r.ledger.ignored = slices.DeleteFunc(r.ledger.ignored, taken)
}

// NoteChangedRule sets Counts.ChangedRule.
func (r *Rows) NoteChangedRule() { r.ledger.counts.ChangedRule = true }
