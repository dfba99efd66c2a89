package task

import (
	"cmp"
	"context"
	"slices"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/worker/decode"
)

// maxDryRuns limits one search for rejected rows, once it has found any. The next attempt finds the rest.
const maxDryRuns = 2000

// mayBeViewsFault reports whether a view rejects rows, and it is not known to take any others.
func mayBeViewsFault(err error) bool { return fault.KindOf(err) == fault.Setup && fault.OfRecord(err) }

// allowSkip follows such an error. Only an operator can tell what is at fault, so the first record of each partition
// may be skipped. Meanwhile the records are retried with those that follow them. It returns the error to report.
func (a *blockAttempt) allowSkip(rows decode.RowSet, cause error) error {
	t := a.task
	if a.block.mayHaveLanded() || (a.block.dedup.MultiTable && a.batch.isRecorded()) {
		return cause
	}
	if replayed := a.replayedRecords(rows, cause); len(replayed) > 0 {
		return a.rejectRecords(replayed)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, offset := range rows.FirstOffsets() {
		if p := t.byID[id]; p.blocker == nil || p.blocker.offset >= offset {
			p.blocker = &blocker{offset: offset, table: a.block.Table, cause: cause}
		}
	}
	id, offset := rows.Origin(0)
	return fault.Skippablef("from %s offset %d on: %w", id, offset, cause)
}

// replayedRecords returns the dead letters among the rows' records. They stay dead letters, whatever is at fault.
func (a *blockAttempt) replayedRecords(rows decode.RowSet, cause error) (records []rejectedRecord) {
	t := a.task
	t.mu.Lock()
	defer t.mu.Unlock()
	for id := range rows.FirstOffsets() {
		if !t.isReplay(id) {
			continue
		}
		for row := 0; row < rows.Len() && len(records) < decode.MaxDeadLetters; row++ {
			if partition, offset := rows.Origin(row); partition == id {
				records = append(records, rejectedRecord{partition: id, offset: offset, cause: cause})
			}
		}
	}
	return records
}

// findRejected returns, in order, records whose rows the table rejects. body is the rows, encoded.
func (a *blockAttempt) findRejected(
	ctx context.Context, rows decode.RowSet, body column.Body,
) ([]rejectedRecord, error) {
	s, err := a.searchRejected(ctx, rows, body)
	return s.rejected, err
}

func (a *blockAttempt) searchRejected(ctx context.Context, rows decode.RowSet, body column.Body) (bisection, error) {
	t := a.task
	s := bisection{attempt: a, stopAtFirst: !t.Config.DeadLetterBadRecords}
	err := s.search(ctx, rows, body)
	slices.SortStableFunc(s.rejected, compareRejected)
	if len(s.rejected) > 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.rejectedAt[a.block.Table] = time.Now()
	}
	return s, err
}

func compareRejected(a, b rejectedRecord) int {
	return cmp.Or(a.partition.Compare(b.partition), cmp.Compare(a.offset, b.offset))
}

// bisection finds rejected rows by dry runs. Where a dry run does not name the rows that it rejects, it halves them.
type bisection struct {
	attempt     *blockAttempt
	stopAtFirst bool
	dryRuns     int
	rejected    []rejectedRecord
	// halved is set if the rows were tried in parts, and stopped if some were not tried at all.
	halved, stopped bool
}

func (s *bisection) search(ctx context.Context, rows decode.RowSet, body column.Body) error {
	hasEnough := s.stopAtFirst || s.dryRuns >= maxDryRuns || len(s.rejected) >= decode.MaxDeadLetters
	if len(s.rejected) > 0 && hasEnough {
		s.stopped = true
		return nil
	}
	s.dryRuns++
	rejected, err := s.attempt.sink.DryRun(ctx, s.attempt.table, body)
	if fault.KindOf(err) == fault.BadRecord {
		if body.Rows != 1 {
			s.halved = true
			return s.searchHalves(ctx, rows)
		}
		rejected = []clickhouse.RejectedRow{{Err: err}}
		err = nil
	}
	if err != nil || len(rejected) == 0 {
		return err
	}
	// A dry run may name only some of the rejected rows, so the others are tried again.
	omit := make([]bool, rows.Len())
	for _, r := range rejected[:min(len(rejected), decode.MaxDeadLetters-len(s.rejected))] {
		partition, offset := rows.Origin(r.Row)
		s.rejected = append(s.rejected, rejectedRecord{partition: partition, offset: offset, cause: r.Err})
		omit[r.Row] = true
	}
	return s.encodeAndSearch(ctx, rows.Without(omit))
}

func (s *bisection) encodeAndSearch(ctx context.Context, rows decode.RowSet) error {
	if rows.Len() == 0 {
		return nil
	}
	body, err := rows.Encode(s.attempt.batch.Time)
	if err != nil {
		return err
	}
	return s.search(ctx, rows, body)
}

func (s *bisection) searchHalves(ctx context.Context, rows decode.RowSet) error {
	n := rows.Len()
	if err := s.encodeAndSearch(ctx, rows.Slice(0, n/2)); err != nil {
		return err
	}
	return s.encodeAndSearch(ctx, rows.Slice(n/2, n))
}
