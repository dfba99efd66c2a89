package task

import (
	"context"
	"maps"
	"slices"
	"time"

	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
	"millrace/worker/decode"
	"millrace/worker/metrics"
)

// maxCommitDelay is how long a batch's commit waits in order to share the write that records the next batch.
const maxCommitDelay = 100 * time.Millisecond

// journalWriter stores the task's partitions and batches in etcd. Any goroutine may request a write, but only Run
// makes them. The task's lock guards it.
type journalWriter struct {
	task *Task
	// stored is the journal as etcd has it.
	stored coordinator.Journal
	// dirty is set while there are changes that no write has taken up.
	dirty bool
	// saved fires when the next write is done.
	saved broadcast
	// delayedSince is when that write was first delayed for a batch that is about to be recorded, or zero.
	delayedSince time.Time
}

// pendingWrite is one write of the journal. It carries every change made since the last, so the commit of one
// batch and the record of the next often share it.
type pendingWrite struct {
	journal     coordinator.Journal
	park, claim assign.Set
	saved       broadcast
}

func (w *pendingWrite) movesPartitions() bool { return len(w.park) > 0 || len(w.claim) > 0 }

// save returns once etcd has every change that was made before the call.
func (j *journalWriter) save(ctx context.Context) error {
	j.task.mu.Lock()
	return j.unlockAndSave(ctx)
}

// unlockAndSave is save for a caller that holds the lock. It releases the lock.
func (j *journalWriter) unlockAndSave(ctx context.Context) error {
	j.writeSoon()
	saved := j.saved.next()
	j.task.mu.Unlock()
	select {
	case <-saved:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// writeSoon requests a write, without waiting for it. The caller holds the lock.
func (j *journalWriter) writeSoon() {
	j.dirty = true
	j.task.wake.send()
}

// hasStored reports whether etcd has a batch, with its blocks as they are now. The caller holds the lock.
func (j *journalWriter) hasStored(b *batch) bool {
	same := func(x, y coordinator.Block) bool { return x.Token == y.Token && x.Untouched == y.Untouched }
	return slices.ContainsFunc(j.stored.Batches, func(stored coordinator.Batch) bool {
		return stored.ID == b.ID && slices.EqualFunc(stored.Blocks, b.forJournal().Blocks, same)
	})
}

// prepareWrite returns nil if there is nothing to write now. The caller holds the lock.
func (j *journalWriter) prepareWrite(wakeup *nextWakeup) *pendingWrite {
	t := j.task
	w := &pendingWrite{}
	for _, p := range t.partitions {
		if !p.wanted && p.batch == nil {
			p.parking = true
			w.park = append(w.park, p.id)
		}
	}
	if t.reassigned && !t.quiescing {
		w.claim = j.claimable()
	}
	t.reassigned = false
	if !w.movesPartitions() && (!j.dirty || j.delayForNextBatch(wakeup)) {
		return nil
	}
	w.journal = j.snapshot()
	w.saved = j.saved
	j.saved = broadcast{}
	j.dirty = false
	j.delayedSince = time.Time{}
	return w
}

// delayForNextBatch delays a write that nobody waits for while a batch is about to be recorded. That batch would
// otherwise have to wait for this write to end before its own could begin.
func (j *journalWriter) delayForNextBatch(wakeup *nextWakeup) bool {
	isPreparing := func(b *batch) bool { return b.state == preparing }
	if j.saved.hasWaiters() || !slices.ContainsFunc(j.task.batches, isPreparing) {
		return false
	}
	if j.delayedSince.IsZero() {
		j.delayedSince = wakeup.now
	}
	return !wakeup.reached(j.delayedSince.Add(maxCommitDelay))
}

// claimable returns the parked partitions that the task should hold.
func (j *journalWriter) claimable() assign.Set {
	t := j.task
	var ids []topic.Partition
	for id, checkpoint := range t.assignment.Ledger.Parked {
		if t.byID[id] == nil && t.wants(id, checkpoint.Offset) {
			ids = append(ids, id)
		}
	}
	return assign.NewSet(ids...)
}

func (j *journalWriter) snapshot() coordinator.Journal {
	t := j.task
	journal := coordinator.Journal{
		Checkpoints: make(coordinator.Checkpoints, len(t.partitions)),
		Configs:     map[string]map[string]string{t.generation: j.stored.Configs[t.generation]},
		Runs:        j.stored.Runs.Next(t.runID),
	}
	for _, p := range t.partitions {
		journal.Checkpoints[p.id] = p.checkpoint
	}
	for _, b := range t.batches {
		if b.isRecorded() {
			journal.Batches = append(journal.Batches, b.forJournal())
			journal.Configs[b.Generation] = j.stored.Configs[b.Generation]
		}
	}
	return journal
}

// write makes a write, if w is not nil. The caller does not hold the lock.
func (j *journalWriter) write(ctx context.Context, w *pendingWrite) (err error) {
	t := j.task
	switch {
	case w == nil:
		return nil
	case w.movesPartitions():
		w.journal, err = t.Store.Move(ctx, w.journal, w.park, w.claim)
	default:
		err = t.Store.Save(ctx, w.journal)
	}
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	kept := len(t.partitions) - len(w.park)
	j.adopt(w.journal)
	// Move may have granted fewer partitions than were asked for.
	claimed := len(t.partitions) - kept
	if claimed > 0 || len(w.park) > 0 {
		t.Metrics.Moved(t.ID, claimed, len(w.park))
		t.wake.send()
	}
	w.saved.fire()
	return nil
}

// adopt makes the task hold exactly the partitions of a journal that etcd has stored.
func (j *journalWriter) adopt(journal coordinator.Journal) {
	t := j.task
	if _, ok := journal.Configs[t.generation]; !ok {
		configs := map[string]map[string]string{t.generation: t.Config.RowKeys()}
		maps.Copy(configs, journal.Configs)
		journal.Configs = configs
	}
	j.stored = journal
	t.partitions = slices.DeleteFunc(t.partitions, func(p *partition) bool {
		if p.parking {
			delete(t.byID, p.id)
			delete(t.committer.claims, p)
		}
		return p.parking
	})
	if len(t.partitions) == len(journal.Checkpoints) {
		return
	}
	for id, checkpoint := range journal.Checkpoints {
		if t.byID[id] != nil {
			continue
		}
		p := &partition{
			id:          id,
			checkpoint:  checkpoint,
			next:        checkpoint.Position,
			wanted:      t.wants(id, checkpoint.Offset),
			batchGroup:  t.cutter.batchGroupOf(id),
			badRecords:  map[int64]decode.BadRecord{},
			epochStarts: map[int32]int64{},
			load:        metrics.NewDecayingRate(time.Now()),
		}
		t.byID[id] = p
		t.partitions = append(t.partitions, p)
	}
	sortByID(t.partitions)
	t.groupSync.wake.send()
}
