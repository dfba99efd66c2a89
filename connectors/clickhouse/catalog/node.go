package catalog

import (
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/internal/dbname"
)

// Node is a table or view that the rows of an insert reach. A table that is reached by two routes has two nodes.
type Node struct {
	Site
	Name dbname.Table
	// Parent is the node from which the rows come. It is nil for the target of the insert.
	Parent *Node

	// Definition is nil if the table is missing, or hidden from the user.
	*schema.Definition
	Engine, UUID string
	// Modified is when the definition last changed, in Unix seconds.
	Modified int64
	// Dependents are the materialized views that read the table.
	Dependents []dbname.Table
	Server     Server
	// Shards lists a Distributed table's shards, ordered by number.
	Shards []Shard
}

// Server describes the server on which a node was read.
type Server struct {
	ID, Version, Zone string
	// Clock is in Unix milliseconds, and Uptime in whole seconds.
	Clock, Uptime int64
}

// Shard is one shard of a cluster.
type Shard struct{ Number, Weight, Replicas int64 }

func (n *Node) String() string {
	if n.Cluster == "" {
		return n.Name.String()
	}
	return fmt.Sprintf("%s on shard %d", n.Name, n.Shard)
}

// StoresRows reports whether the table is of the MergeTree family.
func (n *Node) StoresRows() bool { return strings.HasSuffix(n.Engine, "MergeTree") }

// IsShared reports whether the table is a SharedMergeTree, as in ClickHouse Cloud.
func (n *Node) IsShared() bool { return strings.HasPrefix(n.Engine, "Shared") }

// IsReplicated reports whether the table is replicated or shared.
func (n *Node) IsReplicated() bool { return n.IsShared() || strings.HasPrefix(n.Engine, "Replicated") }

// IsView reports whether the node is a materialized view.
func (n *Node) IsView() bool { return n.Engine == "MaterializedView" }

// IsDistributed reports whether the node is a Distributed table.
func (n *Node) IsDistributed() bool { return n.Engine == "Distributed" }

// IsStandalone reports whether the table stores its rows, and passes them to no view.
func (n *Node) IsStandalone() bool { return n.StoresRows() && len(n.Dependents) == 0 }

// MergesRows reports whether the engine or the TTL can merge several rows into one.
func (n *Node) MergesRows() bool {
	plainEngine := slices.Contains([]string{"MergeTree", "ReplicatedMergeTree", "SharedMergeTree"}, n.Engine)
	return !plainEngine || slices.ContainsFunc(n.TTL, func(t sqltext.Term) bool { return t.Is("GROUP") })
}

// MayRemoveRows reports whether a merge or a TTL can make rows disappear.
func (n *Node) MayRemoveRows() bool { return n.MergesRows() || len(n.TTL) > 0 }

// isShardTable reports whether a Distributed table writes directly into n.
func (n *Node) isShardTable() bool { return n.Parent != nil && n.Parent.Site != n.Site }

// Entry returns the first table on n's own server that the rows reach. That is the root, or a shard's table.
func (n *Node) Entry() *Node {
	for n.Parent != nil && !n.isShardTable() {
		n = n.Parent
	}
	return n
}

// Path returns the tables and views through which the rows come, from the root to n itself.
func (n *Node) Path() []*Node {
	if n.Parent == nil {
		return []*Node{n}
	}
	return append(n.Parent.Path(), n)
}

// Route names n, and the views on its path.
func (n *Node) Route() dedup.Route {
	var views []string
	for _, above := range n.Path() {
		if above.IsView() {
			views = append(views, above.String())
		}
	}
	return dedup.NewRoute(n.String(), views)
}

// HasShardReplicas reports whether n is on a shard that has several servers.
func (n *Node) HasShardReplicas() bool {
	hasReplicas := func(s Shard) bool { return s.Number == n.Shard && s.Replicas > 1 }
	return n.Cluster != "" && slices.ContainsFunc(n.Entry().Parent.Shards, hasReplicas)
}

// ServerCount returns the number of replicas in all shards of a Distributed table.
func (n *Node) ServerCount() (count int64) {
	for _, s := range n.Shards {
		count += s.Replicas
	}
	return count
}

// Remote returns the cluster and the table behind a Distributed table.
func (n *Node) Remote() (cluster string, name dbname.Table) {
	arg := func(i int) string {
		if i >= len(n.EngineArgs) {
			return ""
		}
		return n.EngineArgs[i].At(0).Text
	}
	return arg(0), dbname.Table{Database: arg(1), Name: arg(2)}
}

// ShardingKey returns the key of a Distributed table, or nil.
func (n *Node) ShardingKey() sqltext.Expr {
	if !n.IsDistributed() || len(n.EngineArgs) < 4 {
		return nil
	}
	return n.EngineArgs[3]
}

// IsShardedAtRandom reports whether n is a Distributed table whose rows may go to any of several shards.
func (n *Node) IsShardedAtRandom() bool {
	key := n.ShardingKey()
	random := key == nil || slices.Contains([]string{"rand()", "rand32()", "rand64()"}, strings.ToLower(key.String()))
	return n.IsDistributed() && len(n.Shards) > 1 && random
}

// ViewTarget returns the table into which a view writes.
func (n *Node) ViewTarget() dbname.Table {
	switch {
	case n.To != nil:
		return *n.To
	case strings.Contains(n.UUID, "-"): // In an Ordinary database, UUID holds a timestamp instead.
		return dbname.Table{Database: n.Name.Database, Name: ".inner_id." + n.UUID}
	}
	return dbname.Table{Database: n.Name.Database, Name: ".inner." + n.Name.Name}
}

// AlterSQL returns the start of an ALTER statement for the table. For a shard's table it covers the whole cluster.
func (n *Node) AlterSQL() string {
	sql := "ALTER TABLE " + sqltext.TableName(n.Name)
	if n.Cluster != "" {
		sql += " ON CLUSTER " + sqltext.Identifier(n.Cluster)
	}
	return sql
}

// PartitionID returns the SQL of the id of a row's partition, as system.parts has it.
func (n *Node) PartitionID() string {
	key := n.PartitionKey
	switch {
	case key == nil:
		return "'all'"
	case len(key) == 1 && key[0].Kind == sqltext.Group:
		key = key[0].Inside
	case len(key) == 2 && key[0].Is("tuple"):
		key = key[1].Inside
	}
	return "partitionId(" + key.String() + ")"
}
