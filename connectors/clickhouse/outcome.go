package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"millrace/connectors/clickhouse/catalog"
	"millrace/connectors/clickhouse/dryrun"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/connectors/fault"
)

// Outcome says what became of an attempt to insert a block.
type Outcome int

const (
	// Unanswered attempts may have landed, and may still land. It is the zero value because it assumes nothing.
	Unanswered Outcome = iota
	// Landed attempts were acknowledged by every table.
	Landed
	// Untouched attempts wrote nothing to any table, and never will.
	Untouched
	// Failed attempts are over, and may have written to some tables or partitions.
	Failed
)

func (o Outcome) String() string {
	switch o {
	case Landed:
		return "landed"
	case Untouched:
		return "untouched"
	case Failed:
		return "failed"
	default:
		return "unanswered"
	}
}

var (
	// ErrTooWide says that a block spans too many table partitions, or is too large for a proxy.
	ErrTooWide = errors.New("the block is too wide")
	// ErrTooLarge is the ErrTooWide that a proxy causes. It does not show that an earlier attempt was refused too.
	ErrTooLarge = fmt.Errorf("%w for a proxy (HTTP 413)", ErrTooWide)
	// ErrChanged says that the table's columns have changed since the insert's TableState was read.
	ErrChanged = errors.New("the table has changed")
)

// classifyError says what became of an insert that got an error, assuming that all of it was sent.
//
// A view or a shard can fail with any code and any text, after other tables have taken the block. So the text of an
// error is never evidence, and its code is evidence only for a table that feeds no other. In every other case a block
// is Untouched only if a query proves that the target table itself must have rejected it.
func (in Insert) classifyError(ctx context.Context, cause error) (Outcome, error) {
	if status, ok := errors.AsType[transport.ForeignReply](cause); ok && status.NotForwarded() {
		if status == http.StatusRequestEntityTooLarge {
			return Untouched, fmt.Errorf("%w: raise its limit, or lower batch.max.bytes", ErrTooLarge)
		}
		return Untouched, cause
	}
	x, ok := errors.AsType[*transport.Exception](cause)
	// CodeEndOfInput may come from a message that ends too soon, which a dry run can show.
	if !ok || (x.MayStillBeRunning() && !x.HasCode(transport.CodeEndOfInput)) {
		return Unanswered, cause
	}

	// A view, a constraint or a column may have been added since the insert's state was read.
	root, err := catalog.ReadTable(ctx, in.State.Server.Endpoint, in.State.Table.Name, in.State.Graph.Definitions)
	queryFailsAlike := transport.HasCode(err, x.Code)
	stillHasNoViews := err == nil && len(root.Dependents) == 0
	standalone := in.State.Graph.Root.IsStandalone() && (stillHasNoViews || queryFailsAlike)
	// If the query's login is refused too, then this server refused the insert's login, and not a shard.
	loginRefusedHere := x.IsLoginFailure() && queryFailsAlike
	if (standalone && x.IsBeforeExecution()) || loginRefusedHere {
		return Untouched, cause
	}
	if err == nil && root.Definition != nil {
		f := failedInsert{Insert: in, exception: x, root: root, standalone: standalone}
		if outcome, err := f.findCauseInBlock(ctx); err != nil {
			return outcome, err
		}
		if standalone && x.HasCode(transport.CodeTooManyParts) {
			// The table counts its parts once, before it writes the first one.
			return Untouched, cause
		}
	}
	if x.MayStillBeRunning() {
		return Unanswered, cause
	}
	return Failed, cause
}

// failedInsert is an insert that got an exception, with its target table as it was read afterwards.
type failedInsert struct {
	Insert
	exception *transport.Exception
	root      *catalog.Node
	// standalone says that the table fed no other, both before and after the insert.
	standalone bool
}

