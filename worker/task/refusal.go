package task

import (
	"context"
	"errors"
	"slices"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/topic"
)

// maxDryRuns bounds one search for refused rows. The next attempt finds the rest.
const maxDryRuns = 2000

// refusal is a record that a table will not take.
type refusal struct {
	partition topic.Partition
	offset    int64
	cause     error
	// torn is set if other tables may have taken rows of it.
	torn bool
}

// refusedError is the trouble of single partitions, which show it themselves.
type refusedError struct{ error }

func (r refusedError) Unwrap() error { return r.error }

// explain acts on an insert that was refused before any write.
func (t *Task) explain(ctx context.Context, a attempt, c cargo, rows rowSet, body column.Body, refused error) error {
	tooWide := errors.Is(refused, clickhouse.ErrTooWide)
	switch {
	case errors.Is(refused, clickhouse.ErrChanged):
		return again{refused}
	case errors.Is(refused, clickhouse.ErrTooLarge):
		// An earlier attempt need not have met this proxy's limit.
		return t.narrow(a, rows, body.Rows, refused)
	case !tooWide && fault.KindOf(refused) != fault.BadRecord:
		return refused
	}
	// What refused the block may be newer than its look.
	look, err := a.sink.InspectNow(ctx, a.look.Table.Name)
	if err != nil {
		return err
	} else if look.Table != a.look.Table {
		return errStale
	}
	if a.look = look; tooWide {
		t.refusedBefore(a)
		return t.narrow(a, rows, body.Rows, refused)
	}
	found, err := t.findRefusals(ctx, a, rows, body)
	if err != nil {
		return err
	} else if len(found) == 0 {
		return t.separate(a, rows, body.Rows, refused)
	}
	if a.block.witness.Linked {
		for _, p := range c {
			linked := p.linked()
			for i, r := range found {
				_, has := slices.BinarySearch(linked, r.offset)
				found[i].torn = r.torn || has && r.partition == p.partition
			}
		}
	}
	t.refusedBefore(a)
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.refuse(a, found)
}

// refusedBefore follows a table's refusal: one that is the same as at every earlier attempt refused those too.
func (t *Task) refusedBefore(a attempt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if k := a.block; k.witness.SameDefinition(a.look.Dedup) {
		k.touched, k.unanswered = false, false
	}
}

