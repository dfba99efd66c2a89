package fetch

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/wire"
	"millrace/connectors/record"
	"millrace/internal/retry"
	"millrace/internal/topic"
)

var cursorBackoff = retry.Backoff{First: 25 * time.Millisecond, Max: 3 * time.Second}

const (
	// unreadableBackoff is long because an unreadable batch seldom becomes readable, and is costly to fetch again.
	unreadableBackoff = 30 * time.Second
	// minFailuresToReport is how often in a row a cursor must fail before a transient error is reported. A routine change
	// of leader should not alarm an operator.
	minFailuresToReport = 3
)

// cursor reads one partition from one Seek. At any time it is in one queue, or backs off on a timer, or is held by one
// goroutine, which alone may touch it. Only dropped and unservedSince are shared.
type cursor struct {
	partition topic.Partition
	tag       uint64
	// dropped is set by Stop, and by the next Seek of the partition.
	dropped atomic.Bool
	// unservedSince is when the first fetch was sent that has not succeeded since, or nil.
	unservedSince atomic.Pointer[time.Time]

	position topic.Position
	// needsEpochCheck says that the leader has changed since the batch before position was written, so the log may have
	// been truncated there. That batch is fetched again to compare its epoch.
	needsEpochCheck bool

	// end is the last stable offset. Both are as last seen.
	end, highWatermark int64
	openTransaction    openTransaction
	// endsUnreported says that the consumer has yet to learn of a change behind an open transaction.
	endsUnreported bool

	leader kafka.Leader
	// brokerAddresses has the address of each broker id, from the metadata that named the leader.
	brokerAddresses map[int32]string
	// follower is nil while the cursor fetches from the leader. It must do so until leaderOnlyUntil.
	follower        *follower
	leaderOnlyUntil time.Time

	// bytesPerOffset is the memory that one offset took in the latest fetch.
	bytesPerOffset int64
	// expansion is the memory that one byte on the wire becomes, or 0 if that is not known.
	expansion float64
	// maxPartitions and maxBytes limit any fetch that includes this cursor, unless they are 0. See retrySmaller.
	maxPartitions int
	maxBytes      int64

	// reportedHealthy says that the consumer's latest status of the partition had no error.
	reportedHealthy bool
	// reportedError is the text of the error in that status, if it had one.
	reportedError string
	// failures counts the failures since the last success, and backoff is the wait after the latest one.
	failures int
	backoff  time.Duration
}

func (c *cursor) fetchOffset() int64 {
	if c.needsEpochCheck {
		return c.position.Offset - 1
	}
	return c.position.Offset
}

// backlogBytes estimates the memory that it would take to catch up.
func (c *cursor) backlogBytes() int64 {
	offsets := max(0, c.end-c.fetchOffset())
	return min(offsets, maxFetchBytes) * c.bytesPerOffset // The limit prevents an overflow.
}

// setLeader points the cursor at the partition's leader. It returns a gap if the topic has been created again.
func (c *cursor) setLeader(metadata kafka.Metadata) error {
	leader, err := metadata.Leader(c.partition)
	oldID := c.position.TopicID
	if oldID != "" && leader.TopicID != "" && oldID != leader.TopicID {
		return gapf(topic.Position{TopicID: leader.TopicID, Epoch: topic.NoEpoch},
			"%s: the topic was deleted and created again (id %s, now %s), "+
				"so what the old one held from offset %d on is gone",
			c.partition, oldID, leader.TopicID, c.position.Offset)
	}
	if err != nil {
		return err
	}
	if leader.TopicID != "" {
		c.position.TopicID = leader.TopicID
	}
	c.leader = leader
	c.brokerAddresses = metadata.Brokers
	hasEpoch := c.position.Offset > 0 && c.position.Epoch != topic.NoEpoch
	c.needsEpochCheck = hasEpoch && c.position.LatestEpoch() != leader.Epoch
	return nil
}

func gapf(resume topic.Position, format string, args ...any) error {
	return fault.Setupf("%w", &kafka.GapError{Resume: resume, Reason: fmt.Sprintf(format, args...)})
}

