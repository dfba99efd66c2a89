package mapping

import (
	"maps"
	"slices"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format/debezium"
)

// plan says where each column of one table gets its value. It never changes.
type plan struct {
	table  *column.Table
	schema *column.Schema
	// row holds the columns that the row feeds, and outside those that the rest of the record does.
	row     *node
	outside []outsideColumn
	// keepsAll is set when a column takes the whole message, so that no field is lost.
	keepsAll bool
	// lacking names the columns that have a column.NAME.from but are not in the table.
	lacking []string
	// problem is a setup fault that keeps every record out.
	problem error
	// protobuf is set for that format, whose fields feed columns of further names.
	protobuf *protobufPlan
	// dotted are the columns whose names may lead through a branch of an Avro union.
	dotted []namedColumn
	// separated is set for CSV and TSV.
	separated bool
}

type outsideColumn struct {
	column int
	source source
}

// node is a place in a row.
type node struct {
	name string
	// columns take the value at this place; group, unless negative, is a Nested column that does.
	columns []int
	group   int
	// gathered is set for an array into which an outside column looks.
	gathered bool
	// fitted is set if one of columns may need a Protobuf value in another shape.
	fitted bool
	// byName is set in a Protobuf row's own node: the columns that go by their names.
	byName []namedColumn
	// folded holds the fields by their lower-case names, and nil for a name that two of them share.
	fields, folded map[string]*node
	elements       map[int]*node
}

func (m *Mapper) compile(t *column.Table) *plan {
	sources := map[string]column.Source{}
	for _, def := range t.Columns {
		_, apart := m.sourceOf(def.Name)
		sources[def.Name] = column.Source{
			Layout: m.layouts[def.Name], Overflow: column.Overflow(m.options.Overflow[def.Name]),
			Debezium: m.options.Envelope == EnvelopeDebezium, Apart: apart, Hidden: m.hiddenMembers(def.Name),
		}
	}
	p := &plan{table: t, schema: column.Compile(t, sources), row: &node{group: -1}}
	if m.joined != nil {
		p.problem = m.checkJoined(p)
		return p
	}
	var byName []int
	for i, def := range t.Columns {
		switch src, ok := m.sourceOf(def.Name); {
		case !ok:
			byName = append(byName, i)
		case src.part == rowPath:
			p.row.at(src.path...).feed(i)
			p.keepsAll = p.keepsAll || len(src.path) == 0
		default:
			p.outside = append(p.outside, outsideColumn{i, src})
			p.keepsAll = p.keepsAll || src.part == wholeValue
			if src.part == eachPath {
				p.row.at(src.path[:slices.Index(src.path, everyElement)]...).gathered = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.from)) {
		if _, present := sources[name]; !present && !slices.Contains(t.Derived, name) {
			p.lacking = append(p.lacking, name)
		}
	}
	if m.isRaw() {
		p.placeRaw(byName)
	} else {
		p.placeByName(byName)
	}
	if m.options.Format == formatProtobuf {
		p.addProtobuf(byName, m.edits)
	}
	if m.options.Format == formatAvro {
		p.addDotted(byName)
	}
	p.separated = m.options.Format == formatCSV || m.options.Format == formatTSV
	if m.options.Envelope != "" && !p.keepsAll && p.row.folded[debezium.Deleted] == nil && !m.filter.reads(debezium.Deleted) {
		p.problem = fault.Setupf("envelope: no column of %s takes %s, so deletes would be stored as live rows; add %[2]s UInt8, "+
			"set column.NAME.from=$.%[2]s, or drop deletes with filter=!%[2]s", t.Name, debezium.Deleted)
	}
	return p
}

// sourceOf returns the source of a column that is not fed by the field of its name.
func (m *Mapper) sourceOf(name string) (source, bool) {
	if src, ok := m.from[name]; ok {
		return src, true
	}
	p, ok := recordColumns[name]
	return source{part: p}, ok && !m.options.PlainNames
}

// isRaw reports whether a row is the message's bytes.
func (m *Mapper) isRaw() bool { return m.options.Format == formatRaw && m.edits == nil }

// placeByName lets a column named a.b take the field "a.b", or the field b of the object a.
func (p *plan) placeByName(columns []int) {
	for _, i := range columns {
		name := p.table.Columns[i].Name
		p.row.at(step{name, -1}).feed(i)
		if strings.Contains(name, ".") {
			n := p.row
			for field := range strings.SplitSeq(name, ".") {
				n = n.at(step{field, -1})
			}
			n.feed(i)
		}
	}
	for i, name := range p.schema.Groups() {
		p.row.at(step{name, -1}).group = i
	}
}

// placeRaw gives the message to the one String column, not counting those that have a DEFAULT.
func (p *plan) placeRaw(columns []int) {
	if p.keepsAll {
		return
	}
	columns = slices.DeleteFunc(columns, func(i int) bool { return !p.schema.IsString(i) })
	if len(columns) > 1 {
		columns = slices.DeleteFunc(columns, func(i int) bool { return p.table.Columns[i].Default != column.DefaultZero })
	}
	if len(columns) != 1 {
		p.problem = fault.Setupf("format: raw needs exactly one String column in %s to take the message; "+
			"name one with column.NAME.from=value", p.table.Name)
		return
	}
	p.row.feed(columns[0])
	p.keepsAll = true
}

func (n *node) feed(column int) { n.columns = append(n.columns, column) }

// at returns the node at a path, and makes it if need be.
func (n *node) at(path ...step) *node {
	for _, s := range path {
		if s.index >= 0 {
			n = n.element(s.index)
		} else {
			n = n.field(s.name)
		}
	}
	return n
}

func (n *node) element(index int) *node {
	if n.elements == nil {
		n.elements = map[int]*node{}
	}
	if n.elements[index] == nil {
		n.elements[index] = &node{group: -1}
	}
	return n.elements[index]
}

func (n *node) field(name string) *node {
	if n.fields == nil {
		n.fields, n.folded = map[string]*node{}, map[string]*node{}
	}
	if n.fields[name] == nil {
		n.fields[name] = &node{name: name, group: -1}
		lower := strings.ToLower(name)
		if _, shared := n.folded[lower]; shared {
			n.folded[lower] = nil
		} else {
			n.folded[lower] = n.fields[name]
		}
	}
	return n.fields[name]
}

// leaf reports whether nothing looks inside the node's value.
func (n *node) leaf() bool { return n.fields == nil && n.elements == nil && n.group < 0 && !n.gathered }
