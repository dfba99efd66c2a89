// Package schema parses the CREATE statement of a table or view, as the server formats it. It does no I/O.
package schema

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/internal/dbname"
)

// Definition is a parsed CREATE statement. Everything is read from that one text, and nothing from system.columns.
// That way an ALTER, or a load balancer that switches replicas, cannot produce a mix of two versions of a table.
type Definition struct {
	Text        string
	Columns     []Column
	Constraints []Check
	WriteChecks WriteChecks
	// ColumnsDigest changes with any column's name, type, default or TTL, and with the table's TTL.
	ColumnsDigest string

	EngineArgs   []sqltext.Expr
	PartitionKey sqltext.Expr
	SortingKey   sqltext.Expr
	TTL          sqltext.Expr
	Settings     map[string]string

	// To, Query and Refreshable describe a materialized view. To is nil if the view has an inner table.
	To          *dbname.Table
	Query       sqltext.Expr
	Refreshable bool

	columnIndex map[string]int
}

// Check is a condition that each row must meet.
type Check struct {
	Name      string
	Condition sqltext.Expr
}

// Column returns the column with that name.
func (d *Definition) Column(name string) (Column, bool) {
	if i, ok := d.columnIndex[name]; ok {
		return d.Columns[i], true
	}
	return Column{}, false
}

// Parse reads a statement from the column create_table_query of system.tables.
func Parse(sql string) *Definition {
	d := &Definition{Text: sql, Settings: map[string]string{}, columnIndex: map[string]int{}}
	e := sqltext.Parse(sql)
	isView := e.At(1).Is("MATERIALIZED")
	// Skip "database.name", because either part could look like a keyword.
	dot := indexOf(e, ".")
	e = e[min(len(e), dot+2):]
	d.Refreshable = e.At(0).Is("REFRESH")
	if e.At(0).Is("TO") && e.At(2).Is(".") {
		d.To = &dbname.Table{Database: e.At(1).Text, Name: e.At(3).Text}
	}
	var elements []sqltext.Expr
	if list := slices.IndexFunc(e, func(t sqltext.Term) bool { return t.Kind == sqltext.Group }); list >= 0 {
		elements = e[list].Inside.Split()
		e = e[list+1:]
	}
	for _, element := range elements {
		d.addElement(element)
	}
	if as := indexOf(e, "AS"); isView && as >= 0 {
		d.Query = withoutComment(e[as+1:])
		e = e[:as]
	}

	clauses := e.Clauses("ENGINE", "PARTITION", "PRIMARY", "ORDER", "UNIQUE", "SAMPLE", "TTL", "SETTINGS", "COMMENT")
	d.EngineArgs = clauses["ENGINE"].At(2).Inside.Split()
	d.TTL = clauses["TTL"]
	// The first word of these two clauses is BY.
	if by := clauses["PARTITION"]; len(by) > 1 && by[1:].String() != "tuple()" {
		d.PartitionKey = by[1:]
	}
	if by := clauses["ORDER"]; len(by) > 1 {
		d.SortingKey = by[1:]
	}
	for _, setting := range clauses["SETTINGS"].Split() {
		d.Settings[setting.At(0).Text] = setting.At(2).Text
	}
	d.findWriteChecks(elements, clauses)
	texts := []string{d.TTL.String()}
	for _, c := range d.Columns {
		texts = append(texts, c.String(), c.TTL.String())
	}
	d.ColumnsDigest = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", texts)))
	return d
}

func indexOf(e sqltext.Expr, keywordOrSign string) int {
	return slices.IndexFunc(e, func(t sqltext.Term) bool { return t.Is(keywordOrSign) })
}

// withoutComment removes the COMMENT clause that may follow a view's query.
func withoutComment(e sqltext.Expr) sqltext.Expr {
	if n := len(e); e.At(n-2).Is("COMMENT") && e.At(n-1).Kind == sqltext.String {
		return e[:n-2]
	}
	return e
}

// typeOption matches the options of a type that a statement writes with spaces, and a block's header must write
// without.
var typeOption = regexp.MustCompile(`\b(max_dynamic_paths|max_dynamic_types|max_types) = `)

// addElement reads one item of the column list. The server quotes the name of every column there, which
// distinguishes a column from a constraint, an index or a projection.
func (d *Definition) addElement(e sqltext.Expr) {
	if e.At(0).Is("CONSTRAINT") && e.At(2).Is("CHECK") {
		d.Constraints = append(d.Constraints, Check{Name: e[1].Text, Condition: e[3:]})
	}
	if e.At(0).Kind != sqltext.QuotedName {
		return
	}
	clauses := e[1:].Clauses("DEFAULT", "EPHEMERAL", "MATERIALIZED", "ALIAS",
		"COMMENT", "CODEC", "STATISTICS", "TTL", "COLLATE", "SETTINGS")
	c := Column{Name: e[0].Text, Type: typeOption.ReplaceAllString(clauses[""].String(), "$1="), TTL: clauses["TTL"]}
	for _, kind := range []DefaultKind{Default, Ephemeral, Materialized, Alias} {
		if value, ok := clauses[string(kind)]; ok {
			c.Kind = kind
			c.Value = value
		}
	}
	d.columnIndex[c.Name] = len(d.Columns)
	d.Columns = append(d.Columns, c)
}
