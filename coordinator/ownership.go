package coordinator

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/internal/retry"
)

const (
	kindOwner   = "owners"
	kindJournal = "journals"
	kindConfigs = "configs"
)

// ErrFenced means that a journal is no longer as its owner left it: the task must stop at once.
var ErrFenced = errors.New("the journal has passed to another owner")

// Ownership is the right to write one task's journal. It is a key under the worker's lease, so it
// ends with that. Writes retry until they are applied, fenced or cancelled; only Fence and
// AddLateInsertGuard may be called during one.
type Ownership struct {
	session   *Session
	connector string
	task      int
	// ownerRevision is the revision that created the owner key.
	ownerRevision int64
	// journalRevision is the etcd revision of the last write of the journal, or 0 if it does not exist.
	journalRevision int64
	// generations has the generation of each stored config.
	generations []string
}

// Own waits until the plan gives this worker a task and its journal has no owner, takes the journal,
// and returns it.
func (s *Session) Own(ctx context.Context, connector string, task int) (*Ownership, Journal, error) {
	c := s.cluster
	o := &Ownership{session: s, connector: connector, task: task}
	owner := o.key(kindOwner)
	plan := c.stateKey(kindPlan, connector)
	for {
		state, err := c.Await(ctx, func(state *State) bool { return state.Plans[connector].Worker(task) == s.id })
		if err != nil {
			return nil, Journal{}, err
		}
		// Even if this worker is the owner, it deletes the owner key and creates it again. The key's new
		// revision fences any earlier write that is still on its way.
		if free, _ := o.release(ctx); free {
			// Without the plan's guard, a request that is applied late could take a journal that this
			// worker has since given up, and nobody would ever free it.
			reply, err := c.commit(ctx, []clientv3.Cmp{absent(owner), revisionIs(plan, state.revisions[plan])},
				put(owner, s.id, clientv3.WithLease(s.lease)),
				clientv3.OpGet(o.key(kindJournal)), clientv3.OpGet(o.key(kindConfigs)), clientv3.OpGet(o.key(kindRuns)))
			if err == nil && reply.Succeeded {
				o.ownerRevision = reply.Header.Revision
				journal, err := o.decodeJournal(reply)
				return o, journal, err
			}
			if errors.Is(err, errPermanent) {
				return nil, Journal{}, err
			}
		}
		if err := retry.Sleep(ctx, retryDelay/2); err != nil {
			return nil, Journal{}, err
		}
	}
}

// Disown gives up a task's journal if it is owned under this lease, and deletes it if it is empty.
func (s *Session) Disown(ctx context.Context, connector string, task int) error {
	_, err := (&Ownership{session: s, connector: connector, task: task}).release(ctx)
	return err
}

// release is Disown, and reports whether that leaves the journal without an owner.
func (o *Ownership) release(ctx context.Context) (free bool, err error) {
	s := o.session
	kvs, err := s.cluster.read(ctx, o.key(kindOwner), o.key(kindJournal))
	if err != nil {
		return false, err
	}
	ownerKV, journalKV := kvs[0], kvs[1]
	if ownerKV.Lease != int64(s.lease) {
		return ownerKV.Lease == 0, nil
	}
	ops := []clientv3.Op{clientv3.OpDelete(o.key(kindOwner))}
	if journal, err := decode[Journal](journalKV); err == nil && len(journal.Checkpoints) == 0 {
		drop := []clientv3.Op{clientv3.OpDelete(o.key(kindJournal)), clientv3.OpDelete(o.key(kindConfigs))}
		ops = append(ops, clientv3.OpTxn([]clientv3.Cmp{unchanged(journalKV)}, drop, nil))
	}
	_, err = s.cluster.commit(ctx, []clientv3.Cmp{unchanged(ownerKV)}, ops...)
	return err == nil, err
}

// decodeJournal reads the three keys that the transaction of Own has fetched.
func (o *Ownership) decodeJournal(reply *clientv3.TxnResponse) (journal Journal, err error) {
	for _, kv := range reply.Responses[1].GetResponseRange().Kvs {
		if journal, err = decode[Journal](kv); err != nil {
			return journal, err
		}
		o.journalRevision = kv.ModRevision
	}
	for _, kv := range reply.Responses[2].GetResponseRange().Kvs {
		if journal.Configs, err = decode[map[string]map[string]string](kv); err != nil {
			return journal, err
		}
		o.generations = journal.generations()
	}
	for _, kv := range reply.Responses[3].GetResponseRange().Kvs {
		journal.Runs, err = decode[Runs](kv)
	}
	return journal, err
}

func (o *Ownership) key(kind string) string {
	return o.session.cluster.tasksPrefix(kind, o.connector) + strconv.Itoa(o.task)
}

// Fence returns nil if the journal was still ours at some moment during the call.
func (o *Ownership) Fence(ctx context.Context) error {
	kvs, err := o.session.cluster.read(ctx, o.key(kindOwner))
	if err == nil && !o.isOwner(kvs[0]) {
		return ErrFenced
	}
	return err
}

// isOwner reports whether the owner key is still the one that Own created.
func (o *Ownership) isOwner(ownerKV *mvccpb.KeyValue) bool {
	return ownerKV.ModRevision == o.ownerRevision && ownerKV.Lease == int64(o.session.lease)
}

// AddLateInsertGuard tells the connector's tasks of an insert that may land late, and drops expired guards.
func (o *Ownership) AddLateInsertGuard(ctx context.Context, guard LateInsertGuard) error {
	return o.session.cluster.EditLedger(ctx, o.connector, func(_ Connector, ledger *Ledger) error {
		expired := func(g LateInsertGuard) bool { return time.Now().After(g.Until) }
		ledger.LateInsertGuards = append(slices.DeleteFunc(ledger.LateInsertGuards, expired), guard)
		return nil
	})
}
