package mapping

import (
	"slices"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/format"
)

// fitter copies a Protobuf value in the shape of its column's type.
type fitter struct {
	in  *scope
	out *format.Builder
	// taken holds the row's values that were copied whole, as true, or in part.
	taken map[*format.Value]bool
	// renamed is set once the copy has a oneof, or a part of a map or a well-known message, under a name that the row lacks.
	renamed bool
}

func (f *fitter) start(in *scope) { f.in, f.out = in, &in.made }

// reset begins a copy.
func (f *fitter) reset() {
	f.out.Reset()
	f.renamed = false
}

func (f *fitter) take(v *format.Value, whole bool) {
	if f.taken == nil {
		f.taken = map[*format.Value]bool{}
	}
	f.taken[v] = whole || f.taken[v]
}

// fits reports whether a column takes v as it is, with all that its names stand for.
func fits(v *format.Value, want *column.Outline) bool {
	switch {
	case want.Element != nil && onlyList(v) != nil:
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

// onlyList returns the field of a message that has nothing but one repeated field, which is how
// Protobuf holds an array within an array.
func onlyList(v *format.Value) *format.Value {
	if inside := v.Inside(); isMessage(v) && len(inside) > 0 && inside[0].Kind == format.Array && inside[0].Span() == len(inside) {
		return &inside[0]
	}
	return nil
}

func elementOf(want *column.Outline) *column.Outline {
	if want.Element != nil {
		return want.Element
	}
	return want.Value
}

func fitsTuple(message *format.Value, want *column.Outline) bool {
	next, matched := 0, 0
	for v := range message.Children {
		if next == len(want.Names) || want.Names[next] != v.Name {
			i := slices.IndexFunc(want.Names, func(name string) bool { return strings.EqualFold(name, v.Name) })
			if i < 0 && (v.Meaning == format.Oneof || v.Kind >= format.Array && isHollow(v) && startsAny(want.Names, v.Name)) {
				return false
			}
			if i < 0 {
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
	return matched > 0 || !mayLack(message, want.Names)
}

// mayLack reports whether a message has none of some names only because of what is unset in it.
// A tuple refuses any other such message as a mistake.
func mayLack(message *format.Value, names []string) bool {
	for v := range message.Children {
		if message.Meaning == format.Sparse && v.Meaning != format.Declared || hasInside(v) && startsAny(names, v.Name) {
			return true
		}
	}
	return message.Meaning == format.Oneof
}

func startsAny(names []string, field string) bool {
	return slices.ContainsFunc(names, func(name string) bool { _, ok := cutField(name, field); return ok })
}

// add copies v.
func (f *fitter) add(as string, v *format.Value, want *column.Outline) error {
	switch {
	case fits(v, want):
		return f.out.Copy(as, v)
	case want.Element != nil && onlyList(v) != nil:
		return f.add(as, onlyList(v), want)
	case want.Variant:
		return f.addMember(as, v.Inside(), want)
	case want.Names != nil:
		return f.addTuple(as, v, want)
	case want.Element != nil && isMap(v):
		return f.addEach(as, format.Array, v, func(entry *format.Value) error { return f.addEntry(entry, want.Element) })
	}
	return f.addEach(as, v.Kind, v, func(element *format.Value) error { return f.add(element.Name, element, elementOf(want)) })
}

func (f *fitter) addEach(as string, kind format.Kind, list *format.Value, add func(*format.Value) error) error {
	mark, err := f.out.Open(as, kind)
	inside := list.Inside()
	for i := 0; i < len(inside) && err == nil; i += inside[i].Span() {
		err = add(&inside[i])
	}
	f.out.Close(mark)
	return err
}

// addTuple gives each element of a tuple what its name stands for. A field that is not taken whole
// follows as null, so that it counts as unknown.
func (f *fitter) addTuple(as string, v *format.Value, want *column.Outline) error {
	mark, err := f.out.Open(as, format.Object)
	for i := 0; i < len(want.Names) && err == nil; i++ {
		err = f.addPart(want.Names[i], v, want.Names[i], want.Members[i])
	}
	for field := range v.Children {
		if err == nil && f.hasLeft(field) && !slices.Contains(want.Names, field.Name) {
			err = f.out.Add(field.Name, format.Value{})
		}
	}
	f.out.Close(mark)
	return err
}

// addEntry adds an entry of a map as a tuple.
func (f *fitter) addEntry(entry *format.Value, want *column.Outline) error {
	mark, err := f.out.Open("", format.Object)
	for i := 0; i < len(want.Names) && err == nil; i++ {
		err = f.addEntryPart(want.Names[i], entry, want.Names[i], want.Members[i])
	}
	f.out.Close(mark)
	return err
}

func (f *fitter) addEntryPart(as string, entry *format.Value, name string, want *column.Outline) error {
	f.renamed = true
	if rest, isValue := cutField(name, "value"); isValue {
		return f.addPart(as, entry, rest, want)
	}
	if isNamed(name, "key") {
		return f.out.Add(as, format.Value{Kind: format.Text, S: entry.Name})
	}
	return f.out.Add(as, format.Value{})
}

// addPart adds the part of v that a name stands for, or null. The empty name stands for all of it.
func (f *fitter) addPart(as string, v *format.Value, name string, want *column.Outline) error {
	switch {
	case isUnset(v):
	case name == "":
		f.take(v, true)
		return f.add(as, v, want)
	case isMessage(v):
		f.take(v, false)
		return f.addField(as, v, name, want)
	case isMap(v) && want.Element != nil:
		f.take(v, true)
		return f.addEach(as, format.Array, v, func(entry *format.Value) error {
			f.take(entry, true)
			return f.addEntryPart("", entry, name, want.Element)
		})
	case v.Kind == format.Array && want.Element != nil:
		f.take(v, false)
		return f.addEach(as, format.Array, v, func(element *format.Value) error { return f.addPart("", element, name, want.Element) })
	default:
		if part, ok := partOf(v, name); ok {
			f.take(v, true)
			f.renamed = true
			return f.out.Add(as, part)
		}
	}
	return f.out.Add(as, format.Value{})
}

func (f *fitter) addField(as string, message *format.Value, name string, want *column.Outline) error {
	field, rest := fieldFor(message, name, want)
	switch {
	case field != nil && isFlatOneof(field):
		return f.addFlatOneof(as, message.Field(field.S), want)
	case field != nil:
		return f.addPart(as, field, rest, want)
	}
	for group := range message.Children {
		if group.Meaning != format.Oneof {
			continue
		}
		if member, _ := fieldFor(group, name, want); member != nil {
			return f.addPart(as, group, name, want)
		}
	}
	return f.out.Add(as, format.Value{})
}

// addMember adds the member of a oneof itself, for a Variant.
func (f *fitter) addMember(as string, inside []format.Value, want *column.Outline) error {
	if len(inside) == 0 {
		return f.out.Add(as, format.Value{})
	}
	return f.addPart(as, &inside[0], "", want)
}

// addFlatOneof adds an object that holds the member, which is nil if reshaping has dropped it.
func (f *fitter) addFlatOneof(as string, member *format.Value, want *column.Outline) error {
	f.renamed = true
	if member == nil {
		return f.out.Add(as, format.Value{})
	}
	if want.Variant {
		return f.addPart(as, member, "", want)
	}
	mark, err := f.out.Open(as, format.Object)
	if err == nil && want.Names == nil {
		err = f.addPart(member.Name, member, "", want)
	}
	for i := 0; i < len(want.Names) && err == nil; i++ {
		if rest, ok := cutField(want.Names[i], member.Name); ok {
			err = f.addPart(want.Names[i], member, rest, want.Members[i])
		}
	}
	f.out.Close(mark)
	return err
}

// hasLeft reports whether some of v has not been taken.
func (f *fitter) hasLeft(v *format.Value) bool {
	whole, touched := f.taken[v]
	if whole || !touched {
		return !whole && !isHollow(v)
	}
	for inner := range v.Children {
		if f.hasLeft(inner) {
			return true
		}
	}
	return false
}
