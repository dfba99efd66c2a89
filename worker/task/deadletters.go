package task

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"millrace/connectors/fault"
	"millrace/connectors/kafka/deadletter"
	"millrace/worker/decode"
)

// deadLetterProducer writes the dead letters of a task's batches to Kafka.
type deadLetterProducer struct {
	task *Task
	// topicReady is set from a successful check of the dead-letter topic until the next error.
	topicReady atomic.Bool
}

// prepareTopic checks that the dead-letter topic can be used.
func (d *deadLetterProducer) prepareTopic(ctx context.Context) error {
	t := d.task
	retention, err := t.Source.PrepareDeadLetters(ctx, t.Config.DeadLetterTopic)
	if warning := retention.Warning(); warning != "" {
		t.logProblem(errors.New(warning))
	}
	d.topicReady.Store(err == nil)
	return err
}

// produceForBatch produces a batch's dead letters, once one of its blocks has landed or none is left.
//
// First it stores that the batch cannot be withdrawn. The batch can then only commit with those records as bad, so
// none is both loaded and replayed, whatever the user does to the offsets afterwards.
func (d *deadLetterProducer) produceForBatch(ctx context.Context, b *batch, segments decode.Segments) error {
	nothingLanded := !b.Partial && len(b.blocks) > 0
	if !segments.HasDeadLetters() || nothingLanded {
		return nil
	}
	t := d.task
	t.mu.Lock()
	b.addLoadedTables(segments)
	b.forbidWithdrawal()
	if err := t.journal.unlockAndSave(ctx); err != nil {
		return err
	}
	if !d.topicReady.Load() {
		if err := d.prepareTopic(ctx); err != nil {
			return err
		}
	}
	err := d.produce(ctx, segments)
	if err == nil || fault.KindOf(err) == fault.Transient || len(b.Ranges) == 1 {
		return err
	}
	// Try each partition alone, so that a dead letter which the topic rejects holds up only its own.
	err = nil
	for _, r := range b.Ranges {
		own := segments.Filter(func(s *decode.Segment) bool { return s.Partition == r.Partition })
		err = worseError(err, d.produce(ctx, own))
	}
	return err
}

func (d *deadLetterProducer) produce(ctx context.Context, segments decode.Segments) error {
	var records []deadletter.FailedRecord
	for _, s := range segments {
		for _, dead := range s.DeadLetters {
			records = append(records, dead.FailedRecord)
		}
	}
	if len(records) == 0 {
		return nil
	}
	t := d.task
	if err := t.Source.SendDeadLetters(ctx, t.Config.DeadLetterTopic, records); err != nil {
		d.topicReady.Store(false)
		return err
	}
	t.Metrics.DeadLettered(len(records))
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range segments {
		for _, dead := range s.DeadLetters {
			t.byID[s.Partition].badRecords[dead.Offset] = decode.BadRecord{Produced: true}
		}
	}
	return nil
}

// allProduced reports whether a batch has no dead letter left to produce.
func (d *deadLetterProducer) allProduced(b *batch) bool {
	t := d.task
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range b.Ranges {
		if t.byID[r.Partition].firstUnproduced(r.To) < r.To {
			return false
		}
	}
	return true
}

// giveUp lets a batch commit without its remaining dead letters, as when retention has deleted their records. The
// caller holds the lock.
func (d *deadLetterProducer) giveUp(b *batch) {
	t := d.task
	var dropped int64
	for _, r := range b.Ranges {
		p := t.byID[r.Partition]
		for _, offset := range p.checkpoint.Bad {
			if offset < r.To && !p.badRecords[offset].Produced {
				p.badRecords[offset] = decode.BadRecord{Produced: true}
				dropped++
			}
		}
	}
	message := fmt.Sprintf("batch %s goes on without %d dead letters, on an operator's command", b.ID, dropped)
	t.Metrics.Skipped(dropped, message)
}
