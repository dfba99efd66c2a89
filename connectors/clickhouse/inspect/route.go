package inspect

import (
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
	for _, view := range table.Path() {
		if !view.IsView() {
			continue
		}
		if !selectsRowByRow(view.Query) {
			return false
		}
		l.traceExpr(view, view.Query.Clauses("FROM")["FROM"], "", "")
	}
	return s.isRepeatable(l)
}

func selectsRowByRow(query sqltext.Expr) bool {
	_, dependsOnOthers := joinedNames(query)
	sources := 0
	query.Each(func(e sqltext.Expr) {
		for i, t := range e {
			if t.Is("SELECT") {
				sources++
			}
			readsSetTable := t.Is("IN") && e.At(i+1).IsName() && !e.At(i+1).IsCall()
			dependsOnOthers = dependsOnOthers || readsSetTable || t.Is("GROUP", "DISTINCT", "LIMIT", "OVER")
		}
	})
	return !dependsOnOthers && sources == 1
}
