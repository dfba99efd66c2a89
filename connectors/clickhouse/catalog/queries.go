package catalog

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"millrace/connectors/clickhouse/settings"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/internal/dbname"
)

// SystemQuery selects one kind of fact from a system table. Each row of its result is a list of strings.
type SystemQuery struct {
	// Table is a table of the system database.
	Table string
	// DatabaseColumn and NameColumn are compared with a lookup's name. DatabaseColumn is empty if the name belongs to
	// a setting or a cluster.
	DatabaseColumn, NameColumn string
	// Values is an expression of type Array(String), which has at least MinValues elements.
	Values    string
	MinValues int
	// Tail follows the WHERE condition.
	Tail string
}

// ServerID is the SQL of a string that distinguishes the servers behind one address.
const ServerID = "concat(hostName(), ':', toString(tcpPort()), '/', toString(serverUUID()))"

// Each SystemQuery in a snapshot costs the server about half a millisecond. That is why tableQuery also selects the
// facts about the server itself.
var (
	tableQuery = SystemQuery{
		Table: "tables", DatabaseColumn: "database", NameColumn: "name", MinValues: 9,
		// An Ordinary database has no UUIDs. The time of the last change is used instead, so that an altered table is
		// taken for a replaced one, which is the safe mistake.
		Values: "arrayConcat([engine, create_table_query, " +
			"if(empty(uuid), toString(toUnixTimestamp(metadata_modification_time)), toString(uuid)), " +
			ServerID + ", version(), timezone(), toString(toUnixTimestamp64Milli(now64(3))), toString(uptime()), " +
			"toString(toUnixTimestamp(metadata_modification_time))], dependencies_database, dependencies_table)",
	}
	// A plain table has one sequence of block numbers for all its partitions.
	blocksQuery = SystemQuery{
		Table: "parts", DatabaseColumn: "database", NameColumn: "table", MinValues: 2,
		Values: "[toString(max(max_block_number)), toString(uniqExactIf(partition_id, rows > 0))]",
		Tail:   "AND active GROUP BY database, table",
	}
	// A replicated table numbers the blocks of each partition from 0.
	replicatedBlocksQuery = SystemQuery{
		Table: "parts", DatabaseColumn: "database", NameColumn: "table", MinValues: 3,
		// After three totals come the id and the last block number of the four partitions that were written last.
		Values: "arrayConcat([toString(arraySum(x -> x + 1, (maxMap([partition_id], [max_block_number]) AS last).2)), " +
			"toString(uniqExact(partition_id)), toString(arraySum(minMap([partition_id], [min_block_number]).2))], " +
			"arrayFlatten(arrayMap(x -> [x.2, toString(x.3)], arraySlice(arrayReverseSort(" +
			"arrayZip(maxMap([partition_id], [toUInt32(modification_time)]).2, last.1, last.2)), 1, 4))))",
		Tail: "AND active GROUP BY database, table",
	}
	replicaQuery = SystemQuery{
		Table: "replicas", DatabaseColumn: "database", NameColumn: "table", MinValues: 4,
		Values: "[concat(zookeeper_name, ':', zookeeper_path), toString(log_max_index), " +
			"toString(is_readonly OR is_session_expired OR zookeeper_exception != ''), " +
			"toString(queue_size - inserts_in_queue - merges_in_queue - part_mutations_in_queue)]",
	}
	queuedAltersQuery = SystemQuery{
		Table: "replication_queue", DatabaseColumn: "database", NameColumn: "table", MinValues: 1,
		Values: "[toString(position)]",
		Tail:   "AND type = 'ALTER_METADATA'",
	}
	defaultSettingQuery = SystemQuery{
		Table: "merge_tree_settings", NameColumn: "name", MinValues: 1, Values: "[value]",
	}
	replicatedDefaultSettingQuery = SystemQuery{
		Table: "replicated_merge_tree_settings", NameColumn: "name", MinValues: 1, Values: "[value]",
	}
	clusterQuery = SystemQuery{
		Table: "clusters", NameColumn: "cluster", MinValues: 3,
		Values: "[toString(shard_num), toString(shard_weight), toString(count())]",
		Tail:   "GROUP BY cluster, shard_num, shard_weight",
	}
)

// sql returns a SELECT whose rows hold the index, the two parts of a name, and then the Values.
func (q *SystemQuery) sql(index int, names []dbname.Table) string {
	var databases, tables []string
	for _, name := range names {
		databases = append(databases, name.Database)
		tables = append(tables, name.Name)
	}
	database := "''"
	where := fmt.Sprintf("%s IN (%s)", q.NameColumn, sqltext.Literals(tables))
	if q.DatabaseColumn != "" {
		slices.Sort(databases)
		database = q.DatabaseColumn
		// Two separate conditions let the server skip other databases and tables. A condition on a tuple does not.
		where = fmt.Sprintf("%s IN (%s) AND %s", database, sqltext.Literals(slices.Compact(databases)), where)
	}
	return fmt.Sprintf("SELECT arrayConcat(['%d', %s, %s], %s) AS row FROM system.%s WHERE %s %s",
		index, database, q.NameColumn, q.Values, q.Table, where, q.Tail)
}

// OnOneServer wraps a SELECT of the column "row" so that one server of the site runs it.
func (s Site) OnOneServer(sql string) string {
	if s.Cluster == "" {
		return sql
	}
	return fmt.Sprintf("SELECT row FROM cluster(%s, view(%s)) WHERE _shard_num = %d",
		sqltext.Literal(s.Cluster), sql, s.Shard)
}

// OnAllReplicas wraps a SELECT of the column "row" so that each server of the cluster that is up runs it. Without a
// cluster, the queried server runs it alone.
func OnAllReplicas(cluster, sql string) string {
	if cluster == "" {
		return sql
	}
	return fmt.Sprintf("SELECT row FROM clusterAllReplicas(%s, view(%s)) SETTINGS skip_unavailable_shards = 1",
		sqltext.Literal(cluster), sql)
}

// WhereTable returns the condition for a table's rows in a system table such as system.parts.
func WhereTable(name dbname.Table) string {
	return "database = " + sqltext.Literal(name.Database) + " AND table = " + sqltext.Literal(name.Name)
}

// FlushTimeout bounds FlushLog.
const FlushTimeout = 2 * time.Second

// FlushLog makes the server write a log such as query_log now, and reports whether it did: that takes a grant. It first
// runs a query that is logged, so that a reader of the query log can see that the log works and is current.
func FlushLog(ctx context.Context, e *transport.Endpoint, version, log string) bool {
	ctx, cancel := context.WithTimeout(ctx, FlushTimeout)
	defer cancel()
	flush := "SYSTEM FLUSH LOGS"
	if settings.AtLeast(version, 25, 5) {
		flush += " " + log
	}
	for _, sql := range []string{"SELECT 1", flush} {
		if err := e.Exec(ctx, sql, url.Values{"log_queries": {"1"}}); err != nil {
			return false
		}
	}
	return true
}
