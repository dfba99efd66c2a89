package ddl

import (
	"errors"
	"fmt"
	"strings"
)

// tableClauses are the keywords that may follow a table's columns.
var tableClauses = []string{
	"ENGINE", "ORDER", "PARTITION", "PRIMARY", "SAMPLE", "TTL", "SETTINGS", "COMMENT", "AS", "EMPTY", "FROM",
}

// create reads what follows CREATE, ATTACH or REPLACE.
func (c *Catalog) create(ts Tokens, replaces bool, location string) error {
	isView := ts.consume("MATERIALIZED", "VIEW")
	if !isView && !ts.consume("TABLE") {
		return ErrNotUnderstood
	}
	ifNotExists := ts.consume("IF", "NOT", "EXISTS")
	t := &Table{Name: c.consumeName(&ts), Location: location}
	if t.Name.Name == "" {
		return errNoName
	}
	if ts.consume("UUID") {
		ts = ts.from(1)
	}
	if ts.consume("ON", "CLUSTER") {
		t.OnCluster = " ON CLUSTER " + ts.at(0).Raw
		ts = ts.from(1)
	}

	// A statement without a definition is the ATTACH of a table that exists.
	hasDefinition := len(ts) > 0
	old := c.Find(t.Name)
	if old != nil && (!hasDefinition || ifNotExists) {
		old.Detached = false
		if isView && hasDefinition {
			return ErrViewExists
		}
		return nil
	}
	if !hasDefinition {
		return ErrUnknownTable
	}

	read := c.readTable
	if isView {
		read = c.readView
	}
	if err := read(t, ts); err != nil {
		return err
	}
	// Each server of a cluster shows the same view, so a repeated view is an error only if it differs.
	if isView && old != nil && !replaces && (old.Source != t.Source || old.Target != t.Target) {
		return fmt.Errorf("%s creates a view of that name between other tables; "+
			"remove the statement that is not in force, or write each name with its database", old.Location)
	}
	c.drop(t.Name)
	c.Tables = append(c.Tables, t)
	return nil
}

// readTable reads what follows a table's name.
func (c *Catalog) readTable(t *Table, ts Tokens) error {
	if ts.consume("AS") || ts.consume("CLONE", "AS") {
		if original := c.Find(c.consumeName(&ts)); original != nil && !original.Altered {
			t.Columns = original.Columns
			t.Engine = original.Engine
			t.EngineArgs = original.EngineArgs
			t.Settings = original.Settings
		}
		return t.readEngine(ts)
	}
	if ts[0].Is("(") {
		t.Columns = ParseColumns(ts[0].Inside)
		ts = ts[1:]
	}
	if len(ts) > 0 && !ts[0].Is(tableClauses...) {
		return ErrNotUnderstood
	}
	return t.readEngine(ts)
}

// readView reads what follows a materialized view's name.
func (c *Catalog) readView(t *Table, ts Tokens) error {
	as := ts.index("AS")
	head := ts[:as]
	t.Query = ts.from(as + 1)

	to := head.from(head.index("TO"))
	hasTarget := to.consume("TO") && !to.at(0).Is("INNER", "DISK", "VOLUME")
	first := head.at(0)
	startsWithClause := first.Is("(", "TO", "REFRESH", "POPULATE", "DEFINER", "SQL") || first.Is(tableClauses...)
	if hasTarget {
		t.Target = c.consumeName(&to)
		if t.Target.Name == "" {
			return errNoName
		}
	} else if len(head) > 0 && !startsWithClause {
		return ErrNotUnderstood
	}

	if !first.Is("REFRESH") {
		t.Source = c.sourceOf(t.Query)
		if !t.Query.at(0).Is("SELECT", "WITH", "FROM", "(") || t.Source.Name == "" {
			return errors.New("the table that it reads cannot be told; write AS SELECT ... FROM and the table's name")
		}
	}
	return t.readEngine(head)
}

// readEngine reads the ENGINE and SETTINGS among a table's clauses, if it has an ENGINE.
func (t *Table) readEngine(clauses Tokens) (err error) {
	ts := clauses.from(clauses.index("ENGINE"))
	if !ts.consume("ENGINE") {
		return nil
	}
	ts.consume("=")
	t.Engine = ts.at(0).Text
	t.EngineArgs = ts.at(1).Inside.split()
	settings := ts.from(ts.index("SETTINGS") + 1)
	t.Settings, err = ParseAssignments(settings[:settings.index("COMMENT", "AS")].split())
	if !strings.EqualFold(t.Engine, "Kafka") {
		// Of another engine's settings only the deduplication window is used, so the rest may be anything.
		return nil
	}
	t.Engine = "Kafka"
	ts = ts.from(1)
	ts.consume("(")
	if len(ts) > 0 && !ts[0].Is("SETTINGS", "COMMENT") {
		return ErrNotUnderstood
	}
	return err
}
