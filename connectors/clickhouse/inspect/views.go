package inspect

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/settings"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
	"millrace/internal/retry"
)

const (
	// maxLogDelay is how long a statement may take to reach system.query_log. By default it takes up to 7.5 s.
	maxLogDelay = time.Minute
	// logPoll is how often the log is read until then.
	logPoll = 5 * time.Second
)

// viewHistory works out which views were altered, since that changes how they pass tokens on (see dedup.View). Only the
// query log shows it. The log is read once for each version of a view that has changed since its server started.
// The key is dedup.View.Copy.
type viewHistory map[string]viewRecord

// viewRecord is what is known about one server's copy of a view.
type viewRecord struct {
	dedup.View
	// recheck is when to read the log again. It is zero if the result is final.
	recheck time.Time
	// At the time seen, address led to the server with this id.
	address, serverID string
	seen              time.Time
	inCluster         clusterCopies
}

// read returns the state of each view among the nodes.
func (h *viewHistory) read(ctx context.Context, server *Server, nodes []*catalog.Node) ([]dedup.View, error) {
	if *h == nil || len(*h) > maxServers*len(nodes) {
		*h = viewHistory{}
	}
	var views []dedup.View
	for _, n := range nodes {
		if !n.IsView() {
			continue
		}
		v, err := h.readView(ctx, server, n)
		if err != nil {
			return nil, err
		}
		(*h)[v.Copy] = v
		v.CopiesDiffer = h.differsBehindAddress(v) || (n.HasShardReplicas() && v.mayDifferInCluster())
		views = append(views, v.View)
	}
	return views, nil
}

func (h *viewHistory) readView(ctx context.Context, server *Server, n *catalog.Node) (v viewRecord, err error) {
	v = viewRecord{address: server.Address, serverID: n.Server.ID, seen: time.Now()}
	v.View = dedup.View{
		Name:    n.String(),
		Copy:    dedup.Digest(n.Server.ID, n.UUID),
		Version: dedup.Digest(fmt.Sprint(n.Modified), n.Text),
	}
	earlier, known := (*h)[v.Copy]
	serverStarted := n.Server.Clock - n.Server.Uptime*1000
	// Both times are rounded to seconds, so a change just before the server started looks like one just after it.
	predatesServer := (n.Modified+2)*1000 <= serverStarted
	followsStart := n.Modified*1000 >= serverStarted
	if n.HasShardReplicas() {
		v.inCluster, err = earlier.inCluster.refreshed(ctx, server, n)
		if err != nil {
			return v, err
		}
		predatesServer = predatesServer && v.inCluster.predateServers
	}
	recheckDue := !earlier.recheck.IsZero() && !time.Now().Before(earlier.recheck)
	switch {
	case !settings.AtLeast(n.Server.Version, 25, 5):
		v.UUID = n.UUID
	case predatesServer:
		v.PredatesServer = true
	case known && earlier.Version == v.Version && !earlier.PredatesServer && !recheckDue:
		v.View = earlier.View
		v.recheck = earlier.recheck
	default:
		err = v.readQueryLog(ctx, server, n)
		if known && (earlier.Version != v.Version || earlier.Altered) {
			v.Altered = true
			v.Unlogged = false
		}
	}
	v.ServerStarted = serverStarted
	v.AlterLogged = v.AlterLogged && followsStart
	return v, err
}

// viewStatementsSQL selects the kinds of the statements that changed a view within 30 seconds of a time, and the text
// of those that succeeded.
const viewStatementsSQL = "SELECT [toString(query_kind), " +
	"if(type = 'QueryFinish', ifNull(formatQuerySingleLineOrNull(query), ''), '')] AS row FROM system.query_log " +
	"WHERE event_date >= toDate(toDateTime(%[1]d)) - 1 " +
	"AND event_time BETWEEN toDateTime(%[1]d) AND toDateTime(%[1]d + 30) " +
	"AND type != 'QueryStart' AND query_kind IN ('Create', 'Alter') " +
	"AND arrayExists(t -> replaceAll(t, '`', '') = %s, tables)"

