package clickhouse

import (
	"time"

	"millrace/connectors/fault"
)

const (
	// balancerProbes is how many connections a first look makes.
	balancerProbes = 4
	// balancerMemory is how long one sight of unlike servers keeps a table refused.
	balancerMemory = time.Minute
	mostServers    = 100
)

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

func storesOf(stores []Store) string { return join(stores, Store.identity) }
