package task

import (
	"errors"
	"math"
	"slices"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/topic"
)

const (
	// probePause is how often a record that blocks its partition is tried again.
	probePause = 2 * time.Second
	// slowAttempt is when the partitions of a batch give up the memory of their queues.
	slowAttempt = 3 * time.Second
)

// partition is one partition that the journal holds. Its offsets lie in this order: at, the range
// of batch, the pieces of queue, next.
type partition struct {
	id    topic.Partition
	lane  *lane
	at    coordinator.Checkpoint
	batch *batch
	queue []*piece
	next  topic.Position
	// early holds pieces beyond next, by their first offset.
	early map[int64]*piece

	wanted, parking bool
	// admitted is set once the mirror has found no other loader; mirrored is what it last committed.
	admitted bool
	mirrored int64
	// tag is that of the Seek whose chunks count, or 0 while the partition is not read.
	tag uint64
	// until is the limit as of that Seek: what lies beyond it is dropped.
	until int64
	// eager is set while it works off a backlog: from a Seek, and after a full batch.
	// sought is set from a Seek to the first batch after it.
	eager, sought bool
	retryAt       time.Time
	failures      int

	// rulings says what this task knows of the offsets in at.Bad.
	rulings map[int64]ruling
	blocked *blocked
	// epochStarts has the first offset that was read of each leader epoch after the committed one.
	epochStarts map[int32]int64
	// readErr is the reader's trouble at offset readErrAt, and sendErr why the last batch was withdrawn.
	readErr, sendErr error
	readErrAt        int64

	// suspect names what failed for its last batch. It shares batches only with others that need that.
	suspect string

	// end is the last stable offset, and millis the time of the oldest record known to wait.
	end, millis int64
	// highWatermark lies beyond end while a transaction is open. transaction is one that has long been.
	highWatermark int64
	transaction   *kafka.OpenTransaction
	load          gauge
	stall         stall
}

// ruling is about one record that was ruled bad.
type ruling struct {
	cause error
	sent  bool
}

// blocked is the record that a partition cannot get past. It is replaced, never changed.
type blocked struct {
	offset int64
	cause  error
	// refused is set until decoding has stopped at a record that only the server knows to be bad.
	refused bool
}

// noSkip marks a fault that a dead letter would not mend: it is not the record's, or a part of the
// record may have landed.
type noSkip struct{ error }

func (n noSkip) Unwrap() error { return n.error }

func (b *blocked) skippable() bool {
	_, marked := errors.AsType[noSkip](b.cause)
	return !marked && fault.OfRecord(b.cause)
}

func (t *Task) isReplay(id topic.Partition) bool {
	replay := t.assignment.Ledger.Replay
	return replay != nil && replay.Partition() == id && !t.assignment.Ledger.Active.Has(id)
}

// limit is the offset at which loading a partition ends.
func (t *Task) limit(id topic.Partition) int64 {
	if t.isReplay(id) {
		return t.assignment.Ledger.Replay.Until
	}
	return math.MaxInt64
}

func (t *Task) wants(id topic.Partition, offset int64) bool {
	if t.isReplay(id) {
		return t.assignment.Replays && offset < t.limit(id)
	}
	return t.assignment.Partitions.Has(id)
}

// steer starts and stops the reading of a partition.
func (t *Task) steer(p *partition, alarm *alarm) {
	replay := t.isReplay(p.id)
	if t.reassigned || replay {
		p.wanted = t.wants(p.id, p.at.Offset)
	}
	allowed := replay || p.admitted && (t.mirrorErr == nil || fault.KindOf(t.mirrorErr) == fault.Transient)
	stuck := p.batch != nil && (p.batch.held || alarm.reached(p.batch.started.Add(slowAttempt)))
	if !p.wanted || t.quiet || !allowed || stuck {
		t.rewind(p)
		return
	}
	if p.readErr != nil && (t.Config.SkipGaps || replay) {
		if gap, ok := errors.AsType[*kafka.GapError](p.readErr); ok {
			t.jump(p, gap.Resume)
		}
	}
	if p.until != t.limit(p.id) {
		t.stopReading(p)
	}
	// A probe starts at the record that blocks, so that it cannot drag those before it along.
	probeWaits := p.blocked != nil && (p.batch != nil || len(p.queue) > 0)
	switch {
	case p.next.Offset >= t.limit(p.id):
		t.stopReading(p)
	case p.tag == 0 && !probeWaits && alarm.reached(p.retryAt):
		t.tags++
		p.tag, p.until, p.eager, p.sought = t.tags, t.limit(p.id), true, true
		t.reader.Seek(p.id, p.next, p.tag)
	}
}

