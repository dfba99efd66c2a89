package kafka

import (
	"sync/atomic"
	"time"

	"millrace/connectors/fault"
	"millrace/internal/topic"
)

const (
	firstRest = 25 * time.Millisecond
	longRest  = 3 * time.Second
	// lastingRest is for faults that seldom mend and are costly to look at.
	lastingRest = 30 * time.Second
)

// cursor reads one partition from one Seek. At any time it is in one queue, or rests on a timer,
// or is held by one goroutine, which alone may touch it. Only dropped is shared.
type cursor struct {
	partition topic.Partition
	tag       uint64
	// dropped is set when the partition is stopped or moved.
	dropped atomic.Bool

	position topic.Position
	// end is the last stable offset as last seen.
	end, highWatermark int64
	blockage           blockage
	// endsUntold says that the consumer has yet to hear of a change behind an open transaction.
	endsUntold bool
	leader     leader
	// brokers has the address of each id, as of when the leader was found.
	brokers map[int32]string
	// follower is nil while the cursor fetches from the leader, as it must until leaderUntil.
	follower    *follower
	leaderUntil time.Time
	// unproven says that the leader has changed since the batch before position was written, so
	// the log may have been cut there. That batch is fetched again to compare its epoch.
	unproven bool
	// offsetCost is the memory that one offset took in the latest fetch.
	offsetCost int64
	// expansion is the memory that one byte on the wire becomes, or 0 if that is not known.
	expansion float64

	// crowd and byteCap, unless 0, limit the partitions and the bytes of a fetch with this cursor.
	// They shrink to close in on a batch that never comes whole.
	crowd   int
	byteCap int64

	// healthy says that the consumer has been told that all is well.
	healthy bool
	// reported is the text of the error that the consumer was told last.
	reported string
	failures int
	rest     time.Duration
}

func (c *cursor) topic() string { return c.partition.Topic }

func (c *cursor) fetchOffset() int64 {
	if c.unproven {
		return c.position.Offset - 1
	}
	return c.position.Offset
}

// backlog estimates the memory that it would take to catch up.
func (c *cursor) backlog() int64 {
	return min(max(0, c.end-c.fetchOffset()), maxFetch) * c.offsetCost
}

// follow points the cursor at the partition's leader in l.
func (c *cursor) follow(l layout) error {
	leader, err := l.leader(c.partition)
	if old := c.position.TopicID; old != "" && leader.topicID != "" && old != leader.topicID {
		return gapf(topic.Position{TopicID: leader.topicID, Epoch: topic.NoEpoch},
			"%s: the topic was deleted and created again (id %s, now %s), so what the old one held from offset %d on is gone",
			c.partition, old, leader.topicID, c.position.Offset)
	}
	if err != nil {
		return err
	}
	if leader.topicID != "" {
		c.position.TopicID = leader.topicID
	}
	c.leader = leader
	c.brokers = l.brokers
	c.unproven = c.position.Offset > 0 && c.position.Epoch != topic.NoEpoch && c.position.LatestEpoch() != leader.epoch
	return nil
}

// positionAt returns the position of an offset in the log of the present leader.
func (c *cursor) positionAt(offset int64) topic.Position {
	return topic.Position{Offset: offset, TopicID: c.position.TopicID, Epoch: topic.EpochAtMost(c.leader.epoch)}
}

// contradicts reports whether the first batch at or after the offset before ours shows that this
// log is not the one we read.
func (c *cursor) contradicts(firstOffset int64, epoch int32) bool {
	if epoch < 0 {
		return false
	}
	// Epochs never fall. A later one is no fault if compaction took the batch that we knew.
	return epoch < c.position.Epoch || epoch > c.position.LatestEpoch() && firstOffset < c.position.Offset
}

// confirms reports whether that batch's epoch shows that this log is the one we read.
func (c *cursor) confirms(epoch int32) bool {
	return epoch < 0 || c.position.Epoch <= epoch && epoch <= c.position.LatestEpoch()
}

// advance moves past batches that hold so much memory, and appends their chunks.
func (c *cursor) advance(chunks []Chunk, batches []batch, aborted aborts, cost int64) []Chunk {
	start := c.position.Offset
	for len(batches) > 0 {
		chunk, epoch := c.notice(nil), batches[0].epoch
		// What is kept overwrites the batches that have been looked at.
		kept := batches[:0]
		for ; len(batches) > 0 && batches[0].epoch == epoch; batches = batches[1:] {
			b := batches[0]
			committed := aborted.committed(&b)
			for len(b.entries) > 0 && b.entries[0].offset < c.position.Offset {
				b.entries = b.entries[1:]
			}
			if committed {
				kept = append(kept, b)
			}
			if b.last >= c.position.Offset {
				c.position.Offset, c.position.Epoch = b.last+1, epoch
			}
		}
		if c.position.Offset > chunk.From {
			chunk.Next, chunk.Records = c.position, recordsOf(c.partition, kept)
			chunks = append(chunks, chunk)
		}
	}
	if c.position.Offset > start {
		c.offsetCost = cost/(c.position.Offset-start) + 1
	}
	return chunks
}

// notice returns a chunk that covers no offset.
func (c *cursor) notice(err error) Chunk {
	return Chunk{
		Partition: c.partition, Tag: c.tag, From: c.position.Offset, Next: c.position, Records: noRecords, Err: err,
		End: c.end, HighWatermark: c.highWatermark, Transaction: c.blockage.transaction,
	}
}

// succeed appends the notice that all is well, if that is news.
func (c *cursor) succeed(notices []Chunk) []Chunk {
	if c.position.Epoch == topic.NoEpoch && c.position.Offset > 0 {
		c.position = c.positionAt(c.position.Offset)
	}
	if !c.healthy || c.endsUntold {
		notices = append(notices, c.notice(nil))
	}
	c.endsUntold = false
	c.healthy, c.reported, c.failures = true, "", 0
	return notices
}

// fail lengthens the cursor's next rest, and appends the notice of err if that is news. A passing
// fault is not news until retries have failed too: a leader's change is no event for an operator.
func (c *cursor) fail(notices []Chunk, err error) []Chunk {
	c.rest = min(firstRest<<min(c.failures, 10), longRest)
	if is[*UnreadableError](err) {
		c.rest = lastingRest
	}
	c.failures++
	if err == nil || c.dropped.Load() || err.Error() == c.reported || (fault.KindOf(err) == fault.Transient || moving(err)) && c.failures < 3 {
		return notices
	}
	c.healthy, c.reported = false, err.Error()
	return append(notices, c.notice(err))
}
