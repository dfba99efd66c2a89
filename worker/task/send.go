package task

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/coordinator"
	"millrace/internal/dbname"
	"millrace/worker/decode"
)

const (
	// maxParallelInserts limits the inserts that are under way at once. Each spends two round trips waiting, so a
	// batch sends several. Pending batches share the limit, so that a slow server is not swamped, but each may have
	// minParallelInserts.
	maxParallelInserts = 16
	minParallelInserts = 4
	// maxBlockRanges limits the ranges that a batch's blocks add to the journal.
	maxBlockRanges = 2000
)

// firstAttempt sends a batch from the segments that it was cut from.
type firstAttempt struct {
	task     *Task
	batch    *batch
	segments decode.Segments
	// refetched holds the dead letters of the records that a dry run has rejected, or is nil.
	refetched *decode.Decoder
	// extraUploadBytes is for copying the short runs of rows between those records.
	extraUploadBytes int64
}

// run checks the batch, records it, inserts its blocks and produces its dead letters. It releases the segments.
func (f *firstAttempt) run(ctx context.Context) error {
	t := f.task
	defer t.pool.Release(f.segments...)
	defer f.releaseLeftOut()
	t.pool.CloseForReading(f.segments)
	// A panic may have broken a buffer since its segments were queued. This error has them fetched again.
	if slices.ContainsFunc(f.segments, func(s *decode.Segment) bool { return s.Buffer.Broken() }) {
		return errSchemaChanged
	}
	// The topics are checked in the background, since nothing depends on that before the inserts.
	ranges := f.batch.Ranges
	topicsChecked := make(chan error, 1)
	t.goroutines.Go(func() { topicsChecked <- checkTopicIDs(ctx, t.Source, ranges) })

	attempts, err := f.prepare(ctx)
	if err != nil {
		return err
	}
	// The journal must never have these blocks undivided. The next attempt sends them.
	if f.segments[0].LoadedInto != "" && len(attempts) > 0 {
		if err = f.leaveOutLoadedTables(attempts); isRetryNow(err) {
			f.record()
		}
		return err
	}
	parallelInserts := f.record()
	if len(attempts) > 0 {
		if err := t.journal.save(ctx); err != nil {
			return err
		}
	}
	if err := <-topicsChecked; err != nil {
		return err
	}
	var inserts errgroup.Group
	inserts.SetLimit(parallelInserts)
	for _, a := range attempts {
		inserts.Go(func() error { return f.isolateTable(a.insert(ctx), a.block.Table) })
	}
	err = inserts.Wait()
	return worseError(err, t.deadLetters.produceForBatch(ctx, f.batch, f.segments))
}

// prepare gives the batch its blocks, and makes every check that must pass before it is recorded.
func (f *firstAttempt) prepare(ctx context.Context) ([]*blockAttempt, error) {
	t := f.task
	if err := checkSchemasCurrent(ctx, t.sink, f.segments); err != nil {
		return nil, err
	}
	multiTable := f.hasMultiTableRecord()
	attempts, err := f.planBlocks(ctx, multiTable)
	if err != nil {
		return nil, err
	}
	if len(attempts) > 0 {
		if err := t.groupSync.checkKafkaEnginesIfStale(ctx); err != nil {
			return nil, err
		}
	}
	// Marking a record bad is permanent, so first check that the dead-letter topic exists.
	if f.segments.HasDeadLetters() || (t.Config.DeadLetterBadRecords && !t.deadLetters.topicReady.Load()) {
		if err := t.deadLetters.prepareTopic(ctx); err != nil {
			return nil, f.isolate(err, t.Config.DeadLetterTopic, (*decode.Segment).HasDeadLetters)
		}
	}
	return f.dryRunBlocks(ctx, attempts, multiTable)
}

// hasMultiTableRecord reports whether a record has rows in several tables, which only routing by a field can cause.
func (f *firstAttempt) hasMultiTableRecord() bool {
	if !f.task.Config.Mapper.RoutesByField() {
		return false
	}
	return slices.ContainsFunc(f.segments, func(s *decode.Segment) bool { return len(s.MultiTableOffsets()) > 0 })
}

