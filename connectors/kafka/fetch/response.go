package fetch

import (
	"errors"

	"github.com/IBM/sarama"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/wire"
	"millrace/connectors/memory"
)

// handlePartition decides what one partition's part of the response means for its cursor. block is nil if the response
// leaves the partition out.
func (f *fetch) handlePartition(c *cursor, block *sarama.FetchResponseBlock, sentRack bool) {
	switch {
	case block == nil && f.traffic.Throttle > 0:
		f.unserved = append(f.unserved, c)
		return
	case block == nil:
		// Some brokers leave out the partitions for which a response has no room.
		f.retrySmaller(c)
		return
	case block.Err == sarama.ErrOffsetOutOfRange:
		f.diagnoseLater(c)
		return
	case block.Err != sarama.ErrNoError:
		f.fail(c, kafka.ResponseError(block.Err, c.partition.String(), "Read on the topic"))
		return
	}

	// end is how far this broker's log can be read.
	end := block.LastStableOffset
	if end < 0 {
		end = block.HighWaterMarkOffset
	}
	if c.onFollower() {
		keepingUp := c.noteFollowerEnds(end, block.HighWaterMarkOffset, f.traffic.Sent)
		if !keepingUp {
			f.fail(c, nil)
			return
		}
	} else {
		c.noteEnds(end, block.HighWaterMarkOffset)
		if sentRack && block.PreferredReadReplica >= 0 && len(f.records.RecordSets()[c.partition]) == 0 {
			f.redirect(c, block.PreferredReadReplica)
			return
		}
	}
	f.handleRecords(c, block.AbortedTransactions, end)
}

// handleRecords decodes as many of a partition's batches as the fetch has memory for.
func (f *fetch) handleRecords(c *cursor, aborted []*sarama.AbortedTransaction, end int64) {
	sizeBefore := f.records.Size()
	room := 2 * max(f.granted, cacheFetchBytes)
	batches, err := f.records.Decode(c.partition, room, c.expansion)
	switch {
	case len(batches) == 0:
		f.handleNoBatches(c, err, end)
	case c.needsEpochCheck && !c.epochMatches(batches[0].Epoch):
		f.diagnoseLater(c)
	default:
		// An error concerns a later batch, which comes first in the next fetch and is handled then.
		received := int64(len(f.records.RecordSets()[c.partition]))
		f.accept(c, batches, wire.NewAbortFilter(aborted), received+f.records.Size()-sizeBefore)
	}
}

// handleNoBatches handles a cursor for which not even one batch was decoded. err is nil if the broker sent none.
func (f *fetch) handleNoBatches(c *cursor, err error, end int64) {
	didNotFit := errors.Is(err, wire.ErrCutShort) || errors.Is(err, wire.ErrNoRoom)
	atEnd := c.fetchOffset() >= end
	switch {
	case memory.IsShort(err):
		f.failForMemory(c, err)
	case err != nil && !didNotFit:
		f.diagnoseLater(c)
	case atEnd && (c.needsEpochCheck || c.openTransaction.needsLookUp()):
		f.diagnoseLater(c)
	case atEnd:
		f.statuses = c.succeed(f.statuses)
		f.markCaughtUp(c)
	case didNotFit || len(f.cursors) > 1:
		neverReported := !c.reportedHealthy && c.reportedError == ""
		if neverReported && !c.needsEpochCheck {
			// This tells the consumer the lag of a partition that must wait for its turn.
			f.statuses = c.succeed(f.statuses)
		}
		f.retrySmaller(c)
	default:
		// The cursor was alone in the fetch and still got nothing. A quota or remote storage is delaying the records.
		f.fail(c, nil)
	}
}

// accept turns batches, which take size bytes of memory, into chunks for the consumer.
func (f *fetch) accept(c *cursor, batches []wire.Batch, aborts wire.AbortFilter, size int64) {
	if batches[len(batches)-1].Last < c.fetchOffset() {
		// All of them are before the offset. Back off, since the same request would get the same response.
		f.fail(c, nil)
		return
	}
	c.needsEpochCheck = false
	f.statuses = c.succeed(f.statuses)
	f.chunks = c.advance(f.chunks, batches, aborts, size)
	f.decodedBytes += size
	f.batches += len(batches)
	f.served = append(f.served, c)
	if c.position.Offset >= c.end {
		f.markCaughtUp(c)
		return
	}
	c.maxPartitions = 0
	c.maxBytes = min(2*c.maxBytes, maxFetchBytes)
	f.behind = append(f.behind, c)
}

func (f *fetch) markCaughtUp(c *cursor) {
	c.maxPartitions = 0
	c.maxBytes = 0
	f.caughtUp = append(f.caughtUp, c)
}

// retrySmaller makes the next fetch smaller for a cursor that got no whole batch: first in partitions, and then in
// bytes. A broker always sends the first batch of a response whole. So a cursor that is alone and requests one byte
// either advances, or has reached a batch that cannot be read.
func (f *fetch) retrySmaller(c *cursor) {
	switch {
	case len(f.cursors) > 1:
		c.maxPartitions = len(f.cursors) / 2
	case f.maxBytes > 1:
		c.maxPartitions = 1
		c.maxBytes = max(1, f.maxBytes/32)
	default:
		f.diagnoseLater(c)
		return
	}
	f.unserved = append(f.unserved, c)
}

// diagnoseLater queues a cursor for diagnosis. That needs the leader, so a cursor on a follower returns there first.
func (f *fetch) diagnoseLater(c *cursor) {
	if c.onFollower() {
		f.fail(c, nil)
		return
	}
	f.toDiagnose = append(f.toDiagnose, c)
}

// fail makes a cursor back off and look up its leader again. err is nil if there is nothing to report. A follower's
// error is never reported, since the leader takes over.
func (f *fetch) fail(c *cursor, err error) {
	if c.onFollower() {
		c.leaveFollower()
		err = nil
	}
	f.statuses = c.fail(f.statuses, err)
	f.failed = append(f.failed, c)
}

// failForMemory tells the consumer that it must find more memory for a cursor's next batch.
func (f *fetch) failForMemory(c *cursor, err error) {
	if !c.needsEpochCheck {
		// There is a batch at the position, so the log does continue from there.
		f.statuses = c.succeed(f.statuses)
	}
	// The follower is not to blame, and the leader has the same batch. Without a follower, fail reports the error.
	c.follower = nil
	// A setup fault is reported at once, where a transient one would be reported only after several attempts.
	f.fail(c, fault.Setupf("%s offset %d: reading the producer's batch: %w", c.partition, c.position.Offset, err))
	c.backoff = cursorBackoff.Max
}
