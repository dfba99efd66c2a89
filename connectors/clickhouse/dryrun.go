package clickhouse

import (
	"context"
	"fmt"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/connectors/fault"
)

// RejectedRow is a row of a block that a CHECK refuses.
type RejectedRow struct {
	Row int
	Err error
}

// DryRun puts a block through the table's parser, defaults and constraints, and writes nothing.
// It returns every refused row if it can tell them, and else a bad record error if there is one.
func (c *Client) DryRun(ctx context.Context, look TableState, body column.Body) ([]RejectedRow, error) {
	tables := []*node{look.survey.root}
	if shards := look.survey.rootShards(); len(shards) > 0 {
		tables = append(tables, shards[0])
	}
	refusals, err := c.dryRun(ctx, look, body, tables)
	// One message may be any number of rows when it is the server that parses it.
	if len(refusals) > 0 && !isEncoded(body) {
		return nil, refusals[0].Err
	}
	return refusals, err
}

// isEncoded tells the blocks that were written from columns.
func isEncoded(body column.Body) bool {
	return len(body.Columns) > 0 && (body.Format == column.Native || body.Format == column.RowWise)
}

func (c *Client) firstRefusal(ctx context.Context, look TableState, body column.Body) error {
	refusals, err := c.DryRun(ctx, look, body)
	if len(refusals) > 0 {
		return refusals[0].Err
	}
	return err
}

// dryRun tries the block on tables, of which each feeds the next.
func (c *Client) dryRun(ctx context.Context, look TableState, body column.Body, tables []*node) ([]RejectedRow, error) {
	if err := look.release.checkTypes(look.Table.Name, body); err != nil {
		return nil, err
	}
	trial := newTrial(body, tables)
	checks := trial.checks
	query := look.newBlockQuery(trial, trial.refusals, body)
	rows, err := query.run(ctx, body)
	if err != nil {
		// An error that comes without the rows too is not theirs, and must make no dead letter.
		always := query.runWithoutRows(ctx, body)
		if always == nil {
			always = look.checkLookups(ctx, trial, err)
		}
		if always != nil {
			return nil, fault.Errorf("cannot try the rows on %s: %w", look.Table.Name, always)
		}
		return nil, blameRows(err, look.Table.Name)
	}
	causes := make([]error, len(checks))
	for i, check := range checks {
		causes[i] = badRow(look.Table.Name, fmt.Errorf("constraint %s of %s refuses the row: CHECK %.300s",
			sqltext.Identifier(check.name), look.Table.Name, check.condition))
	}
	var refusals []RejectedRow
	for _, row := range rows {
		if len(row) != 2 || uint64(number(row[1])) >= uint64(len(checks)) {
			return nil, errBadReply
		}
		refusals = append(refusals, RejectedRow{Row: int(number(row[0])), Err: causes[number(row[1])]})
	}
	return refusals, nil
}

func noFence(context.Context) error { return nil }
