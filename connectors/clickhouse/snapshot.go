package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/internal/dbname"
)

// systemQuery is one kind of fact about a table. A row on it is a list of texts.
type systemQuery struct {
	// source is a table of the system database, and key its columns for a question's two names.
	source, key string
	values      string
	// least is how many values a row has.
	least int
	tail  string
}

const serverID = "concat(hostName(), ':', toString(tcpPort()), '/', toString(serverUUID()))"

// The topics. Each branch of a look's query costs the server about half a millisecond, so the facts
// of the server itself ride with those of the table.
var (
	// An Ordinary database has no UUIDs. The time of the last change stands in, which errs towards doubt.
	aboutTable = systemQuery{source: "tables", key: "database, name", least: 9, values: "arrayConcat([engine, create_table_query, " +
		"if(empty(uuid), toString(toUnixTimestamp(metadata_modification_time)), toString(uuid)), " +
		serverID + ", version(), timezone(), " +
		"toString(toUnixTimestamp64Milli(now64(3))), toString(uptime()), toString(toUnixTimestamp(metadata_modification_time))], " +
		"dependencies_database, dependencies_table)"}
	// A plain table numbers its blocks through all partitions.
	aboutBlocks = systemQuery{source: "parts", key: "database, table", least: 2,
		values: "[toString(max(max_block_number)), toString(uniqExactIf(partition_id, rows > 0))]", tail: "AND active GROUP BY database, table"}
	// A replicated table numbers them for each partition, from 0.
	aboutReplicatedBlocks = systemQuery{source: "parts", key: "database, table", least: 3, tail: "AND active GROUP BY database, table",
		values: "[toString(arraySum(x -> x + 1, maxMap([partition_id], [max_block_number]).2)), toString(uniqExact(partition_id)), " +
			"toString(arraySum(minMap([partition_id], [min_block_number]).2))]"}
	aboutReplica = systemQuery{source: "replicas", key: "database, table", least: 4, values: "[concat(zookeeper_name, ':', zookeeper_path), " +
		"toString(log_max_index), toString(is_readonly OR is_session_expired OR zookeeper_exception != ''), " +
		"toString(queue_size - inserts_in_queue - merges_in_queue - part_mutations_in_queue)]"}
	aboutAlters = systemQuery{source: "replication_queue", key: "database, table", least: 1,
		values: "[toString(position)]", tail: "AND type = 'ALTER_METADATA'"}

	// These have only one name: a setting's or a cluster's.
	aboutDefault           = systemQuery{source: "merge_tree_settings", key: "name", least: 1, values: "[value]"}
	aboutReplicatedDefault = systemQuery{source: "replicated_merge_tree_settings", key: "name", least: 1, values: "[value]"}
	aboutCluster           = systemQuery{source: "clusters", key: "cluster", least: 3,
		values: "[toString(shard_num), toString(shard_weight), toString(count())]", tail: "GROUP BY cluster, shard_num, shard_weight"}
)

func (t *systemQuery) sql(index int, names []dbname.Table) string {
	var databases, tables []string
	for _, n := range names {
		databases, tables = append(databases, n.Database), append(tables, n.Name)
	}
	// Two plain conditions let the server skip other databases and tables, which a tuple does not.
	key, where := "'', "+t.key, fmt.Sprintf("%s IN (%s)", t.key, sqltext.Literals(tables))
	if database, table, ok := strings.Cut(t.key, ", "); ok {
		key, where = t.key, fmt.Sprintf("%s IN (%s) AND %s IN (%s)", database, sqltext.Literals(slices.Compact(slices.Sorted(slices.Values(databases)))), table, sqltext.Literals(tables))
	}
	return fmt.Sprintf("SELECT arrayConcat(['%d', %s], %s) AS row FROM system.%s WHERE %s %s", index, key, t.values, t.source, where, t.tail)
}

// site is the server that we talk to, or else one shard of a cluster that it knows.
type site struct {
	cluster string
	shard   int64
}

type question struct {
	cluster string
	topic   *systemQuery
	name    dbname.Table
}

type questions map[question]bool

type answerKey struct {
	question
	shard int64
}

// snapshot holds the answers to some questions, and notes which its reader would have liked to ask.
// Reading is repeated until the two agree. That takes one query while nothing changes.
type snapshot struct {
	asked, wanted questions
	answers       map[answerKey][][]string
}

// ask returns the rows on a topic. ok is false if they are yet to be read.
func (s *snapshot) ask(at site, t *systemQuery, name dbname.Table) (rows [][]string, ok bool) {
	q := question{at.cluster, t, name}
	s.wanted[q] = true
	return s.answers[answerKey{q, at.shard}], s.asked[q]
}

func (s *snapshot) complete() bool {
	for q := range s.wanted {
		if !s.asked[q] {
			return false
		}
	}
	return true
}

func (e *endpoint) readSnapshot(ctx context.Context, asked questions) (*snapshot, error) {
	s := &snapshot{asked: asked, wanted: questions{}, answers: map[answerKey][][]string{}}
	byCluster := map[string]map[*systemQuery][]dbname.Table{}
	for q := range asked {
		if byCluster[q.cluster] == nil {
			byCluster[q.cluster] = map[*systemQuery][]dbname.Table{}
		}
		byCluster[q.cluster][q.topic] = append(byCluster[q.cluster][q.topic], q.name)
	}
	for cluster, names := range byCluster {
		if err := s.read(ctx, e, cluster, names); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// read asks one replica of each shard of the cluster, or with no cluster the server itself.
func (s *snapshot) read(ctx context.Context, e *endpoint, cluster string, names map[*systemQuery][]dbname.Table) error {
	topics := slices.Collect(maps.Keys(names))
	var branches []string
	for i, t := range topics {
		branches = append(branches, t.sql(i, names[t]))
	}
	sql := strings.Join(branches, " UNION ALL ")
	if cluster != "" {
		sql = fmt.Sprintf("SELECT arrayPushFront(row, toString(_shard_num)) FROM cluster(%s, view(%s))", sqltext.Literal(cluster), sql)
	}
	rows, err := e.query(ctx, sql)
	if err != nil {
		return err
	}
	for _, row := range rows {
		var shard int64
		if cluster != "" && len(row) > 0 {
			shard, row = number(row[0]), row[1:]
		}
		if len(row) < 3 || uint64(number(row[0])) >= uint64(len(topics)) || len(row)-3 < topics[number(row[0])].least {
			return errBadReply
		}
		key := answerKey{question{cluster, topics[number(row[0])], dbname.Table{Database: row[1], Name: row[2]}}, shard}
		s.answers[key] = append(s.answers[key], row[3:])
	}
	return nil
}
