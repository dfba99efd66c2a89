// Package indoubt gathers evidence about a block that may have landed: from the query log, from the history of the
// tables' parts, and from the rows themselves.
package indoubt

import (
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/offsets"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/internal/dbname"
	"millrace/internal/topic"
)

// QueryID returns the query id of every insert with this token.
func QueryID(token string) string { return "millrace-" + token }

// InsertFinished reports whether the query log of any server proves that an insert with this token has landed.
// False proves nothing, because the log may be off, behind, or hidden from the user.
func InsertFinished(ctx context.Context, servers []*inspect.Server, token string, then dedup.State) (bool, error) {
	sql := "SELECT ['1'] FROM system.query_log WHERE " + whereAttempts(token, then) +
		" AND type = 'QueryFinish' AND query_kind = 'Insert'"
	// After a crash, a plain table may drop a block as a duplicate although it has lost the rows.
	if then.Unproven || slices.ContainsFunc(then.Tables, func(t dedup.StorageTable) bool { return t.Shared == "" }) {
		sql += " AND ProfileEvents['DuplicatedInsertedBlocks'] = 0"
	}
	var unreachable error
	for _, server := range servers {
		found, err := logHasRow(ctx, server, sql+" LIMIT 1")
		if found {
			return true, nil
		}
		if err != nil && !transport.HasCode(err, transport.CodeUnknownTable, transport.CodeAccessDenied) {
			unreachable = err
		}
	}
	return false, unreachable
}

// logHasRow flushes the query log and queries it. If the address may be a load balancer, it tries a few times, in order
// to reach other servers.
func logHasRow(ctx context.Context, server *inspect.Server, sql string) (found bool, err error) {
	for range inspect.BalancerProbes {
		if release := server.CachedRelease(); release != nil {
			catalog.FlushQueryLog(ctx, server.Endpoint, release.Version)
		}
		var rows [][]string
		rows, err = server.Query(ctx, sql)
		if len(rows) > 0 {
			return true, nil
		}
		failed := err != nil && !transport.HasCode(err, transport.CodeUnknownTable)
		if failed || server.IsSingle() {
			break
		}
	}
	return false, err
}

// whereAttempts returns the condition for a token's inserts in a log table. It starts a day early, because event_date
// is in the server's time zone.
func whereAttempts(token string, then dedup.State) string {
	firstDay := then.Time.AddDate(0, 0, -1).Format(time.DateOnly)
	return fmt.Sprintf("event_date >= %s AND query_id = %s", sqltext.Literal(firstDay), sqltext.Literal(QueryID(token)))
}

// DiagnosticSQL returns queries that help an operator to decide about a block in doubt. origin is nil if the table
// has no columns for the rows' offsets.
func DiagnosticSQL(
	name dbname.Table, origin *column.Origin, token string, then dedup.State, ranges []topic.Range,
) []string {
	attempts := "-- The attempts. On each replica; a crash loses the last few seconds of this log.\n" +
		"SELECT event_time, type, written_rows, ProfileEvents['DuplicatedInsertedBlocks'] AS deduplicated, exception " +
		"FROM system.query_log WHERE " + whereAttempts(token, then) + " ORDER BY event_time"
	parts := "-- The parts that they wrote, in the table and behind its views.\n" +
		"SELECT event_time, database, table, part_name, rows, error FROM system.part_log WHERE " +
		whereAttempts(token, then) + " AND event_type = 'NewPart'"
	if origin == nil || len(ranges) == 0 {
		newerParts := "-- The parts written since. " +
			"Look in the table, and in those of its views, for the block's messages.\n" +
			fmt.Sprintf("SELECT name, rows, modification_time FROM system.parts WHERE %s "+
				"AND modification_time >= toDateTime(%d) ORDER BY modification_time LIMIT 100",
				catalog.WhereTable(name), then.Time.Unix())
		return []string{attempts, parts, newerParts}
	}
	columns := origin.Columns()
	topicAndPartition := sqltext.Join(columns[:len(columns)-1], sqltext.Identifier)
	rows := "-- The table's rows at the block's offsets. " +
		"By themselves they do not decide: they may be from an earlier load,\n" +
		"-- a view's table may differ, and rows that landed may be merged, detached or on another replica.\n" +
		fmt.Sprintf("SELECT %s, count(), min(%s), max(%[2]s) FROM %s WHERE %s GROUP BY %[1]s ORDER BY %[1]s",
			topicAndPartition, sqltext.Identifier(origin.Offset), sqltext.TableName(name), offsets.Where(*origin, ranges))
	return []string{attempts, parts, rows}
}
