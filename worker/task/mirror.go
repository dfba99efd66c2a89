package task

import (
	"context"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/record"
	"millrace/coordinator"
)

const (
	// mirrorPause is how far the group may lag behind the journal.
	mirrorPause = time.Second
	// mirrorRefresh is how often an idle task looks for another loader, and renews its commits.
	mirrorRefresh = 15 * time.Second
	mirrorTimeout = 10 * time.Second
)

// keepMirror copies the stored offsets to the consumer group. Each round first makes sure that
// nobody else is loading them, and no partition is read before one has.
func (t *Task) keepMirror(ctx context.Context) {
	var refreshAt time.Time
	var engines rivals
	for failures := 0; ctx.Err() == nil; {
		wait := mirrorPause
		if partitions, behind := t.toMirror(); behind || failures > 0 || time.Now().After(refreshAt) {
			err := t.checkRivals(ctx, &engines, partitions, behind)
			if err == nil {
				err = t.mirror(ctx, partitions)
			}
			if refreshAt = time.Now().Add(mirrorRefresh); err == nil {
				failures = 0
			} else if ctx.Err() == nil {
				failures++
				wait = backoff(failures)
				t.mu.Lock()
				// Not hearing from the group does not lift what it last forbade.
				if fault.KindOf(err) != fault.Passing || fault.KindOf(t.mirrorErr) == fault.Passing {
					t.mirrorErr = err
					t.note(err)
				}
				t.mu.Unlock()
				t.wake.send()
			}
		} else {
			// Idle tasks that wake at once cost a worker far less than each on its own.
			wait = time.Until(time.Now().Add(mirrorPause).Truncate(mirrorPause))
		}
		sleep(ctx, wait, t.wakeMirror)
	}
}

func (t *Task) toMirror() (partitions []record.Partition, behind bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.partitions {
		if !t.isReplay(p.id) {
			partitions = append(partitions, record.Partition(p.id))
			behind = behind || !p.admitted || p.mirrored != t.stored.Positions[p.id].Offset
		}
	}
	return partitions, behind
}

func (t *Task) mirror(ctx context.Context, partitions []record.Partition) (err error) {
	ctx, cancel := context.WithTimeout(ctx, mirrorTimeout)
	defer cancel()
	var group kafka.Group
	if len(partitions) > 0 {
		if group, err = t.Source.Group(ctx, partitions); err != nil {
			return err
		}
	}
	// Offsets are read after the group, so that a commit by a partition's next task is never ahead.
	t.mu.Lock()
	stamp := kafka.Stamp{Cluster: t.Cluster, Resets: t.assignment.Ledger.Resets}
	offsets, highest := map[record.Partition]int64{}, map[record.Partition]int64{}
	var held []*partition
	for _, id := range partitions {
		if p := t.byID[coordinator.Partition(id)]; p != nil && !p.parking {
			// Our own last commit is ahead after a jump back, into a topic that was created again.
			offsets[id] = t.stored.Positions[p.id].Offset
			highest[id], held = max(offsets[id], p.mirrored), append(held, p)
		}
	}
	t.mu.Unlock()
	if err := group.Check(stamp, highest); err != nil {
		return err
	}
	err = t.Source.Mirror(ctx, offsets, stamp)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range held {
		id := record.Partition(p.id)
		if p.mirrored = highest[id]; err == nil {
			p.admitted, p.mirrored = true, offsets[id]
		}
	}
	if err == nil {
		t.mirrorErr = nil
		t.wake.send()
	}
	return err
}
