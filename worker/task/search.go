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
	"millrace/coordinator"
	"millrace/internal/topic"
	"millrace/worker/metrics"
)

// Before a resend, a table with origin columns is searched for the block's rows, and only the rows that it lacks are
// sent. They go with the block's token, which keeps out an earlier attempt that lands late.
//
// Where the token cannot be relied on, neither can the reply: a crash can keep a token and lose its rows. The block
// then stays pending until a search finds all of it.

var errAwaitingVerification = retryNow{errors.New("the rows that were sent are yet to be found in the table")}

// originColumns returns the columns by which the block's rows can be found in its table, or nil if there are none.
func (a *blockAttempt) originColumns(mapper *mapping.Mapper) *column.Origin {
	t := a.task
	table := a.table.Table
	ranges := a.batch.rangesOf(a.block)
	t.mu.Lock()
	isReplay := slices.ContainsFunc(ranges, func(r topic.Range) bool { return t.isReplay(r.Partition) })
	t.mu.Unlock()
	// A replayed row has the offset of its record, while the block's ranges have the offsets of the dead letters.
	if isReplay {
		return nil
	}
	topics := map[string]bool{}
	for _, r := range ranges {
		topics[r.Partition.Topic] = true
	}
	needsTopicColumn := len(topics) > 1
	for name := range topics {
		for _, other := range t.OtherFeeders(name, table.Name) {
			// Another connector's rows of the same records would look just like the block's.
			if other.Topic == name {
				return nil
			}
			needsTopicColumn = true
		}
	}
	origin, err := mapper.Origin(table, needsTopicColumn)
	if err != nil {
		return nil
	}
	return &origin
}

// shouldSearch reports whether the table is to be searched for the block's rows before they are sent.
func (a *blockAttempt) shouldSearch() bool {
	k := a.block
	if !k.mayHaveLanded() || k.origin == nil || !a.table.Dedup.CanSearch(k.dedup.DedupState) {
		return false
	}
	// After a rewind, records are meant to load a second time, and only the token tells the two loads apart.
	return a.unsafe != nil || len(a.task.ledger().Rewinds) == 0
}

// searchAndInsert sends the rows of the block that the table lacks.
func (a *blockAttempt) searchAndInsert(ctx context.Context) error {
	b, k := a.batch, a.block
	rows := a.rows()
	if rows.Len() == 0 {
		return a.insert(ctx)
	}
	body, err := a.encode(rows)
	if err != nil {
		return err
	}
	found, err := a.sink.FindRows(ctx, clickhouse.Search{
		State:        a.table,
		Since:        k.dedup.sinceFirstAttempt(),
		Origin:       *k.origin,
		Ranges:       offsetsOnly(b.rangesOf(k)),
		Body:         body,
		ProveAbsence: a.unsafe != nil,
	})
	switch {
	case err != nil && a.unsafe == nil:
		// The token alone is enough.
		return a.insert(ctx)
	case err != nil:
		return a.confirmOrHoldInDoubt(ctx, fault.Errorf("%w; and %v", a.unsafe, err))
	case a.unsafe != nil && slices.Contains(found, false):
		// The missing rows may be in the parts that were moved.
		if errors.Is(a.unsafe, clickhouse.ErrPartsMoved) {
			return a.confirmOrHoldInDoubt(ctx, a.unsafe)
		}
		if err := a.prepareUnsafeResend(ctx); err != nil {
			return err
		}
	}
	a.found = found
	a.task.Metrics.LogEvent(metrics.EventState,
		fmt.Sprintf("batch %s: %s has %d of the block's %d rows", b.ID, k.Table, countFound(found), len(found)))
	return a.insert(ctx)
}

// prepareUnsafeResend comes before missing rows are sent under a token that cannot be relied on.
func (a *blockAttempt) prepareUnsafeResend(ctx context.Context) error {
	t, k := a.task, a.block
	// The token enters the deduplication window with this resend, so room is counted from now.
	if err := a.guardLateInsert(ctx, a.table.Dedup); err != nil {
		return err
	}
	if k.verify != awaitingVerification {
		return nil
	}
	// The rows are missing although an insert of them was acknowledged. One new token is tried, but not a second.
	t.mu.Lock()
	if k.dedup.Renewed {
		defer t.mu.Unlock()
		return a.holdInDoubt(fault.Errorf("%w; and rows that were sent with the new token cannot be found", a.unsafe))
	}
	a.batch.replaceToken(k)
	err := k.setDedupState(k.dedup.DedupState)
	return errors.Join(err, t.journal.unlockAndSave(ctx))
}

func countFound(found []bool) (n int) {
	for _, isFound := range found {
		if isFound {
			n++
		}
	}
	return n
}

// offsetsOnly returns ranges without their topic ids and epochs, which a table does not hold.
func offsetsOnly(ranges coordinator.Ranges) []topic.Range {
	plain := make([]topic.Range, len(ranges))
	for i, r := range ranges {
		plain[i] = topic.Range{Partition: r.Partition, From: r.From, To: r.To}
	}
	return plain
}
