package coordinator

import (
	"context"
	"slices"

	"millrace/coordinator/assign"
	"millrace/internal/topic"
)

// GroupCommits lists the partitions whose offsets have been committed to a consumer group. If such a
// commit is missing later, the group no longer shows what was loaded.
type GroupCommits struct {
	Group      string     `json:"group"`
	Partitions assign.Set `json:"partitions"`
	// Partial is set if an earlier release, which kept no list, may have committed others.
	Partial bool `json:"partial,omitempty"`
}

// HasGroupCommit reports whether a partition is on the list for a group.
func (l Ledger) HasGroupCommit(group string, p topic.Partition) bool {
	return l.GroupCommits != nil && l.GroupCommits.Group == group && l.GroupCommits.Partitions.Has(p)
}

// ExpectsCommit reports whether a group should have a commit for a partition that is at an offset.
// If the list is missing or partial, as during a rolling upgrade, it expects a commit for every
// partition that has moved. One that is still at its first offset may have just been added.
func (l Ledger) ExpectsCommit(group string, p topic.Partition, offset int64) bool {
	partial := l.GroupCommits == nil || (l.GroupCommits.Group == group && l.GroupCommits.Partial)
	return l.HasGroupCommit(group, p) || (partial && offset != l.Began[p].Offset)
}

// TrackGroupCommits starts the list for a ledger that has none.
func (l *Ledger) TrackGroupCommits(group string) {
	if l.GroupCommits == nil {
		l.GroupCommits = &GroupCommits{Group: group, Partial: len(l.Parked) > 0 || len(l.Held) > 0}
	}
}

// AddGroupCommits notes that a group has commits for the given partitions.
func (l *Ledger) AddGroupCommits(group string, partitions assign.Set) {
	l.TrackGroupCommits(group)
	commits := *l.GroupCommits
	if commits.Group != group {
		commits = GroupCommits{Group: group}
	}
	commits.Partitions = assign.NewSet(slices.Concat(commits.Partitions, partitions)...)
	l.GroupCommits = &commits
}

// dropGroupCommit takes a partition that starts afresh off the list.
func (l *Ledger) dropGroupCommit(p topic.Partition) {
	if l.GroupCommits != nil && l.GroupCommits.Partitions.Has(p) {
		commits := *l.GroupCommits
		isDropped := func(o topic.Partition) bool { return o == p }
		commits.Partitions = slices.DeleteFunc(slices.Clone(commits.Partitions), isDropped)
		l.GroupCommits = &commits
	}
}

// AddGroupCommits stores that a group has commits for some of a connector's partitions.
func (c *Cluster) AddGroupCommits(ctx context.Context, connector, group string, partitions assign.Set) error {
	return c.EditLedger(ctx, connector, func(_ Connector, ledger *Ledger) error {
		if !slices.ContainsFunc(partitions, func(p topic.Partition) bool { return !ledger.HasGroupCommit(group, p) }) {
			return ErrUnchanged
		}
		ledger.AddGroupCommits(group, partitions)
		return nil
	})
}

// AddGroupCommits is Cluster.AddGroupCommits for the task's connector.
func (o *Ownership) AddGroupCommits(ctx context.Context, group string, partitions assign.Set) error {
	return o.session.cluster.AddGroupCommits(ctx, o.connector, group, partitions)
}
