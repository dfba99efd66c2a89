package task

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/mapping"
	"millrace/coordinator"
	"millrace/internal/topic"
)

// batch is a pending batch. Its goroutine changes it, under the task's lock; orders do so only while
// it is not busy.
type batch struct {
	// Batch's own Blocks are unused.
	coordinator.Batch
	blocks  []*block
	lane    *lane
	rows    int
	tally   mapping.RowStats
	started time.Time
	// recorded batches are in the journal. Held ones are past their first attempt, and have no memory.
	recorded, held, busy bool
	err                  error
	wake                 signal
	// skipsDeleted are the partitions whose records may be left out, by order, if retention took them.
	// skippedTo says how far they have been counted as skipped.
	skipsDeleted []topic.Partition
	skippedTo    map[topic.Partition]int64
}

// block is a batch's rows for one table, not yet known to have landed.
type block struct {
	coordinator.Block
	witness witness
	// touched is set once the block may have landed, and unanswered while it may yet land late.
	touched, unanswered bool
	// doubt says why a resend is not known to be safe; trusted is the operator's order to make one.
	doubt   error
	trusted bool
	// origin is set if the table, as last seen, shows which records it has rows of.
	origin *column.Origin
	// acknowledged is set once an insert has succeeded under a token that cannot be relied on.
	acknowledged bool
}

// witness is what the journal keeps of a block's target.
type witness struct {
	clickhouse.DedupState
	// Linked is set if a message of the batch has rows in several tables.
	Linked bool `json:"linked,omitempty"`
	// Renewed is set if the token is for the rows that the table lacked, and does not cover the others.
	Renewed bool `json:"renewed,omitempty"`
	// Rules is currentRules as of the first attempt.
	Rules int `json:"rules,omitempty"`
	// FirstAttempt is the time of the block's first witness, if an operator's resend has replaced that.
	FirstAttempt time.Time `json:"first_attempt,omitzero"`
}

// sinceFirstAttempt dates the witness back, so that a search reads the parts of every attempt.
func (w witness) sinceFirstAttempt() clickhouse.DedupState {
	if !w.FirstAttempt.IsZero() {
		w.Time = w.FirstAttempt
	}
	return w.DedupState
}

// again marks an error that needs no pause and no attention: the next attempt will differ.
type again struct{ error }

func (a again) Unwrap() error { return a.error }

func isAgain(err error) bool {
	_, ok := errors.AsType[again](err)
	return ok
}

func (b *batch) record() coordinator.Batch {
	record := b.Batch
	for _, k := range b.blocks {
		record.Blocks = append(record.Blocks, k.Block)
	}
	return record
}

func (b *batch) rangesOf(k *block) coordinator.Ranges {
	if k.Ranges != nil {
		return k.Ranges
	}
	return b.Ranges
}

// untouched batches cannot have written anything, so they may be withdrawn and cut again.
func (b *batch) untouched() bool {
	return !b.Partial && !slices.ContainsFunc(b.blocks, func(k *block) bool { return k.touched })
}

func (b *batch) landed(k *block) {
	b.blocks, b.Partial = slices.DeleteFunc(slices.Clone(b.blocks), func(o *block) bool { return o == k }), true
}

// renew gives a block a token that no earlier attempt had.
func (b *batch) renew(k *block) {
	k.Token = blockToken(rand.Text(), k.Table, b.rangesOf(k))
	k.touched, k.unanswered, k.acknowledged, k.doubt = false, false, false, nil
}

func (k *block) setWitness(w clickhouse.DedupState) (err error) {
	k.witness.DedupState = w
	k.DedupState, err = json.Marshal(k.witness)
	return err
}

// follows reports whether a block must wait for an earlier one, so that rows keep their order.
func (b *batch) follows(k *block) bool {
	return slices.ContainsFunc(b.blocks[:slices.Index(b.blocks, k)], func(earlier *block) bool {
		return earlier.Table == k.Table && slices.ContainsFunc(b.rangesOf(k), func(r topic.Range) bool {
			_, shared := b.rangesOf(earlier).Find(r.Partition)
			return shared
		})
	})
}

// covers reports whether a record is in a block's ranges.
func (b *batch) covers(k *block, id topic.Partition, offset int64) bool {
	r, ok := b.rangesOf(k).Find(id)
	return ok && r.From <= offset && offset < r.To
}