// vet asks a table for its refusals before any block of the batch is sent.
func (t *Task) vet(ctx context.Context, a attempt, c cargo) error {
	rows := c.rowsFor(a.block.Table, a.batch.Ranges)
	body, err := t.encode(a, rows)
	if err != nil {
		return err
	}
	found, err := t.findRefusals(ctx, a, rows, body)
	if err != nil || len(found) == 0 {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.refuse(a, found)
}

func (t *Task) findRefusals(ctx context.Context, a attempt, rows rowSet, body column.Body) ([]refusal, error) {
	s := search{attempt: a, firstOnly: !t.Config.Tolerant}
	err := s.in(ctx, rows, body)
	return s.found, err
}

// search finds refused rows by dry runs, halving a block where the server does not say which.
type search struct {
	attempt
	firstOnly bool
	runs      int
	found     []refusal
}

func (s *search) in(ctx context.Context, rows rowSet, body column.Body) error {
	if len(s.found) > 0 && (s.firstOnly || s.runs >= maxDryRuns) {
		return nil
	}
	s.runs++
	refused, err := s.sink.DryRun(ctx, s.look, body)
	switch {
	case fault.KindOf(err) != fault.BadRecord:
	case body.Rows == 1:
		refused, err = []clickhouse.RejectedRow{{Err: err}}, nil
	default:
		for _, half := range []rowSet{rows.slice(0, body.Rows/2), rows.slice(body.Rows/2, body.Rows)} {
			body, err := half.encode(s.batch.Time)
			if err == nil {
				err = s.in(ctx, half, body)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	for _, r := range refused[:min(len(refused), maxLetters)] {
		p, offset := rows.origin(r.Row)
		s.found = append(s.found, refusal{partition: p, offset: offset, cause: r.Err})
	}
	return err
}

// refuse rules records bad, or has their partitions stop before them. Refusals come in order. The
// caller holds the lock.
func (t *Task) refuse(a attempt, refusals []refusal) error {
	b, k := a.batch, a.block
	if k.touched {
		return t.doubt(b, k, fault.Errorf("a table has been altered since, and no longer takes offset %d of topic %s: %v",
			refusals[0].offset, refusals[0].partition.Topic, refusals[0].cause))
	}
	var trouble error
	stops := map[topic.Partition]int64{}
	for _, r := range refusals {
		p := t.byID[r.partition]
		if r.torn {
			r.cause = noSkip{fault.Setupf("%s offset %d: %v. Another table may hold rows of this message, so it cannot become a dead letter: "+
				"change the table so that it takes the rest", p.id, r.offset, r.cause)}
		}
		if !r.torn && (t.Config.Tolerant || t.isReplay(p.id)) {
			p.rule(r.offset, r.cause)
		} else if _, stopped := stops[p.id]; !stopped {
			stops[p.id], p.blocked = r.offset, &blocked{offset: r.offset, cause: r.cause, refused: !r.torn}
			trouble = refusedError{p.blocked.describe(p.id)}
		}
	}
	if trouble == nil {
		return again{refusals[0].cause}
	}
	b.split(k, func(r topic.Range) int64 {
		if offset, stopped := stops[r.Partition]; stopped {
			return offset
		}
		return r.To
	})
	return trouble
}

// narrow reacts to a block that spans too many of the table's partitions.
func (t *Task) narrow(a attempt, rows rowSet, count int, err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if a.block.touched {
		return t.doubt(a.batch, a.block, fault.Errorf("it cannot be sent again in one piece: %v", err))
	}
	if a.batch.halve(a.block, rows, count) {
		return again{err}
	}
	return fault.Setupf("the rows of one message span too many partitions of the table: %w", err)
}

// separate reacts to rows that a table refuses only together: when one row needs a DEFAULT, the
// server works it out for the others too, and it may throw for those.
func (t *Task) separate(a attempt, rows rowSet, count int, err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !a.block.touched && a.batch.halve(a.block, rows, count) {
		return again{err}
	}
	return fault.Setupf("%s refused a block, but none of its rows alone: %w; if a DEFAULT throws, use a function that does not, such as toUInt32OrZero",
		a.look.Table.Name, err)
}

// halve splits an untouched block and makes later ones smaller. It returns false for a block of one message.
func (b *batch) halve(k *block, rows rowSet, count int) bool {
	b.lane.rows = b.lane.most(max(max(b.rows, count)/2, 1))
	for _, row := range []int{count / 2, count - 1} {
		middle, offset := rows.origin(row)
		if first, firstOffset := rows.origin(0); first == middle && firstOffset == offset {
			continue
		}
		b.split(k, func(r topic.Range) int64 {
			return [...]int64{r.To, offset, r.From}[1+r.Partition.Compare(middle)]
		})
		return true
	}
	return false
}

// split makes two blocks of one that is untouched, for a batch that may be past withdrawing. The
// first gets what lies before the offset that at gives for each range.
func (b *batch) split(k *block, at func(topic.Range) int64) {
	first, second := *k, *k
	first.Ranges, second.Ranges = nil, nil
	for _, r := range b.rangesOf(k) {
		before, after := r, r
		before.To, after.From = at(r), at(r)
		if before.From < before.To {
			first.Ranges = append(first.Ranges, before)
		}
		if after.From < after.To {
			second.Ranges = append(second.Ranges, after)
		}
	}
	if first.Ranges == nil || second.Ranges == nil {
		return
	}
	b.renew(&first)
	b.renew(&second)
	i := slices.Index(b.blocks, k)
	b.blocks = slices.Concat(b.blocks[:i], []*block{&first, &second}, b.blocks[i+1:])
}
