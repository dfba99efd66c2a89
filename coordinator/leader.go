package coordinator

import (
	"context"
	"errors"
	"maps"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/coordinator/assign"
)

// ErrStale means that the cluster changed after the state that a write was based on.
var ErrStale = errors.New("the cluster has changed meanwhile; try again")

// One transaction holds about this many plans and partitions at most, to stay within etcd's
// default limits of 128 operations and 1.5 MiB.
const (
	plansPerWrite      = 100
	partitionsPerWrite = 10_000
)

// Campaign makes this worker the leader if there is none.
func (s *Session) Campaign(ctx context.Context) error {
	c := s.cluster
	key := c.stateKey(kindLeader, "")
	become := put(key, s.id, clientv3.WithLease(s.lease))
	_, err := c.commit(ctx, []clientv3.Cmp{absent(key)}, become, c.bumpRevisionOp())
	return err
}

// Snapshot gathers what a plan depends on. Only the caller can read tasks.max out of a config.
func (s *State) Snapshot(tasksMax func(connector string) int) assign.Snapshot {
	var snapshot assign.Snapshot
	for _, id := range slices.Sorted(maps.Keys(s.Members)) {
		switch member := s.Members[id]; {
		case !member.Draining:
			snapshot.Workers = append(snapshot.Workers, id)
		case !member.HandingOver:
			snapshot.Draining = append(snapshot.Draining, id)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Connectors)) {
		ledger := s.Ledgers[name]
		c := assign.Connector{
			Name:     name,
			TasksMax: tasksMax(name),
			Plan:     s.Plans[name],
			Journals: slices.Sorted(maps.Keys(ledger.Held)),
		}
		if target := s.Connectors[name].Target; target == Running || target == Paused {
			c.Partitions = ledger.Active
		}
		snapshot.Connectors = append(snapshot.Connectors, c)
	}
	return snapshot
}

// WritePlans stores each of a snapshot's new plans that has changed, if this worker is still the leader
// and the stored plans still match the state. It returns once State shows them.
func (s *Session) WritePlans(ctx context.Context, state *State, snapshot assign.Snapshot, plans []assign.Plan) error {
	c := s.cluster
	var guards []clientv3.Cmp
	var ops []clientv3.Op
	var partitions int
	var revision int64
	for i, connector := range snapshot.Connectors {
		if !plans[i].Equal(connector.Plan) {
			key := c.stateKey(kindPlan, connector.Name)
			guards = append(guards, revisionIs(key, state.revisions[key]))
			ops = append(ops, put(key, plans[i]))
			partitions += len(connector.Partitions)
		}
		isFull := len(ops) >= plansPerWrite || partitions >= partitionsPerWrite
		isLast := i == len(plans)-1
		if len(ops) == 0 || (!isFull && !isLast) {
			continue
		}
		guards = append(guards, s.holds(c.stateKey(kindLeader, "")))
		reply, err := c.commit(ctx, guards, append(ops, c.bumpRevisionOp())...)
		if err != nil {
			return err
		}
		if !reply.Succeeded {
			return ErrStale
		}
		revision = reply.Header.Revision
		guards, ops = nil, nil
		partitions = 0
	}
	_, err := c.catchUp(ctx, revision)
	return err
}

// Remove drops a deleted connector, unless it has changed since the state. Its offsets stay.
func (s *Session) Remove(ctx context.Context, state *State, name string) error {
	c := s.cluster
	connector := c.stateKey(kindConnector, name)
	ledger := c.stateKey(kindLedger, name)
	kept := state.Ledgers[name]
	kept.Active = nil
	kept.Started = false
	_, err := c.commit(ctx,
		[]clientv3.Cmp{
			s.holds(c.stateKey(kindLeader, "")),
			revisionIs(connector, state.revisions[connector]), revisionIs(ledger, state.revisions[ledger]),
		},
		clientv3.OpDelete(connector), clientv3.OpDelete(c.stateKey(kindPlan, name)), put(ledger, kept), c.bumpRevisionOp())
	return err
}
