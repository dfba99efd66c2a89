package migrate

import (
	"cmp"
	"slices"
	"strings"

	"millrace/connectors/column"
)

// catalog is what some statements leave on a server, in the order in which they made it.
type catalog struct {
	database    string
	tables      []*table
	collections map[string]map[string]string
}

// table is a table or a materialized view.
type table struct {
	name column.TableName
	file string
	// cluster is " ON CLUSTER name", or empty.
	cluster string
	columns []columnDef
	engine  string
	// args are the engine's.
	args     []tokens
	settings map[string]string
	// altered is set when a later statement changed it, in a way that is not followed.
	altered bool

	// A view has a query and its source, and a target unless it stores its rows itself.
	query        tokens
	source, sink column.TableName
}

type columnDef struct {
	name string
	typ  tokens
	// kind is DEFAULT, EPHEMERAL, MATERIALIZED, ALIAS or empty, and rest is all that follows the type.
	kind string
	rest tokens
}

func tableSQL(n column.TableName) string { return quoteName(n.Database) + "." + quoteName(n.Name) }

func (c *catalog) find(name column.TableName) *table {
	if i := slices.IndexFunc(c.tables, func(t *table) bool { return t.name == name }); i >= 0 {
		return c.tables[i]
	}
	return nil
}

func (c *catalog) viewsOf(name column.TableName) []*table {
	return slices.DeleteFunc(slices.Clone(c.tables), func(t *table) bool { return t.query == nil || t.source != name })
}

func (t *table) column(name string) (columnDef, bool) {
	if i := slices.IndexFunc(t.columns, func(c columnDef) bool { return c.name == name }); i >= 0 {
		return t.columns[i], true
	}
	return columnDef{}, false
}

// name reads a table's name from the start.
func (c *catalog) name(ts *tokens) column.TableName {
	name := column.TableName{Database: c.database, Name: ts.at(0).text}
	if *ts = ts.from(1); ts.at(0).is(".") {
		name, *ts = column.TableName{Database: name.Name, Name: ts.at(1).text}, ts.from(2)
	}
	return name
}

// run takes in one statement, and passes over those that make no table.
func (c *catalog) run(ts tokens, file string) {
	switch {
	case ts.eat("USE"):
		c.database = ts.at(0).text
	case ts.eat("DROP", "TABLE"), ts.eat("DROP", "VIEW"):
		ts.eat("IF", "EXISTS")
		c.drop(c.name(&ts))
	case ts.eat("ALTER", "TABLE"):
		if t := c.find(c.name(&ts)); t != nil {
			t.altered = true
		}
	case ts.eat("RENAME", "TABLE"):
		for _, pair := range ts.split() {
			if t := c.find(c.name(&pair)); t != nil && pair.eat("TO") {
				t.name, t.altered = c.name(&pair), t.engine != "Kafka"
			}
		}
	case ts.eat("CREATE", "NAMED", "COLLECTION"):
		ts.eat("IF", "NOT", "EXISTS")
		c.collections[ts.at(0).text] = assignments(ts.from(ts.find("AS") + 1).split())
	case ts.eat("CREATE"), ts.eat("ATTACH"):
		ts.eat("OR", "REPLACE")
		if isView := ts.eat("MATERIALIZED", "VIEW"); isView || ts.eat("TABLE") {
			c.create(ts, isView, file)
		}
	}
}

func (c *catalog) drop(name column.TableName) {
	c.tables = slices.DeleteFunc(c.tables, func(t *table) bool { return t.name == name })
}

func (c *catalog) create(ts tokens, isView bool, file string) {
	unlessExists := ts.eat("IF", "NOT", "EXISTS")
	t := &table{name: c.name(&ts), file: file}
	if ts.eat("UUID") {
		ts = ts.from(1)
	}
	if ts.eat("ON", "CLUSTER") {
		t.cluster, ts = " ON CLUSTER "+ts.at(0).raw, ts.from(1)
	}
	switch {
	case len(ts) == 0, unlessExists && c.find(t.name) != nil:
		return
	case isView:
		if ts.eat("TO") && !ts.eat("INNER", "UUID") {
			t.sink = c.name(&ts)
		}
		as := ts.find("AS")
		ts, t.query = ts[:as], ts.from(as+1)
		t.source = c.sourceOf(t.query)
	case ts.eat("AS"):
		if like := c.find(c.name(&ts)); like != nil && !like.altered {
			t.columns, t.engine = like.columns, like.engine
		}
	case ts[0].is("("):
		t.columns, ts = parseColumns(ts[0].inside), ts[1:]
	}
	if ts = ts.from(ts.find("ENGINE")); ts.eat("ENGINE") {
		ts.eat("=")
		t.engine, t.args = ts.at(0).text, ts.at(1).inside.split()
		settings := ts.from(ts.find("SETTINGS") + 1)
		t.settings = assignments(settings[:settings.find("COMMENT", "AS")].split())
	}
	c.drop(t.name)
	c.tables = append(c.tables, t)
}

// sourceOf returns the table whose inserts a view sees: the leftmost, in any subquery.
func (c *catalog) sourceOf(query tokens) column.TableName {
	if query.at(0).is("(") {
		return c.sourceOf(query[0].inside)
	}
	from := query.from(query.find("FROM") + 1)
	if from.at(0).is("(") {
		return c.sourceOf(from)
	}
	for i := range query.find("SELECT") {
		if query[i].text == from.at(0).text && query.at(i+1).is("AS") && query.at(i+2).is("(") && !from.at(1).is(".") {
			return c.sourceOf(query[i+2].inside)
		}
	}
	return c.name(&from)
}

func assignments(items []tokens) map[string]string {
	values := map[string]string{}
	for _, item := range items {
		if item.at(1).is("=") {
			values[item[0].text] = item.at(2).text
			if item.at(2).is("-") {
				values[item[0].text] += item.at(3).text
			}
		}
	}
	return values
}

var columnKinds = []string{"DEFAULT", "EPHEMERAL", "MATERIALIZED", "ALIAS"}

func parseColumns(list tokens) (columns []columnDef) {
	for _, item := range list.split() {
		isIndex := item[0].is("INDEX") && item.from(2).find("TYPE") < len(item.from(2))
		if isIndex || item[0].is("CONSTRAINT", "PROJECTION") && len(item) > 2 || item.eat("PRIMARY", "KEY") {
			continue
		}
		name, rest := item.dotted()
		end := rest.find(append([]string{"COMMENT", "CODEC", "STATISTICS", "TTL", "SETTINGS", "PRIMARY"}, columnKinds...)...)
		kind := strings.ToUpper(rest.at(rest.find(columnKinds...)).raw)
		columns = append(columns, columnDef{name: name, typ: rest[:end], kind: kind, rest: rest[end:]})
	}
	return columns
}

func (c columnDef) String() string {
	return strings.TrimSpace(quoteName(c.name) + " " + strings.TrimSpace(c.typ.String()+" "+c.rest.String()))
}

func (c columnDef) derived() bool { return c.kind == "MATERIALIZED" || c.kind == "ALIAS" }

// holds reports whether the column stores what one of another type would, and nothing else.
func (c columnDef) holds(other columnDef) bool {
	bare := func(typ tokens) string {
		if typ.at(0).is("LowCardinality") {
			typ = typ.at(1).inside
		}
		return strings.ReplaceAll(typ.String(), " ", "")
	}
	return cmp.Or(c.kind, other.kind) == "" && bare(c.typ) == bare(other.typ)
}
