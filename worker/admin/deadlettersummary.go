package admin

import (
	"context"

	"millrace/coordinator"
	"millrace/worker/api"
	"millrace/worker/scan"
)

// DeadLetterSummary counts the dead letters that wait, and says what the latest replay did. Both follow from the
// dead-letter topic and the ledger, so they are the same on every worker, and after a restart.
func (s *Service) DeadLetterSummary(ctx context.Context, name string) (api.DeadLetterSummary, error) {
	var summary api.DeadLetterSummary
	err := s.withDeadLetterTopic(ctx, name, func(ctx context.Context, t deadLetterTopic) error {
		return s.withDeadLetterIndex(ctx, t, func(index *scan.DeadLetterIndex, source scan.Source) error {
			if err := index.Extend(ctx, source, t.end); err != nil {
				return err
			}
			summary = t.summarize(index.Entries())
			return nil
		})
	})
	return summary, err
}

func (t deadLetterTopic) summarize(entries []scan.DeadLetterEntry) api.DeadLetterSummary {
	var summary api.DeadLetterSummary
	replay := t.countableReplay()
	if replay != nil {
		summary.Replay = &api.ReplayResult{Replay: api.Replay{From: replay.Start.Offset, To: replay.Until}}
	}
	for _, e := range entries {
		if e.Position >= t.end || t.ledger.Rereads(e.Partition.Value(), e.Offset, int(e.Resets)) {
			continue
		}
		waits := e.Position >= t.next.Offset
		if waits {
			summary.Waiting++
		}
		switch r := summary.Replay; {
		case r == nil || e.Position < r.From || e.Position >= r.To:
		case waits:
			r.Remaining++
		case e.FailedAgain:
			r.FailedAgain++
		default:
			r.Loaded++
		}
	}
	return summary
}

// countableReplay returns the latest replay, unless the topic no longer shows what it did: its dead letters have been
// deleted, or a change of the connector's offsets may have made other ones obsolete.
func (t deadLetterTopic) countableReplay() *coordinator.Replay {
	replay := t.ledger.Replay
	if replay == nil || replay.Start == nil || replay.Topic != t.partition.Topic {
		return nil
	}
	start := replay.Start
	if start.TopicID != t.start.TopicID || start.Offset < t.start.Offset || start.Resets != t.ledger.Resets {
		return nil
	}
	return replay
}
