package catalog

import (
	"cmp"
	"context"
	"slices"

	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/transport"
	"millrace/internal/dbname"
)

// Definitions caches parsed CREATE statements by their text.
type Definitions map[string]*schema.Definition

// Graph holds every route that rows take from the target of an insert.
type Graph struct {
	Root *Node
	// Nodes starts with the root. Its order depends only on the tables, so the nodes of two graphs can be compared.
	Nodes    []*Node
	Snapshot *Snapshot
	// Definitions holds the nodes' parsed CREATE statements. Passing it to the next graph avoids parsing them again.
	Definitions Definitions

	cached Definitions
}

// RootOnly returns a graph of just the named table, without its views and shards.
func RootOnly(s *Snapshot, name dbname.Table, cached Definitions) *Graph {
	g := &Graph{Snapshot: s, Definitions: Definitions{}, cached: cached}
	g.Root = g.load(Site{}, name, nil)
	g.Nodes = []*Node{g.Root}
	return g
}

// Walk follows the named table through its views and shards, as far as the snapshot has loaded them.
func Walk(s *Snapshot, name dbname.Table, cached Definitions) *Graph {
	g := RootOnly(s, name, cached)
	g.visitChildren(g.Root)
	return g
}

// ReadTable reads the node of one table from the server.
func ReadTable(ctx context.Context, e *transport.Endpoint, name dbname.Table, cached Definitions) (*Node, error) {
	s, err := ReadSnapshot(ctx, e, TableLookup(name))
	if err != nil {
		return nil, err
	}
	return RootOnly(s, name, cached).Root, nil
}

func (g *Graph) visitChildren(n *Node) {
	if n.IsView() {
		g.visit(n.Site, n.ViewTarget(), n)
	}
	if n.IsDistributed() && n.Cluster == "" {
		cluster, name := n.Remote()
		n.Shards = g.Snapshot.Shards(cluster)
		for _, s := range n.Shards {
			g.visit(Site{Cluster: cluster, Shard: s.Number}, name, n)
		}
	}
	for _, name := range n.Dependents {
		g.visit(n.Site, name, n)
	}
}

func (g *Graph) visit(at Site, name dbname.Table, parent *Node) {
	for above := parent; above != nil; above = above.Parent {
		if above.Site == at && above.Name == name {
			return // This is a cycle. The server refuses an insert into one.
		}
	}
	n := g.load(at, name, parent)
	if n.Definition != nil && n.Refreshable {
		return // A refreshable view reads on its own schedule, and takes no part in an insert.
	}
	g.Nodes = append(g.Nodes, n)
	g.visitChildren(n)
}

// load makes a node from the table's row of tableQuery.
func (g *Graph) load(at Site, name dbname.Table, parent *Node) *Node {
	n := &Node{Site: at, Name: name, Parent: parent}
	rows := g.Snapshot.Rows(at, &tableQuery, name)
	// The statement is empty if the table was dropped while it was being read.
	if len(rows) == 0 || rows[0][1] == "" {
		return n
	}
	row := rows[0]
	n.Engine = row[0]
	n.Definition = g.parse(row[1])
	n.UUID = row[2]
	n.Server = Server{
		ID: row[3], Version: row[4], Zone: row[5], Clock: transport.Int(row[6]), Uptime: transport.Int(row[7]),
	}
	n.Modified = transport.Int(row[8])

	// The rest of the row holds the databases of all dependents, and then their names.
	rest := row[tableQuery.MinValues:]
	count := len(rest) / 2
	for i := range count {
		n.Dependents = append(n.Dependents, dbname.Table{Database: rest[i], Name: rest[count+i]})
	}
	slices.SortFunc(n.Dependents, func(a, b dbname.Table) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
	})
	return n
}

func (g *Graph) parse(statement string) *schema.Definition {
	d := cmp.Or(g.Definitions[statement], g.cached[statement])
	if d == nil {
		d = schema.Parse(statement)
	}
	g.Definitions[statement] = d
	return d
}

// Shards returns the shards of a cluster, ordered by number.
func (s *Snapshot) Shards(cluster string) []Shard {
	var shards []Shard
	for _, row := range s.Rows(Site{}, &clusterQuery, dbname.Table{Name: cluster}) {
		shard := Shard{Number: transport.Int(row[0]), Weight: transport.Int(row[1]), Replicas: transport.Int(row[2])}
		shards = append(shards, shard)
	}
	slices.SortFunc(shards, func(a, b Shard) int { return cmp.Compare(a.Number, b.Number) })
	return shards
}

// RootShards returns the tables behind the root, if the root is a Distributed table.
func (g *Graph) RootShards() []*Node {
	var shards []*Node
	for _, n := range g.Nodes {
		if n.Parent == g.Root && n.isShardTable() && n.Definition != nil {
			shards = append(shards, n)
		}
	}
	return shards
}

// RootOrFirstShard returns a table that holds the root's own rows.
func (g *Graph) RootOrFirstShard() *Node {
	if shards := g.RootShards(); len(shards) > 0 {
		return shards[0]
	}
	return g.Root
}

// StorageNodes returns the tables that store rows.
func (g *Graph) StorageNodes() []*Node {
	return slices.DeleteFunc(slices.Clone(g.Nodes), func(n *Node) bool { return !n.StoresRows() })
}