// planBlocks gives the batch one block for each table.
func (f *firstAttempt) planBlocks(ctx context.Context, multiTable bool) (attempts []*blockAttempt, err error) {
	t, b := f.task, f.batch
	var blocks []*block
	rangesLeft := maxBlockRanges
	tables := f.segments.Tables()
	rows := make([]int, len(tables))
	var since time.Time
	for i, table := range tables {
		rows[i] = f.segments.RowsFor(table.Name, b.Ranges).Len()
		if landed := t.recentBlocks.lastLike(table.Name, rows[i]); landed.After(since) {
			since = landed
		}
	}
	t.sink.Refresh(ctx, namesOf(tables), since)
	for i, table := range tables {
		k := &block{
			Block: coordinator.Block{Table: table.Name},
			dedup: dedupRecord{MultiTable: multiTable, Rules: currentRules, Inserts: 1, Rows: rows[i]},
		}
		state, err := f.inspect(ctx, k, table)
		if err != nil {
			return nil, f.isolateTable(err, k.Table)
		}
		// With ranges of its own, a block that is held holds up only the partitions that it has rows of.
		if own := f.rangesWithRowsFor(k.Table); len(own) < len(b.Ranges) && len(own) <= rangesLeft {
			k.Ranges = own
			rangesLeft -= len(own)
		}
		k.Token = blockToken(b.ID, k.Table, b.rangesOf(k))
		blocks = append(blocks, k)
		attempts = append(attempts, &blockAttempt{
			task: t, sink: t.sink, batch: b, block: k, segments: f.segments, table: state,
		})
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	b.blocks = blocks
	return attempts, nil
}

// inspect checks that a table is the one that the rows were decoded for, and gives the block its dedup state.
func (f *firstAttempt) inspect(ctx context.Context, k *block, table *column.Table) (clickhouse.TableState, error) {
	// A dry run must not reject a record by a definition that was changed before the record was produced.
	since := f.task.recentBlocks.lastLike(table.Name, k.dedup.Rows)
	if f.task.expectsRejections(table.Name) {
		since = f.batch.started
	}
	state, err := f.task.sink.Inspect(ctx, table.Name, since)
	if err != nil {
		return state, err
	}
	if state.Table != table {
		return state, errSchemaChanged
	}
	err = k.setDedupState(state.Dedup)
	return state, errors.Join(err, f.task.guards.checkDedupHeadroom(k.Table, state.Dedup))
}

// rangesWithRowsFor returns the batch's ranges from which a table gets rows.
func (f *firstAttempt) rangesWithRowsFor(table dbname.Table) (ranges coordinator.Ranges) {
	withRows := f.segments.Filter(func(s *decode.Segment) bool { return s.HasRowsFor(table) })
	for _, r := range withRows.Ranges() {
		whole, _ := f.batch.Ranges.Find(r.Partition)
		ranges = append(ranges, whole)
	}
	return ranges
}

// record marks the bad records, and has the next journal write include the batch if it has anything to send.
// It returns how many of its inserts may run at once.
func (f *firstAttempt) record() (parallelInserts int) {
	t, b := f.task, f.batch
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(b.blocks) > 0 || f.segments.HasDeadLetters() {
		b.record()
	}
	b.stats = f.segments.Stats()
	for _, s := range f.segments {
		for _, dead := range s.DeadLetters {
			t.byID[s.Partition].markBad(dead.Offset, dead.Err)
		}
	}
	return max(maxParallelInserts/len(t.batches), minParallelInserts)
}

// isolate follows an error of one table or of the dead-letter topic, which key names. The partitions that need it
// get batches of their own from now on, so that the others go on loading. It returns err, which may be nil.
func (f *firstAttempt) isolate(err error, key string, needsIt func(*decode.Segment) bool) error {
	if err == nil || isRetryNow(err) {
		return err
	}
	t := f.task
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range f.segments {
		if needsIt(s) {
			t.byID[s.Partition].isolationKey = key
			t.reportEarly(t.byID[s.Partition], err)
		}
	}
	return err
}

func (f *firstAttempt) isolateTable(err error, table dbname.Table) error {
	return f.isolate(err, "table "+table.String(), func(s *decode.Segment) bool { return s.HasRowsFor(table) })
}

// uploadMemory estimates what a batch's inserts hold besides its segments' buffers.
func uploadMemory(segments decode.Segments) int64 {
	const (
		// Each insert has a compressor, and buffers for gathering and compressing.
		compressorBytes = 160 << 10
		bufferBytes     = 3 * 256 << 10
		// A run of one column's values that is shorter than this is copied, and not sent from where it lies.
		shortRunBytes = 2 << 10
	)
	bytes, copied := 0, 0
	for _, s := range segments {
		runs := 0
		for _, span := range s.Spans {
			runs += len(span.Rows.Table().Columns)
		}
		bytes += s.Bytes
		copied += min(s.Bytes, runs*shortRunBytes)
	}
	inserts := min(len(segments.Tables()), maxParallelInserts)
	return int64(copied + inserts*compressorBytes + min(3*bytes, inserts*bufferBytes))
}
