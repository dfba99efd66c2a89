package dryrun

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/throws"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/connectors/fault"
)

// maxConfirmedRows limits the predicted rows that each get a dry run. If there are more, one for each cause does.
const maxConfirmedRows = 8

// predictor names the rows that made a dry run fail, with a few queries however many rows there are.
type predictor struct {
	// rejecter names the table or view, for messages.
	rejecter string
	query    blockQuery
	body     column.Body
	// confirm makes the dry run that failed, for one row. It returns a fault.BadRecord error if that is rejected.
	confirm func(ctx context.Context, row column.Body) error
}

// step is a part of an insert's work whose causes one query can test.
type step struct {
	// source is the SQL of the rows that the step gets. Its column rowColumn has the index of each in the block.
	source    string
	rowColumn string
	// settings is the SETTINGS clause of the query, or empty.
	settings string
	causes   []throws.Cause
	// omitted, if set, limits the causes to the rows that have no value for this column.
	omitted string
}

// predictedRow is a row of the block, and the index of the first cause that it meets.
type predictedRow struct{ row, cause int }

// predict returns the rejected rows of the first step that has any. It returns none if it cannot tell.
func (p predictor) predict(ctx context.Context, steps []step) []RejectedRow {
	for _, s := range steps {
		s.causes = distinct(s.causes)
		for len(s.causes) > 0 {
			predicted := p.selectRows(ctx, s)
			if len(predicted) == 0 {
				break
			}
			rejected, wrongCause := p.confirmCauses(ctx, s, predicted)
			if rejected != nil {
				return rejected
			}
			s.causes = slices.Delete(s.causes, wrongCause, wrongCause+1)
		}
	}
	return nil
}

func distinct(causes []throws.Cause) (kept []throws.Cause) {
	for _, c := range causes {
		if !slices.Contains(kept, c) {
			kept = append(kept, c)
		}
	}
	return kept
}

// selectRows returns, in order, the rows that meet a cause. It returns none if the query fails.
func (p predictor) selectRows(ctx context.Context, s step) (predicted []predictedRow) {
	var branches strings.Builder
	for i, c := range s.causes {
		fmt.Fprintf(&branches, "ifNull(%s, 0), %d, ", c.Condition, i)
	}
	// One reply row for each cause is much faster to read than one for each rejected row.
	sql := fmt.Sprintf("SELECT arrayConcat([toString(millrace_cause)], groupArray(toString(millrace_index))) "+
		"FROM (SELECT %s AS millrace_index, multiIf(%s-1) AS millrace_cause FROM %s%s%s) "+
		"WHERE millrace_cause >= 0 GROUP BY millrace_cause "+
		"SETTINGS short_circuit_function_evaluation = 'force_enable'",
		s.rowColumn, &branches, s.source, noPushdown, s.settings)
	q := p.query
	q.selectFrom = func(string) string { return sql }
	groups, err := q.run(ctx, p.body)
	if err != nil {
		return nil
	}
	for _, group := range groups {
		for i := 1; i < len(group); i++ {
			r := predictedRow{row: int(transport.Int(group[i])), cause: int(transport.Int(group[0]))}
			if r.row < 0 || r.row >= p.body.Rows || r.cause < 0 || r.cause >= len(s.causes) {
				return nil
			}
			if s.omitted == "" || !hasColumn(p.body.Row(r.row), s.omitted) {
				predicted = append(predicted, r)
			}
		}
	}
	slices.SortStableFunc(predicted, func(a, b predictedRow) int { return a.row - b.row })
	// A join can give a row several times.
	return slices.CompactFunc(predicted, func(a, b predictedRow) bool { return a.row == b.row })
}

func hasColumn(body column.Body, name string) bool {
	return slices.ContainsFunc(body.Columns, func(d column.Def) bool { return d.Name == name })
}

// confirmCauses gives the predicted rows their errors, or else returns a cause that a dry run did not confirm.
func (p predictor) confirmCauses(
	ctx context.Context, s step, predicted []predictedRow,
) (rejected []RejectedRow, wrongCause int) {
	causeErrors := make([]error, len(s.causes))
	for _, r := range predicted {
		err := causeErrors[r.cause]
		if err == nil || len(predicted) <= maxConfirmedRows {
			err = p.confirm(ctx, p.body.Row(r.row))
			if fault.KindOf(err) != fault.BadRecord {
				return nil, r.cause
			}
			causeErrors[r.cause] = p.errorOfOtherRows(s.causes[r.cause], err)
		}
		rejected = append(rejected, RejectedRow{Row: r.row, Err: err})
	}
	return rejected, 0
}

// errorOfOtherRows leaves out the server's text, which quotes the values of the row that was tried.
func (p predictor) errorOfOtherRows(cause throws.Cause, confirmed error) error {
	x, ok := errors.AsType[*transport.Exception](confirmed)
	if !ok {
		return confirmed
	}
	err := BadRecord(p.query.state.Table.Name,
		fmt.Errorf("%s rejects the row: %.300s fails for it with Code: %d", p.rejecter, cause.Expression, x.Code))
	if errors.Is(confirmed, ErrRejectedBehind) {
		return rejectedBehind{err}
	}
	return err
}
