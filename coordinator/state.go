package coordinator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/coordinator/assign"
	"millrace/internal/retry"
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

	// Sequence orders one worker's states. A revision cannot, since a restore takes it back.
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
	return c.away
}

func (c *Cluster) setAway(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err != nil && c.away == nil:
		c.log.Warn("waiting for etcd", "error", err)
	case err == nil && c.away != nil:
		c.log.Info("etcd answers again")
	}
	c.away = err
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

// Watch founds the cluster if it is new, and keeps State current until ctx ends. It fails only on
// a record that it cannot read.
func (c *Cluster) Watch(ctx context.Context) error {
	for {
		err := c.list(ctx)
		if err == nil {
			c.setAway(nil)
			err = c.follow(ctx)
		} else if ctx.Err() == nil && !errors.Is(err, ErrFormat) {
			c.setAway(err)
		}
		if errors.Is(err, ErrFormat) {
			return err
		}
		if retry.Sleep(ctx, retryPause) != nil {
			return nil //nolint:nilerr // the end of ctx is how Watch is stopped
		}
		c.log.Debug("reading the cluster's state again", "cause", err)
	}
}

func (c *Cluster) list(ctx context.Context) error {
	// It writes only if it must, since a full etcd refuses every transaction that might.
	all := clientv3.OpGet(c.prefix+"state/", clientv3.WithPrefix())
	reply, err := c.commit(ctx, nil, clientv3.OpGet(c.stateKey(kindIdentity, "")), all)
	if err == nil && reply.Responses[0].GetResponseRange().Count == 0 {
		reply, err = c.commit(ctx, nil, c.found(), all)
	}
	if err != nil {
		return err
	}
	state := &State{
		Members: map[string]Member{}, Connectors: map[string]Connector{}, Plans: map[string]assign.Plan{},
		Ledgers: map[string]Ledger{}, Pipes: map[string]Pipe{}, Feeds: map[string]Feeds{},
		revision: reply.Header.Revision, revisions: map[string]int64{},
	}
	for _, kv := range reply.Responses[1].GetResponseRange().Kvs {
		err = errors.Join(err, c.apply(state, kv))
	}
	if state.Identity.Format != formatVersion {
		return fmt.Errorf("%w: etcd holds format %d under %s, and this release reads format %d; run a newer release",
			ErrFormat, state.Identity.Format, c.prefix, formatVersion)
	}
	if err == nil {
		c.publish(state)
	}
	return err
}

// follow applies changes until the watch breaks, which compaction and a lost etcd leader both do.
func (c *Cluster) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	state, _ := c.State()
	changes := c.etcd.Watch(ctx, c.prefix+"state/", clientv3.WithPrefix(), clientv3.WithRev(state.revision+1))
	for {
		select {
		case <-c.relist:
			return errors.New("etcd may have been restored from a backup")
		case change, open := <-changes:
			if !open || change.Err() != nil {
				return errors.Join(errors.New("the watch ended"), change.Err())
			}
			state = state.clone()
			for _, event := range change.Events {
				if string(event.Kv.Key) == c.stateKey(kindIdentity, "") {
					return errors.New("the cluster was removed, or has another format")
				}
				state.revision = event.Kv.ModRevision
				if err := c.apply(state, event.Kv); err != nil {
					return err
				}
			}
			c.publish(state)
		}
	}
}

// heard takes note of etcd's answer to a request that was sent when State was before. After an
// outage or a revision from the past etcd may have been restored, and a watch would wait in silence.
func (c *Cluster) heard(revision int64, before *State) {
	if c.Unavailable() != nil || revision < before.revision {
		select {
		case c.relist <- struct{}{}:
		default:
		}
	}
	c.setAway(nil)
}

func (c *Cluster) publish(state *State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.changed)
	state.Sequence = c.state.Sequence + 1
	c.state, c.changed = state, make(chan struct{})
}

func (s *State) clone() *State {
	return &State{
		s.Identity, s.Leader, maps.Clone(s.Members), maps.Clone(s.Connectors), maps.Clone(s.Plans),
		maps.Clone(s.Ledgers), maps.Clone(s.Pipes), maps.Clone(s.Feeds), s.Sequence, s.revision, maps.Clone(s.revisions),
	}
}

// apply takes in one key. A deleted one has no creation revision.
func (c *Cluster) apply(s *State, kv *mvccpb.KeyValue) (err error) {
	s.revisions[string(kv.Key)] = kv.ModRevision
	if kv.CreateRevision == 0 {
		delete(s.revisions, string(kv.Key))
	}
	kind, name, _ := strings.Cut(strings.TrimPrefix(string(kv.Key), c.prefix+"state/"), "/")
	switch kind {
	case kindIdentity:
		s.Identity, err = decode[Identity](kv)
	case kindLeader:
		s.Leader, err = decode[string](kv)
	case kindMember:
		err = applyTo(s.Members, name, kv)
	case kindConnector:
		err = applyTo(s.Connectors, name, kv)
	case kindPlan:
		err = applyTo(s.Plans, name, kv)
	case kindLedger:
		err = applyTo(s.Ledgers, name, kv)
	case kindPipe:
		err = applyTo(s.Pipes, name, kv)
	case kindFeeds:
		err = applyTo(s.Feeds, name, kv)
	}
	return err
}

func applyTo[T any](records map[string]T, name string, kv *mvccpb.KeyValue) (err error) {
	if kv.CreateRevision == 0 {
		delete(records, name)
		return nil
	}
	records[name], err = decode[T](kv)
	return err
}
