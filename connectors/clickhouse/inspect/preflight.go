package inspect

import (
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/settings"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/fault"
)

const (
	// AdvisedWindow is the deduplication window that Millrace gives to a table which it creates or prepares.
	AdvisedWindow  = 10_000
	minWindow      = 1_000
	advisedSeconds = 3_600
	minSeconds     = 600
	// maxPartitions bounds the table partitions that one block spans.
	maxPartitions = 1_000

	orAtLeastOnce = "or set delivery=at-least-once"
)

// preflightResult says whether a graph of tables can be loaded exactly once.
type preflightResult struct {
	*catalog.Graph
	lineage *lineage
	// tables has the state of each of the graph's StorageNodes, in the same order.
	tables []dedup.StorageTable
	// partitionLimit is how many table partitions one block may span.
	partitionLimit int64
	// problems are the reasons why a resend could lose or repeat rows.
	problems problemList
	// replicaErr is set if this replica cannot report the tables' state at the moment.
	replicaErr error
}

// problemList holds each problem once, although every shard and route may have it.
type problemList []error

func (l *problemList) add(problem error) {
	if !slices.ContainsFunc(*l, func(known error) bool { return known.Error() == problem.Error() }) {
		*l = append(*l, problem)
	}
}

func (l *problemList) addf(template string, args ...any) { l.add(fault.Setupf(template, args...)) }

// fixableProblem is a problem that one ALTER statement fixes.
type fixableProblem struct{ cause, alter string }

func (f *fixableProblem) Error() string {
	return fmt.Sprintf("%s, so a resend could repeat rows; run %s, or set table.prepare=true", f.cause, f.alter)
}

// skippedPreflight is the result for a table whose views and shards the user may not read.
func skippedPreflight(g *catalog.Graph, reason error) *preflightResult {
	return &preflightResult{Graph: g, lineage: &lineage{}, partitionLimit: maxPartitions, problems: problemList{reason}}
}

// runPreflight checks each node of a graph. It does no I/O.
func runPreflight(g *catalog.Graph, severalAddresses bool) *preflightResult {
	p := &preflightResult{Graph: g, lineage: traceKeys(g)}
	for _, n := range g.Nodes {
		switch {
		case n.Definition == nil:
			p.problems.addf("%s, which %s feeds, is missing or hidden from this user; "+
				"create it, or GRANT SHOW TABLES ON %s", n, n.Parent.Name, sqltext.TableName(n.Name))
		case n.StoresRows():
			table, err := g.Snapshot.StorageState(n)
			if err != nil {
				p.replicaErr = err
			}
			p.tables = append(p.tables, table)
			p.checkStorage(n, table, severalAddresses)
		case n.IsDistributed():
			p.checkDistributed(n)
		case n.IsView() && n.Parent == nil:
			p.problems.addf("%s is a materialized view; load into its source, or into %s", n, n.ViewTarget())
		case n.Engine == "Buffer":
			p.problems.addf("%s is a Buffer table, which acknowledges rows that are only in memory and drops their token; "+
				"load into the table behind it, %s", n, orAtLeastOnce)
		case n.Engine == "Null" && len(g.Nodes) == 1:
			p.problems.addf("%s is a Null table that feeds no view, so its rows would be thrown away; "+
				"create its materialized view, %s", n, orAtLeastOnce)
		case !n.IsView() && n.Engine != "Null":
			p.problems.addf("%s has the engine %s, which cannot deduplicate a resend; "+
				"use one of the MergeTree family, %s", n, n.Engine, orAtLeastOnce)
		}
	}
	p.checkRepeatedTokens()
	p.partitionLimit = p.allowedPartitions()
	for _, problem := range p.lineage.problems {
		p.problems.add(problem)
	}
	return p
}

func (p *preflightResult) checkStorage(n *catalog.Node, table dedup.StorageTable, severalAddresses bool) {
	window := dedup.PlainWindow
	if n.IsReplicated() {
		window = dedup.ReplicatedWindow
		p.requireSetting(n, dedup.WindowSeconds, table.Seconds, minSeconds, advisedSeconds)
	} else if severalAddresses && n.Cluster == "" {
		p.problems.addf("clickhouse.url has several addresses, but %s is not replicated, "+
			"so a resend to another would repeat rows; give one address, or use ReplicatedMergeTree", n)
	}
	p.requireSetting(n, window, table.Window, minWindow, AdvisedWindow)
	if !settings.IsSupported(n.Server.Version) {
		p.problems.addf("%s runs on ClickHouse %s; upgrade to %d.%d or later",
			n, n.Server.Version, settings.OldestMajor, settings.OldestMinor)
	}
	if !n.IsReplicated() && n.HasShardReplicas() {
		p.problems.addf("%s is not replicated, but its shard has several servers, "+
			"so a resend to another would repeat rows; use ReplicatedMergeTree, %s", n, orAtLeastOnce)
	}
}

