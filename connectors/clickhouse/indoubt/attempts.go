// Package indoubt finds out which tables have a block that may have landed.
//
// It gathers evidence from the query log (attempts.go), the tables' history (history.go), their rows (search.go) and
// the part log (partlog.go). proof.go says what that evidence proves, and does no I/O.
package indoubt

import (
	"context"
	"fmt"
	"slices"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
)

// QueryID returns the query id of every insert with this token.
func QueryID(token string) string { return "millrace-" + token }

// Block describes the inserts that were made with one token.
type Block struct {
	Token string
	// Since is the state before the first insert.
	Since dedup.State
	// Inserts is at least the number of inserts that were begun. It is 0 if that is not known.
	Inserts int
}

// Attempts is what the query logs show of a block's inserts. A field that is not set proves nothing, because a log may
// be off, behind, or hidden from the user, and a crash loses its last seconds.
type Attempts struct {
	// Finished is set if an insert succeeded, and WroteAll if no table dropped any part of that one as a repeat.
	Finished, WroteAll bool
	// Outlived is set if every insert has its end in the log, so that no crash cut one short.
	Outlived bool
	// Over is set if no insert can write any more.
	Over bool
	// NoneRunning is set if no server is at work on an insert. One that a proxy holds may still arrive.
	NoneRunning bool
	// Unreachable is the error of a server that may know more, and did not answer.
	Unreachable error
}

// allLogs reads a log together with its older tables, which an upgrade leaves under names such as query_log_0.
func allLogs(name string) string { return "merge('system', '^" + name + "(_[0-9]+)?$')" }

// attemptsSQL selects one row: the server's id, when it started, whether the log reaches the present, how many inserts
// succeeded, how many of those wrote every part, how many are running, and then the error code of each that has ended.
const attemptsSQL = "WITH query_id = %[1]s AND is_initial_query AS ours, ours AND type = 'QueryFinish' AS finished, " +
	"ours AND type != 'QueryStart' AS ended, event_time >= now() - uptime() - 1 AS since_start " +
	"SELECT arrayConcat([%[2]s, toString(toUnixTimestamp(now() - uptime())), " +
	"toString(max(event_time_microseconds) >= fromUnixTimestamp64Milli(toInt64(%[3]d))), " +
	"toString(countIf(finished)), " +
	// The counters are empty if log_profile_events is off.
	"toString(countIf(finished AND notEmpty(ProfileEvents) AND ProfileEvents['DuplicatedInsertedBlocks'] = 0)), " +
	"toString(countIf(ours AND since_start AND type = 'QueryStart') - " +
	"countIf(ours AND since_start AND type IN ('QueryFinish', 'ExceptionWhileProcessing')))], " +
	"groupArrayIf(toString(exception_code), ended)) " +
	"FROM %[4]s WHERE event_date >= toDate(toDateTime(%[5]d)) - 1 AND event_time >= toDateTime(%[5]d) " +
	"AND (ours OR event_time >= now() - 60)"

// ReadAttempts reads the query log behind each address.
func ReadAttempts(ctx context.Context, servers []*inspect.Server, now inspect.TableState, block Block) Attempts {
	const fixedValues = 6
	sql := fmt.Sprintf(attemptsSQL, sqltext.Literal(QueryID(block.Token)), catalog.ServerID, now.Dedup.Time.UnixMilli(),
		allLogs("query_log"), block.Since.Time.Add(-dedup.MaxClockSkew).Unix())
	logs := readEachServer(ctx, servers, now, func(ctx context.Context, server *inspect.Server) ([][]string, error) {
		catalog.FlushLog(ctx, server.Endpoint, now.Release.Version, "query_log")
		return server.Query(ctx, sql)
	})
	attempts := Attempts{Unreachable: logs.unreachable}
	attempts.NoneRunning = logs.coverInserts(block) && logsEveryInsert(ctx, now)
	var ended int
	var mayStillWrite bool
	for _, row := range logs.rows {
		if len(row) < fixedValues {
			return Attempts{}
		}
		attempts.Finished = attempts.Finished || row[3] != "0"
		attempts.WroteAll = attempts.WroteAll || row[4] != "0"
		attempts.NoneRunning = attempts.NoneRunning && row[2] == "1" && transport.Int(row[5]) <= 0
		for _, code := range row[fixedValues:] {
			ended++
			mayStillWrite = mayStillWrite || outlastsItsEnd(int(transport.Int(code)), now)
		}
	}
	// A shard's duplicates and crashes do not show in this log.
	hasShards := slices.ContainsFunc(now.Graph.Nodes, (*catalog.Node).IsDistributed)
	allEnded := block.Inserts > 0 && ended >= block.Inserts
	attempts.Outlived = allEnded && !hasShards
	restarted := block.Inserts == 1 && !hasShards && attempts.NoneRunning && hasRestarted(logs, block.Since)
	attempts.Over = (allEnded && !mayStillWrite) || restarted
	return attempts
}

// hasRestarted reports whether the server of the first insert has started since.
func hasRestarted(logs serverRows, then dedup.State) bool {
	for id, row := range logs.rows {
		// The start is computed from whole seconds, so it may be a second too late.
		if started := transport.Int(row[1]) - 1; isServerOf(then, id) && started > then.Time.Unix() {
			return true
		}
	}
	return false
}

// outlastsItsEnd reports whether Keeper or a shard may still complete an insert that has ended with an error code.
func outlastsItsEnd(code int, now inspect.TableState) bool {
	x := transport.Exception{Code: code}
	if slices.ContainsFunc(now.Graph.Nodes, (*catalog.Node).IsDistributed) {
		return x.MayStillBeRunning()
	}
	return x.MayBeInKeeper()
}

// logsEveryInsert reports whether the settings of an insert have its start written to the query log.
func logsEveryInsert(ctx context.Context, now inspect.TableState) bool {
	const sql = "SELECT getSetting('log_queries') AND getSetting('log_queries_probability') >= 1 AND " +
		"toString(getSetting('log_queries_min_type')) = 'QUERY_START' AND " +
		"toString(getSetting('log_queries_min_query_duration_ms')) = '0' ? 'yes' : 'no'"
	answer, _ := now.Server.QueryValue(ctx, sql, now.Release.Insert)
	return answer == "yes"
}
