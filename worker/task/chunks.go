package task

import (
	"context"
	"errors"
	"maps"
	"time"

	"millrace/connectors"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/internal/topic"
	"millrace/worker/decode"
)

// This file has what one chunk does to its partition, before and after it is decoded.

const (
	// blockedRetryInterval is how often a record that blocks its partition is tried again.
	blockedRetryInterval = 2 * time.Second
	// finalRetryInterval is the same after a panic, or for a record that is too large or unreadable. Only a change
	// in Kafka, such as retention, can end those.
	finalRetryInterval = 30 * time.Second
)

// admit notes what a chunk says about its partition. If the chunk has records that are still wanted, it returns
// how to decode them, and up to which offset.
func (c *consumer) admit(chunk kafka.Chunk) (rules decode.Rules, until int64, ok bool) {
	t := c.task
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.byID[chunk.Partition]
	if p == nil || p.tag != chunk.Tag || chunk.From >= p.until {
		return rules, 0, false
	}
	p.lastStableOffset = max(chunk.End, chunk.Next.Offset)
	p.endKnown = p.endKnown || chunk.Err == nil
	// Decoding may hang before it wakes Run.
	defer t.observePartition(p, time.Now())
	if chunk.From == chunk.Next.Offset {
		c.noteStatus(p, chunk)
		return rules, 0, false
	}
	// Chunks with records overtake each other, so this one's high watermark may be out of date.
	p.highWatermark = max(p.highWatermark, chunk.HighWatermark)
	if p.forgetReplaced(chunk) {
		t.journal.writeSoon()
	}
	rules = t.decodeRules(p, chunk.From, p.until)
	rules.MaxRows = p.batchGroup.maxRows(t.cutter.maxRows())
	rules.MaxBytes = t.cutter.maxBytes()
	if p.blocker != nil && p.blocker.skipDecoding {
		rules.StopOffset = p.blocker.offset
		rules.StopErr = p.blocker.cause
	}
	return rules, p.until, true
}

// noteStatus handles a chunk without records, with which the reader reports a partition's latest state.
func (c *consumer) noteStatus(p *partition, chunk kafka.Chunk) {
	t := c.task
	p.setReadErr(chunk.Err, chunk.From)
	if chunk.HighWatermark != p.highWatermark {
		p.highWatermark = chunk.HighWatermark
		t.wake.send()
	}
	if chunk.Err != nil {
		t.logProblem(chunk.Err)
		t.wake.send()
		return
	}
	if chunk.Transaction != nil && chunk.Transaction != p.transaction {
		t.logProblem(chunk.Transaction)
	}
	p.transaction = chunk.Transaction
	// A position that was stored without an epoch gets one, so that a later truncation is noticed.
	if p.checkpoint.Epoch == topic.NoEpoch && chunk.Next.Epoch != topic.NoEpoch && p.checkpoint.Offset == chunk.From {
		p.checkpoint.Epoch = chunk.Next.Epoch
		t.journal.writeSoon()
	}
}

// decodeConfig takes the task's own config and sink, or those under which a batch was cut.
func (t *Task) decodeConfig(config *connectors.Config, sink Sink) decode.Config {
	return decode.Config{Mapper: config.Mapper, Catalog: sink, Connector: t.Config.Name, Task: t.ID, Repeats: t.repeats}
}

// decodeRules returns the rules for a chunk that starts at from, without limits on the size of a segment. A
// replay ends at until. The caller holds the lock.
func (t *Task) decodeRules(p *partition, from, until int64) decode.Rules {
	bad := p.checkpoint.Bad
	rules := decode.Rules{Tolerant: t.Config.DeadLetterBadRecords, Resets: t.assignment.Ledger.Resets, BadOffsets: bad}
	if t.isReplay(p.id) {
		rules.Tolerant = true
		rules.Replay = &decode.Replay{Until: until, Ledger: t.assignment.Ledger}
	}
	// Usually all bad offsets belong to the pending batch and lie before the chunk, which saves the copy.
	if len(bad) > 0 && bad[len(bad)-1] >= from {
		rules.BadRecords = maps.Clone(p.badRecords)
	}
	return rules
}

// partitionOf returns nil if a chunk's partition has been parked or rewound since the chunk was fetched.
func (c *consumer) partitionOf(chunk decodedChunk) *partition {
	if p := c.task.byID[chunk.segments[0].Partition]; p != nil && p.tag == chunk.tag {
		return p
	}
	return nil
}

// enqueue queues a chunk. The caller holds the lock.
func (c *consumer) enqueue(ctx context.Context, chunk decodedChunk) {
	p := c.partitionOf(chunk)
	if p == nil {
		c.task.pool.Release(chunk.segments...)
		return
	}
	if err := c.task.queues.add(p, chunk.segments); err != nil {
		c.handleStop(ctx, p, err)
	}
}

// discard drops a chunk whose buffer is broken, to be fetched again. The caller holds the lock.
func (c *consumer) discard(chunk decodedChunk) {
	t := c.task
	if p := c.partitionOf(chunk); p != nil {
		t.blockAtPanic(p, chunk.segments.Last().Err)
		t.queues.rewind(p)
	}
	t.pool.Release(chunk.segments...)
}

// handleStop decides when and how the record at p.next is tried again, after fetching has stopped there. The
// caller holds the lock.
func (c *consumer) handleStop(ctx context.Context, p *partition, cause error) {
	if errors.Is(cause, errSchemaChanged) {
		return
	}
	if outOfMemory, ok := errors.AsType[*decode.MemoryError](cause); ok {
		c.handleOutOfMemory(ctx, p, outOfMemory)
		return
	}
	p.blocker = &blocker{offset: p.next.Offset, cause: cause, skipDecoding: isFinal(cause)}
	pause := blockedRetryInterval
	if isFinal(cause) {
		pause = finalRetryInterval
	} else if fault.KindOf(cause) == fault.Transient {
		p.failures++
		pause = backoff.Delay(p.failures)
	}
	p.retryAt = time.Now().Add(pause)
	c.task.logProblem(p.blocker.describe(p.id))
}

// blockAtPanic makes decoding stop before the record that caused a panic, unless it stops earlier already. It does
// nothing for other errors. The caller holds the lock.
func (t *Task) blockAtPanic(p *partition, err error) {
	panicked, ok := errors.AsType[decode.PanicError](err)
	if !ok {
		return
	}
	if p.blocker == nil || !p.blocker.skipDecoding || panicked.Offset < p.blocker.offset {
		p.blocker = &blocker{offset: panicked.Offset, cause: err, skipDecoding: true}
		t.logProblem(err)
	}
}
