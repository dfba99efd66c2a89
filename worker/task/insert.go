package task

import (
	"context"
	"errors"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/worker/decode"
)

// blockAttempt is one try at one block, in a batch's first attempt or in a resend.
type blockAttempt struct {
	task *Task
	// sink is the task's own, or one for the config under which the batch was cut.
	sink  Sink
	batch *batch
	block *block
	// segments holds the whole batch's segments. A resend has them only once the batch is rebuilt.
	segments decode.Segments
	// table is the block's table as this attempt has inspected it.
	table clickhouse.TableState
	// tried is set if the rows have passed a dry run on that table.
	tried bool

	resendChecks
}

// rows returns all the rows of the block.
func (a *blockAttempt) rows() decode.RowSet {
	return a.segments.RowsFor(a.block.Table, a.batch.rangesOf(a.block))
}

// insert sends the block, and acts on the outcome.
func (a *blockAttempt) insert(ctx context.Context) error {
	rows := a.rows()
	started := time.Now()
	// Compaction or bad records can leave a resend without rows. The block then counts as landed.
	outcome := clickhouse.Landed
	var body column.Body
	var err error
	if rows.Len() > 0 {
		if body, err = a.encode(rows); err != nil {
			return err
		}
		outcome, err = a.upload(ctx, body)
	}
	// A view or shard that rejects a row now does not show that an earlier attempt left the other tables untouched.
	rejectedBehind := errors.Is(err, clickhouse.ErrRejectedBehind) && fault.KindOf(err) == fault.BadRecord
	if rejectedBehind && a.block.mayHaveLanded() && a.table.Only == nil {
		outcome = clickhouse.Failed
	}
	if outcome == clickhouse.Untouched && mayBeViewsFault(err) {
		// After a takeover, a divided block's records can be skipped only once its table is known to lack them.
		if a.block.mayHaveLanded() && a.table.Only != nil {
			return a.handleRefusalAfterWrite(ctx, err)
		}
		return a.allowSkip(rows, err)
	}
	if outcome == clickhouse.Untouched {
		return a.handleRejection(ctx, rows, body, err)
	}
	err = a.noteOutcome(outcome, err, rows, body, time.Since(started))
	if outcome == clickhouse.Failed && fault.KindOf(err) == fault.BadRecord {
		return a.handleRefusalAfterWrite(ctx, fault.Errorf("a view or a shard rejects a row: %w", err))
	}
	return err
}

// noteOutcome changes the block's state after an insert that may have written.
func (a *blockAttempt) noteOutcome(
	outcome clickhouse.Outcome, err error, rows decode.RowSet, body column.Body, took time.Duration,
) error {
	t := a.task
	t.mu.Lock()
	defer t.mu.Unlock()
	switch outcome {
	case clickhouse.Landed:
		err = a.acknowledge(body, took)
	case clickhouse.Failed:
		a.block.gotError()
	case clickhouse.Unanswered:
		a.block.gotNoReply()
	}
	if a.block.dedup.Only != nil {
		return err
	}
	// A record that may be in the table can no longer be skipped.
	for _, id := range rows.Partitions() {
		if p := t.byID[id]; p.blocker != nil && a.batch.covers(a.block, id, p.blocker.offset) {
			p.blocker = nil
		}
	}
	return err
}

// acknowledge follows a successful insert. The caller holds the lock.
func (a *blockAttempt) acknowledge(body column.Body, took time.Duration) error {
	if a.tokenProblem() != nil && !a.forced && body.Rows > 0 {
		a.block.awaitVerification()
		return errAwaitingVerification
	}
	a.batch.landed(a.block)
	a.task.Metrics.Inserted(a.block.rowsToCount(body.Rows), body.Size(), took)
	return nil
}

// encode makes a body of the given rows. If that panics, the partition of the record at fault stops before it.
func (a *blockAttempt) encode(rows decode.RowSet) (column.Body, error) {
	body, err := rows.Encode(a.batch.Time)
	if err == nil {
		return body, nil
	}
	panicked := rows.LocatePanic(a.batch.Time, err)
	t := a.task
	t.mu.Lock()
	defer t.mu.Unlock()
	mayBeInAnotherTable := a.block.dedup.MultiTable && !a.batch.canWithdraw()
	if a.block.mayHaveLanded() || mayBeInAnotherTable {
		return body, panicked.InSentBatch()
	}
	t.blockAtPanic(t.byID[panicked.Partition], panicked)
	return body, blockedError{panicked}
}

// upload sends a body. The batch's commit to the consumer group is made meanwhile, and the fence waits for it.
func (a *blockAttempt) upload(ctx context.Context, body column.Body) (clickhouse.Outcome, error) {
	committer := a.task.committer
	commit := committer.requestForBatch(a.batch)
	// In two cases the commit must come first. A resend may be of a batch from a restored backup, which the original
	// cluster has loaded since under another token. And a throttled commit may take longer than an insert can be open.
	isResend := a.block.mayHaveLanded()
	if isResend || committer.isThrottled() {
		if err := committer.awaitWhileThrottled(ctx, commit); err != nil {
			if isResend && committer.loadedByCopy(a.batch) {
				return clickhouse.Landed, nil
			}
			return clickhouse.Untouched, err
		}
	}
	outcome, err := a.sink.Insert(ctx, clickhouse.Insert{
		State:  a.table,
		Token:  a.block.Token,
		Body:   body,
		Tried:  a.tried,
		Except: a.block.partitionsToOmit(),
		Fence:  func(ctx context.Context) error { return a.fence(ctx, commit) },
	})
	if outcome == clickhouse.Landed {
		committer.noteLanded(a.batch.rangesOf(a.block))
		a.task.recentBlocks.add(a.table, body.Rows)
	}
	return outcome, err
}

// fence runs just before an insert's last byte. If it fails, ClickHouse writes nothing.
func (a *blockAttempt) fence(ctx context.Context, commit *commitRequest) error {
	if err := commit.await(ctx); err != nil {
		return err
	}
	// A resend is checked once more with the connection open, since the server may have restarted while the block
	// was being rebuilt.
	if a.block.mayHaveLanded() && !a.task.Config.ClickHouse.AtLeastOnce {
		if err := a.checkTokensUnchanged(ctx); err != nil {
			return err
		}
	}
	return a.task.Store.Fence(ctx)
}
