package task

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/internal/topic"
)

func (t *Task) prepareLetters(ctx context.Context) error {
	retention, err := t.Source.PrepareDeadLetters(ctx, t.Config.DeadLetterTopic)
	if warning := retention.Warning(); warning != "" {
		t.note(errors.New(warning))
	}
	t.lettersReady.Store(err == nil)
	return err
}

// sendLetters sends a cargo's dead letters once the stored batch is past withdrawing. It can then
// only commit with those records as bad, so none is both loaded and replayed, whatever the user
// does to the offsets afterwards.
func (t *Task) sendLetters(ctx context.Context, b *batch, c cargo) error {
	if !slices.ContainsFunc(c, (*piece).hasLetters) || !b.Partial && len(b.blocks) > 0 {
		return nil
	}
	t.mu.Lock()
	b.Partial = true
	if err := t.unlockAndSave(ctx); err != nil {
		return err
	}
	if !t.lettersReady.Load() {
		if err := t.prepareLetters(ctx); err != nil {
			return err
		}
	}
	err := t.post(ctx, c)
	if err == nil || fault.KindOf(err) == fault.Transient || len(b.Ranges) == 1 {
		return err
	}
	// A letter that the topic will not take holds up only its own partition.
	err = nil
	for _, r := range b.Ranges {
		own := slices.DeleteFunc(slices.Clone(c), func(p *piece) bool { return p.partition != r.Partition })
		err = graver(err, t.post(ctx, own))
	}
	return err
}

func (t *Task) post(ctx context.Context, c cargo) error {
	var letters []kafka.FailedRecord
	for _, p := range c {
		for _, l := range p.letters {
			letters = append(letters, l.FailedRecord)
		}
	}
	if len(letters) == 0 {
		return nil
	}
	if err := t.Source.SendDeadLetters(ctx, t.Config.DeadLetterTopic, letters); err != nil {
		t.lettersReady.Store(false)
		return err
	}
	t.Metrics.DeadLettered(len(letters))
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range c {
		for _, l := range p.letters {
			t.byID[p.partition].rulings[l.offset] = ruling{sent: true}
		}
	}
	return nil
}

func (t *Task) lettersOut(b *batch) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !slices.ContainsFunc(b.Ranges, func(r topic.Range) bool { return t.byID[r.Partition].unsent(r.To) < r.To })
}

// dropLetters gives up on the dead letters that are all that a batch waits for: retention may have
// taken their records.
func (t *Task) dropLetters(b *batch) {
	dropped := int64(0)
	for _, r := range b.Ranges {
		p := t.byID[r.Partition]
		for _, offset := range p.at.Bad {
			if offset < r.To && !p.rulings[offset].sent {
				p.rulings[offset], dropped = ruling{sent: true}, dropped+1
			}
		}
	}
	t.Metrics.skipped(dropped, fmt.Sprintf("batch %s goes on without %d dead letters, as ordered", b.ID, dropped))
}
