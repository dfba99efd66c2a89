package task

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/connectors/kafka"
	"millrace/internal/topic"
)

// Action is an operator's decision on a block that may have landed.
type Action string

// The three choices.
const (
	// Resend sends the block with its token, whatever the witness says.
	Resend Action = "resend"
	// ResendAsNew sends it with a new token: right if it did not land.
	ResendAsNew Action = "resend-as-new"
	// AssumeLanded drops it: right if it did.
	AssumeLanded Action = "assume-landed"
)

// Actions lists the choices.
func Actions() []Action { return []Action{Resend, ResendAsNew, AssumeLanded} }

var (
	// ErrNotHere means that the task does not hold what an order names.
	ErrNotHere = errors.New("not found")
	// ErrNotStuck means that what an order names needs no such order.
	ErrNotStuck = errors.New("nothing to decide")
)

// Resolve decides on a held batch: on its blocks in doubt, or else on those that may have landed.
// A table, or a block's token, narrows that down. With no block left, AssumeLanded is about its dead letters.
func (t *Task) Resolve(ctx context.Context, id string, action Action, table string) error {
	var decided signal
	// The batch goes on once the order is stored.
	defer func() { decided.send() }()
	return t.whenReady(ctx, func() (bool, error) {
		i := slices.IndexFunc(t.batches, func(b *batch) bool { return b.ID == id })
		if i < 0 {
			return false, fmt.Errorf("%w: batch %s is not pending", ErrNotHere, id)
		}
		b := t.batches[i]
		if b.err == nil {
			return false, fmt.Errorf("%w: batch %s has not failed", ErrNotStuck, id)
		}
		chosen := b.choose(table)
		onlyLetters := len(b.blocks) == 0 && action == AssumeLanded
		if len(chosen) == 0 && !onlyLetters {
			return false, fmt.Errorf("%w: batch %s has no pending block for table %q", ErrNotHere, id, table)
		}
		if b.busy {
			return false, nil
		}
		if onlyLetters {
			t.dropLetters(b)
		}
		for _, k := range chosen {
			t.apply(b, k, action)
		}
		b.err, decided = nil, b.wake
		return true, nil
	})
}

func (b *batch) choose(table string) []*block {
	named := slices.DeleteFunc(slices.Clone(b.blocks), func(k *block) bool {
		return !slices.Contains([]string{"", k.Token, k.Table.Name, k.Table.String()}, table)
	})
	for _, spared := range []func(*block) bool{
		func(k *block) bool { return k.doubt == nil },
		func(k *block) bool { return !k.touched },
	} {
		if chosen := slices.DeleteFunc(slices.Clone(named), spared); len(chosen) > 0 {
			return chosen
		}
	}
	if table == "" {
		return nil
	}
	return named
}

func (t *Task) apply(b *batch, k *block, action Action) {
	t.Metrics.LogEvent(EventOrder, fmt.Sprintf("batch %s, table %s: %s, as ordered", b.ID, k.Table, action))
	switch action {
	case Resend:
		k.trusted, k.doubt = true, nil
	case ResendAsNew:
		b.renew(k)
	case AssumeLanded:
		b.landed(k)
	}
}

// Skip gets a partition past what blocks it: a bad record becomes a dead letter, and a gap is accepted.
func (t *Task) Skip(ctx context.Context, id topic.Partition) error {
	return t.whenReady(ctx, func() (bool, error) {
		p := t.byID[id]
		if p == nil || p.parking {
			return false, fmt.Errorf("%w: no task holds %s", ErrNotHere, id)
		}
		if stop := p.blocked; stop != nil && stop.skippable() {
			if p.batch != nil && p.batch.busy {
				return false, nil
			}
			t.Metrics.LogEvent(EventOrder, fmt.Sprintf("%s offset %d becomes a dead letter, as ordered", id, stop.offset))
			p.rule(stop.offset, stop.cause)
			t.rewind(p)
			return true, nil
		}
		if t.acceptDeleted(p) {
			return true, nil
		}
		// These errors hide a gap in the status, and an operator accepts only a gap that it shows.
		if p.blocked != nil || p.sendErr != nil || p.batch != nil && p.batch.err != nil {
			return false, fmt.Errorf("%w: no record is at fault for what stops %s, or a part of it may have landed; mend what the status names",
				ErrNotStuck, id)
		}
		if gap, ok := errors.AsType[*kafka.GapError](p.readErr); ok {
			return t.jump(p, gap.Resume), nil
		}
		if unreadable, ok := errors.AsType[*kafka.UnreadableError](p.readErr); ok {
			return t.jump(p, unreadable.Resume), nil
		}
		return false, fmt.Errorf("%w: neither a bad record nor a gap blocks %s", ErrNotStuck, id)
	})
}