// readQueryLog counts a view as unaltered only if its last change is logged as a CREATE.
func (v *viewRecord) readQueryLog(ctx context.Context, server *Server, n *catalog.Node) error {
	sinceChange := time.Duration(n.Server.Clock-n.Modified*1000) * time.Millisecond
	logMayLag := sinceChange < maxLogDelay
	if logMayLag && n.Cluster == "" {
		catalog.FlushLog(ctx, server.Endpoint, n.Server.Version, "query_log")
	}
	// The snapshot may have come from any replica of a shard, so the logs of all are read.
	sql := fmt.Sprintf(viewStatementsSQL, n.Modified, sqltext.Literal(n.Name.String()))
	rows, err := server.Query(ctx, catalog.OnAllReplicas(n.Cluster, sql))
	var kinds []string
	for _, row := range rows {
		if len(row) == 2 {
			kinds = append(kinds, row[0])
			v.AlterLogged = v.AlterLogged || (n.Cluster == "" && altersView(sqltext.Parse(row[1]), n))
		}
	}
	// The log's table does not exist until its first flush, which is the same as an empty log.
	unreadable := err != nil && !transport.HasCode(err, transport.CodeUnknownTable)
	switch {
	case err != nil && fault.KindOf(err) == fault.Transient:
		return err
	case unreadable || slices.Contains(kinds, "Alter"):
		v.Altered = true
	case logMayLag:
		v.Unlogged = !slices.Contains(kinds, "Create")
		v.recheck = time.Now().Add(logPoll)
	default:
		v.Altered = !slices.Contains(kinds, "Create")
	}
	return nil
}

// altersView tells an ALTER of the view from one of another view that reads it.
func altersView(statement sqltext.Expr, view *catalog.Node) bool {
	name := statement.At(2)
	if statement.At(3).Is(".") {
		name = statement.At(4)
	}
	return statement.At(0).Is("ALTER") && name.Text == view.Name.Name
}

// RestoreViewTokens makes views recognize the tokens of an earlier state again, if Options.Prepare allows it and a
// restart has made them forget those (see dedup.State.ViewsToAlter). It returns the views that it has altered.
func (in *Inspector) RestoreViewTokens(ctx context.Context, name dbname.Table, then dedup.State) ([]string, error) {
	if !in.opts.Prepare {
		return nil, nil
	}
	var altered []string
	for _, server := range in.servers {
		reader := tableReader{name: name}
		state, err := reader.read(ctx, server)
		if err != nil {
			continue
		}
		views := then.ViewsToAlter(state.Dedup)
		for _, n := range state.Graph.Nodes {
			if !slices.Contains(views, n.String()) || slices.Contains(altered, n.String()) {
				continue
			}
			// A change must be seen to follow the server's start.
			const settledUptime = 3
			if err := retry.Sleep(ctx, time.Duration(settledUptime-n.Server.Uptime)*time.Second); err != nil {
				return altered, err
			}
			if err := keepComment(ctx, server, n); err != nil {
				return altered, fmt.Errorf("table.prepare cannot alter the view %s: %w", n, err)
			}
			altered = append(altered, n.String())
		}
	}
	return altered, nil
}

// keepComment runs an ALTER that changes nothing.
func keepComment(ctx context.Context, server *Server, view *catalog.Node) error {
	rows, err := server.Query(ctx, "SELECT [comment] FROM system.tables WHERE "+catalog.WhereTable(view.Name))
	if err != nil || len(rows) != 1 || len(rows[0]) != 1 {
		return cmp.Or(err, transport.ErrBadReply)
	}
	sql := view.AlterSQL() + " MODIFY COMMENT " + sqltext.Literal(rows[0][0])
	return server.Exec(ctx, sql, url.Values{"log_queries": {"1"}})
}
