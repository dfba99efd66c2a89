package mapping

import (
	"math/bits"
	"strings"

	"millrace/connectors/format"
)

const (
	// maxLearnedBytes bounds what a matcher remembers about unknown fields between rows.
	maxLearnedBytes = 1 << 20
	// fieldBytes is about the memory that a learned field takes, apart from its name.
	fieldBytes = 160
	// maxUnknown is the most unknown fields of one row that are recorded by name.
	maxUnknown = 2000
	// slotsPerField keeps matcher.recent sparse, because names that share a slot evict each other.
	slotsPerField = 16
	// maxRecent bounds the slots of matcher.recent.
	maxRecent = 1 << 14
)

// matcher is what one RowWriter has learned about the field names of the objects at one node.
type matcher struct {
	*node
	// path is the prefix of its fields' names in errors and stats.
	path string
	// storedWhole is set when a column takes this value, or one around it, whole. No field in it is then unknown.
	storedWhole bool
	// seen holds the fields by name, and learnedBytes estimates their memory.
	seen         map[string]*field
	learnedBytes int
	// recent is a cache in front of seen, with one field in each slot. It is much faster than the map.
	recent []*field
	// objectNumber counts the objects that were matched.
	objectNumber uint64
	children     map[*node]*matcher
}

// field is what is known about one spelling of a field's name.
type field struct {
	name string
	hash nameHash
	// lastObject is the number of the last object that had the field. It shows a field that is given twice.
	lastObject uint64
	// column is the one column that takes the value with nothing more to do, or none.
	column int
	// matcher handles the value if column is none. It is nil for an unknown field.
	matcher *matcher
	// exact is set for a field that matches only when letter case is ignored. It is the exact spelling.
	exact *field
	// parent is the matcher of the object that has the field.
	parent *matcher
	// mayFeed are the columns whose names lead to or into the field by Protobuf's rules.
	mayFeed []namedColumn
	// leftovers names the parts of the field that those columns do not take.
	leftovers *matcher
	// ignored counts the rows in which the field was unknown, for RowStats.
	ignored int
}

// fieldValue is a field of the current row, with its value.
type fieldValue struct {
	*field
	value *format.Value
}

// child returns the matcher for a node within this one.
func (m *matcher) child(n *node, name string) *matcher {
	if m.children == nil {
		m.children = map[*node]*matcher{}
	}
	if m.children[n] == nil {
		m.children[n] = &matcher{node: n, path: m.path + name + ".", storedWhole: m.storedWhole || len(n.columns) > 0}
	}
	return m.children[n]
}

// find is learn, with the cache in front of it.
func (m *matcher) find(name string, learnUnknown bool) *field {
	if wanted := min(slotsPerField*len(m.seen), maxRecent-1); len(m.recent) <= wanted {
		m.recent = make([]*field, 1<<bits.Len(uint(wanted)))
	}
	hash := hashName(name)
	slot := &m.recent[hash.slot(len(m.recent))]
	if f := *slot; f != nil && f.hash == hash && (len(name) <= hashedBytes || f.name == name) {
		return f
	}
	*slot = m.learn(name, learnUnknown)
	return *slot
}

// learn returns the field of a name. Unless learnUnknown is set, it returns nil for a new name that matches nothing.
func (m *matcher) learn(name string, learnUnknown bool) *field {
	if f := m.seen[name]; f != nil {
		return f
	}
	n, isExact := m.fields[name]
	if !isExact {
		n = m.lowerFields[strings.ToLower(name)]
	}
	if n == nil && !learnUnknown {
		return nil
	}
	f := &field{hash: hashName(name), column: none, parent: m, mayFeed: m.columnsStartingWith(name)}
	// The name points into the message, so the field keeps the node's name or a copy.
	switch {
	case isExact && n.isLeaf() && len(n.columns) == 1 && !n.needsFitting && f.mayFeed == nil:
		f.name = n.name
		f.column = n.columns[0]
	case isExact:
		f.name = n.name
		f.matcher = m.child(n, n.name)
	case n != nil:
		f.name = strings.Clone(name)
		f.matcher = m.child(n, n.name)
		f.exact = m.learn(n.name, true)
	default:
		f.name = strings.Clone(name)
	}
	if m.seen == nil {
		m.seen = make(map[string]*field, len(m.fields))
	}
	m.seen[f.name] = f
	m.learnedBytes += fieldBytes + len(name)
	return f
}

// forgetIfLarge bounds the memory that messages with ever new field names can claim.
func (m *matcher) forgetIfLarge() {
	if m.learnedBytes > maxLearnedBytes+fieldBytes*len(m.fields) {
		m.seen, m.recent = nil, nil
		m.learnedBytes = 0
	}
}

// capacity estimates the bytes of memory held.
func (m *matcher) capacity() int {
	n := m.learnedBytes + 8*len(m.recent)
	for _, child := range m.children {
		n += child.capacity()
	}
	return n
}
