package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/indoubt"
	"millrace/connectors/fault"
	"millrace/coordinator"
	"millrace/internal/dbname"
	"millrace/worker/metrics"
)

// This file decides on a block whose token alone cannot be relied on, or that cannot be sent again as it is. Each table
// that the rows reach is judged by its own evidence:
//
//   - If every table has the block, it has landed.
//   - If no table can get a row twice, it is sent with its token. The reply may hide that a table dropped it for a
//     token whose part is lost, so the tables are examined once more afterwards.
//   - Otherwise, if it is known what each table has, those that lack rows get a block of their own.
//   - Otherwise it is in doubt.

// maxServerWait is how long a batch waits for a server that may have the evidence, before it counts as in doubt.
const maxServerWait = 5 * time.Minute

var errAwaitingVerification = retryNow{errors.New("the rows that were sent are yet to be found in the tables")}

// needsEvidence reports whether the tables are to be examined before the block is sent again.
func (a *blockAttempt) needsEvidence() bool {
	if len(a.tokens) == 0 || a.forced {
		return false
	}
	// A search by origin costs little, and covers the losses of tokens that cannot be detected. But after a rewind,
	// records are meant to load a second time, and only the token tells the two loads apart.
	searchIsCheap := a.block.origin != nil && len(a.table.Dedup.Views) == 0 && len(a.task.ledger().Rewinds) == 0
	return a.tokenProblem() != nil || a.block.verify == awaitingVerification || searchIsCheap
}

// tableFinding is all that is known of the block in one table.
type tableFinding struct {
	indoubt.Finding
	token clickhouse.TokenCheck
	// takesRepeats is set if a repeat does the table no harm.
	takesRepeats bool
	unreachable  error
}

func (f tableFinding) hasAll() bool { return f.Presence == indoubt.All }

func (f tableFinding) hasAny() bool { return f.hasAll() || f.Presence == indoubt.Some }

// isUndecided reports whether the table can neither be sent rows under a new token nor be left out.
func (f tableFinding) isUndecided() bool { return f.Presence == indoubt.Unknown && !f.takesRepeats }

// mayRepeat reports whether a resend with the block's token could harm the table.
func (f tableFinding) mayRepeat() bool {
	return f.token.Forgotten != nil && (f.hasAny() || f.isUndecided())
}

// decideByEvidence examines the tables and acts on that. refusal is set if the block cannot be sent again as it is.
func (a *blockAttempt) decideByEvidence(ctx context.Context, refusal error) error {
	k := a.block
	if a.isUnproven() {
		return a.lockAndHoldInDoubt(cmp.Or(refusal, dedup.ErrUnproven))
	}
	// This is read before the tables are, since an insert could end in between.
	isOver := k.lastUnanswered.IsZero()
	problem := cmp.Or(refusal, a.tokenProblem())
	findings, err := a.examineTables(ctx, problem == nil)
	if err != nil {
		return err
	}
	anyTable := func(test func(tableFinding) bool) bool { return slices.ContainsFunc(findings, test) }
	if !anyTable(func(f tableFinding) bool { return !f.hasAll() }) {
		return a.commitFound(ctx, findings)
	}

	// Once a resend has been acknowledged, every table has the token, and a late insert can do no harm.
	verifying := k.verify == awaitingVerification
	isDecided := !anyTable(tableFinding.isUndecided)
	mayUseToken := refusal == nil && !verifying && !anyTable(tableFinding.mayRepeat)
	// A power cut can keep a part and lose its token, and some losses of tokens leave no trace.
	prefersNewTokens := anyTable(func(f tableFinding) bool {
		return f.hasAny() && (len(findings) == 1 || f.token.MayBeStale && !a.attempts.Outlived)
	})
	// An insert that is still running marks its token as the view did when that insert began.
	mayMissRunningInsert := !isOver && !a.attempts.NoneRunning && anyTable(func(f tableFinding) bool {
		return f.token.Forgotten != nil && f.Route.Views != ""
	})
	switch {
	case isDecided && (isOver || verifying) && (!mayUseToken || prefersNewTokens):
		// Parts may have been moved while the tables were examined.
		if err := a.checkTokensUnchanged(ctx); err != nil {
			return err
		}
		return a.sendWhatIsMissing(findings, problem)
	case mayUseToken && !mayMissRunningInsert:
		a.logDecision("the block is sent again with its token", findings, problem)
		return a.sendAgain(ctx)
	case mayUseToken || isDecided:
		return fault.Errorf("batch %s waits for up to %s, because an unanswered insert into %s may still land, and %v",
			a.batch.ID, k.dedup.MaxInsertDelay(), k.Table, problem)
	}
	return a.waitOrHoldInDoubt(ctx, findings, problem)
}

