package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
)

// A load balancer or a Distributed table may send an insert to another replica than the one that was inspected.
// So a token can be relied on only if the copies of a view on all those replicas give it the same suffix.

const (
	// copyMemory is how long a server that an address has led to still counts as being behind that address.
	copyMemory = 10 * time.Minute
	// clusterCopiesLife is how often the servers of a cluster are queried about a view.
	clusterCopiesLife = time.Minute
)

// differsBehindAddress reports whether v's address has lately led to a server whose copy uses another suffix.
func (h *viewHistory) differsBehindAddress(v viewRecord) bool {
	latestByServer := map[string]viewRecord{}
	for _, other := range *h {
		if other.Name == v.Name && other.address == v.address && other.seen.After(latestByServer[other.serverID].seen) {
			latestByServer[other.serverID] = other
		}
	}
	for _, other := range latestByServer {
		if time.Since(other.seen) < copyMemory && other.TokenSuffix() != v.TokenSuffix() {
			return true
		}
	}
	return false
}

func (v viewRecord) mayDifferInCluster() bool {
	return v.Altered || v.Unlogged || (v.UUID != "" && !v.inCluster.sameUUID)
}

// clusterCopies says what is true of a view on every server of a cluster. Both flags are false until all the servers
// have answered one query.
type clusterCopies struct {
	sameUUID bool
	// predateServers is set if each server has started since its copy last changed.
	predateServers bool
	queried        time.Time
}

// refreshed queries the servers again if that is due. While one of them is down, the last full result is kept.
func (c clusterCopies) refreshed(ctx context.Context, server *Server, view *catalog.Node) (clusterCopies, error) {
	if time.Since(c.queried) < clusterCopiesLife {
		return c, nil
	}
	sql := fmt.Sprintf("SELECT [toString(uuid), toString(metadata_modification_time + 2 <= now() - uptime())] "+
		"AS row FROM system.tables WHERE database = %s AND name = %s",
		sqltext.Literal(view.Name.Database), sqltext.Literal(view.Name.Name))
	rows, err := server.Query(ctx, catalog.OnAllReplicas(view.Cluster, sql))
	if err := cmp.Or(err, transport.CheckWidth(rows, 2)); err != nil {
		return c, err
	}
	c.queried = time.Now()
	distributed := view.Entry().Parent
	if int64(len(rows)) >= distributed.ServerCount() {
		c.sameUUID = !slices.ContainsFunc(rows, func(row []string) bool { return row[0] != rows[0][0] })
		c.predateServers = !slices.ContainsFunc(rows, func(row []string) bool { return row[1] != "1" })
	}
	return c, nil
}
