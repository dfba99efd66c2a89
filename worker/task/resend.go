package task

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/mapping"
)

// resend makes another attempt at a batch that cannot be withdrawn: the same ranges, bad offsets,
// frozen keys and tokens, for each block whose witness holds or whose table can show its rows. It returns nil once all have landed.
func (t *Task) resend(ctx context.Context, b *batch) error {
	t.mu.Lock()
	frozen, withdrawable := t.stored.Configs[b.Generation], len(b.blocks) > 0 && b.untouched()
	t.mu.Unlock()
	if withdrawable {
		return again{errors.New("every block is to be sent as new")}
	}
	config, sink := t.Config, t.sink
	if b.Generation != t.generation {
		var err error
		if config, err = t.Config.Thaw(frozen); err != nil {
			return fmt.Errorf("batch %s was cut under an earlier config: %w", b.ID, err)
		}
		sink = t.OpenSink(config)
		defer sink.Close()
	}

	var attempts []attempt
	var trouble error
	for _, k := range b.blocks {
		a := attempt{sink: sink, batch: b, block: k}
		send, err := t.review(ctx, &a, config.Mapper)
		if trouble = graver(trouble, err); send {
			attempts = append(attempts, a)
		}
	}
	if len(attempts) == 0 && (trouble != nil && !b.Partial || t.lettersOut(b)) {
		return trouble
	}
	c, memory, err := t.rebuildWithin(ctx, b, config, sink)
	if err != nil {
		return t.settleWithoutRows(ctx, b, attempts, err)
	}
	defer memory.Release()
	return graver(t.resendBlocks(ctx, b, attempts, c), trouble)
}

// settleWithoutRows asks the query log about the blocks that were to be searched for, when their
// records cannot be read again. It returns nil if that leaves nothing of the batch, and else cause.
func (t *Task) settleWithoutRows(ctx context.Context, b *batch, attempts []attempt, cause error) error {
	for _, a := range attempts {
		if a.unsafe != nil {
			t.landedByLog(ctx, a)
		}
	}
	if len(b.blocks) == 0 && t.lettersOut(b) {
		return nil
	}
	return cause
}

// review decides whether a block may be sent or searched for, and takes the look for that.
func (t *Task) review(ctx context.Context, a *attempt, mapper *mapping.Mapper) (send bool, err error) {
	k := a.block
	if a.look, err = a.sink.InspectForResend(ctx, k.Table, k.witness.DedupState); err != nil {
		return false, err
	}
	origin := t.originOf(mapper, a.look.Table, a.batch.rangesOf(k))
	t.mu.Lock()
	k.origin = origin
	t.mu.Unlock()
	if k.touched && !k.trusted {
		if a.unsafe, err = t.whyUnsafe(ctx, a.sink, k, a.look); err != nil {
			return false, err
		}
	}
	if a.search = t.wantsSearch(*a); a.unsafe != nil && !a.search {
		return false, t.settleByLog(ctx, *a, a.unsafe)
	}
	if a.unsafe == nil {
		if err := t.caution(ctx, k, k.witness.DedupState, a.look.Dedup); err != nil {
			return false, err
		}
	}
	t.mu.Lock()
	// Whether earlier rules put it in doubt shows only once its rows are rebuilt.
	if a.unsafe == nil && !a.isFromEarlierRules() {
		k.doubt = nil
	}
	next := k.witness.DedupState
	if k.touched && k.trusted {
		k.witness.FirstAttempt = k.witness.sinceFirstAttempt().Time
	}
	if !k.touched || k.trusted {
		next, k.trusted, k.witness.Renewed = a.look.Dedup, false, false
		k.witness.Rules = currentRules
	}
	// After attempts under two definitions, a refusal by either says nothing of the other.
	if k.touched && !k.witness.SameDefinition(a.look.Dedup) {
		next.Definition = ""
	}
	err = k.setWitness(next)
	t.mu.Unlock()
	if err == nil && !k.touched {
		err = t.heedCautions(k)
	}
	return err == nil, err
}

