package clickhouse

import (
	"context"
	"fmt"
	"slices"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/internal/dbname"
	"millrace/internal/topic"
)

// InsertFinished says whether the query log of any server that answers proves that an insert with this
// token landed. False proves nothing: the log may be off, behind or hidden from the user.
func (c *Client) InsertFinished(ctx context.Context, token string, w DedupState) (bool, error) {
	sql := "SELECT ['1'] FROM system.query_log WHERE " + logCondition(token, w) + " AND type = 'QueryFinish' AND query_kind = 'Insert'"
	// After a crash a plain table may drop a block for a token whose rows it has lost.
	if w.Unproven || slices.ContainsFunc(w.Tables, func(s StorageTable) bool { return s.Shared == "" }) {
		sql += " AND ProfileEvents['DuplicatedInsertedBlocks'] = 0"
	}
	var unreachable error
	for _, e := range c.endpoints {
		rows, err := e.searchLog(ctx, sql+" LIMIT 1")
		if len(rows) > 0 {
			return true, nil
		}
		if err != nil && !hasCode(err, codeUnknownTable, codeAccessDenied) {
			unreachable = err
		}
	}
	return false, unreachable
}

// searchLog flushes the query log and queries it. If the address may be a load balancer, it asks a few
// times, until some server has a row.
func (e *endpoint) searchLog(ctx context.Context, sql string) (rows [][]string, err error) {
	for range balancerProbes {
		if known := e.release.Load(); known != nil {
			e.flushLog(ctx, known.version)
		}
		rows, err = e.query(ctx, sql)
		if len(rows) > 0 || e.sole.Load() != nil || err != nil && !hasCode(err, codeUnknownTable) {
			break
		}
	}
	return rows, err
}

// logCondition starts a day early, since event_date is in the server's zone.
func logCondition(token string, w DedupState) string {
	return fmt.Sprintf("event_date >= %s AND query_id = %s", sqltext.Literal(w.Time.AddDate(0, 0, -1).Format("2006-01-02")), sqltext.Literal(queryID(token)))
}

// DiagnosticSQL returns queries that help an operator to decide on a block in doubt. origin is nil if the
// table cannot show the block's rows by their offsets.
func DiagnosticSQL(name dbname.Table, origin *column.Origin, token string, w DedupState, ranges []topic.Range) []string {
	attempts := logCondition(token, w)
	advice := []string{
		"-- The attempts. On each replica; a crash loses the last few seconds of this log.\n" +
			"SELECT event_time, type, written_rows, ProfileEvents['DuplicatedInsertedBlocks'] AS deduplicated, exception " +
			"FROM system.query_log WHERE " + attempts + " ORDER BY event_time",
		"-- The parts that they wrote, in the table and behind its views.\n" +
			"SELECT event_time, database, table, part_name, rows, error FROM system.part_log WHERE " + attempts + " AND event_type = 'NewPart'",
	}
	if origin == nil || len(ranges) == 0 {
		return append(advice, "-- The parts written since. Look in the table, and in those of its views, for the block's messages.\n"+
			fmt.Sprintf("SELECT name, rows, modification_time FROM system.parts WHERE database = %s AND table = %s "+
				"AND modification_time >= toDateTime(%d) ORDER BY modification_time LIMIT 100", sqltext.Literal(name.Database), sqltext.Literal(name.Name), w.Time.Unix()))
	}
	columns := origin.Columns()
	group := sqltext.Join(columns[:len(columns)-1], sqltext.Identifier)
	return append(advice, "-- The table's rows at the block's offsets. By themselves they do not decide: they may be from an earlier load,\n"+
		"-- a view's table may differ, and rows that landed may be merged, detached or on another replica.\n"+
		fmt.Sprintf("SELECT %s, count(), min(%s), max(%[2]s) FROM %s WHERE %s GROUP BY %[1]s ORDER BY %[1]s",
			group, sqltext.Identifier(origin.Offset), sqltext.TableSQL(name), rowsOf(*origin, ranges)))
}
