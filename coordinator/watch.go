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

// Watch creates the cluster if it is new, and keeps State current until ctx ends. It fails only on
// a record that it cannot read.
func (c *Cluster) Watch(ctx context.Context) error {
	for {
		err := c.list(ctx)
		if err == nil {
			c.setUnavailable(nil)
			err = c.follow(ctx)
		} else if ctx.Err() == nil && !errors.Is(err, ErrFormat) {
			c.setUnavailable(err)
		}
		if errors.Is(err, ErrFormat) {
			return err
		}
		if retry.Sleep(ctx, retryDelay) != nil {
			return nil //nolint:nilerr // the end of ctx is how Watch is stopped
		}
		c.log.Debug("reading the cluster's state again", "cause", err)
	}
}

// list reads and publishes the whole state.
func (c *Cluster) list(ctx context.Context) error {
	// The first transaction only reads, because an etcd that is out of space rejects any that could write.
	all := clientv3.OpGet(c.prefix+"state/", clientv3.WithPrefix())
	reply, err := c.commit(ctx, nil, clientv3.OpGet(c.stateKey(kindIdentity, "")), all)
	if err == nil && reply.Responses[0].GetResponseRange().Count == 0 {
		reply, err = c.commit(ctx, nil, c.initIdentityOp(), all)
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

// noteRevision takes the revision of a reply, and the state from before the request was sent. If the
// revision is older, or the reply ends an outage, etcd may have been restored from a backup. A watch
// would then wait for a revision that is far ahead, without an error, so Watch must start over.
func (c *Cluster) noteRevision(revision int64, before *State) {
	if c.Unavailable() != nil || revision < before.revision {
		select {
		case c.relist <- struct{}{}:
		default:
		}
	}
	c.setUnavailable(nil)
}

func (c *Cluster) publish(state *State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.changed)
	state.Sequence = c.state.Sequence + 1
	c.state = state
	c.changed = make(chan struct{})
}

func (s *State) clone() *State {
	clone := *s
	clone.Members = maps.Clone(s.Members)
	clone.Connectors = maps.Clone(s.Connectors)
	clone.Plans = maps.Clone(s.Plans)
	clone.Ledgers = maps.Clone(s.Ledgers)
	clone.Pipes = maps.Clone(s.Pipes)
	clone.Feeds = maps.Clone(s.Feeds)
	clone.revisions = maps.Clone(s.revisions)
	return &clone
}

// apply updates a state with one key. etcd reports a deleted key with a creation revision of 0.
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
