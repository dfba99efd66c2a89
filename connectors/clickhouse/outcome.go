package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"millrace/connectors/column"
	"millrace/connectors/fault"
)

// classify says what became of an insert that got an error. sent says that its last byte was let go.
//
// A view or a shard can fail with any code and in any words, after other tables have taken the block.
// So an error's text is never evidence, and its code only for a table that feeds no other. Beyond that,
// a block is untouched only if a query proves that the target itself must have refused it.
func (c *Client) classify(ctx context.Context, in Insert, sent bool, cause error) (Outcome, error) {
	outcome, err := c.classifyReply(ctx, in, cause)
	if !sent {
		return Untouched, err
	}
	return outcome, err
}

func (c *Client) classifyReply(ctx context.Context, in Insert, cause error) (Outcome, error) {
	if s, ok := errors.AsType[foreignReply](cause); ok && s.turnedAway() {
		if s == http.StatusRequestEntityTooLarge {
			return Untouched, fmt.Errorf("%w: raise its limit, or lower batch.max.bytes", ErrTooLarge)
		}
		return Untouched, cause
	}
	x, ok := errors.AsType[*exception](cause)
	if !ok || x.isOpenEnded() && !x.is(codeEndOfInput) {
		return Unanswered, cause
	}
	// A view, a constraint or a column may be newer than the insert's look.
	now, err := in.State.rereadTarget(ctx)
	alone := in.State.survey.root.isAlone() && (err == nil && len(now.dependents) == 0 || hasCode(err, x.code))
	// A login that is refused for a query too was refused by this server, and not by a shard.
	if alone && x.isEarly() || x.isLogin() && hasCode(err, x.code) {
		return Untouched, cause
	}
	if err == nil && now.definition != nil {
		if outcome, err := c.findRefusal(ctx, in, now, x, alone); err != nil {
			return outcome, err
		}
		if alone && x.is(codeTooManyParts) {
			// The table counts its parts once, before it takes the first block.
			return Untouched, cause
		}
	}
	if x.isOpenEnded() {
		return Unanswered, cause
	}
	return Failed, cause
}

// rereadTarget reads the target's definition and views again, from the same address.
func (l TableState) rereadTarget(ctx context.Context) (*node, error) {
	snapshot, err := l.endpoint.readSnapshot(ctx, questions{{topic: &aboutTable, name: l.Table.Name}: true})
	if err != nil {
		return nil, err
	}
	return follow(snapshot, l.Table.Name, l.survey.parsed, true).root, nil
}

// isAlone reports whether a table stores its rows, and passes them to no other.
func (n *node) isAlone() bool { return n.stores() && len(n.dependents) == 0 }

// findRefusal returns the error for a block whose columns, width or rows are the cause of x, and else nil.
func (c *Client) findRefusal(ctx context.Context, in Insert, root *node, x *exception, alone bool) (Outcome, error) {
	// The target checks a block before it, a view or a shard gets any of it. But if it has been altered,
	// the insert may have passed its old checks and failed further on, so both definitions must refuse.
	refusedFirst := func(refuses func(*node) bool) bool {
		earlier := in.State.survey.root
		return refuses(root) && (alone || root.text == earlier.text || refuses(earlier))
	}
	switch {
	case x.is(codeNoColumn, codeIllegalColumn, codeTypeMismatch, codeIncorrectData) && !root.takes(in.Body.Columns):
		if alone {
			return Untouched, fault.Errorf("%w: %w", ErrChanged, x)
		}
		return Failed, fault.Errorf("%w: %w", ErrChanged, x)
	case x.is(codeTooManyParts):
		if refusedFirst(func(n *node) bool { return in.isTooWide(ctx, n) }) {
			return Untouched, fmt.Errorf("%w: it spans too many partitions of %s", ErrTooWide, root)
		}
		if x.mentionsPartitions() && !alone {
			return Failed, fault.Setupf("%w for a table behind %s: it may span a quarter of that table's "+
				"deduplication window in partitions, so raise the window: %w", ErrTooWide, root, x)
		}
	case alone && x.is(codeConstraint), !x.spares() && refusedFirst(func(n *node) bool { return c.refusesRows(ctx, in, n, x) }):
		return Untouched, badRow(root.name, x)
	}
	return Failed, nil
}

// takes reports whether an insert may name these columns, with these types.
func (n *node) takes(columns []column.Def) bool {
	return !slices.ContainsFunc(columns, func(d column.Def) bool {
		c, ok := n.column(d.Name)
		return !ok || c.derived() || c.typ != d.Type
	})
}

// isTooWide counts the block's partitions in the target, since too many of them and too many parts have one code.
func (in Insert) isTooWide(ctx context.Context, root *node) bool {
	if !root.stores() || root.partitionKey == nil {
		return false
	}
	countPartitions := func(rows string) string {
		return fmt.Sprintf("SELECT [toString(uniqExact(tuple(%s)))] FROM %s", root.partitionKey, rows)
	}
	rows, err := in.State.newBlockQuery(newTrial(in.Body, []*node{root}), countPartitions, in.Body).run(ctx, in.Body)
	if err != nil {
		// At-least-once delivery asks for no grant to try a block, and a needless split costs it no row.
		return in.State.endpoint.opts.AtLeastOnce && hasCode(err, codeAccessDenied)
	}
	return len(rows) == 1 && len(rows[0]) == 1 && number(rows[0][0]) > in.State.partitionLimit()
}

// refusesRows says whether a dry run shows that the target itself gives the error for one of the rows.
func (c *Client) refusesRows(ctx context.Context, in Insert, root *node, x *exception) bool {
	if root.refusesMidway() && !x.is(codeConstraint) {
		return false
	}
	refusals, err := c.dryRun(ctx, in.State, in.Body, []*node{root})
	if len(refusals) > 0 {
		return x.is(codeConstraint, codeIncorrectData, codeArraySizes)
	}
	return fault.KindOf(err) == fault.BadRecord && hasCode(err, x.code)
}
