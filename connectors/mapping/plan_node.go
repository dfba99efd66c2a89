package mapping

import (
	"strings"

	"millrace/connectors/transform"
)

// none stands in place of the index of a column or a group.
const none = -1

// node is a place in a row, with the columns that take the value there.
type node struct {
	name    string
	columns []int
	// group is the Nested column that takes the value, or none.
	group int
	// readByLookup is set for an array from whose elements a lookupColumn takes its values.
	readByLookup bool
	// needsFitting is set if one of columns may need a Protobuf value in another shape.
	needsFitting bool
	// byName is set in the root of a Protobuf row. It holds the columns that have no other source than their name.
	byName []namedColumn
	// fields and elements are the places within the value. lowerFields holds the fields by their lower-case names,
	// and nil for such a name that two of them share.
	fields, lowerFields map[string]*node
	elements            map[int]*node
}

func newNode(name string) *node { return &node{name: name, group: none} }

func (n *node) addColumn(column int) { n.columns = append(n.columns, column) }

// at returns the node at a path. Like element and field, it creates what does not exist yet.
func (n *node) at(path transform.Path) *node {
	for _, s := range path {
		if s.Index >= 0 {
			n = n.element(s.Index)
		} else {
			n = n.field(s.Name)
		}
	}
	return n
}

func (n *node) element(index int) *node {
	if n.elements == nil {
		n.elements = map[int]*node{}
	}
	if n.elements[index] == nil {
		n.elements[index] = newNode("")
	}
	return n.elements[index]
}

func (n *node) field(name string) *node {
	if n.fields == nil {
		n.fields, n.lowerFields = map[string]*node{}, map[string]*node{}
	}
	if n.fields[name] == nil {
		n.fields[name] = newNode(name)
		lower := strings.ToLower(name)
		if _, shared := n.lowerFields[lower]; shared {
			n.lowerFields[lower] = nil
		} else {
			n.lowerFields[lower] = n.fields[name]
		}
	}
	return n.fields[name]
}

// readsElements reports whether a column takes something from the elements of an array at this place.
func (n *node) readsElements() bool { return n.group >= 0 || n.elements != nil || n.readByLookup }

// isLeaf reports whether no column takes anything from inside the value.
func (n *node) isLeaf() bool { return n.fields == nil && !n.readsElements() }
