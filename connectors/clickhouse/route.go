package clickhouse

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/internal/dbname"
)

// node is a table or view that the rows of an insert reach, by one route.
type node struct {
	site
	name dbname.Table
	from *node

	// definition is nil if the table is missing, or hidden from the user.
	*definition
	engine, uuid string
	// modified is when the definition last changed, in Unix seconds.
	modified   int64
	dependents []dbname.Table
	server     serverFacts
	// shards are those of a Distributed table, in order.
	shards []shard
}

type serverFacts struct {
	id, version, zone string
	millis, uptime    int64
}

type shard struct{ number, weight, replicas int64 }

func (n *node) String() string {
	if n.cluster == "" {
		return n.name.String()
	}
	return fmt.Sprintf("%s on shard %d", n.name, n.shard)
}

func (n *node) stores() bool        { return strings.HasSuffix(n.engine, "MergeTree") }
func (n *node) isShared() bool      { return strings.HasPrefix(n.engine, "Shared") }
func (n *node) isReplicated() bool  { return n.isShared() || strings.HasPrefix(n.engine, "Replicated") }
func (n *node) isView() bool        { return n.engine == "MaterializedView" }
func (n *node) isDistributed() bool { return n.engine == "Distributed" }

// isShard tells the table into which a Distributed table writes.
func (n *node) isShard() bool { return n.from != nil && n.from.site != n.site }

// hasShardReplicas reports whether n is on a shard that has several servers.
func (n *node) hasShardReplicas() bool {
	hasReplicas := func(s shard) bool { return s.number == n.shard && s.replicas > 1 }
	return n.cluster != "" && slices.ContainsFunc(n.sender().from.shards, hasReplicas)
}

// servers counts the replicas of all shards of a Distributed table.
func (n *node) servers() (count int64) {
	for _, s := range n.shards {
		count += s.replicas
	}
	return count
}

// remote returns the cluster and the table behind a Distributed table.
func (n *node) remote() (cluster string, name dbname.Table) {
	arg := func(i int) string {
		if i >= len(n.engineArgs) {
			return ""
		}
		return n.engineArgs[i].At(0).Text
	}
	return arg(0), dbname.Table{Database: arg(1), Name: arg(2)}
}

func (n *node) shardingKey() sqltext.Expr {
	if !n.isDistributed() || len(n.engineArgs) < 4 {
		return nil
	}
	return n.engineArgs[3]
}

// target returns the table into which a view writes.
func (n *node) target() dbname.Table {
	switch {
	case n.to != nil:
		return *n.to
	case strings.Contains(n.uuid, "-"):
		return dbname.Table{Database: n.name.Database, Name: ".inner_id." + n.uuid}
	}
	return dbname.Table{Database: n.name.Database, Name: ".inner." + n.name.Name}
}

// routes are all the ways that rows take from the target of an insert.
type routes struct {
	root *node
	// nodes are in an order that depends only on the tables, with the root first.
	nodes []*node

	snapshot *snapshot
	// parsed holds the definitions by their text, and earlier those of the last look.
	parsed, earlier map[string]*definition
}

// follow walks from the named table as far as the snapshot goes. With alone it stays there.
func follow(s *snapshot, name dbname.Table, earlier map[string]*definition, alone bool) *routes {
	r := &routes{snapshot: s, parsed: map[string]*definition{}, earlier: earlier}
	r.root = r.load(site{}, name, nil)
	if r.nodes = []*node{r.root}; !alone {
		r.descend(r.root)
	}
	return r
}

func (r *routes) visit(at site, name dbname.Table, from *node) {
	for above := from; above != nil; above = above.from {
		if above.site == at && above.name == name {
			return // The server refuses an insert into a cycle.
		}
	}
	// A refreshable view reads on its own schedule, and takes no part in an insert.
	if n := r.load(at, name, from); n.definition == nil || !n.refreshable {
		r.nodes = append(r.nodes, n)
		r.descend(n)
	}
}

func (r *routes) descend(n *node) {
	if n.isView() {
		r.visit(n.site, n.target(), n)
	}
	if n.isDistributed() && n.cluster == "" {
		cluster, name := n.remote()
		n.shards = r.shardsOf(cluster)
		for _, s := range n.shards {
			r.visit(site{cluster, s.number}, name, n)
		}
	}
	for _, name := range n.dependents {
		r.visit(n.site, name, n)
	}
}

func (r *routes) shardsOf(cluster string) []shard {
	rows, _ := r.snapshot.ask(site{}, &aboutCluster, dbname.Table{Name: cluster})
	var shards []shard
	for _, row := range rows {
		shards = append(shards, shard{number(row[0]), number(row[1]), number(row[2])})
	}
	slices.SortFunc(shards, func(a, b shard) int { return cmp.Compare(a.number, b.number) })
	return shards
}

func (r *routes) load(at site, name dbname.Table, from *node) *node {
	n := &node{site: at, name: name, from: from}
	rows, _ := r.snapshot.ask(at, &aboutTable, name)
	// The statement is empty for a table that is dropped while it is read.
	if len(rows) == 0 || rows[0][1] == "" {
		return n
	}
	row, create := rows[0], rows[0][1]
	if n.definition = cmp.Or(r.parsed[create], r.earlier[create]); n.definition == nil {
		n.definition = parseDefinition(create)
	}
	r.parsed[create] = n.definition
	n.engine, n.uuid, n.modified = row[0], row[2], number(row[8])
	n.server = serverFacts{id: row[3], version: row[4], zone: row[5], millis: number(row[6]), uptime: number(row[7])}
	dependents := row[aboutTable.least:]
	for i, count := 0, len(dependents)/2; i < count; i++ {
		n.dependents = append(n.dependents, dbname.Table{Database: dependents[i], Name: dependents[count+i]})
	}
	slices.SortFunc(n.dependents, func(a, b dbname.Table) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
	})
	return n
}

// rootShards returns the tables behind the root, if it is a Distributed table.
func (r *routes) rootShards() []*node {
	var shards []*node
	for _, n := range r.nodes {
		if n.from == r.root && n.isShard() && n.definition != nil {
			shards = append(shards, n)
		}
	}
	return shards
}
