package inspect

import (
	"slices"
	"strings"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/sqltext"
)

// mayComeFromJoin reports whether a name in a view's query may stand for a value from another table than the view's
// source: a table that it joins, or reads in a subquery.
func mayComeFromJoin(view *catalog.Node, name string) bool {
	expressions := aliasedAs(view.Query, name)
	if slices.ContainsFunc(expressions, hasTableSubquery) {
		return true
	}
	joined, hasJoin := joinedNames(view.Query)
	if !hasJoin {
		return false
	}
	selectList := view.Query.Clauses("FROM")[""]
	if readsQualified(selectList, joined, name) {
		return true
	}
	// An unqualified column that is neither an alias nor in the source can only be from a joined table.
	_, isOutput := view.Column(name)
	return len(expressions) == 0 && !view.Parent.CanRead(name) && (isOutput || readsColumn(selectList, name))
}

// readsQualified reports whether the SQL has table.name, for one of the tables.
func readsQualified(sql sqltext.Expr, tables []string, name string) (found bool) {
	sql.Each(func(e sqltext.Expr) {
		for i, t := range e {
			isTable := t.IsName() && slices.Contains(tables, t.Text)
			found = found || (isTable && e.At(i+1).Is(".") && e.At(i+2).Text == name)
		}
	})
	return found
}

// readsColumn reports whether the SQL uses the name for a column, not for a keyword, a table or a lambda's parameter.
func readsColumn(sql sqltext.Expr, name string) (found bool) {
	sql.Each(func(e sqltext.Expr) {
		for i, t := range e {
			isUpperCase := t.Kind == sqltext.Word && t.Text == strings.ToUpper(t.Text)
			isKeyword := isUpperCase || t.Is("true", "false")
			if t.IsName() && t.Text == name && !isKeyword && !e.At(i+1).Is(".", "-") {
				found = true
			}
		}
	})
	return found
}

// hasTableSubquery reports whether an expression has a subquery that reads a table.
func hasTableSubquery(sql sqltext.Expr) (found bool) {
	isFrom := func(t sqltext.Term) bool { return t.Is("FROM") }
	sql.Each(func(e sqltext.Expr) {
		if e.At(0).Is("SELECT", "WITH") && slices.ContainsFunc(e, isFrom) {
			found = true
		}
	})
	return found
}

// joinedNames returns the names and aliases of the tables that a query joins. A joined subquery may have none.
func joinedNames(sql sqltext.Expr) (names []string, hasJoin bool) {
	sql.Each(func(e sqltext.Expr) {
		for i, t := range e {
			var joined sqltext.Expr
			if t.Is("JOIN") && !e.At(i-1).Is("ARRAY") {
				joined = e[i+1:].Clauses("ON", "USING", "WHERE", "JOIN", "GROUP")[""]
			} else if t.Is("FROM") && e.At(0).Is("SELECT", "WITH") {
				// A comma between tables is a join too.
				tables := e[i+1:].Clauses("ARRAY", "JOIN", "WHERE", "GROUP", "WINDOW", "ORDER", "LIMIT", "SETTINGS")[""].Split()
				joined = slices.Concat(tables[min(1, len(tables)):]...)
			}
			hasJoin = hasJoin || len(joined) > 0
			for _, word := range joined {
				if word.IsName() {
					names = append(names, word.Text)
				}
			}
		}
	})
	return names, hasJoin
}

// aliasedAs returns each expression that a query follows with "AS name".
func aliasedAs(sql sqltext.Expr, name string) []sqltext.Expr {
	var found []sqltext.Expr
	sql.Each(func(e sqltext.Expr) {
		start := 0
		for i, t := range e {
			if t.Is(",", "SELECT", "WITH", "FROM", "JOIN", "WHERE", "BY") {
				start = i + 1
			} else if t.Is("AS") && e.At(i+1).IsName() && e[i+1].Text == name {
				found = append(found, e[start:i])
			}
		}
	})
	return found
}
