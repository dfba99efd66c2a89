package task

import (
	"context"
	"maps"
	"slices"
	"time"

	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/topic"
)

// etcd keeps the workers of one cluster from loading the same records. It cannot do that for a copy of itself, a
// restored backup or another cluster, so a task also claims its partitions in the consumer group:
//
//   - No insert passes the fence until the group has a commit that names this run and the journal write that
//     recorded the batch. A task that reads a commit which its own etcd does not know stops loading.
//   - Kafka has no compare-and-swap, so two tasks may both read and then both commit. A task that has replaced
//     another's commit therefore reads again after a while. Only the last to commit finds its own.
//   - A task whose commit was slow may have replaced one that it never read. It waits for twice as long as the
//     commit took, which gives the other task time to notice and to put its own commit back.

const (
	// minConfirmDelay is the least time between replacing another's commit and relying on the claim.
	minConfirmDelay = 100 * time.Millisecond
	// slowCommit is how long a read and a commit may take before a confirmed claim must be confirmed again. It is
	// longer than minConfirmDelay, since a busy worker would otherwise often stall.
	slowCommit = 250 * time.Millisecond
)

// claim is what a task knows of the group's commit for one of its partitions.
type claim struct {
	// write is the journal write that the task's last commit named.
	write int64
	// confirmed is set once a read that began after confirmAt has found the commit still to be this run's.
	confirmed bool
	confirmAt time.Time
	// mayBeMissing is set once a missing commit cannot be hiding rows that someone else has loaded.
	mayBeMissing bool
	// landedUntil is the end of the last range that this run has loaded.
	landedUntil int64
	// copyOffset is the offset that a copy of this cluster has committed, or 0.
	copyOffset int64
}

// claims has the claim of each partition. A partition that is parked and claimed again starts with a new one.
type claims map[*partition]*claim

func (cs claims) of(p *partition) *claim {
	if cs[p] == nil {
		cs[p] = &claim{}
	}
	return cs[p]
}

// allConfirmed reports whether partitions have confirmed commits that name a journal write or a later one.
func (cs claims) allConfirmed(partitions []*partition, minWrite int64) bool {
	for _, p := range partitions {
		if !p.parking && (!cs.of(p).confirmed || cs.of(p).write < minWrite) {
			return false
		}
	}
	return true
}

// groupExchange is one read of the group's commits, and the commit that replaces them.
type groupExchange struct {
	partitions []*partition
	started    time.Time
	// found has the commits that the read returned. unknown has the ones that this cluster's etcd does not account for.
	found, unknown map[topic.Partition]kafka.Commit
	// offsets and metadata are what is committed.
	offsets  map[topic.Partition]int64
	metadata kafka.CommitMetadata
}

// readAndCommit reads the group's commits for the given partitions, and replaces them unless they forbid loading.
func (c *groupCommitter) readAndCommit(ctx context.Context, partitions []*partition) (err error) {
	t := c.task
	x := &groupExchange{partitions: partitions, started: time.Now()}
	if x.found, err = t.Source.Commits(ctx, idsOf(partitions)); err != nil {
		return err
	}
	ofOtherRuns := maps.Clone(x.found)
	maps.DeleteFunc(ofOtherRuns, func(_ topic.Partition, c kafka.Commit) bool { return c.Metadata.Run == t.runID })
	var runs map[int]coordinator.Runs
	if len(ofOtherRuns) > 0 {
		if runs, err = t.Store.Runs(ctx); err != nil {
			return err
		}
		// A task that has lost its journal must not replace the commits of the next owner.
		if err := t.Store.Fence(ctx); err != nil {
			return err
		}
	}

	t.mu.Lock()
	x.unknown = UnknownCommits(ofOtherRuns, t.Cluster, t.assignment.Ledger, runs)
	err = c.prepareCommit(x)
	t.mu.Unlock()
	if err != nil {
		return err
	}
	err = t.Source.CommitOffsets(ctx, x.offsets, x.metadata)
	c.updateClaims(x, err == nil)
	return err
}

// prepareCommit fills in what to commit, and fails if the commits that were found forbid loading. It runs after
// the read, so that a commit by a partition's next task is never ahead of the offsets. The caller holds the lock.
func (c *groupCommitter) prepareCommit(x *groupExchange) error {
	t := c.task
	x.partitions = slices.DeleteFunc(slices.Clone(x.partitions), func(p *partition) bool { return p.parking })
	x.metadata = kafka.CommitMetadata{
		Cluster: t.Cluster,
		Resets:  t.assignment.Ledger.Resets,
		Task:    t.ID,
		Run:     t.runID,
		Write:   t.journal.stored.Runs.Last().Writes,
	}
	x.offsets = map[topic.Partition]int64{}
	for _, p := range x.partitions {
		x.offsets[p.id] = t.journal.stored.Checkpoints[p.id].Offset
	}
	if err := c.checkUnknownCommits(x); err != nil {
		return err
	}
	return c.checkMissingCommits(x)
}

// updateClaims follows a commit. One that failed may still have been applied, so it too can unconfirm a claim.
func (c *groupCommitter) updateClaims(x *groupExchange, succeeded bool) {
	now := time.Now()
	took := now.Sub(x.started)
	c.task.mu.Lock()
	defer c.task.mu.Unlock()
	usual := c.lastDuration
	c.lastDuration = took
	for _, p := range x.partitions {
		if p.parking {
			continue
		}
		claim := c.claims.of(p)
		allowed := minConfirmDelay
		if claim.confirmed {
			allowed = slowCommit
		}
		replacedAnother := x.found[p.id].Metadata.Run != c.task.runID
		if replacedAnother || took > max(allowed, 4*usual) {
			claim.confirmed = false
			claim.confirmAt = now.Add(max(minConfirmDelay, 2*took))
			c.lastClaimed = now
			c.noteSlowCommit(claim.confirmAt)
		} else if !x.started.Before(claim.confirmAt) {
			claim.confirmed = true
		}
		if succeeded {
			claim.write = x.metadata.Write
			claim.mayBeMissing = true
			p.groupOffset = x.offsets[p.id]
		}
	}
}

// noteLanded records how far this run has loaded.
func (c *groupCommitter) noteLanded(ranges coordinator.Ranges) {
	c.task.mu.Lock()
	defer c.task.mu.Unlock()
	for _, r := range ranges {
		c.claims.of(c.task.byID[r.Partition]).landedUntil = r.To
	}
}

// loadedByCopy reports whether a copy of this cluster has committed all of a batch's records.
func (c *groupCommitter) loadedByCopy(b *batch) bool {
	c.task.mu.Lock()
	defer c.task.mu.Unlock()
	for _, r := range b.Ranges {
		if c.claims.of(c.task.byID[r.Partition]).copyOffset < r.To {
			return false
		}
	}
	return true
}
