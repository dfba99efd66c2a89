package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/fault"
)

// View is the state of one materialized view on the server that was asked.
//
// Before release 25.5 a view marks a token with its UUID. Since then it uses its name, but from any ALTER of
// the view until the server next starts it uses its UUID again, so an altered view and an unaltered copy do not know each other's tokens.
type View struct {
	Name string `json:"name"`
	// Copy is a digest of the server and the view's UUID, and Version one of its last change.
	Copy    string `json:"copy"`
	Version string `json:"version"`
	// Altered says that the view may have been altered since the server started.
	Altered bool `json:"altered,omitempty"`
	// Unlogged says that the view's last change is too recent for the query log to tell what it was.
	Unlogged bool `json:"unlogged,omitempty"`
	// UUID is set on a release whose views always mark tokens with it.
	UUID string `json:"uuid,omitempty"`
	// CopiesDiffer says that a load balancer or a Distributed table may give an insert to a replica
	// whose copy of the view marks tokens in another way than this one.
	CopiesDiffer bool `json:"copies_differ,omitempty"`

	// predatesServer is set if the server has started since the view's last change.
	predatesServer bool
}

func (v View) holds(now View) error {
	switch {
	case v.CopiesDiffer || now.CopiesDiffer:
		return errors.New("does not mark tokens alike on all replicas that an insert may reach; drop it, and create it ON CLUSTER")
	case v.Copy == now.Copy && v.Version != now.Version:
		return errors.New("was altered")
	case now.UUID != "" && v.UUID != now.UUID && v.Copy != now.Copy:
		return errors.New("has another UUID, as on another replica or when it is made again, and before ClickHouse 25.5 " +
			"only a view with the same UUID knows its tokens")
	case now.UUID != "":
		return nil
	case v.Unlogged && (v.Copy != now.Copy || now.predatesServer), now.Unlogged && v.Copy != now.Copy:
		return errors.New("was created or altered just before, and system.query_log did not yet say which")
	case v.Altered != now.Altered || v.Altered && v.Copy != now.Copy:
		return errors.New("may have been altered since its server started (system.query_log does not rule it out), " +
			"and then no other replica, restarted server or new view knows its tokens")
	}
	return nil
}

const (
	// logLag is how long a statement may take to reach system.query_log. By default it is 7.5 s.
	logLag = time.Minute
	// logPoll is how often the log is read meanwhile.
	logPoll = 5 * time.Second
)

// viewHistory works out which views were altered. No system table says so, except the query log,
// which is read once for each version of a view that is younger than its server.
type viewHistory map[string]viewVerdict

type viewVerdict struct {
	View
	// recheck is when to ask again, or zero if the verdict is final.
	recheck time.Time
	// address led to this server's copy at the time seen.
	address, server string
	seen            time.Time
	inCluster       clusterCopies
}

func (h *viewHistory) read(ctx context.Context, e *endpoint, nodes []*node) ([]View, error) {
	if *h == nil || len(*h) > mostServers*len(nodes) {
		*h = viewHistory{}
	}
	var views []View
	for _, n := range nodes {
		if !n.isView() {
			continue
		}
		v, err := h.judge(ctx, e, n)
		if err != nil {
			return nil, err
		}
		(*h)[v.Copy] = v
		v.CopiesDiffer = h.differsBehindAddress(v) || n.hasShardReplicas() && v.differsInCluster()
		views = append(views, v.View)
	}
	return views, nil
}

func (h *viewHistory) judge(ctx context.Context, e *endpoint, n *node) (v viewVerdict, err error) {
	v.View = View{Name: n.String(), Copy: digest(n.server.id, n.uuid), Version: digest(fmt.Sprint(n.modified), n.text)}
	v.address, v.server, v.seen = e.address, n.server.id, time.Now()
	earlier, known := (*h)[v.Copy]
	predatesServer := n.modified*1000 < n.server.millis-n.server.uptime*1000
	if n.hasShardReplicas() {
		if v.inCluster, err = earlier.inCluster.renewed(ctx, e, n); err != nil {
			return v, err
		}
		predatesServer = predatesServer && v.inCluster.predateServers
	}
	switch {
	case !atLeast(n.server.version, 25, 5):
		v.UUID = n.uuid
	case predatesServer:
		v.predatesServer = true
	case known && earlier.Version != v.Version:
		v.Altered = true
	case known && !earlier.predatesServer && (earlier.recheck.IsZero() || time.Now().Before(earlier.recheck)):
		v.View, v.recheck = earlier.View, earlier.recheck
	default:
		err = v.consultLog(ctx, e, n)
	}
	return v, err
}

// consultLog takes a view for unaltered if its last change is logged as a CREATE.
func (v *viewVerdict) consultLog(ctx context.Context, e *endpoint, n *node) error {
	sql := fmt.Sprintf("SELECT [toString(query_kind)] AS row FROM system.query_log WHERE event_date >= toDate(toDateTime(%[1]d)) - 1 "+
		"AND event_time BETWEEN toDateTime(%[1]d) AND toDateTime(%[1]d + 30) AND type != 'QueryStart' AND query_kind IN ('Create', 'Alter') "+
		"AND arrayExists(t -> replaceAll(t, '`', '') = %s, tables)", n.modified, sqltext.Literal(n.name.String()))
	young := time.Duration(n.server.millis-n.modified*1000)*time.Millisecond < logLag
	if young && n.cluster == "" {
		e.flushLog(ctx, n.server.version)
	}
	// Any replica of a shard may be the one that answered the look, so all must agree.
	rows, err := e.query(ctx, onAllReplicas(n.cluster, sql))
	logged := func(kind string) bool {
		return slices.ContainsFunc(rows, func(row []string) bool { return slices.Contains(row, kind) })
	}
	switch {
	case err != nil && fault.KindOf(err) == fault.Transient:
		return err
	case logged("Alter") || err != nil && !hasCode(err, codeUnknownTable): // The log is made by its first flush.
		v.Altered = true
	case young:
		v.Unlogged = !logged("Create")
		v.recheck = time.Now().Add(logPoll)
	default:
		v.Altered = !logged("Create")
	}
	return nil
}
