package dryrun

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/inspect"
	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/connectors/fault"
)

// ErrRejectedBehind marks the error of a view or a shard, as opposed to one of the target table itself.
var ErrRejectedBehind = errors.New("a view or a shard rejects a row")

type rejectedBehind struct{ error }

func (r rejectedBehind) Unwrap() error { return r.error }

func (rejectedBehind) Is(target error) bool { return target == ErrRejectedBehind }

// failedCheck is the error for a row that fails a constraint or a rule of a table behind the target.
type failedCheck struct{ error }

// FailsAlike reports whether the error of a dry run is one for which an insert gets that exception.
func FailsAlike(err error, x *transport.Exception) bool {
	if _, ok := errors.AsType[failedCheck](err); ok {
		return x.HasCode(transport.CodeConstraint)
	}
	return transport.HasCode(err, x.Code)
}

// runBehindTarget tries a block, which the target takes, on each table behind it. A table comes after those that feed
// it, so the first that fails is the one at fault.
func (r *Runner) runBehindTarget(ctx context.Context, state inspect.TableState, body column.Body) (trial, error) {
	var failed []*catalog.Node
	for _, table := range tablesBehind(state) {
		if slices.ContainsFunc(table.Path(), func(n *catalog.Node) bool { return slices.Contains(failed, n) }) {
			continue
		}
		t := trial{state: state, table: table}
		err := t.run(ctx, body)
		if err == nil {
			continue
		}
		if err := r.classify(ctx, t, body, err); err != nil {
			return t, err
		}
		failed = append(failed, table)
	}
	return trial{}, nil
}

// tablesBehind returns the tables that a block reaches and that RunOnTarget does not cover.
func tablesBehind(state inspect.TableState) []*catalog.Node {
	covered := targetTables(state)
	return slices.DeleteFunc(slices.Clone(state.Graph.Nodes), func(n *catalog.Node) bool {
		return n.IsView() || slices.Contains(covered, n) || !isReached(state, n) ||
			slices.ContainsFunc(n.Path(), cannotBeTried)
	})
}

// cannotBeTried reports whether a node is missing, or is a view that reads other tables on another server. The
// inspected server may have tables of the same names, with other rows.
func cannotBeTried(n *catalog.Node) bool {
	if n.Definition == nil {
		return true
	}
	if !n.IsView() || n.Server.ID == n.Path()[0].Server.ID {
		return false
	}
	tables := 0
	n.Query.Each(func(e sqltext.Expr) {
		for i, t := range e {
			isQualified := e.At(i+1).IsName() && e.At(i+2).Is(".")
			if t.Is("FROM", "JOIN", "IN") && isQualified && !e.At(i-1).Is("ARRAY") {
				tables++
			}
		}
	})
	return tables > 1
}

// trial is the dry run of one table behind the target, and of the view or the sharding key that feeds it.
type trial struct {
	state inspect.TableState
	table *catalog.Node
}

func (t trial) String() string {
	if view := t.table.Parent; view.IsView() {
		return "view " + view.String()
	}
	return t.table.String()
}

// run returns the server's exception, or a failedCheck, if the table would not take the block.
func (t trial) run(ctx context.Context, body column.Body) error {
	rows := rowsOfTarget(t.state, body)
	if err := rows.follow(ctx, t.table); err != nil {
		return err
	}
	failures, checks := failuresOf(t.table, rows.Supplied)
	result, err := rows.Select(ctx, func(source string) string {
		return fmt.Sprintf("SELECT [toString(max(indexOf([%s], 1)))] FROM %s",
			strings.Join(failures, ", "), source)
	})
	if err != nil || len(result) == 0 {
		return err
	}
	if err := transport.CheckWidth(result, 1); err != nil {
		return err
	}
	// indexOf counts from 1, and the first of the failures is not a check.
	if check := transport.Int(result[0][0]) - 2; check >= 0 && check < int64(len(checks)) {
		return failedCheck{checkError(t.table.Name, checks[check])}
	}
	return nil
}

// failuresOf returns the failures, as in a plan, and the checks of a table behind the target.
func failuresOf(table *catalog.Node, supplied []string) ([]string, []schema.Check) {
	checks := slices.Concat(table.Constraints, table.WriteChecks.Rules)
	// Every column is read, so that the server cannot leave out an expression that would throw.
	var mayThrow []string
	for _, c := range table.Columns {
		if slices.Contains(supplied, c.Name) {
			mayThrow = append(mayThrow, sqltext.Identifier(c.Name))
		} else if c.Kind != schema.Alias {
			mayThrow = append(mayThrow, partsOfDefault(c)...)
		}
	}
	return failuresSQL(append(mayThrow, keysOf(table)...), checks), checks
}

