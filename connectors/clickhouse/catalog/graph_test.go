package catalog_test

import (
	"testing"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/internal/testbed"
)

func TestWalkFollowsViewsUntilTheSnapshotIsComplete(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64) ENGINE = Null", "CREATE TABLE u (id UInt64)"+rig.Plain,
		"CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t")
	lookups := catalog.TableLookup(r.Name)
	var graph *catalog.Graph
	for round := 1; round <= 3; round++ {
		snapshot, err := catalog.ReadSnapshot(t.Context(), r.Servers()[0].Endpoint, lookups)
		testbed.Must(t, err)
		graph = catalog.Walk(snapshot, r.Name, nil)
		if snapshot.IsComplete() != (round == 3) {
			t.Fatalf("after round %d, complete is %v", round, snapshot.IsComplete())
		}
		lookups = snapshot.Needed
	}
	got := sqltext.Join(graph.Nodes, func(n *catalog.Node) string { return n.Name.Name + " " + n.Engine })
	if got != "t Null, v MaterializedView, u MergeTree" {
		t.Errorf("the nodes are %s", got)
	}
}
