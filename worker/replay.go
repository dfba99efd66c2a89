package worker

import (
	"context"
	"fmt"

	"millrace/connectors"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/topic"
	"millrace/worker/api"
	"millrace/worker/task"
)

// Replay is the positions of the dead-letter topic that a replay covers: From up to To.
type Replay struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Replay has the connector load its dead letters, as one more partition under the same protocol.
// Its offset only goes forward, so none loads twice; one that still fails becomes a new dead letter.
func (w *Worker) Replay(ctx context.Context, name string) (replay Replay, err error) {
	err = w.withLetters(ctx, name, func(ctx context.Context, _ *connectors.Config, _ *kafka.Client, log letterLog) error {
		replay = Replay{log.next.Offset, log.end}
		return w.cluster.EditLedger(ctx, name, func(_ coordinator.Connector, ledger *coordinator.Ledger) error {
			holders := ledger.Holders()
			if old := ledger.Replay; old != nil {
				_, underWay := holders[old.Partition()]
				switch same := old.Topic == log.partition.Topic; {
				case underWay && !same:
					return api.Errorf(api.Conflict, "a replay of topic %s is under way; wait for it to end", old.Topic)
				case underWay:
					replay.To = max(replay.To, old.Until)
				}
			}
			// Only a topic that is new to the ledger gets a position here: a task may have moved on since log was read.
			_, held := holders[log.partition]
			if at, parked := ledger.Parked[log.partition]; !held && (!parked || at.TopicID != log.next.TopicID) {
				ledger.Parked[log.partition] = log.next
			}
			ledger.Replay = &coordinator.Replay{Topic: log.partition.Topic, Until: replay.To}
			return nil
		})
	})
	if meter := w.locals.meter(name); meter != nil && err == nil && replay.From < replay.To {
		meter.LogEvent(task.EventOrder, fmt.Sprintf("replaying dead letters %d to %d, as ordered", replay.From, replay.To-1))
	}
	return replay, err
}

// shareReplayed brings the ledger and the group to the further of their two positions in the
// dead-letter topic. That way no letter loads again after a move to another etcd, or a restore.
func (w *Worker) shareReplayed(ctx context.Context, state *coordinator.State, config *connectors.Config, client *kafka.Client) error {
	topics, err := client.Topics(ctx, []string{config.DeadLetterTopic})
	if fault.KindOf(err) == fault.Setup || err == nil && len(topics) == 0 {
		return nil // A connector that may not see the topic has replayed nothing from it.
	} else if err != nil {
		return err
	}
	p, ledger := topic.Partition{Topic: config.DeadLetterTopic}, state.Ledgers[config.Name]
	group, err := client.Group(ctx, []topic.Partition{p})
	if err != nil {
		return err
	}
	id, theirs := p, coordinator.Checkpoint{Position: topic.Position{Offset: group.Commits[p].Offset, TopicID: topics[0].ID, Epoch: -1}}
	if ours := ledger.Parked[id]; ours.TopicID == theirs.TopicID && ours.Offset > theirs.Offset {
		return client.CommitOffsets(ctx, map[topic.Partition]int64{p: ours.Offset}, kafka.CommitMetadata{Cluster: state.Identity.ID, Resets: ledger.Resets, Final: true})
	} else if ours.Offset == theirs.Offset || theirs.Offset == 0 {
		return nil
	}
	return w.cluster.EditLedger(ctx, config.Name, func(_ coordinator.Connector, ledger *coordinator.Ledger) error {
		ours := ledger.Parked[id]
		if _, held := ledger.Holders()[id]; held || ours.TopicID == theirs.TopicID && ours.Offset >= theirs.Offset {
			return coordinator.ErrUnchanged
		}
		if ledger.Parked[id] = theirs; ledger.Replay == nil {
			ledger.Replay = &coordinator.Replay{Topic: p.Topic, Until: theirs.Offset}
		}
		return nil
	})
}
