package offsets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/transport"
	"millrace/internal/retry"
)

const lagPoll = 50 * time.Millisecond

// ErrReplicaLags says that a query could miss rows that have been written.
var ErrReplicaLags = errors.New(
	"a replica has yet to fetch parts that another has; see system.replication_queue, and try again")

// A QueryFunc runs a SELECT of one Array(String) column.
type QueryFunc func(ctx context.Context, sql string) ([][]string, error)

// QueryCaughtUp runs a query of a table, once the replicas that may answer it have every part that was written
// before the call. It gives up if they still lag after timeout.
func QueryCaughtUp(
	ctx context.Context, e *transport.Endpoint, table *catalog.Node, query QueryFunc, sql string, timeout time.Duration,
) ([][]string, error) {
	if !table.IsReplicated() {
		return query(ctx, sql)
	}
	if table.IsShared() {
		return query(ctx, sql+" SETTINGS select_sequential_consistency = 1")
	}
	progress := newCatchUp()
	deadline := time.Now().Add(timeout)
	for {
		states, err := readReplicaStates(ctx, e, table)
		if err != nil {
			return nil, err
		}
		if progress.update(states) {
			rows, server, err := queryWithServerID(ctx, query, sql)
			if err != nil {
				return nil, err
			}
			// A load balancer may have sent the query to another replica than the ones that were seen to catch up.
			if table.Cluster != "" || progress.done[server] {
				return rows, nil
			}
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%s at %s: %w", table.Name, e.Address, ErrReplicaLags)
		}
		if err := retry.Sleep(ctx, lagPoll); err != nil {
			return nil, err
		}
	}
}

// queryWithServerID also returns the id of the server that ran the query.
func queryWithServerID(ctx context.Context, query QueryFunc, sql string) ([][]string, string, error) {
	rows, err := query(ctx, "SELECT * FROM ("+sql+") UNION ALL SELECT ['server', "+catalog.ServerID+"]")
	marker := slices.IndexFunc(rows, func(row []string) bool { return len(row) == 2 && row[0] == "server" })
	if err != nil || marker < 0 {
		return nil, "", errors.Join(err, errors.New("the rows were not read"))
	}
	server := rows[marker][1]
	return slices.Delete(rows, marker, marker+1), server, nil
}

// replicaState is how far one replica has got through its table's replication log.
type replicaState struct {
	server, keeperPath string
	// pointer is the next log entry that the replica will copy to its queue. lastEntry is the newest one in Keeper.
	pointer, lastEntry int64
	// firstFetch and lastFetch name the oldest and the newest entry of its queue for a part that it lacks. The names sort
	// by age, and are empty if it lacks none.
	firstFetch, lastFetch string
	readOnly              bool
}

const replicaStateSQL = "SELECT [%s, zookeeper_path, toString(log_pointer), toString(log_max_index), " +
	"first_fetch, last_fetch, toString(is_readonly OR is_session_expired OR zookeeper_exception != '')] AS row " +
	"FROM (SELECT * FROM system.replicas WHERE %[2]s) AS replica CROSS JOIN " +
	"(SELECT min(node_name) AS first_fetch, max(node_name) AS last_fetch FROM system.replication_queue " +
	"WHERE %[2]s AND type IN ('GET_PART', 'ATTACH_PART')) AS queue"

// readReplicaStates queries the server itself or, for a shard's table, each replica of the cluster that is up.
func readReplicaStates(ctx context.Context, e *transport.Endpoint, n *catalog.Node) ([]replicaState, error) {
	sql := fmt.Sprintf(replicaStateSQL, catalog.ServerID, catalog.WhereTable(n.Name))
	rows, err := e.Query(ctx, catalog.OnAllReplicas(n.Cluster, sql))
	if err := cmp.Or(err, transport.CheckWidth(rows, 7)); err != nil {
		return nil, err
	}
	var states []replicaState
	for _, row := range rows {
		states = append(states, replicaState{
			server: row[0], keeperPath: row[1], pointer: transport.Int(row[2]), lastEntry: transport.Int(row[3]),
			firstFetch: row[4], lastFetch: row[5], readOnly: row[6] != "0",
		})
	}
	return states, nil
}

// catchUp follows replicas until they have the parts of every entry that their log held at the start.
type catchUp struct {
	// goal is the newest log entry that was first seen for each table, by its path in Keeper.
	goal map[string]int64
	// queued holds the servers that have copied those entries to their queue, and done those that have the parts.
	queued, done map[string]bool
	// awaited is the newest fetch that was in each server's queue once it had copied the entries.
	awaited map[string]string
}

func newCatchUp() *catchUp {
	return &catchUp{
		goal: map[string]int64{}, queued: map[string]bool{}, done: map[string]bool{}, awaited: map[string]string{},
	}
}

// update records one reading of the given replicas, and reports whether all of them are done.
func (c *catchUp) update(states []replicaState) bool {
	allDone := len(states) > 0
	for _, s := range states {
		if !s.readOnly {
			c.updateReplica(s)
		}
		allDone = allDone && c.done[s.server]
	}
	return allDone
}

func (c *catchUp) updateReplica(s replicaState) {
	if _, known := c.goal[s.keeperPath]; !known {
		c.goal[s.keeperPath] = s.lastEntry
	}
	// The server reads its queue before its pointer. So the queue is sure to show the entries only in the reading
	// after the one in which the pointer has passed them.
	if c.queued[s.server] {
		c.awaited[s.server] = cmp.Or(c.awaited[s.server], s.lastFetch)
		if s.firstFetch == "" || s.firstFetch > c.awaited[s.server] {
			c.done[s.server] = true
		}
	}
	if s.pointer > c.goal[s.keeperPath] || s.lastEntry == 0 {
		c.queued[s.server] = true
	}
}
