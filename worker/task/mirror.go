package task

import (
	"context"
	"errors"
	"slices"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
)

const (
	// mirrorPause is how far the group's offsets may lag behind the journal.
	mirrorPause = time.Second
	// mirrorRefresh is how often an idle task looks for another loader, and renews its commits.
	mirrorRefresh = 15 * time.Second
	mirrorTimeout = 10 * time.Second
	// recheckPause is how soon a table that showed rows beyond the offsets is read again.
	recheckPause = time.Minute
)

// keepMirror copies the stored offsets to the consumer group. Each round first makes sure that
// nobody else is loading them, and no partition is read before one has.
func (t *Task) keepMirror(ctx context.Context) {
	var roundAt time.Time
	var table tableCheck
	for failures := 0; ctx.Err() == nil; {
		partitions, behind, refreshAt := t.toMirror(roundAt)
		// Idle tasks that wake at once cost a worker far less than each on its own.
		wait := min(time.Until(time.Now().Add(mirrorPause).Truncate(mirrorPause)), time.Until(refreshAt))
		if behind || t.hasRival() || failures > 0 || wait <= 0 {
			err := t.checkRivals(ctx, idsOf(partitions), behind)
			if err == nil {
				err = t.mirror(ctx, partitions, &table)
			}
			roundAt = time.Now()
			if err == nil {
				failures = 0
				_, _, refreshAt = t.toMirror(roundAt)
				wait = min(mirrorPause, time.Until(refreshAt))
			} else if ctx.Err() == nil {
				failures++
				wait = backoff(failures)
				t.noteMirrorErr(err)
			}
		}
		if throttled := t.Source.Throttled(); throttled != nil {
			t.note(throttled)
		}
		sleep(ctx, wait, t.wakeMirror)
	}
}

// toMirror also says when the round after the last one is due if nothing changes. A young claim
// is checked often, since a slow commit of another cluster may yet replace it.
func (t *Task) toMirror(lastRound time.Time) (partitions []*partition, behind bool, refreshAt time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	partitions = t.mirroredPartitions()
	behind = slices.ContainsFunc(partitions, func(p *partition) bool { return !p.admitted || p.mirrored != t.stored.Checkpoints[p.id].Offset })
	return partitions, behind, lastRound.Add(min(max(lastRound.Sub(t.claimedAt), 2*claimWait), mirrorRefresh))
}

func (t *Task) mirroredPartitions() []*partition {
	return slices.DeleteFunc(slices.Clone(t.partitions), func(p *partition) bool { return p.parking || t.isReplay(p.id) })
}

func idsOf(partitions []*partition) []topic.Partition {
	ids := make([]topic.Partition, len(partitions))
	for i, p := range partitions {
		ids[i] = p.id
	}
	return ids
}

func (t *Task) noteMirrorErr(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Not hearing from the group does not lift what it last forbade.
	if fault.KindOf(err) != fault.Transient || fault.KindOf(t.mirrorErr) == fault.Transient {
		t.mirrorErr = err
		t.note(err)
	}
	t.wake.send()
}

// mirror is one round.
func (t *Task) mirror(ctx context.Context, partitions []*partition, table *tableCheck) error {
	err := t.checkAndCommit(ctx, partitions)
	if missing, ok := errors.AsType[missingCommits](err); ok {
		if err = t.checkTable(ctx, table, missing.from); err == nil {
			err = t.checkAndCommit(ctx, partitions)
		}
	}
	if err != nil {
		return err
	}
	group := t.Config.Kafka.Group
	var first assign.Set
	t.mu.Lock()
	for _, p := range partitions {
		p.admitted = true
		// One that is being parked may have been left out of the commit.
		if !p.parking && !t.assignment.Ledger.HasGroupCommit(group, p.id) {
			first = append(first, p.id)
		}
	}
	t.mirrorErr = nil
	t.mu.Unlock()
	t.wake.send()
	if len(first) == 0 {
		return nil
	}
	return t.Store.AddGroupCommits(ctx, group, first)
}

func (t *Task) checkAndCommit(ctx context.Context, partitions []*partition) error {
	if len(partitions) == 0 {
		return nil
	}
	asking, cancel := kafka.WithTimeout(ctx, mirrorTimeout)
	defer cancel()
	members, err := t.Source.Group(asking, nil)
	if err != nil {
		return err
	}
	if err := members.Check(kafka.CommitMetadata{}, nil); err != nil {
		return err
	}
	t.mu.Lock()
	request := t.requestCommit(partitions, 0)
	t.mu.Unlock()
	return t.awaitCommit(ctx, request)
}

// tableCheck is the last refusal by CheckUnloaded, which may have read a whole table.
type tableCheck struct {
	at  time.Time
	err error
}

// checkTable lets partitions whose commits are lost go on, if nothing was loaded beyond their offsets.
func (t *Task) checkTable(ctx context.Context, last *tableCheck, from coordinator.Checkpoints) error {
	if fault.KindOf(last.err) == fault.Setup && time.Since(last.at) < recheckPause {
		return last.err
	}
	last.err = t.CheckUnloaded(ctx, from)
	last.at = time.Now()
	if last.err != nil {
		return last.err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for id := range from {
		if p := t.byID[id]; p != nil {
			t.claimOf(p).needsNoCommit = true
		}
	}
	return nil
}