// findCauseInBlock returns an error if the block's columns, partitions or rows caused the exception, and otherwise nil.
func (f failedInsert) findCauseInBlock(ctx context.Context) (Outcome, error) {
	x := f.exception
	mayBeAboutColumns := x.HasCode(
		transport.CodeNoColumn, transport.CodeIllegalColumn, transport.CodeTypeMismatch, transport.CodeIncorrectData)
	switch {
	case mayBeAboutColumns && !acceptsColumns(f.root, f.Body.Columns):
		changed := fault.Errorf("%w: %w", ErrChanged, x)
		if f.standalone {
			return Untouched, changed
		}
		return Failed, changed
	case x.HasCode(transport.CodeTooManyParts):
		if f.targetRejectedFirst(ctx, f.spansTooManyPartitions) {
			return Untouched, fmt.Errorf("%w: it spans too many partitions of %s", ErrTooWide, f.root)
		}
		// The wording chooses only the advice. The outcome is Failed either way.
		if !f.standalone && strings.Contains(x.Text, "Too many partitions") {
			return Failed, fault.Setupf("%w for a table behind %s: it may span a quarter of that table's "+
				"deduplication window in partitions, so raise the window: %w", ErrTooWide, f.root, x)
		}
	case f.standalone && x.HasCode(transport.CodeConstraint),
		x.MayBeRowError() && f.targetRejectedFirst(ctx, f.dryRunFailsAlike):
		return Untouched, dryrun.BadRecord(f.root.Name, x)
	}
	return Failed, nil
}

// targetRejectedFirst reports whether the target table must have rejected the block. It checks a block before it,
// a view or a shard gets any of the rows. But if it has been altered, the insert may have passed its old checks and
// failed further on, so then both definitions must reject the block.
func (f failedInsert) targetRejectedFirst(ctx context.Context, rejects func(context.Context, *catalog.Node) bool) bool {
	before := f.State.Graph.Root
	return rejects(ctx, f.root) && (f.standalone || f.root.Text == before.Text || rejects(ctx, before))
}

// acceptsColumns reports whether an insert into the table may name these columns, with these types.
func acceptsColumns(table *catalog.Node, columns []column.Def) bool {
	for _, d := range columns {
		if c, ok := table.Column(d.Name); !ok || c.IsDerived() || c.Type != d.Type {
			return false
		}
	}
	return true
}

// spansTooManyPartitions counts the block's partitions in a table, because the server uses one error code both for too
// many partitions in a block and for too many parts in a table.
func (f failedInsert) spansTooManyPartitions(ctx context.Context, table *catalog.Node) bool {
	if !table.StoresRows() || table.PartitionKey == nil {
		return false
	}
	rows, err := dryrun.Select(ctx, f.State, f.Body, table, func(source string) string {
		return fmt.Sprintf("SELECT [toString(uniqExact(tuple(%s)))] FROM %s", table.PartitionKey, source)
	})
	if err != nil {
		// At-least-once delivery does not require the grant for this query, and a needless split loses no rows.
		return f.State.Server.AtLeastOnce() && transport.HasCode(err, transport.CodeAccessDenied)
	}
	return len(rows) == 1 && len(rows[0]) == 1 && transport.Int(rows[0][0]) > f.State.PartitionLimit()
}

// dryRunFailsAlike reports whether a dry run shows that the table itself gives the exception for one of the rows.
func (f failedInsert) dryRunFailsAlike(ctx context.Context, table *catalog.Node) bool {
	x := f.exception
	if table.MayRejectMidway() && !x.HasCode(transport.CodeConstraint) {
		return false // The table may have written some partitions before it failed.
	}
	rejected, err := dryrun.RunOn(ctx, f.State, f.Body, table)
	if len(rejected) > 0 {
		return x.HasCode(transport.CodeConstraint, transport.CodeIncorrectData, transport.CodeArraySizes)
	}
	return fault.KindOf(err) == fault.BadRecord && transport.HasCode(err, x.Code)
}
