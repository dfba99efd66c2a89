package task

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/topic"
	"millrace/worker/scan"
)

// This file handles records of a pending batch that Kafka no longer has.

// checkTopicIDs makes sure that no topic was deleted and created again while its ranges were fetched. Fetches name
// a topic, and the reader checks its id only every few milliseconds.
func checkTopicIDs(ctx context.Context, source Source, ranges coordinator.Ranges) error {
	var names []string
	for _, r := range ranges {
		if r.TopicID != "" {
			names = append(names, r.Partition.Topic)
		}
	}
	if len(names) == 0 {
		return nil
	}
	topics, err := source.Topics(ctx, slices.Compact(names))
	if err != nil {
		return err
	}
	ids := map[string]string{}
	for _, current := range topics {
		ids[current.Name] = current.ID
	}
	for _, r := range ranges {
		if id := ids[r.Partition.Topic]; id != "" && r.TopicID != "" && id != r.TopicID {
			// The reader reports the gap when the range is fetched again.
			return retryNow{fmt.Errorf("topic %s was deleted and created again while it was read", r.Partition.Topic)}
		}
	}
	return nil
}

// survivingRanges returns the parts of the batch's ranges that Kafka still has as they were read.
//
// What a truncation or a new topic has removed is left out without asking. The batch commits the end of its range,
// which the log no longer has, so that partition then stops at the gap and the others go on.
func (r *resendAttempt) survivingRanges(ctx context.Context, source scan.Source) (coordinator.Ranges, error) {
	ends := map[topic.Partition]topic.Position{}
	for _, offsets := range r.batch.Ranges {
		ends[offsets.Partition] = offsets.End()
	}
	gaps, err := scan.Gaps(ctx, source, ends)
	if err != nil {
		return nil, err
	}
	var left coordinator.Ranges
	for _, offsets := range r.batch.Ranges {
		if gap := gaps[offsets.Partition]; gap != nil {
			if offsets.TopicID != "" && gap.Resume.TopicID != offsets.TopicID {
				continue
			}
			offsets.To = min(offsets.To, gap.Resume.Offset)
		}
		if offsets.From < offsets.To {
			left = append(left, offsets)
		}
	}
	return r.withoutDeleted(ctx, left)
}

// deletedError says that retention has deleted records of a batch that may have landed.
type deletedError struct {
	batch string
	// deleted has the deleted part of each affected range.
	deleted coordinator.Ranges
}

func (e *deletedError) Error() string {
	first := e.deleted[0]
	return fmt.Sprintf("batch %s may have landed, and cannot be sent again whole: "+
		"offsets %d-%d of %s were deleted, by retention or by hand. "+
		"To accept that they may be missing and load the rest once, skip on that partition or set offsets.gap=continue",
		e.batch, first.From, first.To-1, first.Partition)
}

// withoutDeleted leaves out what retention has deleted from the start of ranges. That needs the operator's consent,
// since no gap shows once the batch is committed.
func (r *resendAttempt) withoutDeleted(ctx context.Context, ranges coordinator.Ranges) (coordinator.Ranges, error) {
	if len(ranges) == 0 {
		return nil, nil
	}
	t, b := r.task, r.batch
	var partitions []topic.Partition
	for _, offsets := range ranges {
		partitions = append(partitions, offsets.Partition)
	}
	logStarts, err := t.Source.Offsets(ctx, partitions, kafka.Earliest)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var left, unaccepted coordinator.Ranges
	for _, offsets := range ranges {
		id := offsets.Partition
		deleted := offsets
		deleted.To = min(logStarts[id], offsets.To)
		if deleted.From < deleted.To {
			accepted := t.Config.SkipGaps || t.isReplay(id) || slices.Contains(b.mayOmitDeleted, id)
			if !accepted {
				unaccepted = append(unaccepted, deleted)
				continue
			}
			r.countSkipped(deleted)
			offsets.From = deleted.To
		}
		if offsets.From < offsets.To {
			left = append(left, offsets)
		}
	}
	if len(unaccepted) > 0 {
		return nil, fault.Setupf("%w", &deletedError{batch: b.ID, deleted: unaccepted})
	}
	return left, nil
}

// countSkipped counts each deleted offset once, however many attempts go without it.
func (r *resendAttempt) countSkipped(deleted topic.Range) {
	b := r.batch
	from := max(deleted.From, b.skippedUntil[deleted.Partition])
	if from >= deleted.To {
		return
	}
	if b.skippedUntil == nil {
		b.skippedUntil = map[topic.Partition]int64{}
	}
	b.skippedUntil[deleted.Partition] = deleted.To
	message := fmt.Sprintf("batch %s goes on without the deleted offsets %d-%d of %s, on an operator's command",
		b.ID, from, deleted.To-1, deleted.Partition)
	r.task.Metrics.Skipped(deleted.To-from, message)
}

// acceptDeleted lets the batch go on without the records that retention has deleted from one partition. It returns
// false if that is not what the batch waits for. The caller holds the lock.
func (b *batch) acceptDeleted(id topic.Partition) bool {
	waitsFor, ok := errors.AsType[*deletedError](b.err)
	if !ok {
		return false
	}
	if _, affected := waitsFor.deleted.Find(id); !affected {
		return false
	}
	b.mayOmitDeleted = append(b.mayOmitDeleted, id)
	b.wake.send()
	return true
}
