package inspect

import (
	"cmp"
	"regexp"
	"slices"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/sqltext"
)

// withRoute adds to a table's state the route by which n gets its rows. Journals store these digests too.
func withRoute(table dedup.StorageTable, n *catalog.Node) dedup.StorageTable {
	var queries, columns []string
	var keyed []*catalog.Node
	for _, above := range n.Path() {
		if above.IsView() {
			queries = append(queries, above.Query.String())
			continue
		}
		if above == n || above.IsDistributed() {
			keyed = append(keyed, above)
		}
		columns = append(columns, above.ColumnsDigest)
	}
	keys := traceKeysOf(keyed)
	table.Views = n.Route().Views
	table.Queries = dedup.Digest(queries...)
	table.Keys = dedup.Digest(slices.Concat(keys.inputs, keys.viewInputs)...)
	table.Columns = dedup.Digest(columns...)
	table.KeyFromJoin = keys.keyFromJoin
	return table
}

// IsRepeatable reports whether a column of a table gets the same values each time that a block is sent.
func (s TableState) IsRepeatable(table *catalog.Node, column string) bool {
	l := newLineage()
	l.traceColumn(table, column)
	return s.isRepeatable(l)
}

func (s TableState) isRepeatable(l *lineage) bool {
	for name := range l.batchTimeColumns {
		if !s.preflight.lineage.batchTimeColumns[name] {
			return false
		}
	}
	return len(l.problems) == 0 && l.keyFromJoin == ""
}

// GetsSameRows reports whether the views before a table are sure to select the same rows each time that a block is
// sent, apart from the columns that are not repeatable. It is false for views that group rows or read other tables.
func (s TableState) GetsSameRows(table *catalog.Node) bool {
	l := newLineage()
	for _, view := range viewsBefore(table) {
		if ReadsOtherTables(view.Query) || hasKeyword(view.Query, "GROUP", "DISTINCT", "LIMIT", "OVER") {
			return false
		}
		l.traceExpr(view, view.Query.Clauses("FROM")["FROM"], "", "")
	}
	return s.isRepeatable(l)
}

// ViewsDependOnlyOnBlock reports whether the views before a table read nothing but a block's repeatable columns.
func (s TableState) ViewsDependOnlyOnBlock(table *catalog.Node) bool {
	l := newLineage()
	for _, view := range viewsBefore(table) {
		if ReadsOtherTables(view.Query) {
			return false
		}
		l.traceExpr(view, view.Query, "", "")
	}
	return s.isRepeatable(l)
}

// OnOneShard returns the routes as they are, unless a table is sharded at random. A block then goes to one shard only,
// so the routes on other shards than that of the first are left out.
func (s TableState) OnOneShard(routes []dedup.Route) []dedup.Route {
	if s.Dedup.Shards == "" || !slices.ContainsFunc(s.Graph.Nodes, (*catalog.Node).IsShardedAtRandom) {
		return routes
	}
	shards := map[dedup.Route]int64{}
	for _, n := range s.Graph.StorageNodes() {
		shards[n.Route()] = n.Shard
	}
	var chosen int64
	return slices.DeleteFunc(routes, func(r dedup.Route) bool {
		chosen = cmp.Or(chosen, shards[r])
		return shards[r] != 0 && shards[r] != chosen
	})
}

func viewsBefore(table *catalog.Node) []*catalog.Node {
	return slices.DeleteFunc(table.Path(), func(n *catalog.Node) bool { return !n.IsView() })
}

func hasKeyword(query sqltext.Expr, keywords ...string) (found bool) {
	query.Each(func(e sqltext.Expr) {
		found = found || slices.ContainsFunc(e, func(t sqltext.Term) bool { return t.Is(keywords...) })
	})
	return found
}

// ReadsOtherTables reports whether a view's query may read anything but its source. Any subquery counts.
func ReadsOtherTables(query sqltext.Expr) bool {
	_, found := joinedNames(query)
	selects := 0
	query.Each(func(e sqltext.Expr) {
		for i, t := range e {
			if t.Is("SELECT") {
				selects++
			}
			// The server writes IN with a table as "IN (db.name)".
			set := e.At(i + 1)
			if set.Kind == sqltext.Group {
				set = set.Inside.At(0)
			}
			isSetFunction := t.IsCall() && setFunction.MatchString(t.Text)
			found = found || isSetFunction || (t.Is("IN") && set.IsName() && !set.IsCall())
		}
	})
	return found || selects > 1
}

// setFunction matches the function forms of IN.
var setFunction = regexp.MustCompile(`^(in|(global)?([nN]ot)?([nN]ull)?In)$`)
