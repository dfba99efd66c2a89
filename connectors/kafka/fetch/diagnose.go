package fetch

import (
	"errors"

	"github.com/IBM/sarama"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/wire"
	"millrace/internal/topic"
)

// diagnose finds out why a cursor cannot advance, and reports that to the consumer.
func (b *brokerFetcher) diagnose(c *cursor) {
	if c.dropped.Load() {
		return
	}
	r := b.reader
	truncated, err := b.findCause(c)
	if is[*kafka.GapError](err) || is[*kafka.UnreadableError](err) {
		// The finding took several requests. It is valid only if the topic and the leader stayed the same throughout.
		if same, lookupErr := b.leaderIsUnchanged(c); !same {
			truncated = false
			err = lookupErr
		}
	}
	r.consume(c.fail(nil, err))
	// After a truncation the cursor stops permanently.
	// The log will grow past its offset again, and would then look intact.
	if !truncated {
		r.routeAfterBackoff(c)
	}
}

func (b *brokerFetcher) leaderIsUnchanged(c *cursor) (bool, error) {
	before := c.leader
	metadata, err := b.reader.client.MetadataFrom(b.reader.ctx, b.address, []string{c.partition.Topic})
	if err != nil {
		return false, err
	}
	if err := c.setLeader(metadata); err != nil {
		return false, err
	}
	return c.leader == before, nil
}

// findCause returns no error if it finds nothing wrong. That happens, for example, while a new leader has yet to learn
// how much of its log is committed.
func (b *brokerFetcher) findCause(c *cursor) (truncated bool, err error) {
	start, err := b.logOffset(c, kafka.Earliest)
	if err != nil {
		return false, err
	}
	end, err := b.logOffset(c, kafka.Latest)
	if err != nil {
		return false, err
	}
	c.end = end
	c.highWatermark = end
	offset := c.position.Offset
	if offset < start {
		return false, gapf(c.positionAt(start),
			"%s: offsets %d-%d were deleted, by retention or by hand, before they were loaded",
			c.partition, offset, start-1)
	}
	if c.needsEpochCheck {
		lost, err := b.lostLastRecord(c, start)
		if err != nil {
			return false, err
		}
		if lost {
			return b.findTruncation(c, start)
		}
		if offset <= end {
			// The position holds under this leader, so it takes this leader's epoch and is not checked again.
			c.position = c.positionAt(offset)
		}
	}
	next, err := b.peek(c, offset)
	switch {
	case errors.Is(err, sarama.ErrOffsetOutOfRange):
		return b.findTruncation(c, start)
	case err != nil:
		return false, err
	case c.openTransaction.needsLookUp() && offset >= c.openTransaction.offset:
		return false, b.lookUpTransaction(c)
	case next.Unreadable == nil:
		return false, nil
	}
	// The header of a corrupt batch may be corrupt too, so its last offset is kept within the log.
	resume := c.positionAt(max(offset+1, min(next.Last+1, end)))
	unreadable := &kafka.UnreadableError{Partition: c.partition, From: offset, Resume: resume, Cause: next.Unreadable}
	return false, fault.Setupf("%w", unreadable)
}

// lostLastRecord reports whether a truncation has removed or replaced the record before the cursor's position.
func (b *brokerFetcher) lostLastRecord(c *cursor, logStart int64) (bool, error) {
	at := c.position
	if at.Offset == logStart {
		// Retention has deleted that record and all before it, so there is nothing to compare.
		return false, nil
	}
	before, err := b.peek(c, at.Offset-1)
	switch {
	case errors.Is(err, sarama.ErrOffsetOutOfRange):
		return true, nil
	case err != nil:
		return false, err
	case before.Found && c.epochConflicts(before):
		return true, nil
	case before.Found && c.epochMatches(before.Epoch):
		return false, nil
	}
	// Compaction has removed that record, but the leader still knows where its epoch ended.
	epochEnd, err := b.reader.client.EpochEnd(b.reader.ctx, c.leader, c.partition, at.LatestEpoch())
	return err == nil && epochEnd < at.Offset, err
}

// findTruncation returns a gap that says where the log diverges from the one that the cursor has read. That is at the
// first batch of a later epoch than the position's, which a binary search finds, or else at the log's end.
func (b *brokerFetcher) findTruncation(c *cursor, logStart int64) (truncated bool, err error) {
	at := c.position
	startNow, err := b.logOffset(c, kafka.Earliest)
	if err != nil || startNow != logStart {
		// Retention may have deleted records during the diagnosis, which also puts offsets out of range.
		return false, err
	}
	end, err := b.logOffset(c, kafka.Latest)
	if err != nil {
		return false, err
	}
	low, high := logStart, min(at.Offset, end)
	for at.Epoch != topic.NoEpoch && low < high {
		middle := low + (high-low)/2
		batch, err := b.peek(c, middle)
		if err != nil {
			return false, err
		}
		if batch.Found && batch.Epoch <= at.LatestEpoch() {
			low = max(middle, batch.Last) + 1
		} else {
			high = middle
		}
	}
	c.end = end
	resume := c.positionAt(high)
	if high == at.Offset {
		return true, gapf(resume, "%s: the log was truncated, and what it holds before offset %d is not what was loaded",
			c.partition, at.Offset)
	}
	return true, gapf(resume, "%s: the log no longer holds offsets %d-%d as they were read. It was truncated, "+
		"as by an unclean leader election, or the connector's offset was set past its end", c.partition, high, at.Offset-1)
}

// logOffset returns the start or the end of the log. Like peek, it includes the records of open transactions.
// A truncation can remove a commit marker, and so reopen a transaction whose records have been loaded.
func (b *brokerFetcher) logOffset(c *cursor, at int64) (int64, error) {
	return b.reader.client.UncommittedOffsetFrom(b.reader.ctx, b.address, c.partition, at)
}

// errThrottled says that a quota kept the records out of a response.
var errThrottled = errors.New("the fetch was throttled")

// peek fetches the one batch that holds an offset, or else the next batch.
func (b *brokerFetcher) peek(c *cursor, offset int64) (wire.FirstBatch, error) {
	for {
		// This does not spin, because the client waits for the throttle to end before the next fetch.
		batch, err := b.peekOnce(c, offset)
		if !errors.Is(err, errThrottled) {
			return batch, err
		}
	}
}

func (b *brokerFetcher) peekOnce(c *cursor, offset int64) (wire.FirstBatch, error) {
	p := c.partition
	request := newFetchRequest(1, 0)
	request.Isolation = sarama.ReadUncommitted
	request.AddBlock(p.Topic, p.Number, offset, 1, c.leader.Epoch)
	meter := b.reader.newMeter(0)
	defer meter.Close()
	result, err := b.reader.client.Fetch(b.reader.ctx, b.address, request, meter)
	if err != nil {
		return wire.FirstBatch{}, err
	}
	defer result.Records.Release()

	block := result.Response.GetBlock(p.Topic, p.Number)
	recordsExpected := block == nil || (block.Err == sarama.ErrNoError && offset < block.HighWaterMarkOffset)
	if recordsExpected && len(result.Records.RecordSets()) == 0 && result.Response.ThrottleTime > 0 {
		return wire.FirstBatch{}, errThrottled
	}
	code := sarama.ErrReplicaNotAvailable
	if block != nil {
		code = block.Err
	}
	return result.Records.FirstBatch(p), kafka.ResponseError(code, p.String(), "Read on the topic")
}