// positionAt returns the position of an offset in the current leader's log.
func (c *cursor) positionAt(offset int64) topic.Position {
	return topic.Position{Offset: offset, TopicID: c.position.TopicID, Epoch: topic.EpochAtMost(c.leader.Epoch)}
}

// epochMatches takes the epoch of the first batch that a fetch at fetchOffset returns. It reports whether that shows
// that the log still has the record before the position. A batch in an old format has no epoch, and is trusted.
func (c *cursor) epochMatches(epoch int32) bool {
	return epoch < 0 || (c.position.Epoch <= epoch && epoch <= c.position.LatestEpoch())
}

// epochConflicts reports whether that same batch shows that the record before the position has been replaced.
// If compaction has removed the record, the batch may neither match nor conflict.
func (c *cursor) epochConflicts(batch wire.FirstBatch) bool {
	if batch.Epoch < 0 {
		return false
	}
	// Epochs never fall along a log. A later epoch conflicts only if its batch begins before the position.
	rewritten := batch.Epoch > c.position.LatestEpoch() && batch.First < c.position.Offset
	return batch.Epoch < c.position.Epoch || rewritten
}

// advance moves the position past the given batches, which take size bytes of memory. It appends one chunk for each
// leader epoch among them.
func (c *cursor) advance(
	chunks []kafka.Chunk, batches []wire.Batch, aborts wire.AbortFilter, size int64,
) []kafka.Chunk {
	start := c.position.Offset
	for len(batches) > 0 {
		chunk := c.status(nil)
		epoch := batches[0].Epoch
		// The batches are filtered in place: committed overwrites those that the loop has passed.
		committed := batches[:0]
		for ; len(batches) > 0 && batches[0].Epoch == epoch; batches = batches[1:] {
			b := batches[0]
			if aborts.Committed(&b) {
				b.SkipBefore(c.position.Offset)
				committed = append(committed, b)
			}
			if b.Last >= c.position.Offset {
				c.position.Offset = b.Last + 1
				c.position.Epoch = epoch
			}
		}
		if c.position.Offset > chunk.From {
			chunk.Next = c.position
			chunk.Records = wire.Records(c.partition, committed)
			chunks = append(chunks, chunk)
		}
	}
	if c.position.Offset > start {
		c.bytesPerOffset = size/(c.position.Offset-start) + 1
	}
	return chunks
}

// status returns an empty chunk, which reports the partition's ends and its error.
func (c *cursor) status(err error) kafka.Chunk {
	return kafka.Chunk{
		Partition:     c.partition,
		Tag:           c.tag,
		From:          c.position.Offset,
		Next:          c.position,
		End:           c.end,
		HighWatermark: c.highWatermark,
		Transaction:   c.openTransaction.details,
		Records:       noRecords,
		Err:           err,
	}
}

func noRecords(func(*record.Record) bool) {}

// succeed notes that the log continues from the position. It appends a status if the consumer does not know that yet,
// or if the ends have changed behind an open transaction.
func (c *cursor) succeed(statuses []kafka.Chunk) []kafka.Chunk {
	if c.position.Epoch == topic.NoEpoch && c.position.Offset > 0 {
		// With an epoch, a later truncation can be noticed.
		c.position = c.positionAt(c.position.Offset)
	}
	if !c.reportedHealthy || c.endsUnreported {
		statuses = append(statuses, c.status(nil))
	}
	c.endsUnreported = false
	c.reportedHealthy = true
	c.reportedError = ""
	c.failures = 0
	return statuses
}

// fail sets the cursor's next backoff, and appends a status if err should be reported. err may be nil.
func (c *cursor) fail(statuses []kafka.Chunk, err error) []kafka.Chunk {
	c.backoff = cursorBackoff.Delay(c.failures)
	if is[*kafka.UnreadableError](err) {
		c.backoff = unreadableBackoff
	}
	c.failures++
	if err == nil || c.dropped.Load() || err.Error() == c.reportedError {
		return statuses
	}
	transient := fault.KindOf(err) == fault.Transient || kafka.IsLeaderChange(err)
	if transient && c.failures < minFailuresToReport {
		return statuses
	}
	c.reportedHealthy = false
	c.reportedError = err.Error()
	return append(statuses, c.status(err))
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
