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
}

// ExpectsCommit reports whether a group should have a commit for a partition.
func (l Ledger) ExpectsCommit(group string, p Partition) bool {
	return l.Mirror == nil || l.Mirror.Group == group && l.Mirror.Partitions.Has(p)
}

// TrackMirror starts the list for a ledger that has none. Any offsets that it has were mirrored.
func (l *Ledger) TrackMirror(group string) {
	if l.Mirror != nil {
		return
	}
	partitions := l.Parked.Partitions()
	for _, held := range l.Held {
		partitions = append(partitions, held...)
	}
	l.Mirror = &Mirror{Group: group, Partitions: assign.NewSet(partitions...)}
}

// AddMirrored notes that a group has commits for some partitions.
func (l *Ledger) AddMirrored(group string, partitions assign.Set) {
	if l.TrackMirror(group); l.Mirror.Group == group {
		partitions = assign.NewSet(slices.Concat(l.Mirror.Partitions, partitions)...)
	}
	l.Mirror = &Mirror{Group: group, Partitions: partitions}
}

// dropMirrored notes that a partition starts afresh.
func (l *Ledger) dropMirrored(p Partition) {
	if l.Mirror != nil && l.Mirror.Partitions.Has(p) {
		rest := slices.DeleteFunc(slices.Clone(l.Mirror.Partitions), func(o Partition) bool { return o == p })
		l.Mirror = &Mirror{Group: l.Mirror.Group, Partitions: rest}
	}
}

// AddMirrored stores that a group has commits for some of a connector's partitions.
func (c *Cluster) AddMirrored(ctx context.Context, connector, group string, partitions assign.Set) error {
	return c.EditLedger(ctx, connector, func(_ Connector, ledger *Ledger) error {
		if ledger.Mirror != nil && !slices.ContainsFunc(partitions, func(p Partition) bool { return !ledger.ExpectsCommit(group, p) }) {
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
