package task

import (
	"slices"
	"time"

	"millrace/connectors/fault"
)

// gatherTime is a short wait that lets partitions which start together share one batch.
const gatherTime = 50 * time.Millisecond

// candidate is a set of queues from which one batch could be cut.
type candidate struct {
	batchGroup  *batchGroup
	partitions  []*partition
	rows, bytes int
	// due is when the batch is cut even if it is not full.
	due time.Time
}

func (c *candidate) add(p *partition, due time.Time) {
	if len(c.partitions) == 0 || due.Before(c.due) {
		c.due = due
	}
	c.partitions = append(c.partitions, p)
	for _, s := range p.queue {
		c.rows += s.Rows
		c.bytes += s.Bytes
	}
}

// findCandidates groups the queues of the partitions that are in no batch. The one that is due first comes first.
// maxWait is batch.max.ms.
func findCandidates(partitions []*partition, maxWait time.Duration) (candidates []*candidate) {
	type groupKey struct {
		batchGroup   *batchGroup
		isolationKey string
	}
	shared := map[groupKey]*candidate{}
	moreToFetch := slices.ContainsFunc(partitions, (*partition).hasMoreToFetch)
	for _, p := range partitions {
		if p.batch != nil || len(p.queue) == 0 {
			continue
		}
		// A record that may be rejected again gets a batch of its own, or each retry would hold up the others.
		alone := p.isRetryingBlocker()
		key := groupKey{p.batchGroup, p.isolationKey}
		c := shared[key]
		if c == nil || alone {
			c = &candidate{batchGroup: p.batchGroup}
			candidates = append(candidates, c)
		}
		if !alone {
			shared[key] = c
		}
		c.add(p, p.batchDue(maxWait, moreToFetch))
	}
	slices.SortStableFunc(candidates, func(a, b *candidate) int { return a.due.Compare(b.due) })
	return candidates
}

func (p *partition) hasMoreToFetch() bool {
	return p.isFetching() && p.readErr == nil && p.next.Offset < p.lastStableOffset
}

// isRetryingBlocker reports whether the queue holds a record that has failed before, and not by a transient error.
func (p *partition) isRetryingBlocker() bool {
	return p.blocker != nil && fault.KindOf(p.blocker.cause) != fault.Transient && p.blocker.offset < p.next.Offset
}

// batchDue returns the latest time at which the partition's queue goes into a batch.
func (p *partition) batchDue(maxWait time.Duration, moreToFetch bool) time.Time {
	first := p.queue[0]
	shortWait := min(maxWait, gatherTime)
	wait := maxWait
	switch {
	case !p.isFetching():
		wait = shortWait
	case p.catchingUp && !moreToFetch && first.FirstMillis > 0:
		// At the end of a backlog, the time that a record has spent in Kafka counts towards its wait.
		waited := max(first.Fetched.Sub(time.UnixMilli(first.FirstMillis)), 0)
		wait = max(maxWait-waited, 0)
		if p.justSought {
			wait = max(wait, shortWait)
		}
	}
	return first.Fetched.Add(wait)
}