// resume takes up the batches that the journal came with.
func (t *Task) resume(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, stored := range t.Journal.Batches {
		b := &batch{Batch: stored, lane: &lane{}, started: time.Now(), recorded: true, held: true, busy: true, wake: make(signal, 1)}
		b.Blocks = nil
		for _, storedBlock := range stored.Blocks {
			k := &block{Block: storedBlock, touched: true, unanswered: true}
			if err := json.Unmarshal(k.DedupState, &k.witness); err != nil {
				return fmt.Errorf("%w: the witness of batch %s: %w", coordinator.ErrFormat, b.ID, err)
			}
			b.blocks = append(b.blocks, k)
		}
		for _, r := range b.Ranges {
			t.byID[r.Partition].batch = b
		}
		t.batches = append(t.batches, b)
	}
	for _, b := range t.batches {
		t.goroutines.Go(func() { t.deliver(ctx, b, t.resend(ctx, b)) })
	}
	return nil
}

// deliver sees a batch through after an attempt that ended with err.
func (t *Task) deliver(ctx context.Context, b *batch, err error) {
	for failures := 0; !t.settle(ctx, b, err); failures++ {
		for waits := true; waits; {
			sleep(ctx, backoff(failures), b.wake)
			if ctx.Err() != nil {
				return
			}
			t.mu.Lock()
			waits, b.busy = t.quiet, !t.quiet
			t.mu.Unlock()
		}
		err = t.resend(ctx, b)
	}
}

// settle commits, withdraws or holds a batch after an attempt, and reports whether it is gone.
func (t *Task) settle(ctx context.Context, b *batch, err error) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.wake.send()
	b.busy = false
	if err != nil && !isAgain(err) && ctx.Err() == nil {
		t.Metrics.retried()
		t.note(err)
	}
	if errors.Is(err, errStale) || errors.Is(err, clickhouse.ErrChanged) {
		t.sheets.outdate()
	}
	switch {
	case err == nil:
		t.finish(b)
	case b.untouched():
		t.withdraw(b, err)
	default:
		if b.held = true; !isAgain(err) {
			b.err = err
		}
		// An acknowledged block must not be sent again by the next owner either.
		t.dirty = t.dirty || !slices.ContainsFunc(t.stored.Batches, func(o coordinator.Batch) bool {
			return o.ID == b.ID && len(o.Blocks) == len(b.blocks)
		})
		t.commit(b, false)
		return false
	}
	t.batches = slices.DeleteFunc(t.batches, func(o *batch) bool { return o == b })
	return true
}

// finish commits a batch of which nothing is pending.
func (t *Task) finish(b *batch) {
	t.commit(b, true)
	t.Metrics.committed(t.ID, b, time.Since(b.started))
	if b.lane.rows > 0 {
		b.lane.rows = b.lane.most(t.batchRows())*17/16 + 1
	}
}

// commit advances each partition as far as all is acknowledged, and lets go of those that are done.
func (t *Task) commit(b *batch, whole bool) {
	var left coordinator.Ranges
	for _, r := range b.Ranges {
		p, upTo := t.byID[r.Partition], r.To
		if !whole {
			upTo = p.unsent(r.To)
		}
		for _, k := range b.blocks {
			if pending, ok := b.rangesOf(k).Find(r.Partition); ok {
				upTo = min(upTo, pending.From)
			}
		}
		if upTo > r.From {
			p.advance(r, upTo)
			t.dirty = true
		}
		if r.From = upTo; upTo < r.To {
			left = append(left, r)
		} else if p.batch = nil; len(p.queue) > 0 {
			p.millis = p.queue[0].millis
		}
	}
	if !whole {
		b.Ranges = left
	}
}

// withdraw gives an untouched batch's records back to their partitions, to be fetched again.
func (t *Task) withdraw(b *batch, err error) {
	t.dirty = t.dirty || b.recorded
	_, refused := errors.AsType[refusedError](err)
	now := time.Now()
	for _, r := range b.Ranges {
		p := t.byID[r.Partition]
		p.batch, p.sendErr = nil, nil
		t.rewind(p)
		// Even what should go better next time must not spin if it never does.
		if p.failures++; refused || isAgain(err) {
			p.retryAt = now.Add(backoff(max(p.failures-20, 0)))
		} else {
			p.sendErr, p.retryAt = err, now.Add(backoff(p.failures))
		}
	}
}
