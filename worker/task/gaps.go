package task

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/topic"
)

// jump goes on after what the reader cannot read, once all before that is committed.
func (t *Task) jump(p *partition, to topic.Position) bool {
	if p.batch != nil || len(p.queue) > 0 || p.at.Offset != p.readErrAt {
		return false
	}
	t.Metrics.skipped(max(to.Offset-p.at.Offset, 0),
		fmt.Sprintf("%s goes on at offset %d, as ordered: %s", p.id, to.Offset, t.Config.Redact(p.readErr.Error())))
	// Rulings on records that are still to come stand.
	if to.Offset < p.at.Offset || to.TopicID != p.at.TopicID {
		p.at.Bad = nil
		clear(p.rulings)
		clear(p.epochStarts)
	}
	p.advance(topic.Range{TopicID: to.TopicID, To: to.Offset, Epoch: to.Epoch}, to.Offset)
	p.readErr, p.blocked = nil, nil
	t.rewind(p)
	t.touch()
	return true
}

// forgetReplaced drops what was found out about records that a truncation took before they were
// committed. A chunk of an epoch that was never read holds other records, whatever its offsets.
func (t *Task) forgetReplaced(p *partition, chunk kafka.Chunk) {
	epoch, committed := chunk.Next.Epoch, topic.Position{Epoch: p.at.Epoch}.LatestEpoch()
	if epoch <= committed {
		return
	}
	maps.DeleteFunc(p.epochStarts, func(e int32, _ int64) bool { return e <= committed })
	// Chunks overtake each other, so later offsets may have been read already.
	end := int64(math.MaxInt64)
	for e, start := range p.epochStarts {
		if e >= epoch {
			end = min(end, start)
		}
	}
	if chunk.From >= end {
		return
	}
	p.epochStarts[epoch] = chunk.From
	replaced := func(offset int64) bool { return chunk.From <= offset && offset < end }
	if p.blocked != nil && replaced(p.blocked.offset) {
		p.blocked = nil
	}
	if slices.ContainsFunc(p.at.Bad, replaced) {
		p.at.Bad = slices.DeleteFunc(slices.Clone(p.at.Bad), replaced)
		maps.DeleteFunc(p.rulings, func(offset int64, _ ruling) bool { return replaced(offset) })
		t.touch()
	}
}

// checkTopics makes sure that no topic was created again while its ranges were fetched. Kafka is
// fetched from by name, and the reader checks the topic's id only every few milliseconds.
func (t *Task) checkTopics(ctx context.Context, ranges coordinator.Ranges) error {
	var names []string
	for _, r := range ranges {
		if r.TopicID != "" {
			names = append(names, r.Partition.Topic)
		}
	}
	if len(names) == 0 {
		return nil
	}
	topics, err := t.Source.Topics(ctx, slices.Compact(names))
	if err != nil {
		return err
	}
	ids := map[string]string{}
	for _, topic := range topics {
		ids[topic.Name] = topic.ID
	}
	for _, r := range ranges {
		if id := ids[r.Partition.Topic]; id != "" && r.TopicID != "" && id != r.TopicID {
			// The reader reports the gap when the range is fetched again.
			return again{fmt.Errorf("topic %s was deleted and created again while it was read", r.Partition.Topic)}
		}
	}
	return nil
}

// startTopicCheck runs checkTopics beside the steps that precede a batch's inserts.
func (t *Task) startTopicCheck(ctx context.Context, ranges coordinator.Ranges) <-chan error {
	checked := make(chan error, 1)
	t.goroutines.Go(func() { checked <- t.checkTopics(ctx, ranges) })
	return checked
}

// acceptDeleted lets a partition's pending batch go on without the records that retention took from
// it. It returns false if that is not what the batch waits for.
func (t *Task) acceptDeleted(p *partition) bool {
	if p.batch == nil {
		return false
	}
	deleted, waits := errors.AsType[*deletedError](p.batch.err)
	if !waits || !slices.Contains(deleted.partitions, p.id) {
		return false
	}
	p.batch.skipsDeleted = append(p.batch.skipsDeleted, p.id)
	p.batch.wake.send()
	return true
}