func (p *preflightResult) requireSetting(n *catalog.Node, name string, value, minimum, advised int64) {
	if value < minimum {
		p.problems.addf("%w", &fixableProblem{
			cause: fmt.Sprintf("%s has %s = %d and needs at least %d", n.Name, name, value, minimum),
			alter: fmt.Sprintf("%s MODIFY SETTING %s = %d", n.AlterSQL(), name, advised),
		})
	}
}

func (p *preflightResult) checkDistributed(n *catalog.Node) {
	cluster, remote := n.Remote()
	isOtherDistributed := func(other *catalog.Node) bool { return other != n && other.IsDistributed() }
	switch {
	case n.Cluster != "":
		p.problems.addf("%s is a Distributed table behind another, so every shard would send it the same token and "+
			"rows would be lost; write to each shard's own table, %s", n.Name, orAtLeastOnce)
	case remote.Database == "":
		p.problems.addf("%s names no database for its shards; name one in its engine, %s", n, orAtLeastOnce)
	case len(n.Shards) == 0:
		p.problems.addf("%s uses the cluster %s, which is not in system.clusters", n, sqltext.Literal(cluster))
	case n.IsShardedAtRandom() && slices.ContainsFunc(p.Nodes, isOtherDistributed):
		p.problems.addf("%s is sharded at random, and a block can be bound to one shard only if no other "+
			"Distributed table gets it; shard by a column, %s", n, orAtLeastOnce)
	}
	if n != p.Root {
		return
	}
	for _, shard := range p.RootShards() {
		for _, c := range n.Columns {
			onShard, _ := shard.Column(c.Name)
			if n.PassesOn(c.Name) && withoutLowCardinality(onShard.Type) != withoutLowCardinality(c.Type) {
				p.problems.addf("column %s is %s in %s but not in %s, which would cast or drop its values; "+
					"give both the same type", sqltext.Identifier(c.Name), c.Type, n, shard)
			}
		}
	}
}

func withoutLowCardinality(typ string) string {
	if inner, ok := strings.CutPrefix(typ, "LowCardinality("); ok {
		return strings.TrimSuffix(inner, ")")
	}
	return typ
}

// checkRepeatedTokens finds tables that would get the same token twice, and drop the second block. A view adds its own
// suffix to the token, but a Distributed table starts a new insert with the original token.
func (p *preflightResult) checkRepeatedTokens() {
	firstRoute := map[string]*catalog.Node{}
	for i, n := range p.StorageNodes() {
		// The key stands for the table, and for the suffixes that the token has when it arrives.
		key := p.tables[i].Identity()
		for above := n; above != n.Entry(); above = above.Parent {
			if above.IsView() {
				key += "\n" + above.Name.String()
			}
		}
		if first, ok := firstRoute[key]; !ok {
			firstRoute[key] = n
		} else if first.Entry() != n.Entry() && p.replicaErr == nil {
			p.problems.addf("%s and %s are one table that would get the same token twice, and drop the second block; "+
				"give each shard its own table, and reach it through one Distributed table by one route, %s",
				first, n, orAtLeastOnce)
		}
	}
}

// allowedPartitions limits a block so that one insert uses at most a quarter of each table's deduplication window.
// Each partition that the block touches uses one token, for each route to the table. A resend is allowed only while
// less than half of the window has been used, so it cannot push out the tokens that it needs.
func (p *preflightResult) allowedPartitions() int64 {
	routes := map[string]int64{}
	for _, table := range p.tables {
		routes[table.Identity()]++
	}
	var limits []int64
	onlyRootIsPartitioned := true
	for i, n := range p.StorageNodes() {
		if table := p.tables[i]; n.PartitionKey != nil {
			limits = append(limits, max(1, table.Window/4/routes[table.Identity()]))
			onlyRootIsPartitioned = onlyRootIsPartitioned && n == p.Root
		}
	}
	// A block that the root rejects can be split. One that a later table rejects cannot, because earlier tables have
	// it already. There the window must be the only limit, so that raising it lets the block through.
	if onlyRootIsPartitioned {
		limits = append(limits, maxPartitions)
	}
	return slices.Min(limits)
}
