package task

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/coordinator"
	"millrace/internal/dbname"
)

const (
	// parallelBlocks bounds the inserts of one batch that are under way at once: each spends two round
	// trips waiting. Pending batches share it, down to leastBlocks each, so a slow server gets no crowd.
	parallelBlocks, leastBlocks = 16, 4
	// maxBlockRanges bounds the ranges that a batch's blocks add to the journal.
	maxBlockRanges = 2000
)

// send makes a batch's first attempt, and frees its memory.
func (t *Task) send(ctx context.Context, b *batch, c cargo) error {
	defer c.release(t.sheets)
	topicsChecked := t.startTopicCheck(ctx, b.Ranges)
	t.sheets.seal(c)
	if err := checkJudges(ctx, t.sink, c); err != nil {
		return err
	}
	// Only a field can give the rows of one message different tables.
	linked := strings.Contains(t.Config.Mapping.Table, "{field") && slices.ContainsFunc(c, func(p *piece) bool { return len(p.linked()) > 0 })
	attempts, err := t.plan(ctx, b, c, linked)
	if err != nil {
		return err
	}
	if len(attempts) > 0 {
		if err := t.checkRivalsAfterIdling(ctx); err != nil {
			return err
		}
	}
	letters := slices.ContainsFunc(c, (*piece).hasLetters)
	// A ruling is for good, so it waits for a fresh word that its letter has somewhere to go.
	if letters || t.Config.Tolerant && !t.lettersReady.Load() {
		if err := t.prepareLetters(ctx); err != nil {
			return t.suspect(err, t.Config.DeadLetterTopic, c, (*piece).hasLetters)
		}
	}
	// A table's refusal must be known before another has taken the rest of the message.
	for i := 0; linked && i < len(attempts); i++ {
		if err := t.vet(ctx, attempts[i], c); err != nil {
			return t.suspectTable(err, attempts[i].block.Table, c)
		}
	}

	t.mu.Lock()
	b.recorded, b.tally = letters || len(attempts) > 0, c.tally()
	for _, p := range c {
		for _, l := range p.letters {
			t.byID[p.partition].rule(l.offset, l.Err)
		}
	}
	atOnce := max(parallelBlocks/len(t.batches), leastBlocks)
	t.mu.Unlock()
	if len(attempts) > 0 {
		if err := t.save(ctx); err != nil {
			return err
		}
	}
	if err := <-topicsChecked; err != nil {
		return err
	}
	var inserts errgroup.Group
	inserts.SetLimit(atOnce)
	for _, a := range attempts {
		inserts.Go(func() error { return t.suspectTable(t.insert(ctx, a, c), a.block.Table, c) })
	}
	return graver(inserts.Wait(), t.sendLetters(ctx, b, c))
}

