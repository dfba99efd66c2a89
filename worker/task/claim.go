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

// etcd keeps the workers of one cluster apart. It cannot do that for a copy of itself, a restored
// backup or another cluster, so those meet in the consumer group:
//
//   - No insert passes the fence until the group has a commit that names this run and the journal
//     write that recorded the batch. Whoever reads a commit that its own etcd has not seen waits.
//   - Kafka has no compare-and-swap, so two may both read and then both commit. A task that has
//     replaced another's commit therefore reads again after a while, and only the last to commit
//     finds its own.
//   - A task whose commit was slow may have replaced one that it never read. It waits for twice as
//     long as it took. That is time for the other to notice, and to put its own back.

const (
	// claimWait is the least time between replacing another's commit and relying on that.
	claimWait = 100 * time.Millisecond
	// slowCommit is how long a read and a commit may take without a confirmed claim having to be
	// confirmed again. It is longer, since a busy worker would otherwise often stall.
	slowCommit = 250 * time.Millisecond
)

// claim is what a task knows of the group's commit for one of its partitions.
type claim struct {
	// write is the journal write that the task's last commit named.
	write int64
	// confirmed is set once a read, begun after confirmAt, has found the commit still to be ours.
	confirmed bool
	confirmAt time.Time
	// needsNoCommit is set once a missing commit could hide no loaded row.
	needsNoCommit bool
	// landed is the end of the last range that this run has loaded.
	landed int64
	// copyAt is the offset that a copy of this cluster has committed, if it has.
	copyAt int64
}

func (t *Task) claimOf(p *partition) *claim {
	if t.claims[p] == nil {
		t.claims[p] = &claim{}
	}
	return t.claims[p]
}

// commitToGroup reads the group's commits for some partitions, and replaces them if nothing forbids
// that.
func (t *Task) commitToGroup(ctx context.Context, partitions []*partition) error {
	started := time.Now()
	commits, err := t.Source.Commits(ctx, idsOf(partitions))
	if err != nil {
		return err
	}
	others := maps.Clone(commits)
	maps.DeleteFunc(others, func(_ topic.Partition, c kafka.Commit) bool { return c.Metadata.Run == t.run })
	var runs map[int]coordinator.Runs
	if len(others) > 0 {
		if runs, err = t.Store.Runs(ctx); err != nil {
			return err
		}
		// A task that has lost its journal must not replace the commits of the next owner.
		if err := t.Store.Fence(ctx); err != nil {
			return err
		}
	}

	// Offsets are read after the group, so that a commit by a partition's next task is never ahead.
	t.mu.Lock()
	partitions = slices.DeleteFunc(slices.Clone(partitions), func(p *partition) bool { return p.parking })
	stamp := kafka.CommitMetadata{Cluster: t.Cluster, Resets: t.assignment.Ledger.Resets, Task: t.ID, Run: t.run, Write: t.stored.Runs.Last().Writes}
	offsets := map[topic.Partition]int64{}
	for _, p := range partitions {
		offsets[p.id] = t.stored.Checkpoints[p.id].Offset
	}
	err = t.checkCommits(partitions, UnknownCommits(others, t.Cluster, t.assignment.Ledger, runs), stamp, offsets)
	if err == nil {
		err = t.checkMissing(partitions, commits)
	}
	t.mu.Unlock()
	if err != nil {
		return err
	}

	err = t.Source.CommitOffsets(ctx, offsets, stamp)
	now := time.Now()
	took, usual := now.Sub(started), t.commitTook
	t.commitTook = took
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range partitions {
		if p.parking {
			continue
		}
		id, c := p.id, t.claimOf(p)
		limit := claimWait
		if c.confirmed {
			limit = slowCommit
		}
		if commits[id].Metadata.Run != t.run || took > max(limit, 4*usual) {
			c.confirmed = false
			c.confirmAt = now.Add(max(claimWait, 2*took))
			t.claimedAt = now
			t.noteSlowCommit(c.confirmAt)
		} else if !started.Before(c.confirmAt) {
			c.confirmed = true
		}
		if err == nil {
			c.write = stamp.Write
			c.needsNoCommit = true
			p.mirrored = offsets[id]
		}
	}
	return err
}

// checkCommits says why commits that etcd does not know forbid loading.
func (t *Task) checkCommits(partitions []*partition, unknown map[topic.Partition]kafka.Commit, me kafka.CommitMetadata, offsets map[topic.Partition]int64) error {
	group := kafka.Group{Name: t.Config.Kafka.Group, Commits: map[topic.Partition]kafka.Commit{}}
	for _, p := range partitions {
		id, c := p.id, t.claimOf(p)
		commit, ok := unknown[id]
		ownCluster := commit.Metadata.Cluster == me.Cluster
		if c.copyAt = 0; ownCluster {
			c.copyAt = commit.Offset
		}
		// Its writer missed rows that this run has loaded, and must see our commit again before it loads them.
		outdated := commit.Offset < min(c.landed, offsets[id]) && (!ownCluster || commit.Metadata.Resets <= me.Resets)
		if ok && !outdated {
			group.Commits[id] = commit
		}
	}
	return group.Check(me, offsets)
}

// missingCommits holds, for each partition whose commit is lost, where its next new batch begins.
type missingCommits struct{ from coordinator.Checkpoints }

func (missingCommits) Error() string {
	return "the group has lost this connector's commits, so the table is being checked"
}

// checkMissing doubts every partition without a commit once one that had a commit is among them:
// a partition that is new to a backup may have been loaded since.
func (t *Task) checkMissing(partitions []*partition, commits map[topic.Partition]kafka.Commit) error {
	from, lost := coordinator.Checkpoints{}, false
	for _, p := range partitions {
		_, found := commits[p.id]
		if found || t.claimOf(p).needsNoCommit {
			continue
		}
		at := p.at
		if p.batch != nil {
			pending, _ := p.batch.Ranges.Find(p.id)
			at.Offset = max(at.Offset, pending.To)
		}
		lost = lost || t.assignment.Ledger.ExpectsCommit(t.Config.Kafka.Group, p.id, at.Offset)
		from[p.id] = at
	}
	if lost {
		return missingCommits{from}
	}
	return nil
}

// loadedByCopy reports whether a copy of this cluster has committed all of a batch's records.
func (t *Task) loadedByCopy(b *batch) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !slices.ContainsFunc(b.Ranges, func(r topic.Range) bool { return t.claimOf(t.byID[r.Partition]).copyAt < r.To })
}

// noteLanded records how far this run has loaded.
func (t *Task) noteLanded(ranges coordinator.Ranges) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range ranges {
		t.claimOf(t.byID[r.Partition]).landed = r.To
	}
}

// UnknownCommits leaves out of a group's commits those that this etcd accounts for: its own tasks',
// and those from before the user moved the partition back.
func UnknownCommits(commits map[topic.Partition]kafka.Commit, cluster string, ledger coordinator.Ledger, runs map[int]coordinator.Runs) map[topic.Partition]kafka.Commit {
	unknown := map[topic.Partition]kafka.Commit{}
	for p, commit := range commits {
		if stamp := commit.Metadata; stamp.Cluster == cluster {
			history := runs[stamp.Task]
			if history.Has(stamp.Run, stamp.Write) {
				continue
			}
			// The history no longer reaches back to its run, so only its offset can be judged.
			if stamp.Write <= history.Dropped {
				commit.Metadata.Run = ""
			}
			if commit.Metadata.Run == "" && ledger.Rereads(p, commit.Offset, stamp.Resets) {
				continue
			}
		}
		unknown[p] = commit
	}
	return unknown
}
