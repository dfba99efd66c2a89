package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/fault"
	"millrace/internal/retry"
)

const (
	// flushTimeout bounds SYSTEM FLUSH LOGS, and each query of a replica that need not be up.
	flushTimeout = 2 * time.Second
	// flushInterval is how long the server may take to write its query log by itself. By default it is 7.5 s.
	flushInterval = 10 * time.Second
	flushPoll     = 250 * time.Millisecond
)

// effect is what a statement does to the tokens that a table remembers.
type effect int

const (
	altersOther effect = iota
	dropsParts
	detachesParts
	movesParts
	lowersWindow
)

// statements is what the query logs say of some tables since a witness was taken.
type statements struct {
	effects []effect
	// complete is set if the log of every server that has those tables was read, up to the present.
	complete bool
}

func (s statements) has(e effect) bool { return slices.Contains(s.effects, e) }

// flushLog has the server write its query log now, if the user has the grant. It logs a query first,
// which shows afterwards that the log works and is current.
func (e *endpoint) flushLog(ctx context.Context, version string) {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	flush := "SYSTEM FLUSH LOGS"
	if atLeast(version, 25, 5) {
		flush += " query_log"
	}
	for _, sql := range []string{"SELECT 1", flush} {
		if _, err := e.run(ctx, sql, url.Values{"log_queries": {"1"}}); err != nil {
			return
		}
	}
}

// readStatements reads the log of each address, and of each server behind a Distributed table. With
// wait, it gives a log that cannot be flushed the time to catch up.
func (c *Client) readStatements(ctx context.Context, look TableState, then DedupState, wait bool) (statements, error) {
	needed, err := look.serversByCluster(ctx)
	if err != nil {
		return statements{}, err
	}
	result := statements{complete: true}
	for cluster, servers := range needed {
		endpoints := c.endpoints
		if cluster != "" {
			endpoints = []*endpoint{look.endpoint}
		}
		// Side by side, since a resend waits for them with its connection open.
		readers := make([]logReader, len(endpoints))
		var reads errgroup.Group
		for i, e := range endpoints {
			readers[i] = logReader{endpoint: e, cluster: cluster, look: look, then: then}
			reads.Go(func() error {
				if err := readers[i].read(ctx, wait); e == look.endpoint && fault.KindOf(err) == fault.Transient {
					return err
				}
				return nil
			})
		}
		if err := reads.Wait(); err != nil {
			return statements{}, err
		}
		current := map[string]bool{}
		for _, reader := range readers {
			result.effects = append(result.effects, reader.effects...)
			maps.Copy(current, reader.current)
		}
		result.complete = result.complete && int64(len(current)) >= servers
	}
	return result, nil
}

// serversByCluster counts the servers on which the tables can be altered. "" is the target's own replicas.
func (l TableState) serversByCluster(ctx context.Context) (map[string]int64, error) {
	servers := map[string]int64{"": 1}
	for _, n := range l.survey.nodes {
		if n.isDistributed() {
			cluster, _ := n.remote()
			servers[cluster] = n.servers()
		}
		if n.cluster != "" || !n.isReplicated() || n.isShared() {
			continue
		}
		rows, err := l.endpoint.query(ctx, "SELECT [toString(total_replicas)] FROM system.replicas WHERE "+namesTable(n))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			servers[""] = max(servers[""], number(strings.Join(row, "")))
		}
	}
	return servers, nil
}

// logReader reads the query log behind one address, or those of a cluster.
type logReader struct {
	endpoint *endpoint
	cluster  string
	look     TableState
	then     DedupState

	effects []effect
	// current holds the servers whose log reaches the time of the look.
	current map[string]bool
}

func (r *logReader) read(ctx context.Context, wait bool) error {
	if r.cluster == "" {
		r.endpoint.flushLog(ctx, r.look.release.version)
	}
	for deadline := time.Now().Add(flushInterval); ; {
		behind, err := r.poll(ctx)
		if err != nil || !behind || !wait || time.Now().After(deadline) {
			return err
		}
		if err := retry.Sleep(ctx, flushPoll); err != nil {
			return err
		}
	}
}

