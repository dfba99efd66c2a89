package inspect

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/fault"
)

const (
	// BalancerProbes is how many connections are used to find the servers behind an address.
	BalancerProbes = 4
	// balancerMemory is how long a finding about the servers behind an address is relied on.
	balancerMemory = time.Minute
	// maxServers bounds the servers that are remembered for one table.
	maxServers = 100
)

// singleServer records that all probes of an address reached the same server.
type singleServer struct {
	id   string
	seen time.Time
}

// IsSingle reports whether the address has been found to lead to only one server.
func (s *Server) IsSingle() bool { return s.cache.single.Load() != nil }

// LeadsOnlyTo reports whether a few new connections all reach the server with that id. This is much cheaper than
// reading the table over each of them, and one result serves all tables for a while. It returns false if a probe
// fails, as it does for a user who may not run several queries at once.
func (s *Server) LeadsOnlyTo(ctx context.Context, id string) bool {
	if single := s.cache.single.Load(); single != nil && single.id == id && time.Since(single.seen) < balancerMemory {
		return true
	}
	reconnecting := s.WithoutKeepAlive()
	var unconfirmed atomic.Bool
	var probes sync.WaitGroup
	for range BalancerProbes - 1 {
		probes.Go(func() {
			rows, err := reconnecting.Query(ctx, "SELECT ["+catalog.ServerID+"]")
			if err != nil || len(rows) != 1 || !slices.Equal(rows[0], []string{id}) {
				unconfirmed.Store(true)
			}
		})
	}
	probes.Wait()
	if unconfirmed.Load() {
		return false
	}
	s.cache.single.Store(&singleServer{id: id, seen: time.Now()})
	return true
}

// balancerCheck notices when an address alternates between servers that store the rows in different tables. An insert
// could then reach another table than the one that its dedup.State describes. It waits until a server comes back,
// because a server that was merely replaced never does.
type balancerCheck struct {
	// tablesByServer holds the identities of the tables in which each server stores the rows.
	tablesByServer map[string]string
	address        string
	lastServer     string
	lastMismatch   time.Time
}

// observe records one reading of the table, and returns an error if there has been a mismatch lately.
func (b *balancerCheck) observe(address string, p *preflightResult) error {
	if b.address != address || len(b.tablesByServer) > maxServers {
		*b = balancerCheck{address: address, tablesByServer: map[string]string{}}
	}
	server := p.Root.Server.ID
	tables := identities(p.tables)
	// If this server's tables have changed, as when a view is created, the other's reading may just be older.
	before, seenBefore := b.tablesByServer[server]
	if seenBefore && tables == before && tables != b.tablesByServer[b.lastServer] {
		b.lastMismatch = time.Now()
	}
	b.tablesByServer[server] = tables
	b.lastServer = server
	differs := func(other string) bool { return other != tables }
	if !slices.ContainsFunc(slices.Collect(maps.Values(b.tablesByServer)), differs) {
		b.lastMismatch = time.Time{}
	}
	if time.Since(b.lastMismatch) > balancerMemory {
		return nil
	}
	return fault.Setupf("%s leads to several servers that are not replicas of the same %s and its views' tables, "+
		"so a resend could repeat rows; give one server's address, or use Replicated or Distributed tables",
		address, p.Root)
}

func identities(tables []dedup.StorageTable) string {
	return sqltext.Join(tables, dedup.StorageTable.Identity)
}
