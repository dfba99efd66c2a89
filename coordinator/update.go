package coordinator

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Update is a change to the records of a set of connectors, by name, that is stored whole or not at all.
type Update struct {
	Connectors map[string]Connector
	Feeds      map[string]Feeds
	Ledgers    map[string]func(*Ledger)
	// DependsOn names further connectors whose config, target and ledger the change depends on.
	DependsOn []string
	// Exclusive is set if it also depends on what all other connectors load.
	Exclusive bool
}

// Apply stores an update, or returns ErrStale if what it depends on has changed since the state.
func (c *Cluster) Apply(ctx context.Context, state *State, u Update) error {
	ops := []clientv3.Op{c.bumpRevisionOp()}
	var guards []clientv3.Cmp
	guard := func(kind, name string) {
		key := c.stateKey(kind, name)
		guards = append(guards, revisionIs(key, state.revisions[key]))
	}
	for name, connector := range u.Connectors {
		guard(kindConnector, name)
		ops = append(ops, put(c.stateKey(kindConnector, name), connector))
	}
	for name, feeds := range u.Feeds {
		guard(kindConnector, name)
		guard(kindFeeds, name)
		ops = append(ops, put(c.stateKey(kindFeeds, name), feeds))
	}
	for name, edit := range u.Ledgers {
		e, err := c.readEntry(ctx, name)
		if err != nil {
			return err
		}
		edit(&e.ledger)
		guard(kindLedger, name)
		ops = append(ops, put(c.stateKey(kindLedger, name), e.ledger))
	}
	for _, name := range u.DependsOn {
		guard(kindConnector, name)
		guard(kindLedger, name)
	}
	if u.Exclusive {
		feedsRevision := clientv3.ModRevision(c.stateKey(kindFeeds, ""))
		guards = append(guards, clientv3.Compare(feedsRevision, "<", state.revision+1).WithPrefix())
	}
	reply, err := c.commit(ctx, guards, ops...)
	if err == nil && !reply.Succeeded {
		return ErrStale
	}
	return err
}
