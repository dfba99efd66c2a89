package mapping

import (
	"maps"
	"slices"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format/debezium"
	"millrace/connectors/transform"
)

// plan says where each column of one table gets its value. It never changes.
type plan struct {
	table  *column.Table
	schema *column.Schema
	// row is the tree of the places in a row that feed columns.
	row *node
	// lookups are the columns whose values are found by their sources, because they are at no single place in the
	// row: they come from another part of the record, or from every element of an array.
	lookups []lookupColumn
	// storesWholeRow is set when a column takes the whole message or row, so that no field is lost.
	storesWholeRow bool
	// missingColumns names the columns that have a column.NAME.from but are not in the table.
	missingColumns []string
	// problem, unless nil, is a setup fault that keeps every record out of the table.
	problem error
	// protobuf is set for that format, in which more column names lead to a field.
	protobuf *protobufPlan
	// dotted are the columns whose names may lead through a branch of an Avro union.
	dotted []namedColumn
	// delimited is set for CSV and TSV.
	delimited bool
}

type lookupColumn struct {
	column int
	source transform.Source
}

type namedColumn struct {
	name   string
	column int
}

func (m *Mapper) compile(t *column.Table) *plan {
	p := &plan{table: t, schema: m.compileSchema(t), row: newNode(""), delimited: m.format.Delimited}
	if m.joined != nil {
		p.problem = m.checkJoinedTable(p)
		return p
	}
	// byName are the columns that are fed by the field of their own name.
	var byName []int
	for i, def := range t.Columns {
		if src, ok := m.sources.Of(def.Name); ok {
			p.addSource(i, src)
		} else {
			byName = append(byName, i)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.sources.From)) {
		inTable := slices.ContainsFunc(t.Columns, func(d column.Def) bool { return d.Name == name })
		if !inTable && !slices.Contains(t.Derived, name) {
			p.missingColumns = append(p.missingColumns, name)
		}
	}
	if m.rowIsWholeMessage() {
		p.addWholeMessage(byName)
	} else {
		p.addByName(byName)
	}
	if m.format.ProtobufNames {
		p.addProtobuf(byName, m.transforms.Edits())
	}
	if m.format.UnionBranches {
		p.addDotted(byName)
	}
	if m.debezium && !m.handlesDeletes(p) {
		p.problem = fault.KeySetupf("envelope", "no column of %s takes %s, so deletes would be stored as live rows; "+
			"add %[2]s UInt8, set column.NAME.from=$.%[2]s, or drop deletes with filter=!%[2]s", t.Name, debezium.Deleted)
	}
	return p
}

// handlesDeletes reports whether a column or the filter reads the flag that marks Debezium's deletes.
func (m *Mapper) handlesDeletes(p *plan) bool {
	return p.storesWholeRow || p.row.lowerFields[debezium.Deleted] != nil || m.transforms.FilterReads(debezium.Deleted)
}

func (m *Mapper) compileSchema(t *column.Table) *column.Schema {
	sources := map[string]column.Source{}
	for _, def := range t.Columns {
		_, hasSource := m.sources.Of(def.Name)
		sources[def.Name] = column.Source{
			Layout:    m.layouts[def.Name],
			Overflow:  column.Overflow(m.options.Overflow[def.Name]),
			Debezium:  m.debezium,
			OwnSource: hasSource,
			Hidden:    m.hiddenMembers(def.Name),
		}
	}
	return column.Compile(t, sources)
}

// hiddenMembers returns the names that a drop or a mask may be meant to find within a column. The column refuses
// a value that gives such a member by position, since the edit could not find it there.
func (m *Mapper) hiddenMembers(column string) (names []string) {
	_, hasSource := m.sources.From[column]
	for _, e := range m.transforms.Edits() {
		if !e.Hides() {
			continue
		}
		for _, path := range e.Paths() {
			_, startsAtColumn := cutField(column, path[0].Name)
			if len(path) > 1 && (startsAtColumn || hasSource) {
				names = append(names, path[len(path)-1].Name)
			}
		}
	}
	return names
}

// addSource feeds a column from a source.
func (p *plan) addSource(column int, src transform.Source) {
	if src.Part == transform.RowPath {
		p.row.at(src.Path).addColumn(column)
		p.storesWholeRow = p.storesWholeRow || len(src.Path) == 0
		return
	}
	p.lookups = append(p.lookups, lookupColumn{column: column, source: src})
	p.storesWholeRow = p.storesWholeRow || src.Part == transform.WholeValue
	if src.Part == transform.EachPath {
		p.row.at(src.Path.BeforeEveryElement()).readByLookup = true
	}
}

// addByName feeds each column from the field of its name. A column a.b also takes the field b of the object a.
func (p *plan) addByName(columns []int) {
	for _, i := range columns {
		name := p.table.Columns[i].Name
		p.row.field(name).addColumn(i)
		if strings.Contains(name, ".") {
			n := p.row
			for field := range strings.SplitSeq(name, ".") {
				n = n.field(field)
			}
			n.addColumn(i)
		}
	}
	for i, name := range p.schema.Groups() {
		p.row.field(name).group = i
	}
}

// addWholeMessage gives the message to the one String column. If there are several, those with a DEFAULT do not count.
func (p *plan) addWholeMessage(columns []int) {
	if p.storesWholeRow {
		return
	}
	columns = slices.DeleteFunc(columns, func(i int) bool { return !p.schema.IsString(i) })
	if len(columns) > 1 {
		columns = slices.DeleteFunc(columns, func(i int) bool { return p.table.Columns[i].Default != column.DefaultZero })
	}
	if len(columns) != 1 {
		p.problem = fault.KeySetupf("format", "raw needs exactly one String column in %s to take the message; "+
			"name one with column.NAME.from=value", p.table.Name)
		return
	}
	p.row.addColumn(columns[0])
	p.storesWholeRow = true
}
