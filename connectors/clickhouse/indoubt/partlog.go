package indoubt

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/fault"
	"millrace/internal/retry"
)

// These conditions name event_type by number. Releases differ in that enum, and allLogs then reads it as an Int8.
const (
	isNewPart      = "toInt8(event_type) = 1"
	isDownloadPart = "toInt8(event_type) = 3"
	// isDerivedPart holds for MergeParts, DownloadPart and MutatePart. The entry names its sources in merged_from.
	isDerivedPart = "toInt8(event_type) IN (2, 3, 5)"
)

// partLogSQL selects one row: the server's id, how many of the table's newer parts the log does not account for, and
// then the partition of each part that the block's inserts wrote.
//
// A log may be off for a while, or lose its last seconds in a crash. So it counts as complete only if it shows how each
// part was made that the table has got since the first insert, including those that merges have used up.
//
// A merge that ends while the server stops is not logged. Its part is accounted for if the log has the insert of each
// of its new block numbers, of which there may be up to 1,000.
const partLogSQL = "SELECT arrayConcat([{server}, toString(ifNull((SELECT uniqExact(name) FROM ({unlogged parts}) " +
	"ARRAY JOIN range(first_new, least(last, first_new + 1000) + 1) AS block " +
	"WHERE block = first_new + 1000 OR (sequence, block) NOT IN ({logged blocks})), 1))], " +
	"groupArray(partition_id)) AS row FROM {log} AND {since} AND " + isNewPart + " AND {ours}"

// A part's name is its partition, its first block number, its last block number and its level.
const unloggedPartsSQL = "WITH splitByChar('_', name) AS fields SELECT DISTINCT name, {sequence} AS sequence, " +
	"greatest(toInt64(fields[2]), {last old block} + 1) AS first_new, toInt64(fields[3]) AS last FROM (" +
	"SELECT name FROM system.parts WHERE {table} AND rows > 0 AND modification_time <= toDateTime({now}) " +
	"UNION ALL SELECT arrayJoin(merged_from) FROM {log} AND {since} AND event_time <= toDateTime({now})) " +
	"WHERE last >= first_new " +
	"AND name NOT IN (SELECT name FROM system.parts WHERE {table} AND modification_time < toDateTime({then})) " +
	"AND name NOT IN (SELECT part_name FROM {log} AND (" + isDerivedPart + " OR " + isNewPart + " AND {attributed}))"

const loggedBlocksSQL = "WITH splitByChar('_', part_name) AS fields SELECT {sequence}, toInt64(fields[2]) FROM {log} " +
	"AND {since} AND (" + isNewPart + " AND {attributed} OR " + isDownloadPart + " AND arraySlice(fields, 4) = ['0'])"

func (t tableSearch) partLogSQL() string {
	queryID := sqltext.Literal(QueryID(t.Token))
	ours := "query_id = " + queryID
	attributed := "query_id != ''"
	if t.table.Cluster != "" {
		// A shard's insert has an id of its own, which only the shard's query log links to the block.
		const logged = "query_id IN (SELECT query_id FROM {query log} WHERE {since} AND "
		ours = logged + "initial_query_id = " + queryID + ")"
		attributed = "(event_time < toDateTime({then}) OR " + logged + "initial_query_id != ''))"
	}
	// A replicated table numbers the blocks of each partition apart. A plain one has a single sequence.
	sequence := "''"
	if t.table.IsReplicated() {
		sequence = "fields[1]"
	}
	template := strings.NewReplacer("{unlogged parts}", unloggedPartsSQL, "{logged blocks}", loggedBlocksSQL).
		Replace(partLogSQL)
	template = strings.NewReplacer("{ours}", ours, "{attributed}", attributed, "{sequence}", sequence).Replace(template)
	// Each server has its own clock.
	then := t.Since.Time.Unix()
	if t.check.Then != nil {
		then = t.check.Then.Clock / 1000
	}
	if t.Inserts != 1 && t.table.IsReplicated() || t.table.HasShardReplicas() {
		then -= int64(dedup.MaxClockSkew.Seconds())
	}
	// An earlier table of the same name had parts of the same names, and so may this one have had before a TRUNCATE.
	log := fmt.Sprintf("%s WHERE %s AND error = 0 AND %s AND table_uuid IN (SELECT uuid FROM system.tables WHERE %[2]s)",
		allLogs("part_log"), catalog.WhereTable(t.table.Name), loggedSince(then-int64(dedup.MaxClockSkew.Seconds())))
	return strings.NewReplacer(
		"{server}", catalog.ServerID,
		"{log}", log,
		"{query log}", allLogs("query_log"),
		"{table}", catalog.WhereTable(t.table.Name),
		"{since}", loggedSince(then),
		"{then}", strconv.FormatInt(then, 10),
		"{now}", strconv.FormatInt(t.check.Now.Clock/1000, 10),
		"{last old block}", t.lastOldBlock("fields[1]", -1),
	).Replace(template)
}

