package clickhouse

import (
	"regexp"
	"slices"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/internal/dbname"
)

// definition is a parsed CREATE statement. Reading all from that one text, and nothing from
// system.columns, means that an ALTER or another replica can never give us half of each version.
type definition struct {
	text    string
	columns []columnDef
	byName  map[string]int
	checks  []check
	hazards hazards

	engineArgs   []sqltext.Expr
	partitionKey sqltext.Expr
	sortingKey   sqltext.Expr
	ttl          sqltext.Expr
	settings     map[string]string

	// Of a materialized view.
	to          *dbname.Table
	query       sqltext.Expr
	refreshable bool
}

type columnDef struct {
	name, typ string
	// kind is DEFAULT, EPHEMERAL, MATERIALIZED, ALIAS or empty.
	kind  string
	value sqltext.Expr
	ttl   sqltext.Expr
}

func (c columnDef) derived() bool { return c.kind == "MATERIALIZED" || c.kind == "ALIAS" }

func (c columnDef) declared() string { return sqltext.Identifier(c.name) + " " + c.typ }

func (c columnDef) String() string { return c.declared() + " " + c.kind + " " + c.value.String() }

type check struct {
	name      string
	condition sqltext.Expr
}

func (d *definition) column(name string) (columnDef, bool) {
	if i, ok := d.byName[name]; ok {
		return d.columns[i], true
	}
	return columnDef{}, false
}

func parseDefinition(sql string) *definition {
	d := &definition{text: sql, byName: map[string]int{}, settings: map[string]string{}}
	e := sqltext.Parse(sql)
	isView := e.At(1).Is("MATERIALIZED")
	// Start after "db.name", either part of which could read like a keyword.
	e = e[min(len(e), slices.IndexFunc(e, func(t sqltext.Term) bool { return t.Is(".") })+2):]
	d.refreshable = e.At(0).Is("REFRESH")
	if e.At(0).Is("TO") && e.At(2).Is(".") {
		d.to = &dbname.Table{Database: e.At(1).Text, Name: e.At(3).Text}
	}
	var elements []sqltext.Expr
	if list := slices.IndexFunc(e, func(t sqltext.Term) bool { return t.Kind == sqltext.TermGroup }); list >= 0 {
		elements = e[list].Inside.Split()
		for _, item := range elements {
			d.addElement(item)
		}
		e = e[list+1:]
	}
	if as := slices.IndexFunc(e, func(t sqltext.Term) bool { return t.Is("AS") }); isView && as >= 0 {
		e, d.query = e[:as], e[as+1:]
	}
	if n := len(d.query); d.query.At(n-2).Is("COMMENT") && d.query.At(n-1).Kind == sqltext.TermString {
		d.query = d.query[:n-2]
	}

	clauses := e.Clauses("ENGINE", "PARTITION", "PRIMARY", "ORDER", "UNIQUE", "SAMPLE", "TTL", "SETTINGS", "COMMENT")
	d.engineArgs, d.ttl = clauses["ENGINE"].At(2).Inside.Split(), clauses["TTL"]
	if by := clauses["PARTITION"]; len(by) > 1 && by[1:].String() != "tuple()" {
		d.partitionKey = by[1:]
	}
	if by := clauses["ORDER"]; len(by) > 1 {
		d.sortingKey = by[1:]
	}
	for _, setting := range clauses["SETTINGS"].Split() {
		d.settings[setting.At(0).Text] = setting.At(2).Text
	}
	d.findHazards(elements, clauses)
	return d
}

// typeOption matches what a statement spells with spaces, and a block's header must spell without.
var typeOption = regexp.MustCompile(`\b(max_dynamic_paths|max_dynamic_types|max_types) = `)

// addElement takes one item of the column list, in which the server quotes every column's name.
func (d *definition) addElement(e sqltext.Expr) {
	if e.At(0).Is("CONSTRAINT") && e.At(2).Is("CHECK") {
		d.checks = append(d.checks, check{name: e[1].Text, condition: e[3:]})
	}
	if e.At(0).Kind != sqltext.TermQuotedName {
		return
	}
	kinds := []string{"DEFAULT", "EPHEMERAL", "MATERIALIZED", "ALIAS"}
	clauses := e[1:].Clauses(append(kinds, "COMMENT", "CODEC", "STATISTICS", "TTL", "COLLATE", "SETTINGS")...)
	c := columnDef{name: e[0].Text, typ: typeOption.ReplaceAllString(clauses[""].String(), "$1="), ttl: clauses["TTL"]}
	for _, kind := range kinds {
		if value, ok := clauses[kind]; ok {
			c.kind, c.value = kind, value
		}
	}
	d.byName[c.name] = len(d.columns)
	d.columns = append(d.columns, c)
}
