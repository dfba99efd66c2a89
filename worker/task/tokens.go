package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/mapping"
)

// This file finds out, before a resend, what the tables remember of the block's token. decide.go acts on that.

// resendChecks is what an attempt has learned about a block that may have landed.
type resendChecks struct {
	// attempts is what the query log shows of the earlier inserts.
	attempts clickhouse.Attempts
	// tokens has a check for each table that the rows reach. It is empty for an untouched block.
	tokens []clickhouse.TokenCheck
	// history is the result of CheckHistory, if that found a change.
	history error
	// forced is set if an operator has asked for a resend, whatever the checks say.
	forced bool
	// otherValues is set if an earlier release may have sent other values.
	otherValues bool
	// records has the first and the last record of each range.
	records recordPairs
	// doubted and markedBad say that the attempt has put the block in doubt, or marked one of its records as bad.
	doubted, markedBad bool
}

// errNoDestination means that the one table that a block is for no longer gets the rows.
var errNoDestination = errors.New("its view has been dropped")

// prepareResend inspects the block's tables, and reports whether its rows are needed. It can also find that the block
// has landed, and then returns false and no error.
func (a *blockAttempt) prepareResend(ctx context.Context, mapper *mapping.Mapper) (needsRows bool, err error) {
	t, k := a.task, a.block
	state, err := a.sink.InspectForResend(ctx, k.Table, k.dedup.DedupState)
	if err == nil {
		a.table, err = k.limit(state)
	}
	if errors.Is(err, errNoDestination) {
		a.markLanded(fmt.Sprintf("%s needs no rows, because %v", k.dedup.Only.Route, err))
		return false, nil
	}
	if err != nil {
		return false, err
	}
	origin := a.originColumns(mapper)
	t.mu.Lock()
	k.origin = origin
	t.mu.Unlock()
	a.forced = k.resend == forcedResend
	if k.mayHaveLanded() {
		if err := a.checkEarlierInserts(ctx); err != nil {
			return false, err
		}
		if a.prefersQueryLog() && a.confirmByQueryLog() {
			return false, nil
		}
		if a.isUnproven() && !a.forced {
			return false, a.lockAndHoldInDoubt(dedup.ErrUnproven)
		}
	}
	err = a.updateBlockForResend()
	if err == nil && !k.mayHaveLanded() {
		err = t.guards.checkDedupHeadroom(k.Table, k.dedup.DedupState)
	}
	return err == nil, err
}

// prefersQueryLog reports whether a successful insert in the log is to end the block without a look at the tables.
func (a *blockAttempt) prefersQueryLog() bool {
	var hasNewView bool
	for _, check := range a.tokens {
		// A crash can lose a part although its insert is in the log.
		if check.MayBeStale {
			return false
		}
		hasNewView = hasNewView || check.Then == nil
	}
	// A view that was created after the block had landed is not to get it: its table may have been filled by hand.
	return a.isUnproven() || hasNewView || (a.tokenProblem() != nil && a.block.origin == nil)
}

func (a *blockAttempt) isUnproven() bool { return a.block.dedup.Unproven || a.table.Dedup.Unproven }

// inspectNow reads the state of the tables that the block is for.
func (a *blockAttempt) inspectNow(ctx context.Context) (clickhouse.TableState, error) {
	state, err := a.sink.InspectNow(ctx, a.block.Table)
	if err != nil {
		return state, err
	}
	if state, err = a.block.limit(state); err != nil {
		return state, retryNow{err}
	}
	return state, nil
}

// checkEarlierInserts reads the query log, and then the tables. In that order, the tables show all that an insert has
// written if the log says that it is over.
func (a *blockAttempt) checkEarlierInserts(ctx context.Context) error {
	k := a.block
	a.attempts = a.sink.ReadAttempts(ctx, a.table, k.inserts())
	if a.attempts.Over || !k.mayStillLand() {
		a.task.mu.Lock()
		k.insertsAreOver()
		a.task.mu.Unlock()
	}
	now, err := a.inspectNow(ctx)
	if err != nil {
		return err
	}
	if a.segments != nil && now.Table != a.table.Table {
		return errSchemaChanged
	}
	a.table = now
	a.tokens, a.history, err = a.checkTokens(ctx, now)
	if a.otherValues {
		a.noteOtherValues()
	}
	return err
}

// checkTokens compares the tables with their state before the first insert. history is set if an operation since then
// may have made them forget tokens.
func (a *blockAttempt) checkTokens(
	ctx context.Context, now clickhouse.TableState,
) (checks []clickhouse.TokenCheck, history, err error) {
	then := a.block.dedup.DedupState
	if then.Unproven || now.Dedup.Unproven {
		return nil, nil, nil
	}
	checks = then.CheckTokens(now.Dedup)
	if a.task.Config.ClickHouse.AtLeastOnce {
		return checks, nil, nil
	}
	history = a.sink.CheckHistory(ctx, now, then)
	if history != nil && !errors.Is(history, clickhouse.ErrTokensLost) {
		return nil, nil, history
	}
	for i, check := range checks {
		checks[i].Forgotten = cmp.Or(history, check.Forgotten)
	}
	return checks, history, nil
}

// tokenProblem returns why a resend with the block's token is not sure to leave each table with each row once, or nil.
func (a *blockAttempt) tokenProblem() error {
	for _, check := range a.tokens {
		if err := check.Problem(); err != nil {
			return err
		}
	}
	return nil
}

// checkTokensUnchanged fails if the tables can be trusted less than when the resend was decided on.
func (a *blockAttempt) checkTokensUnchanged(ctx context.Context) error {
	now, err := a.inspectNow(ctx)
	if err != nil {
		return err
	}
	checks, history, err := a.checkTokens(ctx, now)
	switch {
	case err != nil:
		return err
	case now.Dedup.Unproven && !a.table.Dedup.Unproven:
		return retryNow{dedup.ErrUnproven}
	case errors.Is(history, clickhouse.ErrPartsMoved) && !errors.Is(a.history, clickhouse.ErrPartsMoved):
		return retryNow{history}
	}
	for _, check := range checks {
		var before clickhouse.TokenCheck
		sameRoute := func(c clickhouse.TokenCheck) bool { return c.Now.Route() == check.Now.Route() }
		if i := slices.IndexFunc(a.tokens, sameRoute); i >= 0 {
			before = a.tokens[i]
		}
		if (check.Forgotten != nil && before.Forgotten == nil) || (check.MayBeStale && !before.MayBeStale) {
			return retryNow{check.Problem()}
		}
	}
	return nil
}

// updateBlockForResend changes what the journal keeps of the block, for a resend that may go ahead.
func (a *blockAttempt) updateBlockForResend() error {
	k := a.block
	a.task.mu.Lock()
	defer a.task.mu.Unlock()
	k.useForcedResend()
	state := k.dedup.DedupState
	if !k.mayHaveLanded() {
		state = a.table.Dedup
		k.dedup.Rules = currentRules
	}
	// After attempts under two definitions of the table, a rejection by one says nothing about the other attempt.
	if k.mayHaveLanded() && !k.dedup.SameDefinition(a.table.Dedup) {
		state.Definition = ""
	}
	return k.setDedupState(state)
}
