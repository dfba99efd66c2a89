package task

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
)

// commitRequest asks for commits to the group.
type commitRequest struct {
	partitions []*partition
	// write is set by a batch, which needs confirmed commits that name this journal write or a later
	// one. Any other request is met by the next commit.
	write int64
	// done closes once err is set.
	done chan struct{}
	err  error
}

// requestCommit is called under the lock.
func (t *Task) requestCommit(partitions []*partition, write int64) *commitRequest {
	r := &commitRequest{partitions: partitions, write: write, done: make(chan struct{})}
	t.commitRequests = append(t.commitRequests, r)
	t.wakeCommitter.send()
	return r
}

// claimBatch asks for the commits without which no block of a batch may pass the fence.
func (t *Task) claimBatch(b *batch) *commitRequest {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.requestCommit(t.claimedBy(b), max(t.stored.Runs.Last().Writes, 1))
}

// claimedBy returns the partitions whose commits stand for a batch. Tasks do not commit for the
// dead-letter topic, so for a replay those are all the others.
func (t *Task) claimedBy(b *batch) (partitions []*partition) {
	for _, r := range b.Ranges {
		if t.isReplay(r.Partition) {
			return t.mirroredPartitions()
		}
		if p := t.byID[r.Partition]; p != nil && !p.parking {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

// await has a time limit, since it may hold an insert open.
func (r *commitRequest) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, mirrorTimeout)
	defer cancel()
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", errUnconfirmed, ctx.Err())
	}
}

var errUnconfirmed = errors.New("a commit to the connector's Kafka group is not confirmed yet")

// runCommitter makes all of a task's commits, so that they reach the group in order and one serves
// every request that waits.
func (t *Task) runCommitter(ctx context.Context) {
	for ctx.Err() == nil {
		due, wait := t.dueRequests()
		if len(due) == 0 {
			sleep(ctx, wait, t.wakeCommitter)
			continue
		}
		if t.saveRun(ctx) != nil {
			return
		}
		committing, cancel := kafka.WithTimeout(ctx, mirrorTimeout)
		err := t.commitToGroup(committing, t.toCommit(due))
		cancel()
		if fault.KindOf(err) == fault.Setup {
			t.noteMirrorErr(err)
		}
		t.mu.Lock()
		t.answerRequests(err, func(r *commitRequest) bool { return err != nil || r.write == 0 && slices.Contains(due, r) })
		t.mu.Unlock()
	}
}

// toCommit returns the partitions of some requests, and of the batches that are about to make one.
func (t *Task) toCommit(due []*commitRequest) (partitions []*partition) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range due {
		partitions = append(partitions, r.partitions...)
	}
	for _, b := range t.batches {
		if b.recorded && b.busy {
			partitions = append(partitions, t.claimedBy(b)...)
		}
	}
	slices.SortFunc(partitions, func(a, b *partition) int { return a.id.Compare(b.id) })
	return slices.Compact(partitions)
}

// saveRun returns once etcd knows of this run, which it must before the group does.
func (t *Task) saveRun(ctx context.Context) error {
	t.mu.Lock()
	if t.stored.Runs.Last().ID != t.run {
		return t.unlockAndSave(ctx)
	}
	t.mu.Unlock()
	return nil
}

// dueRequests answers the requests that are met, and returns those that need a commit now, or how
// long it is until one does.
func (t *Task) dueRequests() (due []*commitRequest, wait time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.answerRequests(nil, func(r *commitRequest) bool {
		return r.write > 0 && !slices.ContainsFunc(r.partitions, func(p *partition) bool {
			return !p.parking && (!t.claimOf(p).confirmed || t.claimOf(p).write < r.write)
		})
	})
	alarm := alarm{now: time.Now(), wait: time.Hour}
	for _, r := range t.commitRequests {
		early := func(p *partition) bool { return !p.parking && !alarm.reached(t.claimOf(p).confirmAt) }
		if r.write == 0 || !slices.ContainsFunc(r.partitions, early) {
			due = append(due, r)
		}
	}
	return due, alarm.wait
}

func (t *Task) answerRequests(err error, chosen func(*commitRequest) bool) {
	var waiting []*commitRequest
	for _, r := range t.commitRequests {
		if chosen(r) {
			r.err = err
			close(r.done)
		} else {
			waiting = append(waiting, r)
		}
	}
	t.commitRequests = waiting
}