// loggedSince returns the condition for a log's entries from a time in Unix seconds on.
func loggedSince(seconds int64) string {
	return fmt.Sprintf("event_date >= toDate(toDateTime(%d)) - 1 AND event_time >= toDateTime(%[1]d)", seconds)
}

// addPartLog adds to a table's evidence what the part log shows. all is the evidence of every table.
func (t tableSearch) addPartLog(ctx context.Context, servers []*inspect.Server, e *Evidence, all []Evidence) {
	rows, covered, unreachable := t.readPartLogs(ctx, servers)
	e.Unreachable = cmp.Or(unreachable, e.Unreachable)
	var logged []string
	var unexplained bool
	for _, row := range rows {
		unexplained = unexplained || !isComplete(row)
		logged = append(logged, row[min(2, len(row)):]...)
	}
	then := t.check.Then
	switch {
	case then != nil && (!then.IsSameTable(t.check.Now) || then.Name != t.check.Now.Name):
		e.LogGap = "it is not the table of the first insert"
		return
	case unreachable != nil && !covered:
		e.LogGap = "a server does not answer"
	case len(rows) == 0:
		e.LogGap = "system.part_log is turned off, or this user may not read it"
	case !covered:
		e.LogGap = "not every server's system.part_log can be read"
	case unexplained:
		e.LogGap = "system.part_log lacks some of the parts that were written since, as after a crash"
	case t.PartsMoved:
		e.LogGap = "parts may have been moved"
	default:
		e.LogGap = ""
	}
	if len(logged) > 0 && !t.canAttribute(logged, all) {
		e.LogGap = "system.part_log does not say through which view a part came"
		return
	}
	e.Logged = logged
}

// canAttribute reports whether the parts that the log has for the table show what came by this route. If several
// views feed the table, that takes a part for each partition of each view that can have written.
func (t tableSearch) canAttribute(logged []string, all []Evidence) bool {
	if !t.sharesTable() {
		return true
	}
	var expected int
	for _, e := range all {
		if e.Route.Table != t.check.Now.Name || e.ViewFails {
			continue
		}
		if !e.PartitionsKnown {
			return false
		}
		expected += len(e.Partitions)
	}
	return t.countRoutes(t.Since) == t.countRoutes(t.State.Dedup) && len(logged) == expected
}

func isComplete(row []string) bool { return len(row) >= 2 && row[1] == "0" }

// readPartLogs returns a row of partLogSQL for each server, and whether those are all that an insert may have reached.
func (t tableSearch) readPartLogs(
	ctx context.Context, servers []*inspect.Server,
) (rows [][]string, covered bool, unreachable error) {
	sql := t.partLogSQL()
	if t.table.Cluster == "" {
		logs := readEachServer(ctx, servers, t.State, func(ctx context.Context, s *inspect.Server) ([][]string, error) {
			return t.pollPartLog(ctx, s, sql)
		})
		if t.Inserts == 1 && logs.coverInserts(t.Block) {
			// The other replicas' logs do not matter, and may have gaps.
			maps.DeleteFunc(logs.rows, func(id string, _ []string) bool { return !isServerOf(t.Since, id) })
		}
		return slices.Collect(maps.Values(logs.rows)), logs.coverInserts(t.Block), logs.unreachable
	}
	// clusterAllReplicas numbers each replica as a shard, in the order of system.clusters.
	var before, replicas int64
	for _, shard := range t.table.Entry().Parent.Shards {
		if shard.Number < t.table.Shard {
			before += shard.Replicas
		} else if shard.Number == t.table.Shard {
			replicas = shard.Replicas
		}
	}
	sql = fmt.Sprintf("SELECT row FROM clusterAllReplicas(%s, view(%s)) WHERE _shard_num BETWEEN %d AND %d",
		sqltext.Literal(t.table.Cluster), sql, before+1, before+replicas)
	rows, err := t.pollPartLog(ctx, t.State.Server, sql)
	if fault.KindOf(err) != fault.Transient {
		err = nil
	}
	return rows, int64(len(rows)) == replicas, err
}

// pollPartLog runs the query until the log is complete, or has had time enough to be.
func (t tableSearch) pollPartLog(ctx context.Context, server *inspect.Server, sql string) ([][]string, error) {
	// A part is logged a moment after it is written, and parts are written until the end of the query's last second.
	const flushedWait = 1500 * time.Millisecond
	began := time.Now()
	for {
		wait := flushInterval
		if t.table.Cluster == "" && catalog.FlushLog(ctx, server.Endpoint, t.State.Release.Version, "part_log") {
			wait = flushedWait
		}
		rows, err := server.QueryUserTable(ctx, sql)
		hasGap := slices.ContainsFunc(rows, func(row []string) bool { return !isComplete(row) })
		if err != nil || !hasGap || time.Since(began) > wait {
			return rows, err
		}
		if err := retry.Sleep(ctx, flushPoll); err != nil {
			return nil, err
		}
	}
}
