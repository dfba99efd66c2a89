package inspect

import (
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/settings"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
)

// TableState is what was read about a target table at one time, through one address.
type TableState struct {
	// Table is the same pointer until something in it changes.
	Table *column.Table
	Dedup dedup.State
	// SplitsRows is set if a row's values decide its partition or shard in any table, and so which token covers it.
	SplitsRows bool
	// Only is set if the state is for a block that goes to just one of the graph's tables.
	Only *dedup.Route

	// Server is the address that was queried. An insert that relies on this state must use it too.
	Server  *Server
	Release *settings.Release
	Graph   *catalog.Graph

	preflight *preflightResult
}

// Destinations returns the tables that store the rows of a block that is sent under this state.
func (s TableState) Destinations() []*catalog.Node {
	isLeftOut := func(n *catalog.Node) bool { return s.Only != nil && n.Route() != *s.Only }
	return slices.DeleteFunc(s.Graph.StorageNodes(), isLeftOut)
}

// LimitedTo returns the state for a block that goes to one table alone.
func (s TableState) LimitedTo(route dedup.Route) TableState {
	s.Only = &route
	s.Dedup = s.Dedup.Only(route)
	return s
}

// PartitionLimit is how many table partitions one block may span.
func (s TableState) PartitionLimit() int64 {
	if s.Dedup.Unproven {
		return maxPartitions
	}
	return s.preflight.partitionLimit
}

// SortColumns returns the columns by which a block may be sorted before it is sent, or nil.
//
// The server sorts each block by the table's key, unless it finds it sorted already. But a view, or a default such as
// generateSnowflakeID(), sees the rows before that, and must see them in the order of their offsets.
func (s TableState) SortColumns() (columns []string) {
	root := s.Graph.Root
	dependsOnOrder := func(c schema.Column) bool { return root.IsVolatile(c.Value) && !root.DefaultsToClock(c) }
	if !root.IsStandalone() || slices.ContainsFunc(root.Columns, dependsOnOrder) {
		return nil
	}
	key := root.SortingKey
	if len(key) == 1 && key[0].Kind == sqltext.Group {
		key = key[0].Inside
	}
	for _, e := range key.Split() {
		if len(e) != 1 || !e[0].IsName() {
			return nil
		}
		columns = append(columns, e[0].Text)
	}
	return columns
}

// dedupState returns the state without its views. Journals store it, so what goes into a digest must never change.
// Otherwise the blocks that are pending during an upgrade would be in doubt.
func (p *preflightResult) dedupState() dedup.State {
	state := dedup.State{
		Time:       time.UnixMilli(p.Root.Server.Clock).UTC(),
		Definition: p.definitionDigest(),
		Unproven:   len(p.problems) > 0,
	}
	if state.Unproven {
		return state
	}
	var views, shards []string
	for _, n := range p.Nodes {
		if n.IsView() {
			views = append(views, fmt.Sprint(n.Shard), n.Name.Database, n.Name.Name, n.Query.String())
		}
		for _, shard := range n.Shards {
			shards = append(shards, fmt.Sprint(shard.Number, shard.Weight))
		}
	}
	state.Queries = dedup.Digest(views...)
	state.Shards = dedup.Digest(shards...)
	state.Keys = dedup.Digest(p.lineage.inputs...)
	for i, n := range p.StorageNodes() {
		state.Tables = append(state.Tables, withRoute(p.tables[i], n))
	}
	return state
}

// definitionDigest covers everything that decides which rows the target accepts. It is empty if that can change
// while the table stays the same.
func (p *preflightResult) definitionDigest() string {
	root := p.Root
	texts := []string{root.Server.Zone, fmt.Sprint(p.partitionLimit), root.PartitionKey.String(), root.TTL.String()}
	for _, n := range append([]*catalog.Node{root}, p.RootShards()...) {
		if n.HasVolatileCheck() {
			return ""
		}
		for _, c := range n.Columns {
			texts = append(texts, c.String())
		}
		for _, c := range n.Constraints {
			texts = append(texts, c.Condition.String())
		}
		texts = append(texts, n.WriteChecks.Texts()...)
	}
	return dedup.Digest(texts...)
}
