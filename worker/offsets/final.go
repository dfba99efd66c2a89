package offsets

import (
	"cmp"
	"context"
	"maps"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
	"millrace/worker/configs"
	"millrace/worker/task"
)

// CommitFinal commits a connector's offsets to its consumer group and marks them as final, so that another
// cluster may go on from them. It does nothing while a task still holds any of them.
func CommitFinal(
	ctx context.Context, cluster *coordinator.Cluster, cache *configs.Cache, state *coordinator.State, name string,
) error {
	connector := cache.Get(state, name)
	if connector.Err != nil {
		return connector.Err
	}
	ledger := state.Ledgers[name]
	offsets := parkedOffsets(ledger)
	if !ledger.Settled() || len(offsets) == 0 {
		return nil
	}
	client := kafka.Open(connector.Config.Kafka)
	defer client.Close()
	runs, err := cluster.Runs(ctx, name)
	if err != nil {
		return err
	}
	group, err := client.Group(ctx, ledger.Active)
	if err != nil {
		return err
	}
	lostErr := dropLostCommits(ctx, connector.Config, client, ledger, group, offsets)
	if ledger.Replay != nil && len(group.Members) == 0 {
		if err := SyncReplayPosition(ctx, cluster, state, connector.Config, client); err != nil {
			return err
		}
	}

	// The steps above may have been slow. Read the commits again, so as not to overwrite one made meanwhile.
	if group.Commits, err = client.Commits(ctx, ledger.Active); err != nil {
		return err
	}
	own := kafka.CommitMetadata{Cluster: state.Identity.ID, Resets: ledger.Resets, Final: true}
	unknown := task.UnknownCommits(group.Commits, own.Cluster, ledger, runs)
	takenErr := dropTakenOver(group, unknown, own, offsets)
	if err := client.CommitOffsets(ctx, offsets, own); err != nil {
		return err
	}

	// The ledger records which partitions have a commit, so that the loss of one is noticed.
	var firstCommits []topic.Partition
	for p := range offsets {
		if !ledger.HasGroupCommit(group.Name, p) {
			firstCommits = append(firstCommits, p)
		}
	}
	if len(firstCommits) > 0 {
		err = cluster.AddGroupCommits(ctx, name, group.Name, assign.NewSet(firstCommits...))
	}
	return cmp.Or(err, takenErr, lostErr)
}

// parkedOffsets returns the offsets of the active partitions that no task holds.
func parkedOffsets(ledger coordinator.Ledger) map[topic.Partition]int64 {
	offsets := map[topic.Partition]int64{}
	for _, p := range ledger.Active {
		if checkpoint, parked := ledger.Parked[p]; parked {
			offsets[p] = checkpoint.Offset
		}
	}
	return offsets
}

// dropLostCommits removes from offsets the partitions whose commits the group has lost, and returns why.
// A new commit would declare their offsets current, although they may come from a backup of etcd. The
// partitions stay if the table shows that nothing was loaded beyond their offsets.
func dropLostCommits(
	ctx context.Context, config *connectors.Config, client *kafka.Client,
	ledger coordinator.Ledger, group kafka.Group, offsets map[topic.Partition]int64,
) error {
	lost := coordinator.Checkpoints{}
	for p, offset := range offsets {
		if _, found := group.Commits[p]; !found && ledger.ExpectsCommit(group.Name, p, offset) {
			lost[p] = ledger.Parked[p]
		}
	}
	err := CheckUnloaded(ctx, config, client, lost)
	if err != nil {
		for p := range lost {
			delete(offsets, p)
		}
	}
	return err
}

// dropTakenOver removes from offsets the partitions that another cluster or consumer has taken over, so
// that its commits stay. It returns an error only if the commit that stays is one from which no other
// cluster could safely go on.
func dropTakenOver(
	group kafka.Group, unknown map[topic.Partition]kafka.Commit,
	own kafka.CommitMetadata, offsets map[topic.Partition]int64,
) error {
	var firstErr error
	maps.DeleteFunc(offsets, func(p topic.Partition, offset int64) bool {
		single := kafka.Group{Name: group.Name, Members: group.Members}
		if commit, isUnknown := unknown[p]; isUnknown {
			single.Commits = map[topic.Partition]kafka.Commit{p: commit}
		}
		err := single.Check(own, map[topic.Partition]int64{p: offset})

		commit := group.Commits[p]
		behind := commit.Offset < offset
		ownButNotFinal := commit.Offset == offset && commit.Metadata.Cluster == own.Cluster && !commit.Metadata.Final
		if behind || ownButNotFinal {
			firstErr = cmp.Or(firstErr, err)
		}
		return err != nil
	})
	return firstErr
}
