package ddl

import (
	"slices"

	"millrace/internal/dbname"
)

// Mentions reports whether a name occurs at any depth.
func (ts Tokens) Mentions(name string) bool {
	return slices.ContainsFunc(ts, func(t Token) bool { return (t.IsName() && t.Text == name) || t.Inside.Mentions(name) })
}

// SelectsAll reports whether a query may select columns without naming them, as * and COLUMNS do.
func (ts Tokens) SelectsAll() bool {
	for i, t := range ts {
		// Anywhere else, a star is a multiplication.
		startsItem := i == 0 || ts[i-1].Is("SELECT", "DISTINCT", "ALL", ",", ".")
		endsItem := ts.at(i+1).Is("FROM", ",", "EXCEPT", "REPLACE", "APPLY")
		if t.Is("*") && (startsItem || endsItem) || t.Is("COLUMNS") || t.Inside.SelectsAll() {
			return true
		}
	}
	return false
}

// fromKeyword returns the index of a query's FROM, or the length if it has none.
// It is not misled by a column named "from", or by IS DISTINCT FROM.
func (ts Tokens) fromKeyword() int {
	for i, t := range ts {
		next := ts.at(i + 1)
		tableFollows := next.Is("(") || next.isTableName() && !next.Is("AS", "FROM")
		if t.Is("FROM") && tableFollows && !ts.at(i-1).Is("AS", ".", "DISTINCT") {
			return i
		}
	}
	return len(ts)
}

// sourceOf returns the table whose inserts trigger a view with this query. That is the leftmost table, also if it is
// inside a subquery or a common table expression.
func (c *Catalog) sourceOf(query Tokens) dbname.Table {
	if query.at(0).Is("(") {
		return c.sourceOf(query[0].Inside)
	}
	from := query.from(query.fromKeyword() + 1)
	if from.at(0).Is("(") {
		return c.sourceOf(from)
	}
	hasDatabase := from.at(1).Is(".")
	for i := range query.index("SELECT") {
		definesSubquery := query.at(i+1).Is("AS") && query.at(i+2).Is("(")
		if definesSubquery && query[i].Text == from.at(0).Text && !hasDatabase {
			return c.sourceOf(query[i+2].Inside)
		}
	}
	return c.consumeName(&from)
}

// CopiedColumns reports whether a view does nothing but copy columns of its source table, perhaps under other names.
// If so, it returns the source column of each column that the view gives.
func (t *Table) CopiedColumns(source *Table) (sources map[string]string, onlyCopies bool) {
	query := t.Query
	if n := len(query); query.at(n - 2).Is("COMMENT") {
		query = query[:n-2]
	}
	from := query.from(query.index("FROM") + 1)
	_, afterTable := from.cutDottedName()
	if !query.at(0).Is("SELECT") || !from.at(0).IsName() || len(afterTable) > 0 {
		return nil, false
	}
	sources = map[string]string{}
	for _, item := range query[1:query.index("FROM")].split() {
		name, rest := item.cutDottedName()
		switch {
		case len(item) == 1 && item[0].Is("*"):
			for _, c := range source.Columns {
				if !c.IsComputed() {
					sources[c.Name] = c.Name
				}
			}
		case item[0].IsName() && len(rest) == 0:
			sources[name] = name
		case item[0].IsName() && len(rest) == 2 && rest[0].Is("AS"):
			sources[rest[1].Text] = name
		default:
			return nil, false
		}
	}
	// In ClickHouse an alias hides the column of the same name, so "a AS b, b AS c" gives c the value of a.
	for _, name := range sources {
		if aliased, ok := sources[name]; ok && aliased != name {
			return nil, false
		}
	}
	return sources, true
}
