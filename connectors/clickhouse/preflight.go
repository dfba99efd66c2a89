package clickhouse

import (
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/fault"
)

const (
	leastWindow, advisedWindow   = 1_000, 10_000
	leastSeconds, advisedSeconds = 600, 3_600
	// mostPartitions bounds the table partitions of one block.
	mostPartitions = 1_000

	orAtLeastOnce = "or set delivery=at-least-once"
)

// survey is what one snapshot says about a target.
type survey struct {
	*routes
	lineage *lineage
	stores  []StorageTable
	// partitions is how many table partitions one block may span.
	partitions int64
	// problems are the reasons why a resend could lose or repeat rows.
	problems []error
	// unready is set when this replica cannot speak for the tables just now.
	unready error
}

// mendable is a problem that one statement cures.
type mendable struct{ cause, alter string }

func (m *mendable) Error() string {
	return fmt.Sprintf("%s, so a resend could repeat rows; run %s, or set table.prepare=true", m.cause, m.alter)
}

// preflight is pure. several says that the connector has more than one address.
func preflight(r *routes, several bool) *survey {
	s := &survey{routes: r, lineage: traceKeys(r)}
	var storing []*node
	for _, n := range r.nodes {
		switch {
		case n.definition == nil:
			s.refuse("%s, which %s feeds, is missing or hidden from this user; create it, or GRANT SHOW TABLES ON %s",
				n, n.from.name, sqltext.TableSQL(n.name))
		case n.stores():
			store, err := measure(r.snapshot, n)
			if err != nil {
				s.unready = err
			}
			storing, s.stores = append(storing, n), append(s.stores, store)
			s.checkStore(n, store, several)
		case n.isDistributed():
			s.checkDistributed(n)
		case n.isView() && n.from == nil:
			s.refuse("%s is a materialized view; load into its source, or into %s", n, n.target())
		case n.engine == "Buffer":
			s.refuse("%s is a Buffer table, which acknowledges rows that are only in memory and drops their token; "+
				"load into the table behind it, %s", n, orAtLeastOnce)
		case n.engine == "Null" && len(r.nodes) == 1:
			s.refuse("%s is a Null table that feeds no view, so its rows would be thrown away; create its materialized view, %s", n, orAtLeastOnce)
		case !n.isView() && n.engine != "Null":
			s.refuse("%s has the engine %s, which cannot deduplicate a resend; use one of the MergeTree family, %s", n, n.engine, orAtLeastOnce)
		}
	}
	s.checkSenders(storing)
	s.partitions = s.allowedPartitions(storing)
	for _, problem := range s.lineage.problems {
		s.add(problem)
	}
	return s
}

func (s *survey) refuse(format string, args ...any) { s.add(fault.Setupf(format, args...)) }

// add names a problem once, though every shard and route may have it.
func (s *survey) add(problem error) {
	if !slices.ContainsFunc(s.problems, func(p error) bool { return p.Error() == problem.Error() }) {
		s.problems = append(s.problems, problem)
	}
}

func (s *survey) checkStore(n *node, store StorageTable, several bool) {
	window := plainWindow
	if n.isReplicated() {
		window = replicatedWindow
		s.needSetting(n, windowSeconds, store.Seconds, leastSeconds, advisedSeconds)
	} else if several && n.cluster == "" {
		s.refuse("clickhouse.url has several addresses, but %s is not replicated, so a resend to another would repeat rows; "+
			"give one address, or use ReplicatedMergeTree", n)
	}
	s.needSetting(n, window, store.Window, leastWindow, advisedWindow)
	if !isSupported(n.server.version) {
		s.refuse("%s runs on ClickHouse %s; upgrade to %d.%d or later", n, n.server.version, oldestMajor, oldestMinor)
	}
	if !n.isReplicated() && n.hasShardReplicas() {
		s.refuse("%s is not replicated, but its shard has several servers, so a resend to another would repeat rows; "+
			"use ReplicatedMergeTree, %s", n, orAtLeastOnce)
	}
}

