package clickhouse

import (
	"context"
	"errors"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dryrun"
	"millrace/connectors/clickhouse/schema"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/fault"
)

// This file decides when an insert needs a dry run, before it is sent or after it has failed.

// ErrRejectedBehind marks an error of a view or a shard. Other tables may take a block that has such an error.
var ErrRejectedBehind = dryrun.ErrRejectedBehind

// CautionPeriod is how long after a rejected row a table's blocks are tried before they are sent.
const CautionPeriod = dryrun.CautionPeriod

// tryFirst makes a dry run if the insert could otherwise leave the block in only some tables or partitions. It
// returns an error if the block must not be sent.
func (c *Client) tryFirst(ctx context.Context, in Insert) error {
	if in.Tried {
		return nil
	}
	if mayRejectAfterWriting(in.State.Graph) {
		if err := dryrun.FirstError(dryrun.RunOnTarget(ctx, in.State, in.Body)); err != nil {
			return err
		}
	}
	if in.State.Only == nil && !isHardToFinish(in.State.Graph) && !c.dryRuns.ShouldTryFirst(in.State) {
		return nil
	}
	// This dry run is only a precaution. If it cannot be made, the insert shows whether anything is wrong.
	if err := c.dryRuns.Check(ctx, in.State, in.Body); fault.OfRecord(err) {
		return err
	}
	return nil
}

// mayRejectAfterWriting reports whether one shard or partition could keep its rows while another rejects a row. The
// block could then never be split to remove that row, so it needs a dry run first.
func mayRejectAfterWriting(g *catalog.Graph) bool {
	hasChecks := func(n *catalog.Node) bool { return len(n.Constraints) > 0 || len(n.WriteChecks.Texts()) > 0 }
	return g.Root.MayRejectMidway() || slices.ContainsFunc(g.RootShards(), hasChecks)
}

// isHardToFinish reports whether a block that a view has rejected could not be completed table by table. That is so if
// a view's table may reject a row after it has written some partitions. It is also so if a view reads a default such as
// generateUUIDv4(), which would give the view's table other values than its source has.
func isHardToFinish(g *catalog.Graph) bool {
	return slices.ContainsFunc(g.Nodes[1:], func(n *catalog.Node) bool {
		if n.Definition == nil {
			return false
		}
		readsRandomValue := func(c schema.Column) bool {
			isRead := slices.Contains(n.Query.Names(), c.Name) || strings.Contains(n.Query.String(), "SELECT *")
			return n.Parent.IsVolatile(c.Value) && !n.Parent.DefaultsToClock(c) && isRead
		}
		return n.MayRejectMidway() || (n.IsView() && slices.ContainsFunc(n.Parent.Columns, readsRandomValue))
	})
}

// findCauseBehindTarget follows an insert that may have written. If a dry run shows that a view or a shard rejects
// some of the rows, it returns a fault.BadRecord error. Otherwise it returns the outcome and the cause as they are.
func (c *Client) findCauseBehindTarget(ctx context.Context, in Insert, outcome Outcome, cause error) (Outcome, error) {
	x, ok := errors.AsType[*transport.Exception](cause)
	if !ok || !x.MayBeRowError() || errors.Is(cause, ErrChanged) {
		return outcome, cause
	}
	now, err := c.InspectNow(ctx, in.State.Table.Name)
	if err != nil || now.Table != in.State.Table || len(now.Graph.Nodes) == 1 {
		return outcome, cause
	}
	now.Only = in.State.Only
	err = c.dryRuns.Check(ctx, now, in.Body)
	if fault.KindOf(err) != fault.BadRecord || !errors.Is(err, ErrRejectedBehind) {
		return outcome, cause
	}
	failsAlike := dryrun.FailsAlike(err, x)
	// The conversion of an empty text has the same code as a broken connection, after which a shard may still be
	// writing. The dry run before the resend will then find the row.
	hasShards := slices.ContainsFunc(slices.Concat(in.State.Graph.Nodes, now.Graph.Nodes), (*catalog.Node).IsDistributed)
	switch {
	case outcome == Unanswered && (hasShards || !failsAlike):
		return outcome, cause
	case failsAlike && dryrun.SameDefinitions(in.State.Graph, now.Graph) && isOneChain(now.Graph):
		return Untouched, err
	}
	return Failed, err
}

// isOneChain reports whether a block passes only Null tables and views on its way to one table, which checks all
// rows before it writes any. The settings of an insert make each view pass on all its rows at once.
func isOneChain(g *catalog.Graph) bool {
	last := g.Nodes[len(g.Nodes)-1]
	mayWrite := func(n *catalog.Node) bool { return n != last && !n.IsView() && n.Engine != "Null" }
	return len(last.Path()) == len(g.Nodes) && !slices.ContainsFunc(g.Nodes, mayWrite) &&
		last.StoresRows() && !last.MayRejectMidway()
}