// poll reports whether some log is behind. Each poll is logged, so even an idle server's log moves on.
func (r *logReader) poll(ctx context.Context) (behind bool, err error) {
	if r.endpoint != r.look.endpoint {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, flushTimeout)
		defer cancel()
	}
	params := url.Values{"log_queries": {"1"}, "use_query_cache": {"0"}, "max_threads": {"1"}}
	reply, err := r.endpoint.run(ctx, onAllReplicas(r.cluster, r.sql()), params)
	if err != nil {
		return false, err
	}
	rows, err := decodeRows(reply)
	r.effects, r.current = nil, map[string]bool{}
	for _, row := range rows {
		if len(row) < 2 {
			return false, errBadReply
		}
		if server, current := row[0], row[1] == "1"; current {
			r.current[server] = true
		} else {
			behind = true
		}
		for _, statement := range row[2:] {
			r.effects = append(r.effects, effectsOf(sqltext.Parse(statement), r.then)...)
		}
	}
	return behind, err
}

// sql gives a row for the server: its id, whether its log is current, and the statements. The server
// formats those, so that they have no comments and their keywords are in capitals.
func (r *logReader) sql() string {
	var names []string
	for _, n := range r.look.survey.nodes {
		names = append(names, strings.ReplaceAll(n.name.String(), "`", ""))
	}
	matters := "query_kind IN ('Alter', 'Drop', 'Delete') AND type IN ('QueryFinish', 'ExceptionWhileProcessing') " +
		"AND arrayExists(t -> replaceAll(t, '`', '') IN (" + sqltext.Literals(names) + "), tables)"
	return fmt.Sprintf("SELECT arrayConcat([%[1]s, toString(max(event_time_microseconds) >= fromUnixTimestamp64Milli(toInt64(%[2]d)))], "+
		"arrayMap(q -> ifNull(formatQuerySingleLineOrNull(q), ''), groupUniqArrayIf(query, %[3]s))) AS row FROM system.query_log "+
		"WHERE event_date >= toDate(toDateTime(%[4]d)) - 1 AND event_time >= toDateTime(%[4]d) "+
		"AND event_time_microseconds >= fromUnixTimestamp64Milli(toInt64(%[5]d))",
		serverID, r.look.Dedup.Time.UnixMilli(), matters, r.then.Time.Unix(), r.then.Time.UnixMilli())
}

// effectsOf reads an ALTER, a TRUNCATE, a DELETE or a DROP. One that the server could not format may be anything.
func effectsOf(statement sqltext.Expr, then DedupState) []effect {
	switch {
	case len(statement) == 0:
		return []effect{movesParts}
	case statement.At(0).Is("TRUNCATE", "DELETE"):
		return []effect{dropsParts}
	case !statement.At(0).Is("ALTER"):
		return nil
	}
	effects := []effect{altersOther}
	statement.Each(func(e sqltext.Expr) {
		for i, t := range e {
			onParts := e.At(i+1).Is("PARTITION", "PART")
			switch {
			case onParts && t.Is("DROP"), t.Is("DELETE") && e.At(i+1).Is("WHERE", "IN"):
				effects = append(effects, dropsParts)
			case onParts && t.Is("DETACH"):
				effects = append(effects, detachesParts)
			case onParts && t.Is("REPLACE"), t.Is("TO") && e.At(i+1).Is("TABLE", "SHARD"):
				effects = append(effects, movesParts)
			case t.IsName() && isLowered(t.Text, e[i+1:], then):
				effects = append(effects, lowersWindow)
			}
		}
	})
	return effects
}

// isLowered reports whether a setting is a window, and what follows its name makes it smaller than it was.
func isLowered(setting string, rest sqltext.Expr, then DedupState) bool {
	var value int64 // RESET SETTING gives none.
	if rest.At(0).Is("=") {
		value = number(rest.At(1).Text)
	}
	return slices.ContainsFunc(then.Tables, func(s StorageTable) bool {
		switch setting {
		case plainWindow:
			return s.Shared == "" && value < s.Window
		case replicatedWindow:
			return s.Shared != "" && value < s.Window
		}
		return setting == windowSeconds && value < s.Seconds
	})
}
