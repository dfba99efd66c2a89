package task

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/record"
	"millrace/coordinator"
	"millrace/internal/dbname"
	"millrace/internal/topic"
	"millrace/worker/budget"
	"millrace/worker/decode"
	"millrace/worker/scan"
)

// This file takes the records that ClickHouse would reject out of a batch that has not been recorded yet. The batch
// then goes on with the rows that it has, and nothing is decoded twice.

// expectsRejections reports whether a table has lately rejected a row, and the connector goes on past such rows.
func (t *Task) expectsRejections(table dbname.Table) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	at, ok := t.rejectedAt[table]
	return ok && t.Config.DeadLetterBadRecords && time.Since(at) < clickhouse.CautionPeriod
}

// dryRunBlocks tries the blocks that need it, and returns the attempts that are left to make.
func (f *firstAttempt) dryRunBlocks(
	ctx context.Context, attempts []*blockAttempt, multiTable bool,
) ([]*blockAttempt, error) {
	// The blocks of such a replay are divided, and each is tried on its own table when it is sent.
	if f.segments[0].LoadedInto != "" && !multiTable {
		return attempts, nil
	}
	var rejected []rejectedRecord
	for _, a := range attempts {
		// A record cannot become a dead letter once one table has some of its rows, so every table is asked first.
		if !multiTable && !f.task.expectsRejections(a.block.Table) {
			continue
		}
		s, err := a.dryRun(ctx)
		switch {
		case err != nil && !multiTable && !fault.OfRecord(err):
			// This dry run was only a precaution, so the insert shows whether anything is wrong.
			continue
		case err != nil:
			return nil, f.isolateTable(err, a.block.Table)
		case len(s.rejected) > 0 && (s.stopped || !f.canLeaveOut(slices.Concat(rejected, s.rejected))):
			return nil, f.isolateTable(a.rejectRecords(s.rejected), a.block.Table)
		}
		a.tried = !s.halved
		rejected = append(rejected, s.rejected...)
	}
	if len(rejected) == 0 {
		return attempts, nil
	}
	slices.SortStableFunc(rejected, compareRejected)
	if !f.leaveOut(ctx, rejected) {
		// The records are marked, and become dead letters when the batch is fetched again.
		return nil, attempts[0].rejectRecords(rejected)
	}
	return f.recountBlocks(attempts)
}

// dryRun searches the block for rejected rows.
func (a *blockAttempt) dryRun(ctx context.Context) (bisection, error) {
	rows := a.rows()
	body, err := a.encode(rows)
	if err != nil {
		return bisection{}, err
	}
	s, err := a.searchRejected(ctx, rows, body)
	if mayBeViewsFault(err) {
		err = a.allowSkip(rows, err)
	}
	return s, err
}

