package task

import (
	"context"
	"errors"

	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
	"millrace/connectors/mapping"
)

// This file decides whether a block that may have landed can be sent again, or is in doubt.

var errTokenReplaced = errors.New("its token was replaced after a part of it had landed")

// checkResendSafe inspects the block's table, and reports whether the block may be sent or searched for. It can
// also find that the block has landed, and then returns false and no error.
func (a *blockAttempt) checkResendSafe(ctx context.Context, mapper *mapping.Mapper) (send bool, err error) {
	t, k := a.task, a.block
	if a.table, err = a.sink.InspectForResend(ctx, k.Table, k.dedup.DedupState); err != nil {
		return false, err
	}
	origin := a.originColumns(mapper)
	t.mu.Lock()
	k.origin = origin
	t.mu.Unlock()
	if k.mayHaveLanded() && k.resend != forcedResend {
		if a.unsafe, err = a.whyUnsafe(ctx, a.table); err != nil {
			return false, err
		}
	}
	a.searchFirst = a.shouldSearch()
	if a.unsafe != nil && !a.searchFirst {
		return false, a.confirmOrHoldInDoubt(ctx, a.unsafe)
	}
	if a.unsafe == nil {
		if err := a.guardLateInsert(ctx, k.dedup.DedupState); err != nil {
			return false, err
		}
	}
	err = a.updateBlockForResend()
	if err == nil && !k.mayHaveLanded() {
		err = t.guards.checkDedupHeadroom(k.Table, k.dedup.DedupState)
	}
	return err == nil, err
}

// updateBlockForResend changes the block's state, and what the journal keeps of it, for a resend that goes ahead.
func (a *blockAttempt) updateBlockForResend() error {
	k := a.block
	a.task.mu.Lock()
	defer a.task.mu.Unlock()
	// Whether earlier rules keep a block in doubt shows only once its rows are rebuilt.
	if a.unsafe == nil && !k.sentUnderEarlierRules() {
		k.clearDoubt()
	}
	forced := k.resend == forcedResend
	k.useForcedResend()
	if forced && k.mayHaveLanded() {
		k.dedup.FirstAttempt = k.dedup.sinceFirstAttempt().Time
	}
	state := k.dedup.DedupState
	// Such a block starts afresh: later resends are compared with the tables as they are now.
	if forced || !k.mayHaveLanded() {
		state = a.table.Dedup
		k.dedup.Renewed = false
		k.dedup.Rules = currentRules
	}
	// After attempts under two definitions of the table, a rejection by one says nothing about the other attempt.
	if k.mayHaveLanded() && !k.dedup.SameDefinition(a.table.Dedup) {
		state.Definition = ""
	}
	return k.setDedupState(state)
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

// whyUnsafe returns the reason, if there is one, why the block's token may not keep a resend from repeating rows.
// err is set if that could not be found out.
func (a *blockAttempt) whyUnsafe(ctx context.Context, now clickhouse.TableState) (reason, err error) {
	k := a.block
	reason = k.dedup.CheckResendSafe(now.Dedup)
	if k.dedup.Renewed {
		reason = errTokenReplaced
	}
	// If there is a reason already, the history matters only for a search, which must know whether parts were moved.
	if a.task.Config.ClickHouse.AtLeastOnce || (reason != nil && k.origin == nil) {
		return reason, nil
	}
	err = a.sink.CheckHistory(ctx, now, k.dedup.DedupState)
	if errors.Is(err, clickhouse.ErrTokensLost) {
		return err, nil
	}
	if err != nil {
		return nil, err
	}
	return reason, nil
}

// confirmOrHoldInDoubt is the last resort for a block that cannot be sent again safely: it has landed if the query
// log says so, and is in doubt otherwise.
func (a *blockAttempt) confirmOrHoldInDoubt(ctx context.Context, reason error) error {
	if a.confirmByQueryLog(ctx) {
		return nil
	}
	a.task.mu.Lock()
	defer a.task.mu.Unlock()
	return a.holdInDoubt(reason)
}

// confirmByQueryLog marks the block as landed if system.query_log shows a finished insert with its token.
func (a *blockAttempt) confirmByQueryLog(ctx context.Context) bool {
	finished, _ := a.sink.InsertFinished(ctx, a.block.Token, a.block.dedup.DedupState)
	if finished {
		a.task.mu.Lock()
		defer a.task.mu.Unlock()
		a.batch.landed(a.block)
	}
	return finished
}

// holdInDoubt returns the error for a block that may have landed and cannot be sent again safely. Under
// delivery=at-least-once it is sent as new instead. The caller holds the lock.
func (a *blockAttempt) holdInDoubt(reason error) error {
	config := a.task.Config
	if config.ClickHouse.AtLeastOnce {
		a.batch.renew(a.block)
		return retryNow{reason}
	}
	a.block.putInDoubt(reason)
	return fault.Setupf("batch %s is in doubt: its block may have landed in %s, and %w. "+
		"GET /connectors/%s/batches gives SQL that helps to decide, and the choices",
		a.batch.ID, a.block.Table, reason, config.Name)
}
