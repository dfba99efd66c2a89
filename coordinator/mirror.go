package coordinator

import (
	"context"
	"slices"

	"millrace/coordinator/assign"
)

// Mirror lists the partitions whose offsets have been committed to a consumer group. If such a
// commit is missing later, the group no longer shows what was loaded.
type Mirror struct {
	Group      string     `json:"group"`
	Partitions assign.Set `json:"partitions"`
	// Partial is set if an earlier release, which kept no list, may have committed others.
	Partial bool `json:"partial,omitempty"`
}

// IsMirrored reports whether a partition is on the list for a group.
func (l Ledger) IsMirrored(group string, p Partition) bool {
	return l.Mirror != nil && l.Mirror.Group == group && l.Mirror.Partitions.Has(p)
}

// ExpectsCommit reports whether a group should have a commit for a partition that is at an offset.
// Without a whole list, one that is still where it began may be new, as during a rolling upgrade.
func (l Ledger) ExpectsCommit(group string, p Partition, offset int64) bool {
	partial := l.Mirror == nil || l.Mirror.Group == group && l.Mirror.Partial
	return l.IsMirrored(group, p) || partial && offset != l.Began[p].Offset
}

// TrackMirror starts the list for a ledger that has none.
func (l *Ledger) TrackMirror(group string) {
	if l.Mirror == nil {
		l.Mirror = &Mirror{Group: group, Partial: len(l.Parked) > 0 || len(l.Held) > 0}
	}
}

// AddMirrored notes that a group has commits for some partitions.
func (l *Ledger) AddMirrored(group string, partitions assign.Set) {
	l.TrackMirror(group)
	mirror := *l.Mirror
	if mirror.Group != group {
		mirror = Mirror{Group: group}
	}
	mirror.Partitions = assign.NewSet(slices.Concat(mirror.Partitions, partitions)...)
	l.Mirror = &mirror
}

// dropMirrored notes that a partition starts afresh.
func (l *Ledger) dropMirrored(p Partition) {
	if l.Mirror != nil && l.Mirror.Partitions.Has(p) {
		mirror := *l.Mirror
		mirror.Partitions = slices.DeleteFunc(slices.Clone(mirror.Partitions), func(o Partition) bool { return o == p })
		l.Mirror = &mirror
	}
}

// AddMirrored stores that a group has commits for some of a connector's partitions.
func (c *Cluster) AddMirrored(ctx context.Context, connector, group string, partitions assign.Set) error {
	return c.EditLedger(ctx, connector, func(_ Connector, ledger *Ledger) error {
		if !slices.ContainsFunc(partitions, func(p Partition) bool { return !ledger.IsMirrored(group, p) }) {
			return ErrUnchanged
		}
		ledger.AddMirrored(group, partitions)
		return nil
	})
}

// AddMirrored is Cluster.AddMirrored for the task's connector.
func (o *Ownership) AddMirrored(ctx context.Context, group string, partitions assign.Set) error {
	return o.session.cluster.AddMirrored(ctx, o.connector, group, partitions)
}