// plan gives a batch a block for each table.
func (t *Task) plan(ctx context.Context, b *batch, c cargo, linked bool) (attempts []attempt, err error) {
	var blocks []*block
	room := maxBlockRanges
	tables := c.tables()
	t.sink.Refresh(ctx, namesOf(tables), time.Time{})
	for _, table := range tables {
		k := &block{Block: coordinator.Block{Table: table.Name}, witness: witness{Linked: linked, Rules: currentRules}}
		look, err := t.sink.Inspect(ctx, table.Name, time.Time{})
		if err == nil && look.Table != table {
			return nil, errStale
		}
		if err == nil {
			err = errors.Join(k.setWitness(look.Dedup), t.heedCautions(k))
		}
		if err != nil {
			return nil, t.suspectTable(err, k.Table, c)
		}
		// A block that is held then holds only the partitions that it has rows of.
		fed := slices.DeleteFunc(slices.Clone(c), func(p *piece) bool { return !p.feeds(k.Table) }).ranges()
		if len(fed) < len(b.Ranges) && len(fed) <= room {
			for _, r := range fed {
				whole, _ := b.Ranges.Find(r.Partition)
				k.Ranges, room = append(k.Ranges, whole), room-1
			}
		}
		k.Token = blockToken(b.ID, k.Table, b.rangesOf(k))
		blocks, attempts = append(blocks, k), append(attempts, attempt{sink: t.sink, batch: b, block: k, look: look})
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	b.blocks = blocks
	return attempts, nil
}

// suspect has the partitions that need what failed cut apart next time, so that the others flow.
func (t *Task) suspect(err error, what string, c cargo, needs func(*piece) bool) error {
	if err == nil || isAgain(err) {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range c {
		if needs(p) {
			t.byID[p.partition].suspect = what
		}
	}
	return err
}

func (t *Task) suspectTable(err error, table dbname.Table, c cargo) error {
	return t.suspect(err, "table "+table.String(), c, func(p *piece) bool { return p.feeds(table) })
}

// attempt is one try at one block.
type attempt struct {
	sink  Sink
	batch *batch
	block *block
	look  clickhouse.TableState
	// unsafe says why the token may not keep a resend from repeating rows. Such an attempt must search first.
	unsafe error
	search bool
	// found says of each row whether a search found it.
	found []bool
}

func (t *Task) insert(ctx context.Context, a attempt, c cargo) error {
	b, k := a.batch, a.block
	rows := c.rowsFor(k.Table, b.rangesOf(k)).without(a.found)
	outcome, body, started := clickhouse.Landed, column.Body{}, time.Now()
	var err error
	// Compaction or rulings can leave a resend without rows.
	if len(rows.spans) > 0 {
		if body, err = t.encode(a, rows); err != nil {
			return err
		}
		outcome, err = t.upload(ctx, a, body)
	}
	t.mu.Lock()
	switch outcome {
	case clickhouse.Landed:
		err = t.acknowledge(a, body, time.Since(started))
	case clickhouse.Untouched:
	case clickhouse.Failed:
		k.touched = true
	case clickhouse.Unanswered:
		k.touched, k.unanswered = true, true
	}
	// A record that may be in the table can no longer be skipped.
	for _, id := range rows.partitions {
		if p := t.byID[id]; outcome != clickhouse.Untouched && p.blocked != nil && b.covers(k, id, p.blocked.offset) {
			p.blocked = nil
		}
	}
	t.mu.Unlock()
	if outcome == clickhouse.Untouched {
		return t.explain(ctx, a, c, rows, body, err)
	}
	return err
}

// upload sends a block, while the group is told of it.
func (t *Task) upload(ctx context.Context, a attempt, body column.Body) (clickhouse.Outcome, error) {
	claim := t.claimBatch(a.batch)
	// A batch out of a backup may have been loaded since, under any token.
	// A throttled commit may take longer than an insert can be held open.
	if a.block.touched || t.isThrottled() {
		if err := t.awaitCommit(ctx, claim); err != nil && a.block.touched && t.loadedByCopy(a.batch) {
			return clickhouse.Landed, nil
		} else if err != nil {
			return clickhouse.Untouched, err
		}
	}
	outcome, err := a.sink.Insert(ctx, clickhouse.Insert{
		State: a.look, Token: a.block.Token, Body: body,
		Fence: func(ctx context.Context) error {
			if err := claim.await(ctx); err != nil {
				return err
			}
			return t.fence(ctx, a)
		},
	})
	if outcome == clickhouse.Landed {
		t.noteLanded(a.batch.rangesOf(a.block))
	}
	return outcome, err
}

// fence runs just before an insert's last byte. A resend checks its witness here too, with the
// connection open, since the server may have restarted while the block was being rebuilt.
func (t *Task) fence(ctx context.Context, a attempt) error {
	if k := a.block; k.touched && !t.Config.ClickHouse.AtLeastOnce {
		look, err := a.sink.InspectNow(ctx, k.Table)
		if err != nil {
			return err
		}
		reason, err := t.whyUnsafe(ctx, a.sink, k, look)
		if err != nil {
			return err
		}
		// Rows that a search has shown to be missing need no token, unless parts have been moved meanwhile.
		if reason != nil && a.unsafe == nil || errors.Is(reason, clickhouse.ErrPartsMoved) {
			return again{reason}
		}
	}
	return t.Store.Fence(ctx)
}