func (t *Task) stopReading(p *partition) {
	if p.tag != 0 {
		t.reader.Stop(p.id)
		for _, early := range p.early {
			t.sheets.release(early.sheet)
		}
		p.tag, p.early = 0, nil
	}
}

// rewind stops reading and forgets all that is not in a batch.
func (t *Task) rewind(p *partition) {
	t.stopReading(p)
	t.dequeue(p, len(p.queue)).release(t.sheets)
	p.next = topic.Position{Offset: p.at.Offset, TopicID: p.at.TopicID, Epoch: p.at.Epoch}
	if p.batch != nil {
		r, _ := p.batch.Ranges.Find(p.id)
		p.next = topic.Position{Offset: r.To, TopicID: r.TopicID, Epoch: r.Epoch}
	}
}

func (t *Task) dequeue(p *partition, n int) cargo {
	if n == 0 {
		return nil
	}
	taken := cargo(slices.Clone(p.queue[:n]))
	p.queue = slices.Delete(p.queue, 0, n)
	t.queuedRows -= taken.rows()
	t.drained.fire()
	return taken
}

// rule makes a record bad for good. The journal must be saved before its dead letter is sent.
func (p *partition) rule(offset int64, cause error) {
	if i, found := slices.BinarySearch(p.at.Bad, offset); !found {
		// Snapshots share the list, so it only ever changes beyond their end or in a copy.
		if i < len(p.at.Bad) {
			p.at.Bad = slices.Clone(p.at.Bad)
		}
		p.at.Bad = slices.Insert(p.at.Bad, i, offset)
	}
	p.rulings[offset] = ruling{cause, p.rulings[offset].sent}
	if p.blocked != nil && p.blocked.offset == offset {
		p.blocked, p.retryAt = nil, time.Time{}
	}
}

// unsent returns the first bad offset whose dead letter is not known to be out, or else before.
func (p *partition) unsent(before int64) int64 {
	for _, offset := range p.at.Bad {
		if offset < before && !p.rulings[offset].sent {
			return offset
		}
	}
	return before
}

// advance commits a partition up to an offset of a range.
func (p *partition) advance(r topic.Range, offset int64) {
	done, _ := slices.BinarySearch(p.at.Bad, offset)
	for _, bad := range p.at.Bad[:done] {
		delete(p.rulings, bad)
	}
	p.at = coordinator.Checkpoint{Position: topic.Position{Offset: offset, TopicID: r.TopicID, Epoch: r.Epoch}, Bad: p.at.Bad[done:]}
	if offset < r.To {
		p.at.Epoch = topic.EpochAtMost(r.Epoch)
	}
	p.sendErr, p.failures, p.suspect = nil, 0, ""
	if p.blocked != nil && p.blocked.offset < offset {
		p.blocked = nil
	}
}

// setReadErr records the outcome of the latest read, which began at offset.
func (p *partition) setReadErr(err error, offset int64) {
	p.readErr = err
	p.readErrAt = offset
	if _, isGap := errors.AsType[*kafka.GapError](err); isGap {
		// No further attempt would clear these earlier errors, and they would hide the gap.
		p.sendErr = nil
		p.blocked = nil
	}
}

// trouble returns why the partition is not flowing.
func (p *partition) trouble() error {
	switch {
	case p.batch != nil && p.batch.err != nil:
		return p.batch.err
	case p.sendErr != nil:
		return p.sendErr
	case p.blocked != nil:
		return p.blocked.describe(p.id)
	case p.readErr == nil && p.transaction != nil && p.tag != 0 && p.next.Offset >= p.transaction.FirstOffset:
		return p.transaction
	}
	return p.readErr
}

func (b *blocked) describe(id topic.Partition) error {
	if fault.KindOf(b.cause) != fault.BadRecord {
		return b.cause
	}
	return fault.Errorf("%s offset %d: %w. The partition waits here: change the table or the config, skip the record, or set errors.tolerance=all",
		id, b.offset, b.cause)
}