// whyUnsafe returns the reason, if there is one, why a block's token may not keep a resend from repeating rows.
func (t *Task) whyUnsafe(ctx context.Context, sink Sink, k *block, look clickhouse.TableState) (reason, err error) {
	reason = k.witness.CheckResendSafe(look.Dedup)
	if k.witness.Renewed {
		reason = errRenewed
	}
	// Even with a reason, a search must know whether rows have been moved.
	if t.Config.ClickHouse.AtLeastOnce || reason != nil && k.origin == nil {
		return reason, nil
	}
	switch err = sink.CheckHistory(ctx, look, k.witness.DedupState); {
	case errors.Is(err, clickhouse.ErrTokensLost):
		return err, nil
	case err != nil:
		return nil, err
	}
	return reason, nil
}

// settleByLog takes a block for landed if the query log says so, and else holds it in doubt for a reason.
func (t *Task) settleByLog(ctx context.Context, a attempt, reason error) error {
	if t.landedByLog(ctx, a) {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.doubt(a.batch, a.block, reason)
}

func (t *Task) landedByLog(ctx context.Context, a attempt) bool {
	finished, _ := a.sink.InsertFinished(ctx, a.block.Token, a.block.witness.DedupState)
	if finished {
		t.mu.Lock()
		defer t.mu.Unlock()
		a.batch.landed(a.block)
	}
	return finished
}

// doubt holds a block that may have landed and cannot be resent safely.
func (t *Task) doubt(b *batch, k *block, reason error) error {
	if t.Config.ClickHouse.AtLeastOnce {
		b.renew(k)
		return again{reason}
	}
	k.doubt = reason
	return fault.Setupf("batch %s is in doubt: its block may have landed in %s, and %w. "+
		"GET /connectors/%s/batches gives SQL that helps to decide, and the choices",
		b.ID, k.Table, reason, t.Config.Name)
}

func (t *Task) resendBlocks(ctx context.Context, b *batch, attempts []attempt, c cargo) error {
	tables := c.tables()
	refusals := map[*block][]refusal{}
	for _, a := range attempts {
		if slices.ContainsFunc(tables, func(table *column.Table) bool { return table.Name == a.look.Table.Name && table != a.look.Table }) {
			return errStale
		}
		refusals[a.block] = c.newlyBad(a)
	}
	// The other records that are bad only now belong to blocks that are not being sent.
	for _, p := range c {
		p.letters = slices.DeleteFunc(p.letters, letter.unruled)
	}
	if err := t.save(ctx); err != nil {
		return err
	}
	var trouble error
	for _, a := range attempts {
		var err error
		switch {
		case b.follows(a.block):
		case a.isFromEarlierRules() && len(refusals[a.block]) > 0:
			first := refusals[a.block][0]
			err = t.settleByLog(ctx, a, fault.Errorf("offset %d of topic %s, which an earlier release of Millrace may have taken, is bad now: %v",
				first.offset, first.partition.Topic, first.cause))
		case a.isFromEarlierRules() && b.tally.ChangedRule && a.look.SplitsRows:
			err = t.resendWithOtherValues(ctx, a, c)
		case len(refusals[a.block]) > 0:
			t.mu.Lock()
			err = t.refuse(a, refusals[a.block])
			t.mu.Unlock()
		case a.search:
			err = t.searchAndSend(ctx, a, c)
		default:
			err = t.insert(ctx, a, c)
		}
		trouble = graver(trouble, err)
	}
	return graver(trouble, t.sendLetters(ctx, b, c))
}

// graver returns the error to show: the first, unless that needs no attention.
func graver(first, second error) error {
	if first == nil || second != nil && isAgain(first) {
		return second
	}
	return first
}

func (l letter) unruled() bool { return !l.ruled }

// newlyBad returns the records of a block that decoded well when the batch was cut, and now do not.
// One that is bad for another table gives no rows for this one either.
func (c cargo) newlyBad(a attempt) (refusals []refusal) {
	linked := a.block.witness.Linked
	for _, p := range c {
		for _, l := range p.letters {
			bad, _ := errors.AsType[*fault.Error](l.Err)
			if !l.ruled && a.batch.covers(a.block, p.partition, l.offset) && (linked || bad.Table == "" || bad.Table == a.look.Table.Name.String()) {
				refusals = append(refusals, refusal{p.partition, l.offset, l.Err, linked})
			}
		}
	}
	return refusals
}
