package migrate

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/internal/dbname"
)

// catalog is what some statements leave on a server, in the order in which they made it.
type catalog struct {
	database    string
	tables      []*table
	collections map[string]map[string]string
}

// table is a table or a materialized view.
type table struct {
	name dbname.Table
	// place is the file and line of its statement.
	place string
	// cluster is " ON CLUSTER name", or empty.
	cluster string
	columns []columnDef
	engine  string
	// args are the engine's.
	args     []tokens
	settings map[string]string
	// altered is set when a later statement changed it, in a way that is not followed.
	altered bool
	// detached is set while a DETACH is the last word on it.
	detached bool

	// A view has a query and its source, and a target unless it stores its rows itself.
	query        tokens
	source, sink dbname.Table
	// refreshed is set for a view that runs on a schedule, and has no source.
	refreshed bool
}

type columnDef struct {
	name string
	typ  tokens
	// kind is DEFAULT, EPHEMERAL, MATERIALIZED, ALIAS or empty, and rest is all that follows the type.
	kind string
	rest tokens
}

func tableSQL(n dbname.Table) string { return quoteName(n.Database) + "." + quoteName(n.Name) }

func (c *catalog) find(name dbname.Table) *table {
	if i := slices.IndexFunc(c.tables, func(t *table) bool { return t.name == name }); i >= 0 {
		return c.tables[i]
	}
	return nil
}

func (c *catalog) viewsOf(name dbname.Table) []*table {
	return slices.DeleteFunc(slices.Clone(c.tables), func(t *table) bool { return t.query == nil || t.source != name })
}

func (t *table) column(name string) (columnDef, bool) {
	if i := slices.IndexFunc(t.columns, func(c columnDef) bool { return c.name == name }); i >= 0 {
		return t.columns[i], true
	}
	return columnDef{}, false
}

// name reads a table's name from the start. It is empty if there is none.
func (c *catalog) name(ts *tokens) dbname.Table {
	first, name := ts.at(0), dbname.Table{Database: c.database, Name: ts.at(0).text}
	last := first
	if *ts = ts.from(1); ts.at(0).is(".") {
		last = ts.at(1)
		name, *ts = dbname.Table{Database: first.text, Name: last.text}, ts.from(2)
	}
	if !first.isTableName() || !last.isTableName() || ts.at(0).is("{") {
		return dbname.Table{}
	}
	return name
}

// sourceOf returns the table whose inserts a view sees: the leftmost, in any subquery.
func (c *catalog) sourceOf(query tokens) dbname.Table {
	if query.at(0).is("(") {
		return c.sourceOf(query[0].inside)
	}
	from := query.from(query.fromClause() + 1)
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

// assignments reads items such as a = 'b', and names the first that is something else.
func assignments(items []tokens) (values map[string]string, err error) {
	values = map[string]string{}
	for _, item := range items {
		name, sign := item[0].text, ""
		rest := item[1:]
		assigns := rest.eat("=")
		if rest.eat("-") {
			sign = "-"
		}
		values[name] = sign + rest.at(0).text
		after := rest.from(1)
		if after.eat("NOT", "OVERRIDABLE") || after.eat("OVERRIDABLE") {
			rest = rest[:1+len(after)]
		}
		if (!assigns || len(rest) != 1) && err == nil {
			err = fmt.Errorf("line %d does not give %.60s one plain value; write NAME = VALUE, with a comma before the next", item[0].line, item[0].raw)
		}
	}
	return values, err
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

var (
	compositeType = regexp.MustCompile(`(?i)\b(Array|Map|Tuple|Nested|Point|Ring|(Multi)?(Polygon|LineString))\b`)
	openType      = regexp.MustCompile(`(?i)\b(Null|Nullable|Variant|Dynamic|JSON)\b`)
)

func (c columnDef) isComposite() bool {
	return !c.derived() && compositeType.MatchString(c.typ.String())
}

// hasOwnText reports whether some of the column's values have a text form that is only ClickHouse's, such as ['a'].
func (c columnDef) hasOwnText() bool { return c.isComposite() || openType.MatchString(c.typ.String()) }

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
