package task

import (
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/dbname"
	"millrace/internal/topic"
	"millrace/worker/decode"
	"millrace/worker/metrics"
)

// partition is one partition that the journal holds. Its offsets follow each other without gaps: first checkpoint,
// then the range of batch, then the segments of queue, then next.
type partition struct {
	id topic.Partition
	// checkpoint is how far it is committed. The stored journal may lag behind that.
	checkpoint coordinator.Checkpoint
	// batch is the only pending batch that it is in, or nil.
	batch *batch
	queue decode.Segments
	next  topic.Position
	// outOfOrder holds, by first offset, the segments beyond next that were decoded before those that precede them.
	outOfOrder map[int64]*decode.Segment

	// It shares batches only with partitions of the same batchGroup and isolationKey. The key names what failed
	// for its last batch, such as a table, so that the partitions which do not need that can go on.
	batchGroup   *batchGroup
	isolationKey string

	// wanted is set while the assignment includes it, and parking once a journal write to park it has been prepared.
	wanted, parking bool
	// groupChecked is set once the consumer group has shown no other loader. It is not fetched before that.
	groupChecked bool
	// groupOffset is the offset that the task last committed to the group.
	groupOffset int64

	// tag identifies the current Seek, and is 0 while the partition is not fetched. Chunks with any other tag are dropped.
	tag uint64
	// until is the offset at which loading ends, as of that Seek.
	until int64
	// catchingUp is set while it may have a backlog: from a Seek, and after a batch that left some behind or was full.
	catchingUp bool
	// justSought is set from a Seek until the next batch.
	justSought bool
	// retryAt is the earliest time for the next Seek, and failures counts those since it last advanced.
	retryAt  time.Time
	failures int

	// badRecords has what this task knows of the offsets in checkpoint.Bad.
	badRecords map[int64]decode.BadRecord
	// blocker is the record that it cannot get past, or nil.
	blocker *blocker
	// epochStarts has the first offset that was read of each leader epoch after the committed one.
	epochStarts map[int32]int64
	// readErr is the reader's error at readErrOffset.
	readErr       error
	readErrOffset int64
	// sendErr says why its last batch was withdrawn, or why a block of the current one has failed.
	sendErr error
	// retryErr is the reason for the latest retry since it last advanced, even if that needed no attention.
	retryErr error

	// highWatermark lies beyond lastStableOffset while a transaction is open.
	lastStableOffset, highWatermark int64
	// endKnown is set once Kafka has given those two.
	endKnown bool
	// transaction is one that has been open for long, or nil.
	transaction *kafka.OpenTransaction
	// oldestMillis is the timestamp of the oldest record that is known to be waiting.
	oldestMillis int64
	// load measures the bytes that go into batches.
	load  metrics.DecayingRate
	stall metrics.StallTimer
}

// blocker is a record that a partition cannot get past.
type blocker struct {
	offset int64
	cause  error
	// table is that of the block in which ClickHouse rejected it, if it did.
	table dbname.Table
	// inOtherTables is set if that block is for only one of the tables that the record's rows reach.
	inOtherTables bool
	// skipDecoding makes decoding stop at the record without trying it. It is set if decoding cannot see the fault,
	// as when ClickHouse rejected the row, or must not meet it again, as after a panic.
	skipDecoding bool
}

// skippable reports whether the record may become a dead letter.
func (b *blocker) skippable() bool {
	_, unskippable := errors.AsType[decode.UnskippableError](b.cause)
	return !unskippable && fault.OfRecord(b.cause)
}

func (b *blocker) describe(id topic.Partition) error {
	if fault.KindOf(b.cause) != fault.BadRecord {
		return b.cause
	}
	const advice = "change the table, its views or the config, skip the record, or set errors.tolerance=all"
	if b.inOtherTables {
		return fault.Errorf("%s offset %d: %w. The partition waits here: "+advice+". Other tables may have the rest "+
			"of its batch already, so the connector cannot pause or stop before that", id, b.offset, b.cause)
	}
	return fault.Errorf("%s offset %d: %w. The partition waits here: "+advice, id, b.offset, b.cause)
}

func idsOf(partitions []*partition) []topic.Partition {
	ids := make([]topic.Partition, len(partitions))
	for i, p := range partitions {
		ids[i] = p.id
	}
	return ids
}

func sortByID(partitions []*partition) {
	slices.SortFunc(partitions, func(a, b *partition) int { return a.id.Compare(b.id) })
}

