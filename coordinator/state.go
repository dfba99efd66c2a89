package coordinator

import (
	"context"

	"millrace/coordinator/assign"
)

const (
	kindIdentity  = "identity"
	kindClock     = "clock"
	kindLeader    = "leader"
	kindMember    = "members"
	kindConnector = "connectors"
	kindPlan      = "plans"
	kindLedger    = "ledgers"
	kindPipe      = "pipes"
	kindFeeds     = "feeds"
)

// State is the cluster at one revision. It is shared, and never changes.
type State struct {
	Identity   Identity
	Leader     string
	Members    map[string]Member
	Connectors map[string]Connector
	Plans      map[string]assign.Plan
	Ledgers    map[string]Ledger
	Pipes      map[string]Pipe
	Feeds      map[string]Feeds

	// Sequence orders one worker's states. A revision cannot, since restoring a backup lowers it.
	Sequence uint64

	revision int64
	// revisions holds the revision of each key, for guarding a write by what was read.
	revisions map[string]int64
}

// Known reports whether the state has been read from etcd.
func (s *State) Known() bool { return s.revision > 0 }

// Revision changes whenever a connector, its plan or its ledger does.
func (c *Cluster) Revision(s *State, connector string) int64 {
	return s.revisions[c.stateKey(kindConnector, connector)] + s.revisions[c.stateKey(kindPlan, connector)] +
		s.revisions[c.stateKey(kindLedger, connector)]
}

// State returns the latest state that this worker has seen, and a channel that closes at the next.
func (c *Cluster) State() (*State, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state, c.changed
}

// Unavailable returns why etcd cannot be reached, or nil if it can.
func (c *Cluster) Unavailable() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unavailable
}

func (c *Cluster) setUnavailable(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err != nil && c.unavailable == nil:
		c.log.Warn("waiting for etcd", "error", err)
	case err == nil && c.unavailable != nil:
		c.log.Info("etcd answers again")
	}
	c.unavailable = err
}

// Sync returns a state that holds every write made before the call, through any worker. With an
// error, it returns the latest that it has.
func (c *Cluster) Sync(ctx context.Context) (*State, error) {
	state, _ := c.State()
	if err := c.Unavailable(); err != nil {
		return state, err
	}
	clock, err := c.read(ctx, c.stateKey(kindClock, ""))
	if err != nil {
		return state, err
	}
	return c.catchUp(ctx, clock[0].ModRevision)
}

// catchUp waits until the watch has brought a revision.
func (c *Cluster) catchUp(ctx context.Context, revision int64) (*State, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	state, err := c.Await(ctx, func(s *State) bool { return s.Known() && s.revision >= revision })
	return state, classify(err)
}

// Await returns the first state that meets a condition, or the latest and the context's error.
func (c *Cluster) Await(ctx context.Context, met func(*State) bool) (*State, error) {
	for {
		state, changed := c.State()
		if met(state) {
			return state, nil
		}
		select {
		case <-ctx.Done():
			return state, ctx.Err()
		case <-changed:
		}
	}
}
