package admin

import (
	"context"
	"fmt"

	"millrace/coordinator"
	"millrace/worker/api"
	"millrace/worker/metrics"
)

// Replay makes the connector load its dead letters. A task reads the dead-letter topic like any other partition,
// and its offset there only moves forward, so none loads twice. One that fails again becomes a new dead letter.
func (s *Service) Replay(ctx context.Context, name string) (api.Replay, error) {
	var replay api.Replay
	err := s.withDeadLetterTopic(ctx, name, func(ctx context.Context, t deadLetterTopic) error {
		return s.cluster.EditLedger(ctx, name, func(_ coordinator.Connector, ledger *coordinator.Ledger) (err error) {
			replay, err = startReplay(ledger, t)
			return err
		})
	})
	if err == nil && replay.From < replay.To {
		s.logEvent(name, metrics.EventCommand,
			fmt.Sprintf("replaying dead letters %d to %d on an operator's command", replay.From, replay.To-1))
	}
	return replay, err
}

// startReplay records a replay in the ledger, or extends the one that is under way.
func startReplay(ledger *coordinator.Ledger, t deadLetterTopic) (api.Replay, error) {
	replay := api.Replay{From: t.next.Offset, To: t.end}
	holders := ledger.Holders()
	if old := ledger.Replay; old != nil {
		if _, underWay := holders[old.Partition()]; underWay {
			if old.Topic != t.partition.Topic {
				return replay, api.Errorf(api.Conflict, "a replay of topic %s is under way; wait for it to end", old.Topic)
			}
			replay.To = max(replay.To, old.Until)
		}
	}
	// Only a topic that is new to the ledger gets its offset from t, since a task may have advanced meanwhile.
	_, held := holders[t.partition]
	checkpoint, parked := ledger.Parked[t.partition]
	known := held || (parked && checkpoint.TopicID == t.next.TopicID)
	if !known {
		ledger.Parked[t.partition] = t.next
	}
	ledger.Replay = &coordinator.Replay{Topic: t.partition.Topic, Until: replay.To, Start: replayStart(*ledger, t)}
	return replay, nil
}

// replayStart returns where the counts of a replay begin. A request that extends a replay, or finds no dead letter,
// keeps the start of the replay before it.
func replayStart(ledger coordinator.Ledger, t deadLetterTopic) *coordinator.ReplayStart {
	t.ledger = ledger
	if old := t.countableReplay(); old != nil && (t.next.Offset < old.Until || t.next.Offset == t.end) {
		return old.Start
	}
	return &coordinator.ReplayStart{Offset: t.next.Offset, TopicID: t.start.TopicID, Resets: ledger.Resets}
}
