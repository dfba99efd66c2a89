package mapping

import (
	"math/bits"
	"strconv"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
)

const (
	// maxLearnedBytes bounds what a matcher remembers between rows, and fieldBytes is a field's share
	// beside its name.
	maxLearnedBytes, fieldBytes = 1 << 20, 160
	// maxUnknown is the most unknown fields of one row that are told apart.
	maxUnknown = 2000
	// Names that share a slot of recent take turns in it, so it is kept sparse.
	slotsPerField, maxRecent = 16, 1 << 14
)

// matcher is what one sheet has learned about the values at one node.
type matcher struct {
	*node
	// path is the prefix of its fields' names in reports. covered is set when a column takes this
	// value, or one around it, whole.
	path    string
	covered bool
	seen    map[string]*field
	learned int
	// recent spares most names the map.
	recent []*field
	// objects numbers the objects that were matched.
	objects uint64
	inner   map[*node]*matcher
}

// field is one spelling of a field's name.
type field struct {
	name   string
	sketch sketch
	// object is the last one that had it.
	object uint64
	// column, unless negative, is the one column that takes the value, with nothing more to do.
	column int
	// to is nil for an unknown field. exact is set for one that matches only when case is ignored.
	to    *matcher
	exact *field
	in    *matcher
	// feeds are the columns that it may feed by Protobuf's further names, and parts names what those leave of it.
	feeds []namedColumn
	parts *matcher
	// ignored counts for the tally.
	ignored int
}

// found is a field of the current row.
type found struct {
	*field
	value *format.Value
}

func (m *matcher) child(n *node, name string) *matcher {
	if m.inner == nil {
		m.inner = map[*node]*matcher{}
	}
	if m.inner[n] == nil {
		m.inner[n] = &matcher{node: n, path: m.path + name + ".", covered: m.covered || len(n.columns) > 0}
	}
	return m.inner[n]
}

// find is learn, by way of recent.
func (m *matcher) find(name string, room bool) *field {
	if slots := slotsPerField * len(m.seen); len(m.recent) <= min(slots, maxRecent-1) {
		m.recent = make([]*field, 1<<bits.Len(uint(min(slots, maxRecent-1))))
	}
	s := sketchOf(name)
	slot := &m.recent[s.slot(len(m.recent))]
	if f := *slot; f != nil && f.sketch == s && (len(name) <= sketchBytes || f.name == name) {
		return f
	}
	*slot = m.learn(name, room)
	return *slot
}

// learn returns the field of a name. Without room, it returns nil for an unknown one that is new.
func (m *matcher) learn(name string, room bool) *field {
	if f := m.seen[name]; f != nil {
		return f
	}
	n, exact := m.fields[name]
	if !exact {
		n = m.folded[strings.ToLower(name)]
	}
	if n == nil && !room {
		return nil
	}
	f := &field{sketch: sketchOf(name), column: -1, in: m, feeds: m.mayFeed(name)}
	switch {
	case exact && n.leaf() && len(n.columns) == 1 && !n.fitted && f.feeds == nil:
		f.name, f.column = n.name, n.columns[0]
	case exact:
		f.name, f.to = n.name, m.child(n, n.name)
	case n != nil:
		f.name, f.to, f.exact = strings.Clone(name), m.child(n, n.name), m.learn(n.name, true)
	default:
		f.name = strings.Clone(name)
	}
	if m.seen == nil {
		m.seen = make(map[string]*field, len(m.fields))
	}
	m.seen[f.name] = f
	m.learned += fieldBytes + len(name)
	return f
}

// capacity estimates the bytes of memory held.
func (m *matcher) capacity() int {
	n := m.learned + 8*len(m.recent)
	for _, inner := range m.inner {
		n += inner.capacity()
	}
	return n
}

// place gives v to all that want it or something in it. It reports whether there were any.
func (t *target) place(m *matcher, v *format.Value) (bool, error) {
	for _, c := range m.columns {
		t.fed = t.fed || !v.Aside
		var err error
		if m.fitted {
			err = t.putFitted(c, v)
		} else {
			err = t.rows.Put(c, v)
		}
		if err != nil {
			return true, err
		}
	}
	switch {
	case v.Kind == format.Object && m.fields != nil:
		return true, t.placeFields(m, v)
	case v.Kind == format.Array && (m.group >= 0 || m.elements != nil || m.gathered):
		return true, t.placeElements(m, v)
	case v.Kind == format.Null, v.Kind == format.Text && v.S == "":
		t.fed = t.fed || m != &t.root
		return true, nil
	case m.group >= 0 && len(m.columns) == 0 && !t.hasParts(v):
		return true, t.bad(m.name, fault.Badf("%s is not an array", v))
	}
	return len(m.columns) > 0, nil
}

func (t *target) placeElements(m *matcher, array *format.Value) error {
	t.fed = true
	if m.group >= 0 {
		if err := t.putGroup(m.group, array); err != nil {
			return err
		}
	}
	index, left := 0, len(m.elements)
	for element := range array.Children {
		if left == 0 {
			break
		}
		if n := m.elements[index]; n != nil {
			left--
			inner := m.inner[n]
			if inner == nil {
				inner = m.child(n, strconv.Itoa(index))
			}
			if _, err := t.place(inner, element); err != nil {
				return err
			}
		}
		index++
	}
	return nil
}

func (t *target) placeFields(m *matcher, object *format.Value) error {
	if m.learned > maxLearnedBytes+fieldBytes*len(m.fields) {
		m.seen, m.recent, m.learned = nil, nil, 0
	}
	m.objects++
	waiting, inside := len(t.folded), object.Inside()
	for i := 0; i < len(inside); i += inside[i].Span() {
		v := &inside[i]
		f := m.find(v.Name, len(t.unknown) < maxUnknown)
		if f == nil {
			continue
		}
		twice := f.object == m.objects
		f.object = m.objects
		var err error
		switch {
		case f.column >= 0 && !twice:
			t.fed = t.fed || !v.Aside
			err = t.rows.Put(f.column, v)
		case f.column >= 0:
			err = t.bad(t.table.Columns[f.column].Name, column.GivenTwice(f.name))
		case f.to == nil && len(t.unknown) >= maxUnknown:
		case twice:
			err = t.bad("", column.GivenTwice(m.path+f.name))
		case f.exact != nil:
			t.folded = append(t.folded, found{f, v})
		default:
			err = t.placeField(found{f, v})
		}
		if err != nil {
			return err
		}
	}
	if len(t.folded) > waiting {
		return t.placeFolded(m, waiting)
	}
	return nil
}

func (t *target) placeField(f found) error {
	if f.feeds != nil {
		t.nested = append(t.nested, f)
	}
	wanted, err := false, error(nil)
	if f.to != nil {
		wanted, err = t.place(f.to, f.value)
	}
	switch {
	case wanted, f.value.Meaning == format.Declared:
	case f.value.Meaning == format.Oneof && f.value.Kind == format.Object:
		return t.placeMember(f)
	default:
		t.unknown = append(t.unknown, f)
	}
	return err
}

// placeFolded places the fields that differ in case from their columns, now that it is known
// whether the object also has the exact names.
func (t *target) placeFolded(m *matcher, from int) error {
	t.unsure = true // a column of the exact name may have been added
	for i := from; i < len(t.folded); i++ {
		if f := t.folded[i]; f.exact.object == m.objects {
			t.unknown = append(t.unknown, f)
		} else if err := t.placeField(f); err != nil {
			return err
		}
	}
	clear(t.folded[from:])
	t.folded = t.folded[:from]
	return nil
}