// canLeaveOut reports whether the batch can go on with the given records as dead letters.
func (f *firstAttempt) canLeaveOut(rejected []rejectedRecord) bool {
	t := f.task
	letters := len(rejected)
	for _, s := range f.segments {
		letters += len(s.DeadLetters)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	isReplayed := func(r topic.Range) bool { return t.isReplay(r.Partition) }
	return t.Config.DeadLetterBadRecords && letters <= decode.MaxDeadLetters &&
		!slices.ContainsFunc(f.batch.Ranges, isReplayed)
}

// leaveOut replaces the rows of the rejected records with dead letters. Recording the batch will mark them as bad. It
// returns false, and changes nothing, if it cannot fetch all those records again.
func (f *firstAttempt) leaveOut(ctx context.Context, rejected []rejectedRecord) bool {
	letters, err := f.fetchDeadLetters(ctx, rejected)
	if err != nil {
		return false
	}
	uploadBytes := uploadMemory(f.segments)
	for _, s := range f.segments {
		rest := letters[s.Partition]
		count := 0
		for count < len(rest) && rest[count].Offset < s.Next.Offset {
			count++
		}
		s.Reject(rest[:count])
		letters[s.Partition] = rest[count:]
	}
	f.extraUploadBytes = uploadMemory(f.segments) - uploadBytes
	f.task.account.Add(f.extraUploadBytes)
	return true
}

var errRecordsChanged = errors.New("the topic no longer has the rejected records")

// fetchDeadLetters reads the rejected records from Kafka again, since a batch keeps only their rows.
func (f *firstAttempt) fetchDeadLetters(
	ctx context.Context, rejected []rejectedRecord,
) (map[topic.Partition][]decode.DeadLetter, error) {
	t := f.task
	rules, ranges := f.rulesFor(rejected)
	// The batch holds memory already, so it must not wait for more.
	memory := budget.Allowance{Account: t.account, MaxBytes: t.Budget.Limit() / 4}
	source := memory.BoundToSeveralFetches(t.Source)
	f.refetched = decode.New(t.decodeConfig(t.Config, t.sink), nil)
	f.refetched.Limit(memory, source)

	letters := map[topic.Partition][]decode.DeadLetter{}
	err := scan.Ranges(ctx, source, toScan(ranges), func(chunk kafka.Chunk) error {
		if isReplaced(chunk, ranges) {
			return errRecordsChanged
		}
		own := rules[chunk.Partition]
		segments := f.refetched.Decode(ctx, onlyOffsets(chunk, own.BadOffsets), own)
		for _, s := range segments {
			letters[s.Partition] = append(letters[s.Partition], s.DeadLetters...)
		}
		return segments.Last().Err
	})
	if err != nil {
		return nil, err
	}
	for id, own := range rules {
		if len(letters[id]) != len(own.BadOffsets) {
			return nil, errRecordsChanged
		}
	}
	return letters, checkTopicIDs(ctx, t.Source, ranges)
}

// rulesFor returns the rules that make dead letters of the rejected records, and the ranges that hold them.
func (f *firstAttempt) rulesFor(rejected []rejectedRecord) (map[topic.Partition]decode.Rules, coordinator.Ranges) {
	t := f.task
	t.mu.Lock()
	resets := t.assignment.Ledger.Resets
	t.mu.Unlock()
	rules := map[topic.Partition]decode.Rules{}
	var ranges coordinator.Ranges
	for _, r := range rejected {
		own, ok := rules[r.partition]
		if !ok {
			own = decode.Rules{Resets: resets, BadRecords: map[int64]decode.BadRecord{}}
			own.MaxRows = math.MaxInt32
			own.MaxBytes = math.MaxInt
			whole, _ := f.batch.Ranges.Find(r.partition)
			whole.From = r.offset
			ranges = append(ranges, whole)
		}
		// A record may have several rejected rows.
		if _, seen := own.BadRecords[r.offset]; !seen {
			own.BadOffsets = append(own.BadOffsets, r.offset)
			own.BadRecords[r.offset] = decode.BadRecord{Cause: r.cause}
		}
		ranges[len(ranges)-1].To = r.offset + 1
		rules[r.partition] = own
	}
	return rules, ranges
}

// onlyOffsets returns a chunk with just the records at the given offsets, which are in order.
func onlyOffsets(chunk kafka.Chunk, offsets []int64) kafka.Chunk {
	all := chunk.Records
	chunk.Records = func(yield func(*record.Record) bool) {
		all(func(rec *record.Record) bool {
			_, wanted := slices.BinarySearch(offsets, rec.Offset)
			return !wanted || yield(rec)
		})
	}
	return chunk
}

// recountBlocks notes how many rows each block has left, and takes those that have none out of the batch.
func (f *firstAttempt) recountBlocks(attempts []*blockAttempt) (left []*blockAttempt, err error) {
	f.task.mu.Lock()
	defer f.task.mu.Unlock()
	f.batch.rows = f.segments.RowCount()
	f.batch.blocks = nil
	for _, a := range attempts {
		a.block.dedup.Rows = a.rows().Len()
		if a.block.dedup.Rows == 0 {
			continue
		}
		if err := a.block.setDedupState(a.table.Dedup); err != nil {
			return nil, err
		}
		f.batch.blocks = append(f.batch.blocks, a.block)
		left = append(left, a)
	}
	return left, nil
}

// releaseLeftOut frees the memory that leaveOut has taken.
func (f *firstAttempt) releaseLeftOut() {
	if f.refetched != nil {
		f.task.account.Add(-f.extraUploadBytes)
		f.refetched.Unlimit()
	}
}
