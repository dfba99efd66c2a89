package task

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/connectors/kafka"
	"millrace/internal/topic"
	"millrace/worker/metrics"
)

// Action is an operator's decision on a block that may have landed.
type Action string

// The three choices.
const (
	// Resend sends the block with its token, without checking that the tables remember it.
	Resend Action = "resend"
	// ResendAsNew sends it with a new token. That is right if it did not land.
	ResendAsNew Action = "resend-as-new"
	// AssumeLanded commits it without sending it. That is right if it did land.
	AssumeLanded Action = "assume-landed"
)

// Actions lists the choices.
func Actions() []Action { return []Action{Resend, ResendAsNew, AssumeLanded} }

var (
	// ErrNotHere means that the task does not hold the batch or partition that a command names.
	ErrNotHere = errors.New("not found")
	// ErrNotStuck means that the batch or partition does not need the command.
	ErrNotStuck = errors.New("nothing to decide")
)

// Resolve applies an action to a failed batch: to its blocks in doubt, or else to those that may have landed. table
// narrows that down, unless it is empty; a block's token works there too. If the batch has no block left,
// AssumeLanded gives up its dead letters.
func (t *Task) Resolve(ctx context.Context, id string, action Action, table string) error {
	var resolved *batch
	err := t.applyWhenReady(ctx, func() (bool, error) {
		i := slices.IndexFunc(t.batches, func(b *batch) bool { return b.ID == id })
		if i < 0 {
			return false, fmt.Errorf("%w: batch %s is not pending", ErrNotHere, id)
		}
		b := t.batches[i]
		if b.err == nil {
			return false, fmt.Errorf("%w: batch %s has not failed", ErrNotStuck, id)
		}
		chosen := b.blocksToResolve(table)
		givesUpDeadLetters := len(b.blocks) == 0 && action == AssumeLanded
		if len(chosen) == 0 && !givesUpDeadLetters {
			return false, fmt.Errorf("%w: batch %s has no pending block for table %q", ErrNotHere, id, table)
		}
		if b.isAttempting() {
			return false, nil
		}
		if givesUpDeadLetters {
			t.deadLetters.giveUp(b)
		}
		for _, k := range chosen {
			message := fmt.Sprintf("batch %s, table %s: %s, on an operator's command", b.ID, k.Table, action)
			t.Metrics.LogEvent(metrics.EventCommand, message)
			b.apply(action, k)
		}
		b.resolved()
		resolved = b
		return true, nil
	})
	// The batch is woken only now that the decision is stored.
	if resolved != nil {
		resolved.wake.send()
	}
	return err
}

// blocksToResolve chooses among the blocks that a name matches. An untouched block is chosen only if it is named,
// and no other is.
func (b *batch) blocksToResolve(name string) []*block {
	var named, doubted, touched []*block
	for _, k := range b.blocks {
		if name != "" && name != k.Token && name != k.Table.Name && name != k.Table.String() {
			continue
		}
		named = append(named, k)
		if k.isInDoubt() {
			doubted = append(doubted, k)
		}
		if k.mayHaveLanded() {
			touched = append(touched, k)
		}
	}
	switch {
	case len(doubted) > 0:
		return doubted
	case len(touched) > 0:
		return touched
	case name != "":
		return named
	}
	return nil
}

func (b *batch) apply(action Action, k *block) {
	switch action {
	case Resend:
		k.forceResend()
	case ResendAsNew:
		b.renew(k)
	case AssumeLanded:
		b.landed(k)
	}
}

// Skip gets a partition past what blocks it: a bad record becomes a dead letter, and a gap is accepted.
func (t *Task) Skip(ctx context.Context, id topic.Partition) error {
	return t.applyWhenReady(ctx, func() (bool, error) {
		p := t.byID[id]
		if p == nil || p.parking {
			return false, fmt.Errorf("%w: no task holds %s", ErrNotHere, id)
		}
		if record := p.blocker; record != nil && record.skippable() {
			if p.batch != nil && p.batch.isAttempting() {
				return false, nil
			}
			if !p.batch.markBad(p, record.offset, record.table, record.cause) {
				return false, fmt.Errorf("%w: it is not yet known which tables have offset %d of %s; "+
					"fix what the status names, and try again", ErrNotStuck, record.offset, id)
			}
			message := fmt.Sprintf("%s offset %d becomes a dead letter on an operator's command", id, record.offset)
			t.Metrics.LogEvent(metrics.EventCommand, message)
			t.queues.rewind(p)
			return true, nil
		}
		if p.batch != nil && p.batch.acceptDeleted(id) {
			return true, nil
		}
		// These errors hide a gap in the status, and an operator can accept only a gap that the status shows.
		if p.blocker != nil || p.sendErr != nil || (p.batch != nil && p.batch.err != nil) {
			return false, fmt.Errorf("%w: no record is at fault for what stops %s, or a part of it may have landed; "+
				"fix what the status names", ErrNotStuck, id)
		}
		if gap, ok := errors.AsType[*kafka.GapError](p.readErr); ok {
			return t.skipGap(p, gap.Resume), nil
		}
		if unreadable, ok := errors.AsType[*kafka.UnreadableError](p.readErr); ok {
			return t.skipGap(p, unreadable.Resume), nil
		}
		return false, fmt.Errorf("%w: neither a bad record nor a gap blocks %s", ErrNotStuck, id)
	})
}
