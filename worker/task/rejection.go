package task

import (
	"context"
	"errors"
	"slices"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/topic"
	"millrace/worker/decode"
)

// rejectedRecord is a record that a table will not take.
type rejectedRecord struct {
	partition topic.Partition
	offset    int64
	cause     error
	// partlyWritten is set if other tables may have taken rows of it, so that it cannot become a dead letter.
	partlyWritten bool
}

// handleRejection acts on an insert that failed before any write. If rows are at fault, it finds out which.
func (a *blockAttempt) handleRejection(ctx context.Context, rows decode.RowSet, body column.Body, cause error) error {
	tooWide := errors.Is(cause, clickhouse.ErrTooWide)
	switch {
	case errors.Is(cause, clickhouse.ErrChanged):
		return retryNow{cause}
	case errors.Is(cause, clickhouse.ErrTooLarge):
		// This is a proxy's limit. An earlier attempt may have gone another way, and landed.
		return a.splitOversized(ctx, rows, cause)
	case !tooWide && fault.KindOf(cause) != fault.BadRecord:
		return cause
	}
	// The definition that rejected the block may be newer than the one that this attempt has seen.
	now, err := a.inspectNow(ctx)
	if err != nil {
		return err
	}
	if now.Table != a.table.Table {
		return errSchemaChanged
	}
	a.table = now
	if tooWide {
		a.noteRejectedByTable()
		return a.splitOversized(ctx, rows, cause)
	}
	rejected, err := a.findRejected(ctx, rows, body)
	if err != nil {
		return err
	}
	if len(rejected) == 0 {
		return a.splitRejectedTogether(rows, cause)
	}
	if a.block.dedup.MultiTable {
		markPartlyWritten(rejected, a.segments)
	}
	a.noteRejectedByTable()
	if a.block.mayHaveLanded() {
		return a.handleRefusalAfterWrite(ctx, rejected[0].describe())
	}
	return a.rejectRecords(rejected)
}

// handleRefusalAfterWrite is for a block that cannot land as it is, and of which some tables may have a part. It can
// be changed only once it is known which tables those are.
func (a *blockAttempt) handleRefusalAfterWrite(ctx context.Context, cause error) error {
	if err := a.checkEarlierInserts(ctx); err != nil {
		return err
	}
	if a.confirmByQueryLog() {
		return nil
	}
	return a.decideByEvidence(ctx, cause)
}

func (r rejectedRecord) describe() error {
	return fault.Errorf("a table does not take offset %d of topic %s: %w", r.offset, r.partition.Topic, r.cause)
}

// markPartlyWritten marks the rejected records that have rows in several tables.
func markPartlyWritten(rejected []rejectedRecord, segments decode.Segments) {
	for _, s := range segments {
		offsets := s.MultiTableOffsets()
		for i, r := range rejected {
			if _, found := slices.BinarySearch(offsets, r.offset); found && r.partition == s.Partition {
				rejected[i].partlyWritten = true
			}
		}
	}
}

// noteRejectedByTable makes the block untouched again if the table has had the same definition at every attempt.
// With views it may be a view that rejects the block, after the table has taken it.
func (a *blockAttempt) noteRejectedByTable() {
	a.task.mu.Lock()
	defer a.task.mu.Unlock()
	hasViews := len(a.block.dedup.Views) > 0 || len(a.table.Dedup.Views) > 0 || a.block.dedup.Only != nil
	if !hasViews && a.block.dedup.SameDefinition(a.table.Dedup) {
		a.block.alwaysRejected()
	}
}

// rejectRecords marks records as bad, or else stops their partitions before them. They come in offset order.
func (a *blockAttempt) rejectRecords(rejected []rejectedRecord) error {
	t := a.task
	t.mu.Lock()
	defer t.mu.Unlock()
	first := rejected[0]
	if a.block.mayHaveLanded() {
		return a.holdInDoubt(fault.Errorf("since it was altered, %v", first.describe()))
	}
	var blocked error
	stopAt := map[topic.Partition]int64{}
	for _, r := range rejected {
		p := t.byID[r.partition]
		// The table may have rows of the record in the partitions that it has already.
		r.partlyWritten = r.partlyWritten || len(a.block.partitionsToOmit()) > 0
		isTolerated := t.Config.DeadLetterBadRecords || t.isReplay(p.id)
		if !r.partlyWritten && isTolerated && a.batch.markBad(p, r.offset, a.block.Table, r.cause) {
			a.markedBad = true
			continue
		}
		if _, stopped := stopAt[p.id]; !stopped {
			stopAt[p.id] = r.offset
			// The block of another table may have stopped the partition at an earlier record.
			if a.block.dedup.Only == nil || p.blocker == nil || r.offset <= p.blocker.offset {
				p.blocker = r.asBlocker()
				p.blocker.table = a.block.Table
				p.blocker.inOtherTables = a.block.dedup.Only != nil
			}
			blocked = blockedError{p.blocker.describe(p.id)}
		}
	}
	if blocked == nil {
		return retryNow{first.cause}
	}
	// The records before those that block get a block of their own, which can land.
	a.batch.split(a.block, func(r topic.Range) int64 {
		if offset, stopped := stopAt[r.Partition]; stopped {
			return offset
		}
		return r.To
	})
	return blocked
}

func (r rejectedRecord) asBlocker() *blocker {
	if !r.partlyWritten {
		return &blocker{offset: r.offset, cause: r.cause, skipDecoding: true}
	}
	cause := fault.Setupf("%s offset %d: %v. "+
		"Another table or partition may hold rows of this message, so it cannot become a dead letter: "+
		"change the table so that it takes the rest", r.partition, r.offset, r.cause)
	return &blocker{offset: r.offset, cause: decode.Unskippable(cause)}
}

// splitOversized halves a block that is too large for a proxy, or spans too many of the table's partitions.
func (a *blockAttempt) splitOversized(ctx context.Context, rows decode.RowSet, cause error) error {
	if a.block.mayHaveLanded() {
		return a.handleRefusalAfterWrite(ctx, fault.Errorf("it cannot be sent again in one piece: %v", cause))
	}
	a.task.mu.Lock()
	defer a.task.mu.Unlock()
	if a.batch.halve(a.block, rows) {
		return retryNow{cause}
	}
	return fault.Setupf("the rows of one message span too many partitions of the table: %w", cause)
}

// splitRejectedTogether halves a block of which the table rejects no row alone. That happens when one row needs a
// DEFAULT: the server computes it for the other rows too, and it may throw for those.
func (a *blockAttempt) splitRejectedTogether(rows decode.RowSet, cause error) error {
	a.task.mu.Lock()
	defer a.task.mu.Unlock()
	if !a.block.mayHaveLanded() && a.batch.halve(a.block, rows) {
		return retryNow{cause}
	}
	return fault.Setupf("%s refused a block, but none of its rows alone: %w; "+
		"if a DEFAULT throws, use a function that does not, such as toUInt32OrZero", a.table.Table.Name, cause)
}
