package clickhouse

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/fault"
)

const (
	// balancerProbes is how many connections a first look makes.
	balancerProbes = 4
	// balancerMemory is how long one sight of unlike servers keeps a table refused.
	balancerMemory = time.Minute
	mostServers    = 100
)

// soleServer is the one that all of a few connections to an address have reached.
type soleServer struct {
	id   string
	seen time.Time
}

// leadsOnlyTo reports whether new connections reach the same server as a survey has. That is far
// cheaper than a survey over each, and one answer serves all tables for a while.
// A probe that fails, as for a user who may not run several queries at once, leaves it to the surveys.
func (e *endpoint) leadsOnlyTo(ctx context.Context, id string) bool {
	if sole := e.sole.Load(); sole != nil && sole.id == id && time.Since(sole.seen) < balancerMemory {
		return true
	}
	anew := newEndpoint(e.address, e.opts, e.transport.Clone())
	anew.transport.DisableKeepAlives = true
	var unsure atomic.Bool
	var probes sync.WaitGroup
	for range balancerProbes - 1 {
		probes.Go(func() {
			rows, err := anew.query(ctx, "SELECT ["+serverID+"]")
			if err != nil || len(rows) != 1 || len(rows[0]) != 1 || rows[0][0] != id {
				unsure.Store(true)
			}
		})
	}
	if probes.Wait(); unsure.Load() {
		return false
	}
	e.sole.Store(&soleServer{id, time.Now()})
	return true
}

// balancer notices that looks go back and forth between servers that store the rows in different
// tables. An insert could then reach another table than the one that its witness describes.
// A server that was merely replaced never comes back.
type balancer struct {
	// stores holds what each server stores the rows in.
	stores map[string]string
	last   string
	caught time.Time
}

func (b *balancer) note(e *endpoint, s *survey) error {
	if b.stores == nil || len(b.stores) > mostServers {
		b.stores, b.last = map[string]string{}, ""
	}
	server, stores := s.root.server.id, storesOf(s.stores)
	if _, isBack := b.stores[server]; isBack && server != b.last && stores != b.stores[b.last] {
		b.caught = time.Now()
	}
	b.stores[server], b.last = stores, server
	if time.Since(b.caught) > balancerMemory {
		return nil
	}
	return fault.Setupf("%s leads to several servers that are not replicas of the same %s and its views' tables, so a resend "+
		"could repeat rows; give one server's address, or use Replicated or Distributed tables", e.address, s.root)
}

func storesOf(stores []StorageTable) string { return sqltext.Join(stores, StorageTable.identity) }
