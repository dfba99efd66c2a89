package offsets

import (
	"context"

	"millrace/connectors"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/topic"
)

// SyncReplayPosition compares how far the ledger and the group say that the dead letters have been replayed,
// and moves the one that is behind. That way no dead letter loads again after a move to another etcd, or
// after etcd is restored from a backup.
func SyncReplayPosition(
	ctx context.Context, cluster *coordinator.Cluster, state *coordinator.State,
	config *connectors.Config, client *kafka.Client,
) error {
	topics, err := client.Topics(ctx, []string{config.DeadLetterTopic})
	switch {
	case fault.KindOf(err) == fault.Setup:
		return nil // A connector that is not allowed to see the topic has replayed nothing from it.
	case err != nil || len(topics) == 0:
		return err
	}
	p := topic.Partition{Topic: config.DeadLetterTopic}
	group, err := client.Group(ctx, []topic.Partition{p})
	if err != nil {
		return err
	}
	committed := topic.Position{Offset: group.Commits[p].Offset, TopicID: topics[0].ID, Epoch: topic.NoEpoch}

	seen := state.Ledgers[config.Name]
	parked := seen.Parked[p]
	if parked.TopicID == committed.TopicID && parked.Offset > committed.Offset {
		metadata := kafka.CommitMetadata{Cluster: state.Identity.ID, Resets: seen.Resets, Final: true}
		return client.CommitOffsets(ctx, map[topic.Partition]int64{p: parked.Offset}, metadata)
	}
	if parked.Offset == committed.Offset || committed.Offset == 0 {
		return nil
	}
	return cluster.EditLedger(ctx, config.Name, func(_ coordinator.Connector, ledger *coordinator.Ledger) error {
		_, held := ledger.Holders()[p]
		parked := ledger.Parked[p]
		caughtUp := parked.TopicID == committed.TopicID && parked.Offset >= committed.Offset
		if held || caughtUp {
			return coordinator.ErrUnchanged
		}
		ledger.Parked[p] = coordinator.Checkpoint{Position: committed}
		if ledger.Replay == nil {
			ledger.Replay = &coordinator.Replay{Topic: p.Topic, Until: committed.Offset}
		}
		return nil
	})
}
