package inspect

import (
	"slices"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/fault"
)

// lineage traces the partition and sharding keys back to the columns that Millrace sends. A token is remembered for
// each partition of each shard, so a resent row must land in the same partition and shard as before.
type lineage struct {
	// batchTimeColumns are the root's columns that get the batch's time in place of a default that reads the clock.
	batchTimeColumns map[string]bool
	// inputs are the definitions that the keys depend on. If one changes, rows may land elsewhere.
	inputs []string
	// viewInputs are the views' expressions that the keys depend on.
	viewInputs []string
	problems   []error
	// keyFromJoin describes a key that may depend on a table which a view joins, if there is one.
	keyFromJoin string

	visited map[nodeColumn]bool
	// currentKey describes the key that is being traced, for messages.
	currentKey string
}

type nodeColumn struct {
	node *catalog.Node
	name string
}

func newLineage() *lineage {
	return &lineage{batchTimeColumns: map[string]bool{}, visited: map[nodeColumn]bool{}}
}

func traceKeys(g *catalog.Graph) *lineage { return traceKeysOf(g.Nodes) }

func traceKeysOf(nodes []*catalog.Node) *lineage {
	l := newLineage()
	for _, n := range nodes {
		if n.StoresRows() {
			l.traceKey(n, "partition key", n.PartitionKey)
		} else if len(n.Shards) > 1 && !n.IsShardedAtRandom() {
			l.traceKey(n, "sharding key", n.ShardingKey())
		}
	}
	return l
}

func (l *lineage) traceKey(n *catalog.Node, kind string, key sqltext.Expr) {
	l.currentKey = "the " + kind + " of " + n.Name.String()
	l.inputs = append(l.inputs, key.String())
	if key != nil {
		l.inputs = append(l.inputs, n.Server.Zone)
	}
	l.traceExpr(n, key, "the key itself", "use only columns in it")
}

// traceExpr traces the columns that an expression reads. where and advice are for the message if it is volatile.
func (l *lineage) traceExpr(n *catalog.Node, e sqltext.Expr, where, advice string) {
	if call, ok := n.VolatileCall(e); ok {
		problem := fault.Setupf("%s depends on %s() in %s, so a resent row could land elsewhere and be repeated; "+
			"%s, or set delivery=at-least-once", l.currentKey, call, where, advice)
		l.problems = append(l.problems, problem)
	}
	for _, name := range e.Names() {
		l.traceColumn(n, name)
	}
}

func (l *lineage) traceColumn(n *catalog.Node, name string) {
	if l.visited[nodeColumn{n, name}] {
		return
	}
	l.visited[nodeColumn{n, name}] = true
	if n.IsView() && n.Parent != nil {
		l.traceView(n, name)
		return
	}
	c, ok := n.Column(name)
	if !ok {
		return
	}
	l.inputs = append(l.inputs, c.String())

	modifyColumn := "run ALTER TABLE " + sqltext.TableName(n.Name) + " MODIFY COLUMN " + sqltext.Identifier(name)
	advice := "give that column a value from the message"
	switch {
	case n.Parent != nil && !c.IsDerived() && n.Parent.PassesOn(name):
		l.traceColumn(n.Parent, name)
		return
	case n.Parent != nil:
		advice = "let " + n.Parent.Name.String() + " supply that column"
	case n.DefaultsToClock(c) && !c.IsDerived():
		l.batchTimeColumns[name] = true
		return
	case n.DefaultsToClock(c):
		advice = modifyColumn + " DEFAULT " + c.Value.String()
	case !c.IsDerived():
		advice = modifyColumn + " REMOVE DEFAULT and " + advice
	}
	l.traceExpr(n, c.Value, "column "+sqltext.Identifier(name)+" of "+n.Name.String(), advice)
}

// traceView follows a name through every expression to which the view's query gives that alias.
func (l *lineage) traceView(view *catalog.Node, name string) {
	if mayComeFromJoin(view, name) {
		l.keyFromJoin = l.currentKey + " depends on a table that the view " + view.Name.String() + " reads"
	}
	// The name stands for a column of the view's source if it is no alias, or if its expression reads the same name.
	expressions := aliasedAs(view.Query, name)
	readsSource := len(expressions) == 0
	for _, e := range expressions {
		readsSource = readsSource || slices.Contains(e.Names(), name)
		l.viewInputs = append(l.viewInputs, e.String())
		const advice = "select a column of its source there, which may have DEFAULT now()"
		l.traceExpr(view, e, "view "+view.Name.String(), advice)
	}
	if readsSource {
		l.traceColumn(view.Parent, name)
	}
}
