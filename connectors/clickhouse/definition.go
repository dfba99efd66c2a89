package clickhouse

import (
	"regexp"
	"slices"

	"millrace/connectors/column"
)

// definition is a parsed CREATE statement. Reading all from that one text, and nothing from
// system.columns, means that an ALTER or another replica can never give us half of each version.
type definition struct {
	text    string
	columns []columnDef
	byName  map[string]int
	checks  []check
	hazards hazards

	engineArgs   []expr
	partitionKey expr
	sortingKey   expr
	ttl          expr
	settings     map[string]string

	// Of a materialized view.
	to          *column.TableName
	query       expr
	refreshable bool
}

type columnDef struct {
	name, typ string
	// kind is DEFAULT, EPHEMERAL, MATERIALIZED, ALIAS or empty.
	kind  string
	value expr
	ttl   expr
}

func (c columnDef) derived() bool { return c.kind == "MATERIALIZED" || c.kind == "ALIAS" }

func (c columnDef) declared() string { return identifier(c.name) + " " + c.typ }

func (c columnDef) String() string { return c.declared() + " " + c.kind + " " + c.value.String() }

type check struct {
	name      string
	condition expr
}

func (d *definition) column(name string) (columnDef, bool) {
	if i, ok := d.byName[name]; ok {
		return d.columns[i], true
	}
	return columnDef{}, false
}

func parseDefinition(sql string) *definition {
	d := &definition{text: sql, byName: map[string]int{}, settings: map[string]string{}}
	e := parse(sql)
	isView := e.at(1).is("MATERIALIZED")
	// Start after "db.name", either part of which could read like a keyword.
	e = e[min(len(e), slices.IndexFunc(e, func(t term) bool { return t.is(".") })+2):]
	d.refreshable = e.at(0).is("REFRESH")
	if e.at(0).is("TO") && e.at(2).is(".") {
		d.to = &column.TableName{Database: e.at(1).text, Name: e.at(3).text}
	}
	var elements []expr
	if list := slices.IndexFunc(e, func(t term) bool { return t.kind == termGroup }); list >= 0 {
		elements = e[list].inside.split()
		for _, item := range elements {
			d.addElement(item)
		}
		e = e[list+1:]
	}
	if as := slices.IndexFunc(e, func(t term) bool { return t.is("AS") }); isView && as >= 0 {
		e, d.query = e[:as], e[as+1:]
	}
	if n := len(d.query); d.query.at(n-2).is("COMMENT") && d.query.at(n-1).kind == termString {
		d.query = d.query[:n-2]
	}

	clauses := e.clauses("ENGINE", "PARTITION", "PRIMARY", "ORDER", "UNIQUE", "SAMPLE", "TTL", "SETTINGS", "COMMENT")
	d.engineArgs, d.ttl = clauses["ENGINE"].at(2).inside.split(), clauses["TTL"]
	if by := clauses["PARTITION"]; len(by) > 1 && by[1:].String() != "tuple()" {
		d.partitionKey = by[1:]
	}
	if by := clauses["ORDER"]; len(by) > 1 {
		d.sortingKey = by[1:]
	}
	for _, setting := range clauses["SETTINGS"].split() {
		d.settings[setting.at(0).text] = setting.at(2).text
	}
	d.findHazards(elements, clauses)
	return d
}

// typeOption matches what a statement spells with spaces, and a block's header must spell without.
var typeOption = regexp.MustCompile(`\b(max_dynamic_paths|max_dynamic_types|max_types) = `)

// addElement takes one item of the column list, in which the server quotes every column's name.
func (d *definition) addElement(e expr) {
	if e.at(0).is("CONSTRAINT") && e.at(2).is("CHECK") {
		d.checks = append(d.checks, check{name: e[1].text, condition: e[3:]})
	}
	if e.at(0).kind != termQuotedName {
		return
	}
	kinds := []string{"DEFAULT", "EPHEMERAL", "MATERIALIZED", "ALIAS"}
	clauses := e[1:].clauses(append(kinds, "COMMENT", "CODEC", "STATISTICS", "TTL", "COLLATE", "SETTINGS")...)
	c := columnDef{name: e[0].text, typ: typeOption.ReplaceAllString(clauses[""].String(), "$1="), ttl: clauses["TTL"]}
	for _, kind := range kinds {
		if value, ok := clauses[kind]; ok {
			c.kind, c.value = kind, value
		}
	}
	d.byName[c.name] = len(d.columns)
	d.columns = append(d.columns, c)
}
