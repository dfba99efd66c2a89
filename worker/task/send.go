package task

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/kafka"
	"millrace/coordinator"
)

// parallelBlocks bounds the inserts of one batch that are under way at once.
const parallelBlocks = 4

// send makes a batch's first attempt, and frees its memory.
func (t *Task) send(ctx context.Context, b *batch, c cargo) error {
	defer c.release(t.sheets)
	t.sheets.seal(c)
	if err := checkJudges(ctx, t.sink, c); err != nil {
		return err
	}
	var blocks []*block
	var looks []clickhouse.Look
	for _, table := range c.tables() {
		look, err := t.sink.Look(ctx, table.Name, time.Time{})
		if err != nil {
			return err
		}
		if look.Table != table {
			return errStale
		}
		k := &block{Block: coordinator.Block{Table: coordinator.Table(table.Name)}}
		k.Token = blockToken(b.ID, k.Table, b.Ranges)
		if err := errors.Join(k.setWitness(look), t.heedCautions(k)); err != nil {
			return err
		}
		blocks, looks = append(blocks, k), append(looks, look)
	}
	letters := slices.ContainsFunc(c, func(p *piece) bool { return len(p.letters) > 0 })
	if letters || t.Config.Tolerant {
		if err := t.prepareLetters(ctx); err != nil {
			return err
		}
	}

	t.mu.Lock()
	b.blocks, b.recorded, b.tally = blocks, letters || len(blocks) > 0, c.tally()
	for _, p := range c {
		for _, l := range p.letters {
			t.byID[p.partition].rule(l.offset, l.Err)
		}
	}
	t.mu.Unlock()
	if !b.recorded {
		return nil
	}
	if err := t.save(ctx); err != nil {
		return err
	}
	if err := t.sendLetters(ctx, c); err != nil {
		return err
	}
	var inserts errgroup.Group
	inserts.SetLimit(parallelBlocks)
	for i, k := range blocks {
		inserts.Go(func() error { return t.insert(ctx, attempt{t.sink, b, k, looks[i]}, c) })
	}
	return inserts.Wait()
}

func (t *Task) prepareLetters(ctx context.Context) error {
	if t.lettersReady.Load() {
		return nil
	}
	err := t.Source.PrepareDeadLetters(ctx, t.Config.DeadLetterTopic)
	t.lettersReady.Store(err == nil)
	return err
}

// sendLetters sends the dead letters of a cargo whose records the stored journal has as bad.
func (t *Task) sendLetters(ctx context.Context, c cargo) error {
	var letters []kafka.Letter
	for _, p := range c {
		for _, l := range p.letters {
			letters = append(letters, l.Letter)
		}
	}
	if len(letters) == 0 {
		return nil
	}
	if err := t.prepareLetters(ctx); err != nil {
		return err
	}
	if err := t.Source.SendDeadLetters(ctx, t.Config.DeadLetterTopic, letters); err != nil {
		t.lettersReady.Store(false)
		return err
	}
	t.Meter.deadLettered(len(letters))
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range c {
		for _, l := range p.letters {
			t.byID[p.partition].rulings[l.offset] = ruling{sent: true}
		}
	}
	return nil
}

// attempt is one try at one block.
type attempt struct {
	sink  Sink
	batch *batch
	block *block
	look  clickhouse.Look
}

func (t *Task) insert(ctx context.Context, a attempt, c cargo) error {
	b, k := a.batch, a.block
	rows := c.rowsFor(k.Table, b.rangesOf(k))
	outcome, body, started := clickhouse.Landed, column.Body{}, time.Now()
	var err error
	// Compaction or rulings can leave a resend without rows.
	if len(rows.spans) > 0 {
		body = column.Encode(rows.spans, b.Time)
		outcome, err = a.sink.Insert(ctx, clickhouse.Insert{
			Look: a.look, Token: k.Token, Body: body,
			Fence: func(ctx context.Context) error { return t.fence(ctx, a) },
		})
	}
	t.mu.Lock()
	switch outcome {
	case clickhouse.Landed:
		b.landed(k)
		t.Meter.inserted(body, time.Since(started))
	case clickhouse.Untouched:
	case clickhouse.Failed:
		k.touched = true
	case clickhouse.Unanswered:
		k.touched, k.unanswered = true, true
	}
	t.mu.Unlock()
	if outcome == clickhouse.Untouched {
		return t.explain(ctx, a, rows, body, err)
	}
	return err
}

// fence runs just before an insert's last byte. A resend checks its witness here too, with the
// connection open, since the server may have restarted while the block was being rebuilt.
func (t *Task) fence(ctx context.Context, a attempt) error {
	if k := a.block; k.touched && !t.Config.ClickHouse.AtLeastOnce {
		look, err := a.sink.FreshLook(ctx, column.TableName(k.Table))
		if err != nil {
			return err
		}
		if err := k.witness.Holds(look.Witness); err != nil {
			return again{err}
		}
	}
	return t.Store.Fence(ctx)
}
