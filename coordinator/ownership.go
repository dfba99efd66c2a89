package coordinator

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/coordinator/assign"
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
// ends with that. Writes retry until they are applied, fenced or cancelled; only Fence and Caution
// may be called beside one.
type Ownership struct {
	session   *Session
	connector string
	task      int
	// since is the revision that created the owner key, and revision that of the journal.
	since, revision int64
	// generations are those of the stored configs.
	generations []string
}

// Own waits until the plan gives this worker a task and its journal has no owner, takes the journal,
// and returns it.
func (s *Session) Own(ctx context.Context, connector string, task int) (*Ownership, Journal, error) {
	c := s.cluster
	o := &Ownership{session: s, connector: connector, task: task}
	owner, plan := o.key(kindOwner), c.stateKey(kindPlan, connector)
	for {
		state, err := c.Await(ctx, func(state *State) bool { return state.Plans[connector].Worker(task) == s.id })
		if err != nil {
			return nil, Journal{}, err
		}
		// Taking it anew, even from ourselves, fences any earlier write that is still on its way.
		if free, _ := o.release(ctx); free {
			// Without the plan's guard, a request that is applied late could take a journal that this
			// worker has since given up, and nobody would ever free it.
			reply, err := c.commit(ctx, []clientv3.Cmp{absent(owner), revisionIs(plan, state.revisions[plan])},
				put(owner, s.id, clientv3.WithLease(s.lease)),
				clientv3.OpGet(o.key(kindJournal)), clientv3.OpGet(o.key(kindConfigs)), clientv3.OpGet(o.key(kindRuns)))
			if err == nil && reply.Succeeded {
				o.since = reply.Header.Revision
				journal, err := o.open(reply)
				return o, journal, err
			}
			if errors.Is(err, errRefused) {
				return nil, Journal{}, err
			}
		}
		if err := retry.Sleep(ctx, retryPause/2); err != nil {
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
	if kvs[0].Lease != int64(s.lease) {
		return kvs[0].Lease == 0, nil
	}
	ops := []clientv3.Op{clientv3.OpDelete(o.key(kindOwner))}
	if journal, err := decode[Journal](kvs[1]); err == nil && len(journal.Checkpoints) == 0 {
		drop := []clientv3.Op{clientv3.OpDelete(o.key(kindJournal)), clientv3.OpDelete(o.key(kindConfigs))}
		ops = append(ops, clientv3.OpTxn([]clientv3.Cmp{unchanged(kvs[1])}, drop, nil))
	}
	_, err = s.cluster.commit(ctx, []clientv3.Cmp{unchanged(kvs[0])}, ops...)
	return err == nil, err
}

func (o *Ownership) open(reply *clientv3.TxnResponse) (journal Journal, err error) {
	for _, kv := range reply.Responses[1].GetResponseRange().Kvs {
		if journal, err = decode[Journal](kv); err != nil {
			return journal, err
		}
		o.revision = kv.ModRevision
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
	if err == nil && (kvs[0].ModRevision != o.since || kvs[0].Lease != int64(o.session.lease)) {
		return ErrFenced
	}
	return err
}

// change is one try at writing a journal, with what else its transaction checks and does.
type change struct {
	journal Journal
	guards  []clientv3.Cmp
	ops     []clientv3.Op
}

// Save stores the journal. Its partitions must be those that it had.
func (o *Ownership) Save(ctx context.Context, journal Journal) error {
	_, err := o.write(ctx, journal, func(*change) error { return nil })
	return err
}

// Move stores the journal without the partitions to park, and with those of claim that are parked.
// It claims none unless the connector is running, so nothing is loaded once a pause has settled.
func (o *Ownership) Move(ctx context.Context, journal Journal, park, claim assign.Set) (Journal, error) {
	c := o.session.cluster
	return o.write(ctx, journal, func(ch *change) error {
		e, err := c.readEntry(ctx, o.connector)
		if err != nil {
			return err
		}
		taken := claim
		if e.connector.Target != Running {
			taken = nil
		}
		ch.journal.Checkpoints = e.ledger.Move(o.task, journal.Checkpoints, park, taken)
		ch.guards, ch.ops = e.guards, []clientv3.Op{put(c.stateKey(kindLedger, o.connector), e.ledger), c.tick()}
		return nil
	})
}

// write tries until the journal is stored. Every try is guarded by the same journal revision, so
// at most one is applied.
func (o *Ownership) write(ctx context.Context, journal Journal, prepare func(*change) error) (Journal, error) {
	c := o.session.cluster
	journal.Write = rand.Text()
	generations := journal.generations()
	for tries := 1; ; tries++ {
		ch := change{journal: journal}
		err := prepare(&ch)
		if !slices.Equal(generations, o.generations) {
			ch.ops = append(ch.ops, put(o.key(kindConfigs), journal.Configs))
		}
		if len(journal.Runs.Latest) > 0 {
			ch.ops = append(ch.ops, put(o.key(kindRuns), journal.Runs))
		}
		if err == nil {
			owner := o.key(kindOwner)
			ch.guards = append(ch.guards, o.session.holds(owner), revisionIs(owner, o.since), revisionIs(o.key(kindJournal), o.revision))
			var reply *clientv3.TxnResponse
			if reply, err = c.commit(ctx, ch.guards, append(ch.ops, put(o.key(kindJournal), ch.journal))...); err == nil && reply.Succeeded {
				o.revision, o.generations = reply.Header.Revision, generations
				return ch.journal, nil
			}
		}
		if errors.Is(err, ErrFormat) || errors.Is(err, errRefused) {
			return journal, fmt.Errorf("cannot write the journal: %w", err)
		}
		if stored, applied, err := o.recover(ctx, journal); applied || err != nil {
			return stored, err
		}
		// The pause is random because the workers of a new connector all race for its ledger.
		if err := retry.Sleep(ctx, mathrand.N(min(time.Duration(tries)*10*time.Millisecond, time.Second))); err != nil {
			return journal, err
		}
	}
}

// recover finds out what became of a write that was refused or not answered. If it cannot, another
// try is safe.
func (o *Ownership) recover(ctx context.Context, sent Journal) (stored Journal, applied bool, err error) {
	kvs, err := o.session.cluster.read(ctx, o.key(kindOwner), o.key(kindJournal))
	if err != nil {
		return sent, false, ctx.Err()
	}
	stored, err = decode[Journal](kvs[1])
	ours := kvs[0].ModRevision == o.since && kvs[0].Lease == int64(o.session.lease)
	switch {
	case err != nil:
		return sent, false, err
	case ours && stored.Write == sent.Write:
		o.revision, o.generations, stored.Configs = kvs[1].ModRevision, sent.generations(), sent.Configs
		stored.Runs = sent.Runs
		return stored, true, nil
	case !ours || kvs[1].ModRevision != o.revision:
		return sent, false, ErrFenced
	}
	return sent, false, nil
}

// AddLateInsertGuard tells the connector's tasks of an insert that may land late, and drops expired cautions.
func (o *Ownership) AddLateInsertGuard(ctx context.Context, caution LateInsertGuard) error {
	return o.session.cluster.EditLedger(ctx, o.connector, func(_ Connector, ledger *Ledger) error {
		expired := func(c LateInsertGuard) bool { return time.Now().After(c.Until) }
		ledger.LateInsertGuards = append(slices.DeleteFunc(ledger.LateInsertGuards, expired), caution)
		return nil
	})
}
