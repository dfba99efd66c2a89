package fetch

import (
	"slices"
	"time"

	"millrace/connectors/kafka"
	"millrace/internal/topic"
)

// A leader that is told the client's rack may name a follower to fetch from (KIP-392). A follower is trusted only to
// send records, and only under the leader epoch in which it was named. If anything else happens, the cursor returns to
// the leader. Only the leader is used to check a position, and to diagnose gaps and errors.

const (
	// leaderCheckInterval is how often the leader is queried for the end of the log. Without that, a follower that has
	// lost contact with the leader would look like an idle partition.
	leaderCheckInterval = 5 * time.Second
	// maxFollowerLag is how long a follower may take to reach that end.
	maxFollowerLag = 2 * time.Second
	// followerBackoff is how long a cursor stays with the leader after a follower has failed.
	followerBackoff = 30 * time.Second
)

// follower is the replica that a cursor fetches from in place of the leader.
type follower struct {
	address string
	// leaderEnd is the leader's last stable offset at the time checkedAt.
	leaderEnd int64
	checkedAt time.Time
	// inSync is set once the follower has reached leaderEnd.
	inSync bool
}

func (c *cursor) onFollower() bool       { return c.follower != nil }
func (c *cursor) followerIsBehind() bool { return c.onFollower() && !c.follower.inSync }
func (c *cursor) followerIsInSync() bool { return c.onFollower() && c.follower.inSync }

// needsLeader reports whether the cursor is at the leader, and must not be redirected yet.
func (c *cursor) needsLeader() bool {
	if c.onFollower() {
		return false
	}
	return c.needsEpochCheck || c.openTransaction.needsLookUp() || time.Now().Before(c.leaderOnlyUntil)
}

func (c *cursor) leaveFollower() {
	c.follower = nil
	c.leaderOnlyUntil = time.Now().Add(followerBackoff)
}

// rack returns the rack for the request. A leader sends no records of a partition for which it names a follower, so the
// rack is left out while any cursor of the fetch needs records from the leader.
func (f *fetch) rack() string {
	rack := f.broker.reader.client.Rack()
	if rack == "" || slices.ContainsFunc(f.cursors, (*cursor).needsLeader) {
		return ""
	}
	return rack
}

// redirect sends a cursor to the follower that its leader has named.
func (f *fetch) redirect(c *cursor, brokerID int32) {
	address, known := c.brokerAddresses[brokerID]
	if !known || address == f.broker.address {
		c.leaveFollower()
		f.fail(c, nil)
		return
	}
	c.follower = &follower{address: address, leaderEnd: c.end, checkedAt: time.Now()}
	f.redirected = append(f.redirected, c)
}

// noteFollowerEnds records a follower's ends, unless the leader has given higher ones. It reports whether the follower
// was keeping up when the request was sent.
func (c *cursor) noteFollowerEnds(lastStable, highWatermark int64, sent time.Time) bool {
	c.noteEnds(max(lastStable, c.end), max(highWatermark, c.highWatermark))
	c.follower.inSync = lastStable >= c.follower.leaderEnd
	return c.follower.inSync || sent.Sub(c.follower.checkedAt) < maxFollowerLag
}

// checkLeaders queries the leaders, when that is due, for the ends that the followers must reach next. It removes from
// the fetch each cursor whose leader has changed or does not respond.
func (f *fetch) checkLeaders() {
	due := func(c *cursor) bool {
		return c.followerIsInSync() && time.Since(c.follower.checkedAt) >= leaderCheckInterval
	}
	if !slices.ContainsFunc(f.cursors, due) {
		return
	}
	// Cursors that are not yet due are checked too, so that they all share one request from now on.
	var parts []topic.Partition
	for _, c := range f.cursors {
		if c.followerIsInSync() {
			parts = append(parts, c.partition)
		}
	}
	r := f.broker.reader
	ctx, cancel := kafka.WithTimeout(r.ctx, leaderCheckInterval)
	defer cancel()
	// After an error the cursor returns to its leader, where the error comes up again and is reported.
	ends, _ := r.client.LatestPositions(ctx, parts)
	f.cursors = slices.DeleteFunc(f.cursors, func(c *cursor) bool {
		if !c.followerIsInSync() {
			return false
		}
		end, found := ends[c.partition]
		if !found || end.TopicID != c.leader.TopicID || end.LatestEpoch() > c.leader.Epoch {
			f.fail(c, nil)
			return true
		}
		c.follower.leaderEnd = end.Offset
		c.follower.checkedAt = time.Now()
		c.follower.inSync = end.Offset <= c.position.Offset
		return false
	})
}
