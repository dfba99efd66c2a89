package task

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/worker/scan"
)

// resend makes another attempt at a batch that cannot be withdrawn: the same ranges, bad offsets,
// frozen keys and tokens, for each block whose witness holds. It returns nil once all have landed.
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
		send, err := t.review(ctx, &a)
		if trouble = graver(trouble, err); send {
			attempts = append(attempts, a)
		}
	}
	if len(attempts) == 0 && (trouble != nil && !b.Partial || t.lettersOut(b)) {
		return trouble
	}
	// Buffers grow by doubling.
	memory := 2*b.Bytes + scan.Memory
	if err := t.account.ReserveWhole(ctx, memory); err != nil {
		return err
	}
	defer t.account.Add(-memory)
	c, err := t.rebuild(ctx, b, config, sink)
	if err != nil {
		return err
	}
	return graver(t.resendBlocks(ctx, b, attempts, c), trouble)
}

// review decides whether a block may be sent, and takes the look for that.
func (t *Task) review(ctx context.Context, a *attempt) (send bool, err error) {
	k := a.block
	if a.look, err = a.sink.FreshLook(ctx, column.TableName(k.Table)); err != nil {
		return false, err
	}
	var reason error
	if k.touched && !k.trusted {
		reason = k.witness.Holds(a.look.Witness)
	}
	if reason != nil {
		if finished, _ := a.sink.Finished(ctx, k.Token, k.witness.Witness); finished {
			t.mu.Lock()
			defer t.mu.Unlock()
			a.batch.landed(k)
			return false, nil
		}
	} else if k.unanswered {
		if err := t.caution(ctx, k, a.look.Witness); err != nil {
			return false, err
		}
		k.unanswered = false
	}
	t.mu.Lock()
	if k.table, k.doubt = a.look.Table, nil; reason != nil {
		defer t.mu.Unlock()
		return false, t.doubt(a.batch, k, reason)
	}
	next := k.witness.Witness
	if !k.touched || k.trusted {
		next, k.trusted = a.look.Witness, false
	}
	// After attempts under two definitions, a refusal by either says nothing of the other.
	if k.touched && !k.witness.SameDefinition(a.look.Witness) {
		next.Definition = ""
	}
	err = k.setWitness(next)
	t.mu.Unlock()
	if err == nil && !k.touched {
		err = t.heedCautions(k)
	}
	return err == nil, err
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
		b.ID, column.TableName(k.Table), reason, t.Config.Name)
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
		case len(refusals[a.block]) > 0:
			t.mu.Lock()
			err = t.refuse(a, refusals[a.block])
			t.mu.Unlock()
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
