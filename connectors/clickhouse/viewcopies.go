package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse/sqltext"
)

// A load balancer or a Distributed table may give an insert to another replica than the one that
// answered the look. So a token can be relied on only if all their copies of a view mark it alike.

const (
	// copyMemory is how long a server that an address has led to counts as being behind it.
	copyMemory = 10 * time.Minute
	// clusterCopiesLife is how often a cluster's servers are asked about a view.
	clusterCopiesLife = time.Minute
)

// tokenMark is equal for copies of a view that know each other's tokens.
func (v View) tokenMark() string {
	if v.Altered || v.Unlogged {
		return v.Copy
	}
	return v.UUID
}

// differsBehindAddress reports whether v's address has lately led to another server, whose copy differs.
func (h *viewHistory) differsBehindAddress(v viewVerdict) bool {
	latest := map[string]viewVerdict{}
	for _, other := range *h {
		if other.Name == v.Name && other.address == v.address && other.seen.After(latest[other.server].seen) {
			latest[other.server] = other
		}
	}
	for _, other := range latest {
		if time.Since(other.seen) < copyMemory && other.tokenMark() != v.tokenMark() {
			return true
		}
	}
	return false
}

func (v viewVerdict) differsInCluster() bool {
	return v.Altered || v.Unlogged || v.UUID != "" && !v.inCluster.sameUUID
}

// clusterCopies is what holds for a view on every server of a cluster. Until all have answered, nothing does.
type clusterCopies struct {
	sameUUID bool
	// predateServers is set if each server has started since its copy last changed.
	predateServers bool
	asked          time.Time
}

// renewed asks the servers again when it is time. While one is down, their last answer stands.
func (c clusterCopies) renewed(ctx context.Context, e *endpoint, view *node) (clusterCopies, error) {
	if time.Since(c.asked) < clusterCopiesLife {
		return c, nil
	}
	sql := fmt.Sprintf("SELECT [toString(uuid), toString(metadata_modification_time < now() - uptime())] AS row "+
		"FROM system.tables WHERE database = %s AND name = %s", sqltext.Literal(view.name.Database), sqltext.Literal(view.name.Name))
	rows, err := e.query(ctx, onAllReplicas(view.cluster, sql))
	if err != nil {
		return c, err
	}
	if slices.ContainsFunc(rows, func(row []string) bool { return len(row) != 2 }) {
		return c, errBadReply
	}
	c.asked = time.Now()
	if int64(len(rows)) >= view.sender().from.servers() {
		c.sameUUID = !slices.ContainsFunc(rows, func(row []string) bool { return row[0] != rows[0][0] })
		c.predateServers = !slices.ContainsFunc(rows, func(row []string) bool { return row[1] != "1" })
	}
	return c, nil
}
