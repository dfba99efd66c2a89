package task

import (
	"context"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/worker/decode"
)

// maxDryRuns limits one search for rejected rows, once it has found any. The next attempt finds the rest.
const maxDryRuns = 2000

// dryRunBlock finds and handles the records that the table would reject, before any block of the batch is sent.
func (a *blockAttempt) dryRunBlock(ctx context.Context) error {
	rows := a.segments.RowsFor(a.block.Table, a.batch.Ranges)
	body, err := a.encode(rows)
	if err != nil {
		return err
	}
	rejected, err := a.findRejected(ctx, rows, body)
	if err != nil || len(rejected) == 0 {
		return err
	}
	return a.rejectRecords(rejected)
}

// allowSkip follows an error that may be the fault of a view as well as of the rows. Only an operator can tell, so
// the first record of each partition may be skipped. Meanwhile the records are retried with those that follow them.
func (a *blockAttempt) allowSkip(rows decode.RowSet, cause error) {
	if fault.KindOf(cause) != fault.Setup || !fault.OfRecord(cause) {
		return
	}
	t := a.task
	t.mu.Lock()
	defer t.mu.Unlock()
	if a.block.mayHaveLanded() || (a.block.dedup.MultiTable && a.batch.isRecorded()) {
		return
	}
	for id, offset := range rows.FirstOffsets() {
		if p := t.byID[id]; p.blocker == nil || p.blocker.offset > offset {
			p.blocker = &blocker{offset: offset, cause: cause}
		}
	}
}

// findRejected returns, in order, records whose rows the table rejects. body is the rows, encoded.
func (a *blockAttempt) findRejected(
	ctx context.Context, rows decode.RowSet, body column.Body,
) ([]rejectedRecord, error) {
	s := bisection{attempt: a, stopAtFirst: !a.task.Config.DeadLetterBadRecords}
	err := s.search(ctx, rows, body)
	return s.rejected, err
}

// bisection finds rejected rows by dry runs. Where the server does not say which rows it rejects, it halves them.
type bisection struct {
	attempt     *blockAttempt
	stopAtFirst bool
	dryRuns     int
	rejected    []rejectedRecord
}

func (s *bisection) search(ctx context.Context, rows decode.RowSet, body column.Body) error {
	if len(s.rejected) > 0 && (s.stopAtFirst || s.dryRuns >= maxDryRuns) {
		return nil
	}
	s.dryRuns++
	rejected, err := s.attempt.sink.DryRun(ctx, s.attempt.table, body)
	if fault.KindOf(err) == fault.BadRecord {
		if body.Rows != 1 {
			return s.searchHalves(ctx, rows)
		}
		rejected = []clickhouse.RejectedRow{{Err: err}}
		err = nil
	}
	for _, r := range rejected[:min(len(rejected), decode.MaxDeadLetters)] {
		partition, offset := rows.Origin(r.Row)
		s.rejected = append(s.rejected, rejectedRecord{partition: partition, offset: offset, cause: r.Err})
	}
	return err
}

func (s *bisection) searchHalves(ctx context.Context, rows decode.RowSet) error {
	n := rows.Len()
	for _, half := range []decode.RowSet{rows.Slice(0, n/2), rows.Slice(n/2, n)} {
		body, err := half.Encode(s.attempt.batch.Time)
		if err != nil {
			return err
		}
		if err := s.search(ctx, half, body); err != nil {
			return err
		}
	}
	return nil
}
