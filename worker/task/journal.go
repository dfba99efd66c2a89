package task

import (
	"context"
	"maps"
	"slices"
	"time"

	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
)

// commitPatience is how long a commit waits to share the write of the next batch's record.
const commitPatience = 100 * time.Millisecond

// pendingWrite is one write of the journal. It carries every change made since the last, so the
// commit of one batch and the record of the next often share it.
type pendingWrite struct {
	journal     coordinator.Journal
	park, claim assign.Set
	saved       event
}

// save returns once the journal holds every change made before the call.
func (t *Task) save(ctx context.Context) error {
	t.mu.Lock()
	return t.unlockAndSave(ctx)
}

func (t *Task) unlockAndSave(ctx context.Context) error {
	t.touch()
	saved := t.saved.next()
	t.mu.Unlock()
	select {
	case <-saved:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// touch has the journal written soon.
func (t *Task) touch() {
	t.dirty = true
	t.wake.send()
}

// prepareWrite returns nil if there is nothing to write.
func (t *Task) prepareWrite(alarm *alarm) *pendingWrite {
	w := &pendingWrite{}
	for _, p := range t.partitions {
		if !p.wanted && p.batch == nil {
			p.parking = true
			w.park = append(w.park, p.id)
		}
	}
	if t.reassigned && !t.quiet {
		w.claim = t.claimable()
	}
	t.reassigned = false
	if len(w.park)+len(w.claim) == 0 && (!t.dirty || t.awaitsRecord(alarm)) {
		return nil
	}
	w.journal, w.saved = t.snapshot(), t.saved
	t.dirty, t.saved, t.putOff = false, event{}, time.Time{}
	return w
}

// awaitsRecord puts off a write that nobody waits for while a batch is about to be recorded, which
// would otherwise have to wait for that write to end before its own could begin.
func (t *Task) awaitsRecord(alarm *alarm) bool {
	if t.saved.waiting != nil || !slices.ContainsFunc(t.batches, func(b *batch) bool { return b.busy && !b.recorded }) {
		return false
	}
	if t.putOff.IsZero() {
		t.putOff = alarm.now
	}
	return !alarm.reached(t.putOff.Add(commitPatience))
}

func (t *Task) claimable() assign.Set {
	var claim []topic.Partition
	for id, at := range t.assignment.Ledger.Parked {
		if t.byID[id] == nil && t.wants(id, at.Offset) {
			claim = append(claim, id)
		}
	}
	return assign.NewSet(claim...)
}

func (t *Task) snapshot() coordinator.Journal {
	journal := coordinator.Journal{
		Checkpoints: make(coordinator.Checkpoints, len(t.partitions)),
		Configs:     map[string]map[string]string{t.generation: t.stored.Configs[t.generation]},
		Runs:        t.stored.Runs.Next(t.run),
	}
	for _, p := range t.partitions {
		journal.Checkpoints[p.id] = p.at
	}
	for _, b := range t.batches {
		if b.recorded {
			journal.Batches = append(journal.Batches, b.record())
			journal.Configs[b.Generation] = t.stored.Configs[b.Generation]
		}
	}
	return journal
}

func (t *Task) write(ctx context.Context, w *pendingWrite) (err error) {
	switch {
	case w == nil:
		return nil
	case len(w.park)+len(w.claim) == 0:
		err = t.Store.Save(ctx, w.journal)
	default:
		w.journal, err = t.Store.Move(ctx, w.journal, w.park, w.claim)
	}
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	had := len(t.partitions)
	t.adopt(w.journal)
	if claimed := len(t.partitions) - had + len(w.park); len(w.park)+claimed > 0 {
		t.Metrics.moved(t.ID, claimed, len(w.park))
		t.wake.send()
	}
	w.saved.fire()
	return nil
}

// adopt takes a stored journal's word for which partitions the task holds.
func (t *Task) adopt(journal coordinator.Journal) {
	if _, ok := journal.Configs[t.generation]; !ok {
		configs := map[string]map[string]string{t.generation: t.Config.Frozen()}
		maps.Copy(configs, journal.Configs)
		journal.Configs = configs
	}
	t.stored = journal
	t.partitions = slices.DeleteFunc(t.partitions, func(p *partition) bool {
		if p.parking {
			delete(t.byID, p.id)
			delete(t.claims, p)
		}
		return p.parking
	})
	if len(t.partitions) == len(journal.Checkpoints) {
		return
	}
	for id, at := range journal.Checkpoints {
		if t.byID[id] == nil {
			p := &partition{
				id: id, at: at, wanted: t.wants(id, at.Offset), lane: t.laneOf(id), load: gauge{since: time.Now()},
				rulings: map[int64]ruling{}, epochStarts: map[int32]int64{},
			}
			t.rewind(p)
			t.byID[id], t.partitions = p, append(t.partitions, p)
		}
	}
	slices.SortFunc(t.partitions, func(a, b *partition) int { return a.id.Compare(b.id) })
	t.wakeMirror.send()
}