func (s *survey) needSetting(n *node, name string, value, least, advised int64) {
	if value < least {
		s.refuse("%w", &mendable{
			cause: fmt.Sprintf("%s has %s = %d and needs at least %d", n.name, name, value, least),
			alter: fmt.Sprintf("%s MODIFY SETTING %s = %d", alterSQL(n), name, advised),
		})
	}
}

func alterSQL(n *node) string {
	if n.cluster == "" {
		return "ALTER TABLE " + sqltext.TableSQL(n.name)
	}
	return "ALTER TABLE " + sqltext.TableSQL(n.name) + " ON CLUSTER " + sqltext.Identifier(n.cluster)
}

func (s *survey) checkDistributed(n *node) {
	cluster, remote := n.remote()
	isOther := func(o *node) bool { return o != n && o.isDistributed() }
	switch {
	case n.cluster != "":
		s.refuse("%s is a Distributed table behind another, so every shard would send it the same token and rows would be lost; "+
			"write to each shard's own table, %s", n.name, orAtLeastOnce)
	case remote.Database == "":
		s.refuse("%s names no database for its shards; name one in its engine, %s", n, orAtLeastOnce)
	case len(n.shards) == 0:
		s.refuse("%s uses the cluster %s, which is not in system.clusters", n, sqltext.Literal(cluster))
	case n.isRandom() && slices.ContainsFunc(s.nodes, isOther):
		s.refuse("%s is sharded at random, and a block can be bound to one shard only if no other Distributed table gets it; "+
			"shard by a column, %s", n, orAtLeastOnce)
	}
	if n != s.root {
		return
	}
	for _, shard := range s.rootShards() {
		for _, c := range n.columns {
			if theirs, _ := shard.column(c.name); n.supplies(c.name) && storedType(theirs.typ) != storedType(c.typ) {
				s.refuse("column %s is %s in %s but not in %s, which would cast or drop its values; give both the same type",
					sqltext.Identifier(c.name), c.typ, n, shard)
			}
		}
	}
}

func storedType(typ string) string {
	if inner, ok := strings.CutPrefix(typ, "LowCardinality("); ok {
		return strings.TrimSuffix(inner, ")")
	}
	return typ
}

// sender returns the first table of n's route on n's own server.
func (n *node) sender() *node {
	for n.from != nil && !n.isShard() {
		n = n.from
	}
	return n
}

// checkSenders finds tables that get one token twice. Views mark a token with their names, but a
// Distributed table starts a new insert with the bare token, whose second use would be dropped.
func (s *survey) checkSenders(storing []*node) {
	firstRoute := map[string]*node{}
	for i, n := range storing {
		key := s.stores[i].identity()
		for above := n; above != n.sender(); above = above.from {
			if above.isView() {
				key += "\n" + above.name.String()
			}
		}
		if first, ok := firstRoute[key]; !ok {
			firstRoute[key] = n
		} else if first.sender() != n.sender() && s.unready == nil {
			s.refuse("%s and %s are one table that would get the same token twice, and drop the second block; "+
				"give each shard its own table, and reach it through one Distributed table by one route, %s", first, n, orAtLeastOnce)
		}
	}
}

// allowedPartitions keeps one insert within a quarter of each window, whatever the number of
// routes. With under half used by others, a resend cannot push out the tokens that it needs.
func (s *survey) allowedPartitions(storing []*node) int64 {
	routes := map[string]int64{}
	for _, store := range s.stores {
		routes[store.identity()]++
	}
	var limits []int64
	// A block that the root refuses is cut smaller. One that is refused further on is frozen, so
	// there the window alone is the limit, and raising it is the way out.
	onlyRoot := true
	for i, n := range storing {
		if n.partitionKey != nil {
			limits = append(limits, max(1, s.stores[i].Window/4/routes[s.stores[i].identity()]))
			onlyRoot = onlyRoot && n == s.root
		}
	}
	if onlyRoot {
		limits = append(limits, mostPartitions)
	}
	return slices.Min(limits)
}