// examineTables gathers the evidence of each table. With rowsOnly it uses no log, and does not wait for a replica.
func (a *blockAttempt) examineTables(ctx context.Context, rowsOnly bool) ([]tableFinding, error) {
	k := a.block
	body, err := a.encode(a.rows())
	if err != nil {
		return nil, err
	}
	evidence, err := a.sink.FindBlock(ctx, clickhouse.Search{
		Block:         k.inserts(),
		State:         a.table,
		Tokens:        a.tokens,
		Body:          body,
		Origin:        k.origin,
		Ranges:        offsetsOnly(a.batch.rangesOf(k)),
		FewerRows:     body.Rows != k.dedup.Rows,
		Resent:        k.verify == awaitingVerification,
		OtherValues:   a.otherValues,
		MayHaveCopies: a.history != nil || a.task.mayHaveLoadedBefore(k.Table, a.batch.rangesOf(k)),
		PartsMoved:    errors.Is(a.history, clickhouse.ErrPartsMoved),
		RowsOnly:      rowsOnly,
	})
	if err != nil {
		return nil, err
	}
	findings := make([]tableFinding, len(evidence))
	for i, e := range evidence {
		e.Omit(k.partitionsToOmit())
		findings[i] = tableFinding{
			Finding:      e.Conclude(a.whyAcknowledged(a.tokens[i])),
			token:        a.tokens[i],
			takesRepeats: e.MergesRepeats && !rowsOnly,
			unreachable:  cmp.Or(e.Unreachable, a.attempts.Unreachable),
		}
	}
	return findings, nil
}

// whyAcknowledged returns why an insert is known to have given a table the whole block, or "".
func (a *blockAttempt) whyAcknowledged(token clickhouse.TokenCheck) string {
	succeeded := a.attempts.Finished || a.block.verify == awaitingVerification
	switch {
	case a.attempts.WroteAll && a.table.Dedup.Shards == "":
		return "system.query_log has an insert that wrote all of it"
	case succeeded && !token.MayBeStale:
		return "an insert of it has succeeded"
	case succeeded && a.attempts.Outlived:
		return "an insert of it has succeeded, and system.query_log shows that no crash cut an earlier one short"
	}
	return ""
}

// confirmByQueryLog marks the block as landed if system.query_log shows that every table has got it.
func (a *blockAttempt) confirmByQueryLog() bool {
	isUnconfirmed := func(c clickhouse.TokenCheck) bool { return a.whyAcknowledged(c) == "" }
	confirmed := a.attempts.Finished && !slices.ContainsFunc(a.tokens, isUnconfirmed)
	if a.isUnproven() {
		confirmed = a.attempts.WroteAll
	}
	// If another insert may still land, the block takes the way of a resend, which stores the late-insert guard.
	if !confirmed || (a.needsGuard() && !a.isUnproven() && a.tokenProblem() == nil) {
		return false
	}
	a.markLanded("the block has landed: system.query_log has an insert of it that succeeded")
	return true
}

// needsGuard reports whether an insert may still land, although one is known to have landed.
func (a *blockAttempt) needsGuard() bool {
	return a.block.write == noReply && a.block.dedup.Inserts != 1
}

