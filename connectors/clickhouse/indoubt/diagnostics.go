package indoubt

import (
	"fmt"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/offsets"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/internal/dbname"
	"millrace/internal/topic"
)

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
