package kafka

import (
	"errors"

	"github.com/IBM/sarama"
)

// accept decides what a partition's part of the response means for its cursor.
func (f *fetch) accept(c *cursor, block *sarama.FetchResponseBlock, sentRack bool) {
	if block == nil && f.traffic.throttle > 0 {
		f.unserved = append(f.unserved, c)
		return
	}
	if block == nil {
		// Some brokers leave out the partitions for which a response has no room.
		f.narrow(c)
		return
	}
	if block.Err == sarama.ErrOffsetOutOfRange {
		f.suspect(c)
		return
	}
	if block.Err != sarama.ErrNoError {
		f.fail(c, refusal(block.Err, c.partition, "Read on the topic"))
		return
	}
	// end is how far this broker's log can be read.
	end := block.LastStableOffset
	if end < 0 {
		end = block.HighWaterMarkOffset
	}
	switch {
	case c.onFollower():
		if !c.noteFollowerEnds(end, block.HighWaterMarkOffset, f.traffic.sent) {
			f.fail(c, nil)
			return
		}
	case sentRack && block.PreferredReadReplica >= 0 && len(f.haul.sets[c.partition]) == 0:
		c.noteEnds(end, block.HighWaterMarkOffset)
		f.redirect(c, block.PreferredReadReplica)
		return
	default:
		c.noteEnds(end, block.HighWaterMarkOffset)
	}
	set, before := f.haul.sets[c.partition], f.haul.cost()
	batches, stop := f.unpack(c, set)
	switch {
	case len(batches) > 0 && c.unproven && !c.confirms(batches[0].epoch):
		f.suspect(c)
	case len(f.cursors) > 1 && abortsUnlisted(block, batches):
		c.crowd, f.unserved = 1, append(f.unserved, c)
	case len(batches) > 0:
		f.take(c, batches, newAborts(block), f.haul.cost()-before+int64(len(set)))
	case isShort(stop):
		f.lackMemory(c, stop)
	case stop != nil && !errors.Is(stop, errCutShort) && !errors.Is(stop, errNoRoom):
		f.suspect(c)
	case c.fetchOffset() >= end && (c.unproven || c.blockage.needsLookUp()):
		f.suspect(c)
	case c.fetchOffset() >= end:
		f.notices, f.caughtUp = c.succeed(f.notices), append(f.caughtUp, c)
		c.crowd, c.byteCap = 0, 0
	case stop != nil || len(f.cursors) > 1:
		if !c.unproven && c.reported == "" && !c.healthy {
			// The consumer learns the lag of a partition that must wait for its turn.
			f.notices = c.succeed(f.notices)
		}
		f.narrow(c)
	default:
		// A quota or remote storage holds the records back.
		f.fail(c, nil)
	}
}

func (f *fetch) take(c *cursor, batches []batch, aborted aborts, cost int64) {
	if batches[len(batches)-1].last < c.fetchOffset() {
		// Asking again at once would get the same answer.
		f.fail(c, nil)
		return
	}
	c.unproven = false
	f.notices = c.succeed(f.notices)
	f.chunks = c.advance(f.chunks, batches, aborted, cost)
	f.cost, f.batches, f.served = f.cost+cost, f.batches+len(batches), append(f.served, c)
	if c.position.Offset < c.end {
		c.crowd, c.byteCap, f.behind = 0, min(2*c.byteCap, maxFetch), append(f.behind, c)
	} else {
		c.crowd, c.byteCap, f.caughtUp = 0, 0, append(f.caughtUp, c)
	}
}

// narrow makes the next fetch of a cursor that got nothing smaller: first in partitions, then in
// bytes. A broker sends the first batch of a response whole, so a cursor that is alone and asks
// for one byte either moves on or has met an unreadable batch.
func (f *fetch) narrow(c *cursor) {
	switch {
	case len(f.cursors) > 1:
		c.crowd = len(f.cursors) / 2
	case f.maxBytes > 1:
		c.crowd, c.byteCap = 1, max(1, f.maxBytes/32)
	default:
		f.suspect(c)
		return
	}
	f.unserved = append(f.unserved, c)
}

// suspect has a cursor examined, which only its leader can do.
func (f *fetch) suspect(c *cursor) {
	if c.onFollower() {
		f.fail(c, nil)
		return
	}
	f.suspects = append(f.suspects, c)
}

// fail has a cursor routed anew. A follower's fault is not reported, since the leader takes over.
func (f *fetch) fail(c *cursor, err error) {
	if c.onFollower() {
		c.leaveFollower()
		err = nil
	}
	f.notices, f.resting = c.fail(f.notices, err), append(f.resting, c)
}