func (a *blockAttempt) commitFound(ctx context.Context, findings []tableFinding) error {
	if a.needsGuard() {
		if err := a.guardLateInsert(ctx, a.block.dedup.DedupState); err != nil {
			return err
		}
	}
	a.markLanded(describeDecision("the block has landed", findings, a.tokenProblem()))
	return nil
}

// markLanded removes a block that needs no insert, and logs why.
func (a *blockAttempt) markLanded(decision string) {
	t, k := a.task, a.block
	t.Metrics.LogEvent(metrics.EventState, fmt.Sprintf("batch %s, table %s: %s", a.batch.ID, k.Table, decision))
	t.Metrics.Found(k.rowsToCount(k.dedup.Rows))
	t.mu.Lock()
	defer t.mu.Unlock()
	a.batch.landed(k)
}

// sendWhatIsMissing replaces the block by untouched ones, which the next attempt sends.
func (a *blockAttempt) sendWhatIsMissing(findings []tableFinding, problem error) error {
	t, k := a.task, a.block
	if !slices.ContainsFunc(findings, func(f tableFinding) bool { return f.hasAny() || f.takesRepeats }) {
		a.logDecision("the block is sent as new", findings, problem)
		t.mu.Lock()
		defer t.mu.Unlock()
		a.batch.renew(k)
		return retryNow{errors.New("no table has the block")}
	}
	a.logDecision("each table is sent what it lacks", findings, problem)
	var lacking []indoubt.Finding
	for _, f := range findings {
		if !f.hasAll() {
			lacking = append(lacking, f.Finding)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return a.divide(lacking)
}

// waitOrHoldInDoubt is for a block of which the evidence does not show enough.
func (a *blockAttempt) waitOrHoldInDoubt(ctx context.Context, findings []tableFinding, problem error) error {
	var unproved []string
	for _, f := range findings {
		if !f.isUndecided() {
			continue
		}
		if f.unreachable != nil && time.Since(a.batch.started) < maxServerWait {
			return fmt.Errorf("batch %s waits for a server that may know whether %s has its rows: %s",
				a.batch.ID, f.Route, fault.Public(f.unreachable))
		}
		unproved = append(unproved, f.String())
	}
	views, err := a.sink.RestoreViewTokens(ctx, a.block.Table, a.block.dedup.DedupState)
	if len(views) > 0 {
		decision := "table.prepare has altered " + strings.Join(views, " and ") + ", which restores the block's token"
		a.logDecision(decision, findings, problem)
		return retryNow{errors.New(decision)}
	}
	if err != nil {
		a.task.logProblem(err)
	}
	a.task.mu.Lock()
	defer a.task.mu.Unlock()
	problem = cmp.Or(problem, errAwaitingVerification.error)
	err = a.holdInDoubt(fault.Errorf("%w. %s", problem, strings.Join(unproved, "; ")))
	if a.block.summary != nil {
		a.block.summary.addFindings(findings)
	}
	return err
}

func (a *blockAttempt) logDecision(decision string, findings []tableFinding, problem error) {
	a.task.Metrics.LogEvent(metrics.EventState,
		fmt.Sprintf("batch %s, table %s: %s", a.batch.ID, a.block.Table, describeDecision(decision, findings, problem)))
}

// describeDecision gives a decision with its cause and its evidence. It quotes no record.
func describeDecision(decision string, findings []tableFinding, problem error) string {
	parts := []string{decision}
	for _, f := range findings {
		parts = append(parts, f.String())
	}
	if problem != nil {
		parts = append(parts, "The tables were examined because "+fault.Public(problem))
	}
	return strings.Join(parts, ". ")
}

// mayHaveLoadedBefore reports whether a table may hold the records from an earlier load, or from another connector.
func (t *Task) mayHaveLoadedBefore(table dbname.Table, ranges coordinator.Ranges) bool {
	for _, r := range ranges {
		sameTopic := func(other coordinator.Feeder) bool { return other.Topic == r.Partition.Topic }
		if slices.ContainsFunc(t.OtherFeeders(r.Partition.Topic, table), sameTopic) {
			return true
		}
	}
	return len(t.ledger().Rewinds) > 0
}