func (p *partition) isFetching() bool { return p.tag != 0 }

// hasUncommitted reports whether some of its records are in a batch or in its queue.
func (p *partition) hasUncommitted() bool { return p.batch != nil || len(p.queue) > 0 }

// markBad marks a record as bad, permanently. The journal must be stored before its dead letter is produced.
func (p *partition) markBad(offset int64, cause error) {
	bad := p.checkpoint.Bad
	if i, found := slices.BinarySearch(bad, offset); !found {
		// Snapshots of the journal share the list, so only an append may happen in place.
		if i < len(bad) {
			bad = slices.Clone(bad)
		}
		p.checkpoint.Bad = slices.Insert(bad, i, offset)
	}
	p.badRecords[offset] = decode.BadRecord{Cause: cause, Produced: p.badRecords[offset].Produced}
	if p.blocker != nil && p.blocker.offset == offset {
		p.blocker = nil
		p.retryAt = time.Time{}
	}
}

// firstUnproduced returns the first bad offset below end whose dead letter is not known to be in Kafka, or else end.
func (p *partition) firstUnproduced(end int64) int64 {
	for _, offset := range p.checkpoint.Bad {
		if offset < end && !p.badRecords[offset].Produced {
			return offset
		}
	}
	return end
}

// advance commits the partition up to an offset within a range or at its end.
func (p *partition) advance(r topic.Range, offset int64) {
	passed, _ := slices.BinarySearch(p.checkpoint.Bad, offset)
	for _, bad := range p.checkpoint.Bad[:passed] {
		delete(p.badRecords, bad)
	}
	position := topic.Position{Offset: offset, TopicID: r.TopicID, Epoch: r.Epoch}
	if offset < r.To {
		// The range knows only the epoch of its last record.
		position.Epoch = topic.EpochAtMost(r.Epoch)
	}
	p.checkpoint = coordinator.Checkpoint{Position: position, Bad: p.checkpoint.Bad[passed:]}
	p.sendErr = nil
	p.retryErr = nil
	p.failures = 0
	p.isolationKey = ""
	if p.blocker != nil && p.blocker.offset < offset {
		p.blocker = nil
	}
}

// setReadErr records the outcome of the latest read, which began at offset.
func (p *partition) setReadErr(err error, offset int64) {
	p.readErr = err
	p.readErrOffset = offset
	if _, isGap := errors.AsType[*kafka.GapError](err); isGap {
		// No further attempt would clear these earlier errors, and they would hide the gap.
		p.sendErr = nil
		p.blocker = nil
	}
}

// forgetReplaced forgets what was known about uncommitted records that a truncation has replaced. A chunk of a
// leader epoch that was never read holds new records, whatever its offsets. It reports whether checkpoint changed.
func (p *partition) forgetReplaced(chunk kafka.Chunk) bool {
	epoch := chunk.Next.Epoch
	committedEpoch := p.checkpoint.LatestEpoch()
	if epoch <= committedEpoch {
		return false
	}
	maps.DeleteFunc(p.epochStarts, func(e int32, _ int64) bool { return e <= committedEpoch })
	// Chunks overtake each other, so later offsets may have been read already. Those are not replaced.
	end := int64(math.MaxInt64)
	for e, start := range p.epochStarts {
		if e >= epoch {
			end = min(end, start)
		}
	}
	if chunk.From >= end {
		return false
	}
	p.epochStarts[epoch] = chunk.From
	replaced := func(offset int64) bool { return chunk.From <= offset && offset < end }
	if p.blocker != nil && replaced(p.blocker.offset) {
		p.blocker = nil
	}
	if !slices.ContainsFunc(p.checkpoint.Bad, replaced) {
		return false
	}
	p.checkpoint.Bad = slices.DeleteFunc(slices.Clone(p.checkpoint.Bad), replaced)
	maps.DeleteFunc(p.badRecords, func(offset int64, _ decode.BadRecord) bool { return replaced(offset) })
	return true
}

// problem returns why the partition is not loading, or nil.
func (p *partition) problem() error {
	switch {
	case p.batch != nil && p.batch.err != nil:
		return p.batch.err
	case p.sendErr != nil:
		return p.sendErr
	case p.blocker != nil:
		return p.blocker.describe(p.id)
	case p.readErr != nil:
		return p.readErr
	case p.transaction != nil && p.isFetching() && p.next.Offset >= p.transaction.FirstOffset:
		return p.transaction
	}
	return nil
}
