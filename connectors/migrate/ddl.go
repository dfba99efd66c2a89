package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/internal/dbname"
)

var (
	errNotUnderstood = errors.New("it is not understood; correct it, or give the output of SHOW CREATE for the tables and views as they are now")
	errNoName        = errors.New("a table's name is missing, or is a parameter; write it out")
	// These say why a statement is passed over.
	errBystander    = errors.New("it defines no table or materialized view")
	errUnknownTable = errors.New("no earlier statement creates what it names")
	errViewExists   = errors.New("an earlier statement creates a view of that name")
)

// run takes in one statement, or says why it does not.
func (c *catalog) run(ts tokens, place string) error {
	switch {
	case bystander.MatchString(ts.start()):
		return errBystander
	case ts.eat("USE"):
		if ts.eat("DATABASE"); len(ts) != 1 || !ts[0].isTableName() {
			return errNotUnderstood
		}
		c.database = ts[0].text
	case ts.eat("DROP", "DATABASE"):
		ts.eat("IF", "EXISTS")
		c.tables = slices.DeleteFunc(c.tables, func(t *table) bool { return t.name.Database == ts.at(0).text })
	case ts.eat("DROP", "TABLE"), ts.eat("DROP", "VIEW"):
		return c.change(ts.split(), func(t *table, _ tokens) { c.drop(t.name) })
	case ts.eat("DETACH", "TABLE"), ts.eat("DETACH", "VIEW"):
		return c.change(ts.split(), func(t *table, _ tokens) { t.detached = true })
	case ts.eat("ALTER", "TABLE"):
		return c.change([]tokens{ts}, func(t *table, _ tokens) { t.altered = true })
	case ts.eat("RENAME", "TABLE"):
		return c.change(ts.split(), func(t *table, rest tokens) {
			if rest.eat("TO") {
				t.name, t.altered = c.name(&rest), t.altered || t.engine != "Kafka"
			}
		})
	case ts.eat("CREATE", "NAMED", "COLLECTION"):
		ts.eat("IF", "NOT", "EXISTS")
		values, err := assignments(ts.from(ts.find("AS") + 1).split())
		c.collections[ts.at(0).text] = values
		return err
	case ts.eat("DROP", "NAMED", "COLLECTION"):
		ts.eat("IF", "EXISTS")
		delete(c.collections, ts.at(0).text)
	case ts.eat("CREATE", "OR", "REPLACE"), ts.eat("REPLACE"):
		return c.create(ts, true, place)
	case ts.eat("CREATE"), ts.eat("ATTACH"):
		return c.create(ts, false, place)
	default:
		return errNotUnderstood
	}
	return nil
}

// change applies a statement to the table with which each of its items starts.
func (c *catalog) change(items []tokens, apply func(t *table, rest tokens)) (err error) {
	if len(items) == 0 {
		return errNoName
	}
	optional := items[0].eat("IF", "EXISTS")
	for _, item := range items {
		name := c.name(&item)
		switch t := c.find(name); {
		case name.Name == "":
			return errNoName
		case t != nil:
			apply(t, item)
		case !optional:
			err = errUnknownTable
		}
	}
	return err
}

func (c *catalog) drop(name dbname.Table) {
	c.tables = slices.DeleteFunc(c.tables, func(t *table) bool { return t.name == name })
}

// create reads what follows CREATE, or a word like it.
func (c *catalog) create(ts tokens, replaces bool, place string) error {
	isView := ts.eat("MATERIALIZED", "VIEW")
	if !isView && !ts.eat("TABLE") {
		return errNotUnderstood
	}
	unlessExists := ts.eat("IF", "NOT", "EXISTS")
	t := &table{name: c.name(&ts), place: place}
	if ts.eat("UUID") {
		ts = ts.from(1)
	}
	if ts.eat("ON", "CLUSTER") {
		t.cluster, ts = " ON CLUSTER "+ts.at(0).raw, ts.from(1)
	}
	var err error
	old := c.find(t.name)
	switch {
	case t.name.Name == "":
		return errNoName
	case old != nil && isView && unlessExists && len(ts) > 0:
		old.detached = false
		return errViewExists
	case old != nil && (len(ts) == 0 || unlessExists):
		old.detached = false
		return nil
	case len(ts) == 0:
		return errUnknownTable
	case isView:
		ts, err = c.readView(t, ts)
	case ts.eat("AS"), ts.eat("CLONE", "AS"):
		if like := c.find(c.name(&ts)); like != nil && !like.altered {
			t.columns, t.engine, t.args, t.settings = like.columns, like.engine, like.args, like.settings
		}
	case ts[0].is("("):
		t.columns, ts = parseColumns(ts[0].inside), ts[1:]
		if len(ts) > 0 && !ts[0].is(tableClauses...) {
			return errNotUnderstood
		}
	case !ts[0].is(tableClauses...):
		return errNotUnderstood
	}
	if ts = ts.from(ts.find("ENGINE")); ts.eat("ENGINE") {
		err = cmp.Or(err, t.readEngine(ts))
	}
	if err == nil && isView && old != nil && !replaces && (old.source != t.source || old.sink != t.sink) {
		return fmt.Errorf("%s creates a view of that name between other tables; remove the statement that is not in force, "+
			"or write each name with its database", old.place)
	}
	if err == nil {
		c.drop(t.name)
		c.tables = append(c.tables, t)
	}
	return err
}

// tableClauses may follow a table's columns.
var tableClauses = []string{"ENGINE", "ORDER", "PARTITION", "PRIMARY", "SAMPLE", "TTL", "SETTINGS", "COMMENT", "AS", "EMPTY", "FROM"}

// readView reads what follows a view's name, and returns the part before its query.
func (c *catalog) readView(t *table, ts tokens) (head tokens, err error) {
	as := ts.find("AS")
	head, t.query = ts[:as], ts.from(as+1)
	t.refreshed = head.at(0).is("REFRESH")
	if to := head.from(head.find("TO")); to.eat("TO") && !to.at(0).is("INNER", "DISK", "VOLUME") {
		if t.sink = c.name(&to); t.sink.Name == "" {
			return nil, errNoName
		}
	} else if len(head) > 0 && !head[0].is("(", "TO", "REFRESH", "POPULATE", "DEFINER", "SQL") && !head[0].is(tableClauses...) {
		return nil, errNotUnderstood
	}
	if t.refreshed {
		return head, nil
	}
	if t.source = c.sourceOf(t.query); !t.query.at(0).is("SELECT", "WITH", "FROM", "(") || t.source.Name == "" {
		return nil, errors.New("the table that it reads cannot be told; write AS SELECT ... FROM and the table's name")
	}
	return head, nil
}

// readEngine reads what follows the word ENGINE.
func (t *table) readEngine(ts tokens) (err error) {
	ts.eat("=")
	t.engine, t.args = ts.at(0).text, ts.at(1).inside.split()
	settings := ts.from(ts.find("SETTINGS") + 1)
	t.settings, err = assignments(settings[:settings.find("COMMENT", "AS")].split())
	if !strings.EqualFold(t.engine, "Kafka") {
		return nil // only the window is of interest
	}
	t.engine = "Kafka"
	if ts = ts.from(1); ts.at(0).is("(") {
		ts = ts[1:]
	}
	if len(ts) > 0 && !ts[0].is("SETTINGS", "COMMENT") {
		return errNotUnderstood
	}
	return err
}
