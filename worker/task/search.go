package task

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/mapping"
	"millrace/coordinator"
	"millrace/internal/topic"
)

// Before a resend, a table with origin columns is searched for the block's rows, and only those that it
// lacks are sent. They go with the block's token, which keeps out an earlier attempt that lands late.
//
// Where the token cannot be relied on, neither can the reply: a crash can keep a token and lose its
// rows. The block then stays pending until a search finds all of it.

var (
	errVerify  = again{errors.New("the rows that were sent are yet to be found in the table")}
	errRenewed = errors.New("its token was replaced after a part of it had landed")
)

// originOf returns the columns by which a table shows a block's rows, or nil if it cannot.
func (t *Task) originOf(mapper *mapping.Mapper, table *column.Table, ranges coordinator.Ranges) *column.Origin {
	t.mu.Lock()
	replays := slices.ContainsFunc(ranges, func(r topic.Range) bool { return t.isReplay(r.Partition) })
	t.mu.Unlock()
	// A replayed row has the offset of its record, and the block's ranges those of its dead letter.
	if replays {
		return nil
	}
	topics := map[string]bool{}
	for _, r := range ranges {
		topics[r.Partition.Topic] = true
	}
	shared := len(topics) > 1
	for topic := range topics {
		for _, other := range t.OtherFeeders(topic, table.Name) {
			// Another connector's rows of the same records would look just like the block's.
			if other.Topic == topic {
				return nil
			}
			shared = true
		}
	}
	origin, err := mapper.Origin(table, shared)
	if err != nil {
		return nil
	}
	return &origin
}

// wantsSearch reports whether an attempt is to look for its rows first.
func (t *Task) wantsSearch(a attempt) bool {
	k := a.block
	if !k.touched || k.origin == nil || !a.look.Dedup.CanSearch(k.witness.DedupState) {
		return false
	}
	// Records that were rewound over are meant to load again, and only the token tells the two loads apart.
	t.mu.Lock()
	defer t.mu.Unlock()
	return a.unsafe != nil || len(t.assignment.Ledger.Rewinds) == 0
}

// searchAndSend sends what the table lacks of a block.
func (t *Task) searchAndSend(ctx context.Context, a attempt, c cargo) error {
	b, k := a.batch, a.block
	rows := c.rowsFor(k.Table, b.rangesOf(k))
	if len(rows.spans) == 0 {
		return t.insert(ctx, a, c)
	}
	body, err := t.encode(a, rows)
	if err != nil {
		return err
	}
	found, err := a.sink.FindRows(ctx, clickhouse.Search{
		State: a.look, Since: k.witness.sinceFirstAttempt(), Origin: *k.origin, Ranges: tableRanges(b.rangesOf(k)),
		Body: body, ProveAbsence: a.unsafe != nil,
	})
	switch {
	case err != nil && a.unsafe == nil:
		return t.insert(ctx, a, c)
	case err != nil:
		return t.settleByLog(ctx, a, fault.Errorf("%w; and %v", a.unsafe, err))
	case a.unsafe != nil && slices.Contains(found, false):
		if errors.Is(a.unsafe, clickhouse.ErrPartsMoved) {
			return t.settleByLog(ctx, a, a.unsafe)
		}
		if err := t.prepareUnsafeResend(ctx, a); err != nil {
			return err
		}
	}
	a.found = found
	t.Metrics.LogEvent(EventState, fmt.Sprintf("batch %s: %s has %d of the block's %d rows",
		b.ID, k.Table, countFound(found), len(found)))
	return t.insert(ctx, a, c)
}

// prepareUnsafeResend readies a block for rows that the table lacks, though its token cannot be relied on.
func (t *Task) prepareUnsafeResend(ctx context.Context, a attempt) error {
	k := a.block
	// The token comes into the window with this resend, so room is counted from now.
	if err := t.caution(ctx, k, a.look.Dedup, a.look.Dedup); err != nil || !k.acknowledged {
		return err
	}
	t.mu.Lock()
	if k.witness.Renewed {
		defer t.mu.Unlock()
		return t.doubt(a.batch, k, fault.Errorf("%w; and rows that were sent with the new token cannot be found", a.unsafe))
	}
	// The table has dropped the rows as a repeat, so it has the token without them.
	k.Token = blockToken(rand.Text(), k.Table, a.batch.rangesOf(k))
	k.acknowledged = false
	k.witness.Renewed = true
	err := k.setWitness(k.witness.DedupState)
	return errors.Join(err, t.unlockAndSave(ctx))
}

// acknowledge takes in a successful insert. The caller holds the lock.
func (t *Task) acknowledge(a attempt, body column.Body, took time.Duration) error {
	if a.unsafe != nil && body.Rows > 0 {
		a.block.acknowledged = true
		a.block.doubt = nil
		return errVerify
	}
	a.batch.landed(a.block)
	body.Rows += countFound(a.found)
	t.Metrics.inserted(body, took)
	return nil
}

func countFound(found []bool) (n int) {
	for _, is := range found {
		if is {
			n++
		}
	}
	return n
}

// without returns the rows that were not found. found is by row, or else empty.
func (s rowSet) without(found []bool) rowSet {
	if len(found) == 0 {
		return s
	}
	var rest rowSet
	for i, span := range s.spans {
		run := column.Span{Rows: span.Rows, From: span.From}
		for row := span.From; row < span.To; row++ {
			if found[row-span.From] {
				run.To = row
				rest.add(s.partitions[i], run)
				run.From = row + 1
			}
		}
		run.To = span.To
		rest.add(s.partitions[i], run)
		found = found[span.To-span.From:]
	}
	return rest
}

func tableRanges(ranges coordinator.Ranges) []topic.Range {
	converted := make([]topic.Range, len(ranges))
	for i, r := range ranges {
		converted[i] = topic.Range{Partition: r.Partition, From: r.From, To: r.To}
	}
	return converted
}
