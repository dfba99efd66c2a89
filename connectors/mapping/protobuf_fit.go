package mapping

import (
	"slices"

	"millrace/connectors/column"
	"millrace/connectors/format"
	"millrace/connectors/transform"
)

// fitter copies a Protobuf value into the shape of its column's type, where the two differ. For example, a map
// becomes an array of tuples, and a repeated message becomes an array of one of its fields.
type fitter struct {
	in  *transform.Scope
	out *format.Builder
	// taken holds the row's values that were copied: true if whole, and false if only in part.
	taken map[*format.Value]bool
	// renamed is set once the copy has a name that the row lacks: that of a oneof, or of a part of a map or of
	// a well-known message.
	renamed bool
}

func (f *fitter) start(in *transform.Scope) { f.in, f.out = in, &in.Scratch }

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

// add copies v into the shape that is wanted, under the name in as.
func (f *fitter) add(as string, v *format.Value, want *column.TypeTree) error {
	switch {
	case fits(v, want):
		return f.out.Copy(as, v)
	case want.Element != nil && wrappedList(v) != nil:
		return f.add(as, wrappedList(v), want)
	case want.Variant:
		return f.addMember(as, v.Inside(), want)
	case want.Names != nil:
		return f.addTuple(as, v, want)
	case want.Element != nil && isMap(v):
		return f.addEach(as, format.Array, v, func(entry *format.Value) error { return f.addEntry(entry, want.Element) })
	}
	return f.addEach(as, v.Kind, v, func(element *format.Value) error {
		return f.add(element.Name, element, elementOf(want))
	})
}

// addEach adds an array or an object, and calls add for each child of list to fill it.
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
func (f *fitter) addTuple(as string, v *format.Value, want *column.TypeTree) error {
	mark, err := f.out.Open(as, format.Object)
	for i := 0; i < len(want.Names) && err == nil; i++ {
		err = f.addPart(want.Names[i], v, want.Names[i], want.Members[i])
	}
	for field := range v.Children {
		if err == nil && f.hasLeftovers(field) && !slices.Contains(want.Names, field.Name) {
			err = f.out.Add(field.Name, format.Value{})
		}
	}
	f.out.Close(mark)
	return err
}

// addEntry adds an entry of a map as a tuple.
func (f *fitter) addEntry(entry *format.Value, want *column.TypeTree) error {
	mark, err := f.out.Open("", format.Object)
	for i := 0; i < len(want.Names) && err == nil; i++ {
		err = f.addEntryPart(want.Names[i], entry, want.Names[i], want.Members[i])
	}
	f.out.Close(mark)
	return err
}

// addEntryPart adds the part of a map's entry that a name such as key, value or value.city stands for, or null.
func (f *fitter) addEntryPart(as string, entry *format.Value, name string, want *column.TypeTree) error {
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
func (f *fitter) addPart(as string, v *format.Value, name string, want *column.TypeTree) error {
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
		return f.addEach(as, format.Array, v, func(element *format.Value) error {
			return f.addPart("", element, name, want.Element)
		})
	default:
		if part, ok := wellKnownPart(v, name); ok {
			f.take(v, true)
			f.renamed = true
			return f.out.Add(as, part)
		}
	}
	return f.out.Add(as, format.Value{})
}

// addField adds the part of a message that a name stands for, or null. It also looks within the message's oneofs.
func (f *fitter) addField(as string, message *format.Value, name string, want *column.TypeTree) error {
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
func (f *fitter) addMember(as string, inside []format.Value, want *column.TypeTree) error {
	if len(inside) == 0 {
		return f.out.Add(as, format.Value{})
	}
	return f.addPart(as, &inside[0], "", want)
}

// addFlatOneof adds an object that holds the member, which is nil if reshaping has dropped it.
func (f *fitter) addFlatOneof(as string, member *format.Value, want *column.TypeTree) error {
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

// hasLeftovers reports whether some of v has not been taken.
func (f *fitter) hasLeftovers(v *format.Value) bool {
	whole, touched := f.taken[v]
	if whole || !touched {
		return !whole && !hasNoValues(v)
	}
	for inner := range v.Children {
		if f.hasLeftovers(inner) {
			return true
		}
	}
	return false
}
