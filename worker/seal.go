package worker

import (
	"cmp"
	"context"
	"maps"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
	"millrace/worker/task"
)

// seal mirrors a settled connector's offsets as final, so that another cluster may go on from them.
func (w *Worker) seal(ctx context.Context, state *coordinator.State, name string) error {
	l, ledger := w.locals.get(state, name), state.Ledgers[name]
	offsets := map[topic.Partition]int64{}
	for _, p := range ledger.Active {
		if at, parked := ledger.Parked[p]; parked {
			offsets[p] = at.Offset
		}
	}
	if l.err != nil || !ledger.Settled() || len(offsets) == 0 {
		return l.err
	}
	client := kafka.Open(l.config.Kafka)
	defer client.Close()
	runs, err := w.cluster.Runs(ctx, name)
	if err != nil {
		return err
	}
	group, err := client.Group(ctx, toKafka(ledger.Active))
	if err != nil {
		return err
	}
	// A new commit in place of a lost one would vouch for offsets that may be out of a backup.
	unproven := dropUnproven(ctx, l.config, client, ledger, group, offsets)
	if ledger.Replay != nil && len(group.Members) == 0 {
		if err := w.shareReplayed(ctx, state, l.config, client); err != nil {
			return err
		}
	}
	stamp := kafka.CommitMetadata{Cluster: state.Identity.ID, Resets: ledger.Resets, Final: true}
	// Those steps may have been slow, and the commit must follow closely on a read.
	if group.Commits, err = client.Commits(ctx, toKafka(ledger.Active)); err != nil {
		return err
	}
	taken := dropTaken(group, task.UnknownCommits(group.Commits, stamp.Cluster, ledger, runs), stamp, offsets)
	if err := client.CommitOffsets(ctx, offsets, stamp); err != nil {
		return err
	}
	var first []topic.Partition
	for p := range offsets {
		if id := p; !ledger.HasGroupCommit(group.Name, id) {
			first = append(first, id)
		}
	}
	if len(first) > 0 {
		err = w.cluster.AddGroupCommits(ctx, name, group.Name, assign.NewSet(first...))
	}
	return cmp.Or(err, taken, unproven)
}

// dropUnproven takes out of offsets the partitions whose commits are lost, and says why, unless
// nothing was loaded beyond them.
func dropUnproven(ctx context.Context, config *connectors.Config, client *kafka.Client, ledger coordinator.Ledger, group kafka.Group, offsets map[topic.Partition]int64) error {
	lost := coordinator.Checkpoints{}
	for p, offset := range offsets {
		id := p
		if _, found := group.Commits[p]; !found && ledger.ExpectsCommit(group.Name, id, offset) {
			lost[id] = ledger.Parked[id]
		}
	}
	err := checkUnloaded(ctx, config, client, lost)
	if err != nil {
		for id := range lost {
			delete(offsets, id)
		}
	}
	return err
}

// dropTaken takes out of offsets the partitions that someone else has taken over, who keeps them.
// That is a fault only if nobody could go on from the group's commit.
func dropTaken(group kafka.Group, unknown map[topic.Partition]kafka.Commit, me kafka.CommitMetadata, offsets map[topic.Partition]int64) (stuck error) {
	maps.DeleteFunc(offsets, func(p topic.Partition, offset int64) bool {
		one := kafka.Group{Name: group.Name, Members: group.Members}
		other, isUnknown := unknown[p]
		if isUnknown {
			one.Commits = map[topic.Partition]kafka.Commit{p: other}
		}
		err := one.Check(me, map[topic.Partition]int64{p: offset})
		commit := group.Commits[p]
		if commit.Offset < offset || commit.Offset == offset && commit.Metadata.Cluster == me.Cluster && !commit.Metadata.Final {
			stuck = cmp.Or(stuck, err)
		}
		return err != nil
	})
	return stuck
}
