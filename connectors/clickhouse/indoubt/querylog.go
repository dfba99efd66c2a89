package indoubt

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/fault"
	"millrace/internal/retry"
)

const (
	// flushInterval is how long the server may take to write its query log by itself. By default it takes up to 7.5 s.
	flushInterval = 10 * time.Second
	flushPoll     = 250 * time.Millisecond
	// otherReplicaTimeout bounds each query of a replica other than the inspected one, since it may be down.
	otherReplicaTimeout = 2 * time.Second
)

// loggedEffects is what the query logs show of the statements on the given tables since a block's first attempt.
type loggedEffects struct {
	effects []effect
	// complete is set if the log of every server that has those tables was read, up to the present.
	complete bool
}

func (l loggedEffects) has(e effect) bool { return slices.Contains(l.effects, e) }

// readLoggedEffects reads the log of each address, and of each server behind a Distributed table. With wait, a log that
// cannot be flushed is given time to catch up.
func readLoggedEffects(
	ctx context.Context, servers []*inspect.Server, now inspect.TableState, then dedup.State, wait bool,
) (loggedEffects, error) {
	serverCounts, err := countServers(ctx, now)
	if err != nil {
		return loggedEffects{}, err
	}
	result := loggedEffects{complete: true}
	for cluster, count := range serverCounts {
		through := servers
		if cluster != "" {
			through = []*inspect.Server{now.Server}
		}
		// The logs are read in parallel, because a resend waits for them with its connection open.
		readers := make([]logReader, len(through))
		var reads errgroup.Group
		for i, server := range through {
			readers[i] = logReader{server: server, cluster: cluster, now: now, then: then}
			reads.Go(func() error {
				// A log that cannot be read only makes the result incomplete, unless trying again is likely to help.
				if err := readers[i].read(ctx, wait); server == now.Server && fault.KindOf(err) == fault.Transient {
					return err
				}
				return nil
			})
		}
		if err := reads.Wait(); err != nil {
			return loggedEffects{}, err
		}
		upToDate := map[string]bool{}
		for _, reader := range readers {
			result.effects = append(result.effects, reader.effects...)
			maps.Copy(upToDate, reader.upToDate)
		}
		result.complete = result.complete && int64(len(upToDate)) >= count
	}
	return result, nil
}

// countServers returns, for each cluster, the number of servers on which the tables can be altered. The key "" stands
// for the target table's own replicas.
func countServers(ctx context.Context, now inspect.TableState) (map[string]int64, error) {
	counts := map[string]int64{"": 1}
	for _, n := range now.Graph.Nodes {
		if n.IsDistributed() {
			cluster, _ := n.Remote()
			counts[cluster] = n.ServerCount()
		}
		if n.Cluster != "" || !n.IsReplicated() || n.IsShared() {
			continue
		}
		sql := "SELECT [toString(total_replicas)] FROM system.replicas WHERE " + catalog.WhereTable(n.Name)
		rows, err := now.Server.Query(ctx, sql)
		if err != nil {
			return nil, err
		}
		for _, replicas := range slices.Concat(rows...) {
			counts[""] = max(counts[""], transport.Int(replicas))
		}
	}
	return counts, nil
}

// logReader reads the query log behind one address or, if cluster is set, the logs of that cluster's servers.
type logReader struct {
	server  *inspect.Server
	cluster string
	now     inspect.TableState
	then    dedup.State

	effects []effect
	// upToDate holds the ids of the servers whose log reaches the time of now.
	upToDate map[string]bool
}

func (r *logReader) read(ctx context.Context, wait bool) error {
	if r.cluster == "" {
		catalog.FlushLog(ctx, r.server.Endpoint, r.now.Release.Version, "query_log")
	}
	deadline := time.Now().Add(flushInterval)
	for {
		behind, err := r.poll(ctx)
		if err != nil || !behind || !wait || time.Now().After(deadline) {
			return err
		}
		if err := retry.Sleep(ctx, flushPoll); err != nil {
			return err
		}
	}
}

// poll reads the logs, and reports whether one is behind. Each poll is logged itself, so that the log of an idle server
// moves on too.
func (r *logReader) poll(ctx context.Context) (behind bool, err error) {
	if r.server != r.now.Server {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, otherReplicaTimeout)
		defer cancel()
	}
	params := url.Values{"log_queries": {"1"}, "use_query_cache": {"0"}, "max_threads": {"1"}}
	rows, err := r.server.QueryWith(ctx, catalog.OnAllReplicas(r.cluster, r.sql()), params)
	if err != nil {
		return false, err
	}
	r.effects = nil
	r.upToDate = map[string]bool{}
	for _, row := range rows {
		if len(row) < 2 {
			return false, transport.ErrBadReply
		}
		serverID := row[0]
		isUpToDate := row[1] == "1"
		statements := row[2:]
		if isUpToDate {
			r.upToDate[serverID] = true
		} else {
			behind = true
		}
		for _, statement := range statements {
			r.effects = append(r.effects, effectsOf(sqltext.Parse(statement), r.then)...)
		}
	}
	return behind, nil
}

// statementsSQL selects one row: the server's id, whether its log is up to date, and then the statements. The server
// formats those, so that they have no comments and their keywords are in capitals.
const statementsSQL = "SELECT arrayConcat(" +
	"[%[1]s, toString(max(event_time_microseconds) >= fromUnixTimestamp64Milli(toInt64(%[2]d)))], " +
	"arrayMap(q -> ifNull(formatQuerySingleLineOrNull(q), ''), groupUniqArrayIf(query, %[3]s))) AS row " +
	"FROM system.query_log WHERE event_date >= toDate(toDateTime(%[4]d)) - 1 AND event_time >= toDateTime(%[4]d) " +
	"AND event_time_microseconds >= fromUnixTimestamp64Milli(toInt64(%[5]d))"

func (r *logReader) sql() string {
	var names []string
	for _, n := range r.now.Graph.Nodes {
		names = append(names, strings.ReplaceAll(n.Name.String(), "`", ""))
	}
	isRelevant := "query_kind IN ('Alter', 'Drop', 'Delete') AND type IN ('QueryFinish', 'ExceptionWhileProcessing') " +
		"AND arrayExists(t -> replaceAll(t, '`', '') IN (" + sqltext.Literals(names) + "), tables)"
	return fmt.Sprintf(statementsSQL,
		catalog.ServerID, r.now.Dedup.Time.UnixMilli(), isRelevant, r.then.Time.Unix(), r.then.Time.UnixMilli())
}
