package task

import (
	"context"
	"errors"
	"slices"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/coordinator"
	"millrace/internal/retry"
	"millrace/worker/metrics"
)

// maxImmediateRetries is how often in a row a partition's batch is retried after the shortest pause. After that
// it backs off, so that an error that ought to go away cannot make the task spin.
const maxImmediateRetries = 20

// takeOverBatches starts to resend the batches that the journal came with.
func (t *Task) takeOverBatches(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, stored := range t.Journal.Batches {
		b, err := batchFromJournal(stored)
		if err != nil {
			return err
		}
		for _, r := range b.Ranges {
			t.byID[r.Partition].batch = b
		}
		t.batches = append(t.batches, b)
	}
	for _, b := range t.batches {
		ctx := withBatch(ctx, b)
		t.goroutines.Go(func() { t.deliver(ctx, b, t.resend(ctx, b)) })
	}
	return nil
}

// deliver takes the result of an attempt, and resends the batch until it is committed or withdrawn.
func (t *Task) deliver(ctx context.Context, b *batch, err error) {
	var took time.Duration
	for failures := 0; !t.finishAttempt(ctx, b, err); failures++ {
		pause := backoff.Delay(failures)
		if errors.Is(err, errInDoubt) {
			// Looking for evidence costs the server much, and seldom ends a doubt.
			pause = max(pause, min(2*took, maxDoubtPause))
		}
		if !t.awaitResend(ctx, b, pause) {
			return
		}
		began := time.Now()
		err = t.resend(ctx, b)
		took = time.Since(began)
	}
}

// awaitResend pauses, and then moves a held batch to resending. A quiescing task keeps it held. It returns false
// if ctx ends first.
func (t *Task) awaitResend(ctx context.Context, b *batch, pause time.Duration) bool {
	for retry.SleepOrWake(ctx, pause, b.wake) == nil {
		t.mu.Lock()
		if !t.quiescing {
			b.beginResend()
			t.mu.Unlock()
			return true
		}
		t.mu.Unlock()
	}
	return false
}

// finishAttempt commits, withdraws or holds a batch after an attempt, and reports whether the batch is gone.
func (t *Task) finishAttempt(ctx context.Context, b *batch, err error) (gone bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.wake.send()
	if err != nil && !isRetryNow(err) && ctx.Err() == nil {
		t.Metrics.Retried()
		t.logProblem(err)
	}
	if errors.Is(err, errSchemaChanged) || errors.Is(err, clickhouse.ErrChanged) {
		t.pool.CloseAll()
	}
	t.noteAttempt(b, err)
	wasRecorded := b.isRecorded()
	b.endAttempt(err)
	switch b.state {
	case committed:
		t.commit(b)
	case withdrawn:
		if wasRecorded {
			t.journal.dirty = true
		}
		t.withdraw(b, err)
	default:
		// The journal must drop the blocks that have landed, so that the next owner does not send them again.
		if !t.journal.hasStored(b) {
			t.journal.dirty = true
		}
		b.Ranges = t.advanceOffsets(b)
		return false
	}
	t.batches = slices.DeleteFunc(t.batches, func(other *batch) bool { return other == b })
	return true
}

// commit advances the offsets of a committed batch. The caller holds the lock.
func (t *Task) commit(b *batch) {
	t.advanceOffsets(b)
	t.Metrics.Committed(metrics.Batch{
		ID:         b.ID,
		Task:       t.ID,
		Rows:       b.rows,
		Partitions: len(b.Ranges),
		Stats:      b.stats,
		Took:       time.Since(b.started),
	})
	b.batchGroup.raiseRowLimit(t.cutter.maxRows())
}

// advanceOffsets advances each partition of a batch as far as everything is acknowledged. It frees the partitions
// that are done, and returns what is left of the others' ranges. The caller holds the lock.
func (t *Task) advanceOffsets(b *batch) (left coordinator.Ranges) {
	for _, r := range b.Ranges {
		p := t.byID[r.Partition]
		upTo := r.To
		if b.state != committed {
			upTo = p.firstUnproduced(r.To)
		}
		for _, k := range b.blocks {
			if pending, ok := b.rangesOf(k).Find(r.Partition); ok {
				upTo = min(upTo, pending.From)
			}
		}
		if upTo > r.From {
			p.advance(r, upTo)
			t.journal.dirty = true
		}
		if upTo < r.To {
			r.From = upTo
			left = append(left, r)
			continue
		}
		p.batch = nil
		if len(p.queue) > 0 {
			p.oldestMillis = p.queue[0].FirstMillis
		}
	}
	return left
}

// withdraw gives a batch's records back to their partitions, to be fetched again. The caller holds the lock.
func (t *Task) withdraw(b *batch, err error) {
	_, blocked := errors.AsType[blockedError](err)
	now := time.Now()
	for _, r := range b.Ranges {
		p := t.byID[r.Partition]
		p.batch = nil
		t.queues.rewind(p)
		p.failures++
		if blocked || isRetryNow(err) {
			p.sendErr = nil
			p.retryAt = now.Add(backoff.Delay(max(p.failures-maxImmediateRetries, 0)))
		} else {
			p.sendErr = err
			p.retryAt = now.Add(backoff.Delay(p.failures))
		}
	}
}
