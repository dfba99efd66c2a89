package task

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/connectors"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/worker/decode"
)

// resend makes another attempt at a batch, with the same ranges, bad offsets, frozen keys and tokens. It returns
// nil once all blocks have landed and all dead letters are produced.
func (t *Task) resend(ctx context.Context, b *batch) error {
	t.mu.Lock()
	frozen := t.journal.stored.Configs[b.Generation]
	canWithdraw := len(b.blocks) > 0 && b.canWithdraw()
	t.mu.Unlock()
	if canWithdraw {
		return retryNow{errors.New("every block is to be sent as new")}
	}
	r := &resendAttempt{task: t, batch: b, config: t.Config, sink: t.sink, records: map[*block]recordPairs{}}
	if b.Generation != t.generation {
		var err error
		if r.config, err = t.Config.WithRowKeys(frozen); err != nil {
			return fmt.Errorf("batch %s was cut under an earlier config: %w", b.ID, err)
		}
		r.sink = t.OpenSink(r.config)
		defer r.sink.Close()
	}
	return r.run(ctx)
}

// resendAttempt is one attempt at a batch after its first.
type resendAttempt struct {
	task  *Task
	batch *batch
	// config has the keys under which the batch was cut, and sink is a client for that config.
	config *connectors.Config
	sink   Sink
	// records has the first and the last record of each block's ranges, once the batch is rebuilt.
	records map[*block]recordPairs
}

func (r *resendAttempt) run(ctx context.Context) error {
	t, b := r.task, r.batch
	var attempts []*blockAttempt
	var checkErr error
	for _, k := range b.blocks {
		a := &blockAttempt{task: t, sink: r.sink, batch: b, block: k}
		send, err := a.prepareResend(ctx, r.config.Mapper)
		checkErr = worseError(checkErr, err)
		if send {
			attempts = append(attempts, a)
		}
	}
	// With no block to send, the records are fetched again only if dead letters are left and may be produced.
	deadLettersMustWait := checkErr != nil && !b.Partial
	if len(attempts) == 0 && (deadLettersMustWait || t.deadLetters.allProduced(b)) {
		return checkErr
	}
	segments, memory, err := r.rebuild(ctx)
	if err != nil {
		return r.finishWithoutRows(attempts, err)
	}
	defer memory.Release()
	return worseError(r.send(ctx, attempts, segments), checkErr)
}

// finishWithoutRows is for when the records cannot be read again. The query log may still show that a block has
// landed. It returns nil if that leaves nothing of the batch, and otherwise cause.
func (r *resendAttempt) finishWithoutRows(attempts []*blockAttempt, cause error) error {
	for _, a := range attempts {
		a.confirmByQueryLog()
	}
	if len(r.batch.blocks) == 0 && r.task.deadLetters.allProduced(r.batch) {
		return nil
	}
	return cause
}

// send sends the blocks one after another, and then the dead letters.
func (r *resendAttempt) send(ctx context.Context, attempts []*blockAttempt, segments decode.Segments) error {
	tables := segments.Tables()
	newlyBad := map[*blockAttempt][]rejectedRecord{}
	for _, a := range attempts {
		inspected := a.table.Table
		differs := func(table *column.Table) bool { return table.Name == inspected.Name && table != inspected }
		if slices.ContainsFunc(tables, differs) {
			return errSchemaChanged
		}
		a.segments = segments
		a.records = r.records[a.block]
		newlyBad[a] = a.newlyBadRecords()
	}
	// Only records that are marked bad become dead letters. Any others are either handled below, or belong to
	// blocks that are not being sent.
	for _, s := range segments {
		s.DeadLetters = slices.DeleteFunc(s.DeadLetters, decode.DeadLetter.IsNewlyBad)
	}
	var err error
	for _, a := range attempts {
		err = worseError(err, a.resend(ctx, newlyBad[a]))
		r.reportEarly(ctx, err)
		// The other blocks were rebuilt with the rows of the records that have just been marked bad.
		if a.markedBad && a.block.dedup.Only != nil {
			break
		}
	}
	return worseError(err, r.task.deadLetters.produceForBatch(ctx, r.batch, segments))
}

// reportEarly shows the error of one block at once, since the insert of the next may hang for long.
func (r *resendAttempt) reportEarly(ctx context.Context, err error) {
	if err == nil || isRetryNow(err) || ctx.Err() != nil {
		return
	}
	r.task.mu.Lock()
	defer r.task.mu.Unlock()
	r.task.logProblem(err)
	r.batch.blockFailed(err)
}

// resend sends what the tables lack of one block of a rebuilt batch, unless it must wait or its rows may have changed.
func (a *blockAttempt) resend(ctx context.Context, newlyBad []rejectedRecord) error {
	k := a.block
	if a.batch.waitsForEarlierBlock(k) {
		return nil
	}
	defer a.endDoubtUnlessRepeated()
	if k.sentUnderEarlierRules() && a.batch.stats.ChangedRule {
		a.noteOtherValues()
	}
	switch {
	case len(newlyBad) > 0 && a.confirmByQueryLog():
		return nil
	case len(newlyBad) > 0 && k.sentUnderEarlierRules():
		first := newlyBad[0]
		return a.lockAndHoldInDoubt(fault.Errorf(
			"offset %d of topic %s, which an earlier release of Millrace may have taken, is bad now: %v",
			first.offset, first.partition.Topic, first.cause))
	case len(newlyBad) > 0:
		return a.rejectRecords(newlyBad)
	case a.needsEvidence() && a.rows().Len() > 0:
		return a.decideByEvidence(ctx, nil)
	}
	return a.sendAgain(ctx)
}

// newlyBadRecords returns the block's records that decoded well when the batch was cut, and now do not.
func (a *blockAttempt) newlyBadRecords() (rejected []rejectedRecord) {
	multiTable := a.block.dedup.MultiTable
	for _, s := range a.segments {
		for _, dead := range s.DeadLetters {
			if dead.MarkedBad || !a.batch.covers(a.block, s.Partition, dead.Offset) {
				continue
			}
			// A record with rows for several tables gives none at all if it is bad for one of them.
			bad, _ := errors.AsType[*fault.Error](dead.Err)
			if multiTable || bad.Table == "" || bad.Table == a.table.Table.Name.String() {
				rejected = append(rejected, rejectedRecord{
					partition: s.Partition, offset: dead.Offset, cause: dead.Err, partlyWritten: multiTable,
				})
			}
		}
	}
	return rejected
}
