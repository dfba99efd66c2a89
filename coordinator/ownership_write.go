package coordinator

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/coordinator/assign"
	"millrace/internal/retry"
)

// change is one attempt to write a journal, with the further guards and operations of its transaction.
type change struct {
	journal Journal
	guards  []clientv3.Cmp
	ops     []clientv3.Op
}

// Save stores the journal. Its set of partitions must not have changed.
func (o *Ownership) Save(ctx context.Context, journal Journal) error {
	_, err := o.write(ctx, journal, func(*change) error { return nil })
	return err
}

// Move stores the journal, and in the same transaction moves offsets between it and the ledger.
// The offsets of the partitions in park go to the ledger.
// The offsets of the partitions in claim come from the ledger, if they are parked.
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
		ch.guards = e.guards
		ch.ops = []clientv3.Op{put(c.stateKey(kindLedger, o.connector), e.ledger), c.bumpRevisionOp()}
		return nil
	})
}

// write tries until the journal is stored. Every try is guarded by the same journal revision, so
// at most one is applied.
func (o *Ownership) write(ctx context.Context, journal Journal, prepare func(*change) error) (Journal, error) {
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
			var applied bool
			applied, err = o.commit(ctx, ch)
			if applied {
				o.generations = generations
				return ch.journal, nil
			}
		}
		if errors.Is(err, ErrFormat) || errors.Is(err, errPermanent) {
			return journal, fmt.Errorf("cannot write the journal: %w", err)
		}
		if stored, applied, err := o.checkWrite(ctx, journal); applied || err != nil {
			return stored, err
		}
		// The delay is random because the workers of a new connector all race for its ledger.
		maxDelay := min(time.Duration(tries)*10*time.Millisecond, time.Second)
		if err := retry.Sleep(ctx, mathrand.N(maxDelay)); err != nil {
			return journal, err
		}
	}
}

// commit sends one attempt, guarded by the owner key and by the journal's revision.
func (o *Ownership) commit(ctx context.Context, ch change) (applied bool, err error) {
	owner, journal := o.key(kindOwner), o.key(kindJournal)
	guards := append(ch.guards,
		o.session.holds(owner), revisionIs(owner, o.ownerRevision), revisionIs(journal, o.journalRevision))
	reply, err := o.session.cluster.commit(ctx, guards, append(ch.ops, put(journal, ch.journal))...)
	if err != nil || !reply.Succeeded {
		return false, err
	}
	o.journalRevision = reply.Header.Revision
	return true, nil
}

// checkWrite reads the journal to learn whether an attempt was applied after all, although its reply
// was lost. If that read fails too, it reports "not applied", since another attempt is safe.
func (o *Ownership) checkWrite(ctx context.Context, sent Journal) (stored Journal, applied bool, err error) {
	kvs, err := o.session.cluster.read(ctx, o.key(kindOwner), o.key(kindJournal))
	if err != nil {
		return sent, false, ctx.Err()
	}
	ownerKV, journalKV := kvs[0], kvs[1]
	stored, err = decode[Journal](journalKV)
	ours := o.isOwner(ownerKV)
	switch {
	case err != nil:
		return sent, false, err
	case ours && stored.Write == sent.Write:
		o.journalRevision = journalKV.ModRevision
		o.generations = sent.generations()
		stored.Configs = sent.Configs
		stored.Runs = sent.Runs
		return stored, true, nil
	case !ours || journalKV.ModRevision != o.journalRevision:
		return sent, false, ErrFenced
	}
	return sent, false, nil
}
