package kafka

import (
	"slices"
	"time"

	"github.com/IBM/sarama"

	"millrace/internal/topic"
)

// A leader that is told the client's rack may name a follower to fetch from (KIP-392). A follower
// is trusted only for records, and only under the leader epoch in which it was named. After anything
// else the cursor goes back to the leader, which alone proves a position, and finds gaps and faults.

const (
	// leaderCheck is how often the leader is asked where the log ends: a follower that is cut off
	// from it looks like an idle partition.
	leaderCheck = 5 * time.Second
	// followerLag is how long a follower may take to get there.
	followerLag = 2 * time.Second
	// followerPause is how long a cursor stays with the leader after a follower has failed it.
	followerPause = 30 * time.Second
)

// follower is the replica that a cursor fetches from in place of the leader.
type follower struct {
	address string
	// leaderEnd is the last stable offset that the leader gave at the time checked.
	leaderEnd int64
	checked   time.Time
	// reached is set once the follower has shown that offset.
	reached bool
}

func (c *cursor) onFollower() bool { return c.follower != nil }

func (c *cursor) awaitsFollower() bool { return c.onFollower() && !c.follower.reached }

func (c *cursor) needsLeader() bool {
	return !c.onFollower() && (c.unproven || c.blockage.needsLookUp() || time.Now().Before(c.leaderUntil))
}

func (c *cursor) leaveFollower() {
	c.follower = nil
	c.leaderUntil = time.Now().Add(followerPause)
}

// rack returns the rack to send. A leader gives no records of a partition for which it names a
// follower, so there is none while a cursor of the fetch needs them from the leader.
func (f *fetch) rack() string {
	rack := f.lane.reader.client.options.Rack
	if rack == "" || slices.ContainsFunc(f.cursors, (*cursor).needsLeader) {
		return ""
	}
	return rack
}

// redirect sends a cursor to the follower that its leader has named.
func (f *fetch) redirect(c *cursor, replica int32) {
	address, known := c.brokers[replica]
	if !known || address == f.lane.address {
		c.leaveFollower()
		f.fail(c, nil)
		return
	}
	c.follower = &follower{address: address, leaderEnd: c.end, checked: time.Now()}
	f.redirected = append(f.redirected, c)
}

// noteFollowerEnds takes in a follower's ends, which never lower the leader's. It reports whether
// the follower was keeping up when it was asked.
func (c *cursor) noteFollowerEnds(lastStable, highWatermark int64, asked time.Time) bool {
	c.noteEnds(max(lastStable, c.end), max(highWatermark, c.highWatermark))
	c.follower.reached = lastStable >= c.follower.leaderEnd
	return c.follower.reached || asked.Sub(c.follower.checked) < followerLag
}

// checkLeaders asks for the ends that the followers must reach next. It takes out of the fetch each
// cursor whose leader has changed or does not answer.
func (f *fetch) checkLeaders() {
	due := func(c *cursor) bool {
		return c.onFollower() && c.follower.reached && time.Since(c.follower.checked) >= leaderCheck
	}
	if !slices.ContainsFunc(f.cursors, due) {
		return
	}
	// The others are checked early, so that they share one check from now on.
	ready := func(c *cursor) bool { return c.onFollower() && c.follower.reached }
	var parts []topic.Partition
	for _, c := range f.cursors {
		if ready(c) {
			parts = append(parts, c.partition)
		}
	}
	ctx, cancel := WithTimeout(f.lane.reader.ctx, leaderCheck)
	defer cancel()
	// The router meets any error again, and reports it.
	ends, _ := f.lane.reader.client.listOffsets(ctx, parts, offsetQuery{Latest, sarama.ReadCommitted})
	f.cursors = slices.DeleteFunc(f.cursors, func(c *cursor) bool {
		if !ready(c) {
			return false
		}
		end, found := ends[c.partition]
		if !found || end.TopicID != c.leader.topicID || end.LatestEpoch() > c.leader.epoch {
			f.fail(c, nil)
			return true
		}
		c.follower = &follower{address: c.follower.address, leaderEnd: end.Offset, checked: time.Now(), reached: end.Offset <= c.position.Offset}
		return false
	})
}
