package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/internal/retry"
)

const lagPoll = 50 * time.Millisecond

var errReplicaLags = errors.New("a replica has yet to fetch parts that another has; see system.replication_queue, and try again")

// replicaState is how far one replica has got with its table's replication log.
type replicaState struct {
	server, table string
	// pointer is the next entry that it will queue, and lastEntry the newest in Keeper.
	pointer, lastEntry int64
	// firstFetch and lastFetch name its queue's entries for parts that it lacks. The names sort by age, and are empty for none.
	firstFetch, lastFetch string
	readOnly              bool
}

// readCaughtUp runs a query of the target's rows, once the replicas that may answer it have every part
// that was written before the call. After timeout it returns errReplicaLags.
func (e *endpoint) readCaughtUp(ctx context.Context, r *routes, sql string, timeout time.Duration) ([][]string, error) {
	table := r.root
	if shards := r.rootShards(); len(shards) > 0 {
		table = shards[0]
	}
	if !table.isReplicated() {
		return e.readRows(ctx, sql)
	}
	if table.isShared() {
		return e.readRows(ctx, sql+" SETTINGS select_sequential_consistency = 1")
	}
	progress := catchUp{start: map[string]replicaState{}, queued: map[string]bool{}, awaited: map[string]string{}, done: map[string]bool{}}
	for deadline := time.Now().Add(timeout); ; {
		states, err := e.replicaStates(ctx, table)
		if err != nil {
			return nil, err
		}
		if progress.note(states) {
			// A load balancer may give the query to another replica, so the reply names the one that ran it.
			rows, err := e.readRows(ctx, "SELECT * FROM ("+sql+") UNION ALL SELECT ['server', "+serverID+"]")
			marker := slices.IndexFunc(rows, func(row []string) bool { return len(row) == 2 && row[0] == "server" })
			if err != nil || marker < 0 {
				return nil, errors.Join(err, errors.New("the rows were not read"))
			}
			if table.cluster != "" || progress.done[rows[marker][1]] {
				return slices.Delete(rows, marker, marker+1), nil
			}
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%s at %s: %w", table.name, e.address, errReplicaLags)
		}
		if err := retry.Sleep(ctx, lagPoll); err != nil {
			return nil, err
		}
	}
}

// catchUp follows replicas until they have done all that their log held at first.
type catchUp struct {
	// start is the first state seen of each table, by its path in Keeper.
	start map[string]replicaState
	// By server: queued is set once it has queued those entries, and done once it has their parts.
	queued, done map[string]bool
	// awaited is the last fetch in each server's queue when it had queued them.
	awaited map[string]string
}

// note reports whether all these replicas are done.
func (c *catchUp) note(states []replicaState) bool {
	all := len(states) > 0
	for _, s := range states {
		if _, known := c.start[s.table]; !known && !s.readOnly {
			c.start[s.table] = s
		}
		start := c.start[s.table]
		// The server reads its queue before its pointer, so the queue counts only from the next reading on.
		if c.queued[s.server] && !s.readOnly {
			c.awaited[s.server] = cmp.Or(c.awaited[s.server], s.lastFetch)
			c.done[s.server] = c.done[s.server] || s.firstFetch == "" || s.firstFetch > c.awaited[s.server]
		}
		if !s.readOnly && (s.pointer > start.lastEntry || s.lastEntry == 0) {
			c.queued[s.server] = true
		}
		all = all && c.done[s.server]
	}
	return all
}

// replicaStates asks the server itself or, for a shard's table, each replica of the cluster that is up.
func (e *endpoint) replicaStates(ctx context.Context, n *node) ([]replicaState, error) {
	sql := fmt.Sprintf("SELECT [%s, zookeeper_path, toString(log_pointer), toString(log_max_index), first_fetch, last_fetch, "+
		"toString(is_readonly OR is_session_expired OR zookeeper_exception != '')] AS row "+
		"FROM (SELECT * FROM system.replicas WHERE %[2]s) AS replica CROSS JOIN "+
		"(SELECT min(node_name) AS first_fetch, max(node_name) AS last_fetch FROM system.replication_queue "+
		"WHERE %[2]s AND type IN ('GET_PART', 'ATTACH_PART')) AS queue", serverID, namesTable(n))
	rows, err := e.query(ctx, onAllReplicas(n.cluster, sql))
	var states []replicaState
	for _, row := range rows {
		if len(row) != 7 {
			return nil, errBadReply
		}
		states = append(states, replicaState{
			server: row[0], table: row[1], pointer: number(row[2]), lastEntry: number(row[3]),
			firstFetch: row[4], lastFetch: row[5], readOnly: row[6] != "0",
		})
	}
	return states, err
}

// namesTable is the condition for a table's rows in a system table.
func namesTable(n *node) string {
	return "database = " + sqltext.Literal(n.name.Database) + " AND table = " + sqltext.Literal(n.name.Name)
}

// onAllReplicas has each server of a cluster that is up run a query of the column row. Without a
// cluster it is for the server itself.
func onAllReplicas(cluster, sql string) string {
	if cluster == "" {
		return sql
	}
	return fmt.Sprintf("SELECT row FROM clusterAllReplicas(%s, view(%s)) SETTINGS skip_unavailable_shards = 1", sqltext.Literal(cluster), sql)
}

// readRows is query for a user's table: it takes as long as ctx allows, and no profile may shorten its result.
func (e *endpoint) readRows(ctx context.Context, sql string) ([][]string, error) {
	params := url.Values{"use_query_cache": {"0"}, "final": {"0"}, "max_query_size": {strconv.Itoa(len(sql) + 1024)}}
	req, err := e.request(ctx, forResult(wholeOrNothing(params)), strings.NewReader(sql))
	if err != nil {
		return nil, err
	}
	reply, err := e.send(req)
	if err != nil {
		return nil, err
	}
	return decodeRows(reply)
}
