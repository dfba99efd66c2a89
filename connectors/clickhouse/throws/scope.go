package throws

import (
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
)

// maxExpandedBytes ends an expansion, whose size can double with each alias.
const maxExpandedBytes = 256 << 10

// Scope gives the expressions that names stand for, such as a query's aliases or a table's computed columns.
type Scope map[string]sqltext.Expr

// AddAliases adds each "expression AS name" of a list, at any depth outside subqueries.
func (s Scope) AddAliases(list sqltext.Expr) {
	if isSubquery(list) {
		return
	}
	for _, e := range list.Split() {
		if value, alias := cutAlias(e); alias != "" {
			s[alias] = value
		}
		for _, t := range e {
			s.AddAliases(t.Inside)
		}
	}
}

func cutAlias(e sqltext.Expr) (value sqltext.Expr, alias string) {
	if n := len(e); n > 2 && e[n-2].Is("AS") && e[n-1].IsName() {
		return e[:n-2], e[n-1].Text
	}
	return e, ""
}

// Expand replaces the scope's names in a list of expressions, and drops their aliases. Within its own expression, as in
// toInt64(n) AS n, a name stands for the column. It returns false if the result would be too long.
func (s Scope) Expand(list sqltext.Expr) (sqltext.Expr, bool) {
	x := expansion{scope: s}
	x.writeList(list, nil)
	if x.sql.Len() > maxExpandedBytes {
		return nil, false
	}
	return sqltext.Parse(x.sql.String()), true
}

type expansion struct {
	scope Scope
	sql   strings.Builder
}

// writeList expands all names but those that are kept.
func (x *expansion) writeList(list sqltext.Expr, kept []string) {
	if isSubquery(list) {
		x.sql.WriteString(list.String())
		return
	}
	for i, e := range list.Split() {
		if i > 0 {
			x.sql.WriteString(", ")
		}
		value, alias := cutAlias(e)
		parameters, _, _ := cutLambda(value)
		x.write(value, slices.Concat(kept, parameters.Names(), []string{alias}))
	}
}

func (x *expansion) write(e sqltext.Expr, kept []string) {
	for i, t := range e {
		if x.sql.Len() > maxExpandedBytes {
			return
		}
		if i > 0 {
			previous := e[i-1]
			x.sql.WriteString(previous.Source[len(e[i-1:i].String()) : len(previous.Source)-len(t.Source)])
		}
		value, inScope := x.scope[t.Text]
		isColumn := t.IsName() && !t.IsCall() && !e.At(i-1).Is(".")
		isTable := e.At(i+1).Is(".") && e.At(i+2).IsName()
		switch {
		case t.Kind == sqltext.Group:
			x.sql.WriteString(t.Text)
			x.writeList(t.Inside, kept)
			x.sql.WriteString(map[string]string{"(": ")", "[": "]"}[t.Text])
		case inScope && isColumn && !isTable && !slices.Contains(kept, t.Text):
			x.sql.WriteString("(")
			x.write(value, slices.Concat(kept, []string{t.Text}))
			x.sql.WriteString(")")
		default:
			x.sql.WriteString(e[i : i+1].String())
		}
	}
}
