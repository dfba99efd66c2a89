// Package ddl reads SQL files without a server, and works out which tables and materialized views they leave behind.
//
// It reads only the outline of each statement, and keeps types and queries as they were written. A full parser would
// refuse any syntax that is newer than itself.
package ddl

import (
	"fmt"
	"slices"

	"millrace/internal/dbname"
)

// Catalog is what the statements applied so far would leave on a server. The zero value is empty.
type Catalog struct {
	// Database is that of the names that have none. USE changes it.
	Database string
	// Tables holds tables and materialized views, in the order in which they were created.
	Tables []*Table
	// Collections holds the keys and values of each named collection.
	Collections map[string]map[string]string
}

// Table is a table or a materialized view.
type Table struct {
	Name dbname.Table
	// Location is the file and line of the statement that created it.
	Location string
	// OnCluster is " ON CLUSTER name", or empty.
	OnCluster  string
	Columns    []Column
	Engine     string
	EngineArgs []Tokens
	Settings   map[string]string
	// Altered is set if a later statement changed it. The other fields do not show that change.
	Altered bool
	// Detached is set if it was detached, and not attached again.
	Detached bool

	// Query is the SELECT of a view, and nil for a table.
	Query Tokens
	// Source is the table whose inserts trigger the view. It is empty for a view that is refreshed on a schedule.
	Source dbname.Table
	// Target is the table after TO. It is empty for a view that stores its own rows.
	Target dbname.Table
}

// Column returns the column of a name, if the table has one.
func (t *Table) Column(name string) (Column, bool) {
	if i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return t.Columns[i], true
	}
	return Column{}, false
}

// Find returns the table or view of a name, or nil.
func (c *Catalog) Find(name dbname.Table) *Table {
	if i := slices.IndexFunc(c.Tables, func(t *Table) bool { return t.Name == name }); i >= 0 {
		return c.Tables[i]
	}
	return nil
}

// ViewsOf returns the materialized views that an insert into a table triggers.
func (c *Catalog) ViewsOf(name dbname.Table) (views []*Table) {
	for _, t := range c.Tables {
		if t.Query != nil && t.Source == name {
			views = append(views, t)
		}
	}
	return views
}

func (c *Catalog) drop(name dbname.Table) {
	c.Tables = slices.DeleteFunc(c.Tables, func(t *Table) bool { return t.Name == name })
}

// consumeName removes a table's name from the start of ts. The result is empty if something else is there,
// such as a parameter.
func (c *Catalog) consumeName(ts *Tokens) dbname.Table {
	first := ts.at(0)
	last := first
	name := dbname.Table{Database: c.Database, Name: first.Text}
	*ts = ts.from(1)
	if ts.consume(".") {
		last = ts.at(0)
		name = dbname.Table{Database: first.Text, Name: last.Text}
		*ts = ts.from(1)
	}
	if !first.isTableName() || !last.isTableName() || ts.at(0).Is("{") {
		return dbname.Table{}
	}
	return name
}

// ParseAssignments reads items such as a = 'b'. Its error names the first item that is something else.
func ParseAssignments(items []Tokens) (values map[string]string, err error) {
	values = map[string]string{}
	for _, item := range items {
		name, rest := item[0], item[1:]
		hasEquals := rest.consume("=")
		sign := ""
		if rest.consume("-") {
			sign = "-"
		}
		values[name.Text] = sign + rest.at(0).Text
		after := rest.from(1)
		if !after.consume("NOT", "OVERRIDABLE") {
			after.consume("OVERRIDABLE")
		}
		isPlain := hasEquals && len(rest) > 0 && len(after) == 0
		if !isPlain && err == nil {
			err = fmt.Errorf("line %d does not give %.60s one plain value; write NAME = VALUE, with a comma before the next",
				name.Line, name.Raw)
		}
	}
	return values, err
}
