package task

import (
	"errors"
	"fmt"
	"math"
	"time"

	"millrace/connectors/kafka"
	"millrace/internal/topic"
)

// This file decides which partitions are fetched, and from where. Callers hold the task's lock.

// slowAttempt is how long a first attempt may take before its partitions give back the memory of their queues.
const slowAttempt = 3 * time.Second

// isReplay reports whether a partition belongs to the dead-letter topic, which is read for a replay.
func (t *Task) isReplay(id topic.Partition) bool {
	ledger := &t.assignment.Ledger
	return ledger.Replay != nil && ledger.Replay.Partition() == id && !ledger.Active.Has(id)
}

// endOffset is the offset at which loading a partition ends. Only a replay has an end.
func (t *Task) endOffset(id topic.Partition) int64 {
	if t.isReplay(id) {
		return t.assignment.Ledger.Replay.Until
	}
	return math.MaxInt64
}

// wants reports whether the task should hold a partition that is committed up to an offset.
func (t *Task) wants(id topic.Partition, offset int64) bool {
	if t.isReplay(id) {
		return t.assignment.Replays && offset < t.endOffset(id)
	}
	return t.assignment.Partitions.Has(id)
}

// updateFetching starts or stops the fetching of a partition.
func (t *Task) updateFetching(p *partition, wakeup *nextWakeup) {
	replay := t.isReplay(p.id)
	if t.reassigned || replay {
		p.wanted = t.wants(p.id, p.checkpoint.Offset)
	}
	allowed := replay || (p.groupChecked && !t.groupSync.forbidsLoading())
	stuck := p.batch != nil && (p.batch.isPastFirstAttempt() || wakeup.reached(p.batch.started.Add(slowAttempt)))
	if !p.wanted || t.quiescing || !allowed || stuck {
		t.queues.rewind(p)
		return
	}
	if p.readErr != nil && (t.Config.SkipGaps || replay) {
		if gap, ok := errors.AsType[*kafka.GapError](p.readErr); ok {
			t.skipGap(p, gap.Resume)
		}
	}
	end := t.endOffset(p.id)
	if p.until != end || p.next.Offset >= end {
		t.queues.stopFetching(p)
	}
	// A blocking record is tried again only once all before it is committed, so that it cannot hold those back.
	awaitsEarlierRecords := p.blocker != nil && p.hasUncommitted()
	if p.next.Offset < end && !p.isFetching() && !awaitsEarlierRecords && wakeup.reached(p.retryAt) {
		p.tag = t.queues.newTag()
		p.until = end
		p.catchingUp = true
		p.justSought = true
		t.reader.Seek(p.id, p.next, p.tag)
	}
}

// skipGap moves a partition past what the reader cannot read. It returns false, and does nothing, until all that
// lies before the gap is committed.
func (t *Task) skipGap(p *partition, to topic.Position) bool {
	from := p.checkpoint
	if p.hasUncommitted() || from.Offset != p.readErrOffset {
		return false
	}
	message := fmt.Sprintf("%s goes on at offset %d, on an operator's command: %s",
		p.id, to.Offset, t.Config.Redact(p.readErr.Error()))
	t.Metrics.Skipped(max(to.Offset-from.Offset, 0), message)
	// Bad offsets ahead stay bad, unless the log has been truncated or replaced, and holds other records there.
	// Retention can hide a truncation, which then shows only as a leader epoch that was never read.
	_, epochWasRead := p.epochStarts[to.LatestEpoch()]
	hasNewLeader := to.LatestEpoch() > from.LatestEpoch() && !epochWasRead
	if to.Offset < from.Offset || to.TopicID != from.TopicID || hasNewLeader {
		p.checkpoint.Bad = nil
		clear(p.badRecords)
		clear(p.epochStarts)
	}
	p.advance(topic.Range{TopicID: to.TopicID, To: to.Offset, Epoch: to.Epoch}, to.Offset)
	p.readErr = nil
	p.blocker = nil
	t.queues.rewind(p)
	t.journal.writeSoon()
	return true
}
