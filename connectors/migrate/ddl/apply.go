package ddl

import (
	"errors"
	"slices"
)

// ErrNotUnderstood is the error for a statement that may affect the tables, but cannot be read.
var ErrNotUnderstood = errors.New("it is not understood; correct it, " +
	"or give the output of SHOW CREATE for the tables and views as they are now")

// These errors say why a statement was skipped. The catalog is still right after them.
var (
	ErrUnrelated    = errors.New("it defines no table or materialized view")
	ErrUnknownTable = errors.New("no earlier statement creates what it names")
	ErrViewExists   = errors.New("an earlier statement creates a view of that name")
)

var errNoName = errors.New("a table's name is missing, or is a parameter; write it out")

// Apply changes the catalog as one statement would change a server, or says why it does not.
// location is the statement's file and line.
func (c *Catalog) Apply(ts Tokens, location string) error {
	switch {
	case ts.UnrelatedKind() != "":
		return ErrUnrelated
	case ts.consume("USE"):
		ts.consume("DATABASE")
		if len(ts) != 1 || !ts[0].isTableName() {
			return ErrNotUnderstood
		}
		c.Database = ts[0].Text
	case ts.consume("DROP", "DATABASE"):
		ts.consume("IF", "EXISTS")
		c.Tables = slices.DeleteFunc(c.Tables, func(t *Table) bool { return t.Name.Database == ts.at(0).Text })
	case ts.consume("DROP", "TABLE"), ts.consume("DROP", "VIEW"):
		return c.changeEach(ts.split(), func(t *Table, _ Tokens) { c.drop(t.Name) })
	case ts.consume("DETACH", "TABLE"), ts.consume("DETACH", "VIEW"):
		return c.changeEach(ts.split(), func(t *Table, _ Tokens) { t.Detached = true })
	case ts.consume("ALTER", "TABLE"):
		return c.changeEach([]Tokens{ts}, func(t *Table, _ Tokens) { t.Altered = true })
	case ts.consume("RENAME", "TABLE"):
		return c.changeEach(ts.split(), c.rename)
	case ts.consume("CREATE", "NAMED", "COLLECTION"):
		return c.createCollection(ts)
	case ts.consume("DROP", "NAMED", "COLLECTION"):
		ts.consume("IF", "EXISTS")
		delete(c.Collections, ts.at(0).Text)
	case ts.consume("CREATE", "OR", "REPLACE"), ts.consume("REPLACE"):
		return c.create(ts, true, location)
	case ts.consume("CREATE"), ts.consume("ATTACH"):
		return c.create(ts, false, location)
	default:
		return ErrNotUnderstood
	}
	return nil
}

// changeEach calls change for the table whose name starts each item, with the tokens that follow the name.
func (c *Catalog) changeEach(items []Tokens, change func(t *Table, rest Tokens)) (err error) {
	if len(items) == 0 {
		return errNoName
	}
	ifExists := items[0].consume("IF", "EXISTS")
	for _, item := range items {
		name := c.consumeName(&item)
		if name.Name == "" {
			return errNoName
		}
		if t := c.Find(name); t != nil {
			change(t, item)
		} else if !ifExists {
			err = ErrUnknownTable
		}
	}
	return err
}

func (c *Catalog) rename(t *Table, rest Tokens) {
	if !rest.consume("TO") {
		return
	}
	t.Name = c.consumeName(&rest)
	if t.Engine != "Kafka" {
		t.Altered = true
	}
}

// createCollection reads what follows CREATE NAMED COLLECTION.
func (c *Catalog) createCollection(ts Tokens) error {
	ts.consume("IF", "NOT", "EXISTS")
	values, err := ParseAssignments(ts.from(ts.index("AS") + 1).split())
	if c.Collections == nil {
		c.Collections = map[string]map[string]string{}
	}
	c.Collections[ts.at(0).Text] = values
	return err
}