func (t trial) badRecord(cause error) error {
	return rejectedBehind{BadRecord(t.state.Table.Name, fault.Errorf("%s rejects the row: %w", t, withoutAdvice(cause)))}
}

// withoutAdvice returns just the server's exception, if err is one.
func withoutAdvice(err error) error {
	if x, ok := errors.AsType[*transport.Exception](err); ok {
		return x
	}
	return err
}

// isRowError reports whether the values of a row could have caused a trial's error.
func isRowError(err error) bool {
	x, isException := errors.AsType[*transport.Exception](err)
	_, isCheck := errors.AsType[failedCheck](err)
	return isCheck || (isException && x.MayBeRowError())
}

// unlessException returns err if it is no answer of the server's, as when the connection broke.
func unlessException(err error) error {
	if _, ok := errors.AsType[*transport.Exception](err); ok || isRowError(err) {
		return nil
	}
	return err
}

// classify decides what made a trial fail. It returns a bad record only if the same trial passes with another row. It
// returns nil if the trial says nothing about the rows, as when the user lacks a grant.
func (r *Runner) classify(ctx context.Context, t trial, body column.Body, cause error) error {
	if !isRowError(cause) {
		return unlessException(cause)
	}
	if err := t.loadDictionaries(ctx, cause); err != nil {
		return unlessException(err)
	}
	badRecord := t.badRecord(cause)
	h := r.historyOf(t.state)
	hasControl := h.controlTable == t.state.Table
	if hasControl && t.run(ctx, h.control) == nil {
		return badRecord
	}
	if err := t.run(ctx, WithoutRows(t.state, body)); err != nil {
		return unlessException(err)
	}
	for _, index := range sampleOf(body) {
		row := body.Row(index)
		err := t.run(ctx, row)
		if err == nil {
			r.keepControl(t.state, row)
			return badRecord
		}
		if !isRowError(err) {
			return unlessException(err)
		}
	}
	if !hasControl && t.hasTakenRows(ctx) {
		return badRecord
	}
	return rejectedBehind{fault.Skippablef("%s takes none of the rows that were tried: %w; "+
		"fix the view or its table. If only these records are at fault, skip them, or wait for one that it takes",
		t, withoutAdvice(cause))}
}

// hasTakenRows reports whether an insert has written to the table since it and the views before it last changed. That
// stands in for a control row after a restart, unless a view reads another table, which may have changed too.
func (t trial) hasTakenRows(ctx context.Context) bool {
	var changed int64
	for _, n := range t.table.Path()[1:] {
		if n.IsView() && inspect.ReadsOtherTables(n.Query) {
			return false
		}
		changed = max(changed, n.Modified)
	}
	for _, inserted := range []string{
		"system.parts WHERE %s AND min_block_number = max_block_number AND modification_time > toDateTime(%d)",
		"system.part_log WHERE %s AND event_type = 'NewPart' AND event_time > toDateTime(%d)",
	} {
		sql := "SELECT ['1'] AS row FROM " + fmt.Sprintf(inserted, catalog.WhereTable(t.table.Name), changed) + " LIMIT 1"
		if rows, _ := t.state.Server.Query(ctx, t.table.OnOneServer(sql)); len(rows) > 0 {
			return true
		}
	}
	return false
}

// sampleOf returns the indexes of a few rows, spread evenly from the block's last row to its first.
func sampleOf(body column.Body) (indexes []int) {
	const maxRows = 16
	if body.Row == nil || body.Rows < 2 {
		return nil
	}
	count := min(body.Rows, maxRows)
	for i := range count {
		indexes = append(indexes, (count-1-i)*(body.Rows-1)/(count-1))
	}
	return indexes
}

// loadDictionaries returns the error of a dictionary that fails to load with the same code as cause. The control row
// may not show that, because a condition may keep it from the dictionary.
func (t trial) loadDictionaries(ctx context.Context, cause error) error {
	original, ok := errors.AsType[*transport.Exception](cause)
	if !ok {
		return nil
	}
	for _, call := range dictionaryCalls(t.table.Text + " " + t.table.Parent.Text) {
		arguments := call.At(1).Inside.Split()
		if len(arguments) == 0 || !strings.HasPrefix(call[0].Text, "dict") {
			continue
		}
		err := t.state.Server.Exec(ctx, "SELECT 1 FROM dictionary("+arguments[0].String()+") LIMIT 1", nil)
		if unlessException(err) != nil || transport.HasCode(err, original.Code) {
			return err
		}
	}
	return nil
}
