package task

import (
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/topic"
)

// This file decides whether the commits in the consumer group, or their absence, forbid loading.

// UnknownCommits returns the commits of a group that this cluster's etcd does not account for. It accounts for
// the commits of its own tasks, and for those from before the user moved a partition back.
func UnknownCommits(
	commits map[topic.Partition]kafka.Commit, cluster string, ledger coordinator.Ledger, runs map[int]coordinator.Runs,
) map[topic.Partition]kafka.Commit {
	unknown := map[topic.Partition]kafka.Commit{}
	for p, commit := range commits {
		if metadata := commit.Metadata; metadata.Cluster == cluster {
			history := runs[metadata.Task]
			if history.Has(metadata.Run, metadata.Write) {
				continue
			}
			// The history no longer reaches back to the commit's run, so only its offset can be checked.
			if metadata.Write <= history.Dropped {
				commit.Metadata.Run = ""
			}
			if commit.Metadata.Run == "" && ledger.Rereads(p, commit.Offset, metadata.Resets) {
				continue
			}
		}
		unknown[p] = commit
	}
	return unknown
}

// checkUnknownCommits fails if a commit that etcd does not know forbids loading. The caller holds the lock.
func (c *groupCommitter) checkUnknownCommits(x *groupExchange) error {
	group := kafka.Group{Name: c.task.Config.Kafka.Group, Commits: map[topic.Partition]kafka.Commit{}}
	for _, p := range x.partitions {
		claim := c.claims.of(p)
		commit, isUnknown := x.unknown[p.id]
		fromCopy := commit.Metadata.Cluster == x.metadata.Cluster
		claim.copyOffset = 0
		if fromCopy {
			claim.copyOffset = commit.Offset
		}
		// The writer of an outdated commit has missed rows that this run has loaded. Its commit is replaced, so that
		// it stops before it loads them again. That does not apply to a copy whose offsets were reset later.
		resetLater := fromCopy && commit.Metadata.Resets > x.metadata.Resets
		outdated := commit.Offset < min(claim.landedUntil, x.offsets[p.id]) && !resetLater
		if isUnknown && !outdated {
			group.Commits[p.id] = commit
		}
	}
	return group.Check(x.metadata, x.offsets)
}

// missingCommitsError says that the group has lost commits.
type missingCommitsError struct {
	// from has, for each partition without a commit, where its next new batch begins.
	from coordinator.Checkpoints
}

func (missingCommitsError) Error() string {
	return "the group has lost this connector's commits, so the table is being checked"
}

// checkMissingCommits fails if the group lacks a commit that the ledger expects. The error then names every
// partition without a commit: if etcd was restored from a backup, even one that is new to it may have been loaded
// since. The caller holds the lock.
func (c *groupCommitter) checkMissingCommits(x *groupExchange) error {
	t := c.task
	from := coordinator.Checkpoints{}
	lost := false
	for _, p := range x.partitions {
		if _, found := x.found[p.id]; found || c.claims.of(p).mayBeMissing {
			continue
		}
		next := p.checkpoint
		if p.batch != nil {
			pending, _ := p.batch.Ranges.Find(p.id)
			next.Offset = max(next.Offset, pending.To)
		}
		lost = lost || t.assignment.Ledger.ExpectsCommit(t.Config.Kafka.Group, p.id, next.Offset)
		from[p.id] = next
	}
	if lost {
		return missingCommitsError{from}
	}
	return nil
}
