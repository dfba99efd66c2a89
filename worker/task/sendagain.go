package task

import (
	"context"
	"errors"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/dryrun"
	"millrace/connectors/fault"
)

// sendAgain inserts a block that an earlier attempt has had. The insert is counted in the journal first, so that the
// query log can show when all inserts have ended.
func (a *blockAttempt) sendAgain(ctx context.Context) error {
	t, k := a.task, a.block
	if err := a.checkStillRejected(ctx); err != nil {
		return err
	}
	countFrom := k.dedup.DedupState
	if a.tokenProblem() != nil {
		// The token enters the deduplication window with this resend, so room is counted from now.
		countFrom = a.table.Dedup
	}
	if err := a.guardLateInsert(ctx, countFrom); err != nil {
		return err
	}
	rows := a.rows().Len()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		k.resending = false
	}()
	t.mu.Lock()
	k.resending = true
	if !k.mayHaveLanded() {
		// An insert that wrote nothing may still be in the log, and must not be taken for the end of a later one.
		a.batch.renew(k)
		k.dedup.Rows = rows
		k.dedup.Inserts = 1
	} else if k.dedup.Inserts > 0 {
		k.dedup.Inserts++
	}
	err := k.setDedupState(k.dedup.BeforeResend(a.table.Dedup))
	if err := errors.Join(err, t.journal.unlockAndSave(ctx)); err != nil {
		return err
	}
	return a.insert(ctx)
}

// checkStillRejected makes a dry run of an untouched block for one table. While that table rejects a row, the journal
// then keeps the block as untouched, and a worker that takes over need not wait for an insert that might land late.
func (a *blockAttempt) checkStillRejected(ctx context.Context) error {
	rows := a.rows()
	if a.block.dedup.Only == nil || a.block.mayHaveLanded() || rows.Len() == 0 {
		return nil
	}
	body, err := a.encode(rows)
	if err != nil {
		return err
	}
	if err := dryrun.FirstError(a.sink.DryRun(ctx, a.table, body)); fault.OfRecord(err) {
		return a.handleRejection(ctx, rows, body, err)
	}
	return nil
}

// guardLateInsert stores a late-insert guard if an earlier insert of the block got no reply. Room in the window is
// counted from countFrom, which must be no newer than the block's token.
func (a *blockAttempt) guardLateInsert(ctx context.Context, countFrom clickhouse.DedupState) error {
	if a.block.write != noReply {
		return nil
	}
	t := a.task
	if err := t.guards.add(ctx, a.block.Table, countFrom, a.table.Dedup); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	a.block.guardStored()
	return nil
}
