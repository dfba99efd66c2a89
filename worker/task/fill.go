package task

import (
	"context"
	"errors"
	"maps"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/mapping"
	"millrace/worker/scan"
)

// filler takes what the task's reader fetches, and decodes it on the goroutine that fetched it.
type filler struct{ *Task }

// Reserve holds fetching back while the next batches are ready, or the budget is used up.
func (f filler) Reserve(ctx context.Context, least, want int64) (int64, error) {
	for ctx.Err() == nil {
		f.mu.Lock()
		if !f.queuesFull() {
			f.mu.Unlock()
			break
		}
		drained := f.drained.next()
		f.mu.Unlock()
		sleep(ctx, time.Second, drained)
	}
	return f.account.Reserve(ctx, least, want, f.wake.send)
}

func (t *Task) queuesFull() bool { return t.queuedRows >= 2*t.batchRows()*max(len(t.lanes), 1) }

func (f filler) Release(granted int64) { f.account.Add(-granted) }

func (f filler) Consume(ctx context.Context, chunks []kafka.Chunk) {
	var d *decoder
	var decoded []cargo
	var tags []uint64
	stopped, count := false, 0
	for _, chunk := range chunks {
		r, limit, ok := f.admit(chunk)
		if !ok {
			continue
		}
		if d == nil {
			d = f.newDecoder(f.Config.Mapper, f.sink, f.sheets.take())
		}
		pieces := f.decodeChunk(ctx, d, scan.Clip(chunk, limit), r, limit)
		decoded, tags = append(decoded, pieces), append(tags, chunk.Tag)
		stopped, count = stopped || pieces[len(pieces)-1].stop != nil, count+len(pieces)
	}
	if d == nil {
		return
	}
	// After a stop, the next try needs a sheet that asks for its tables again.
	f.sheets.put(d.sheet, count, stopped)
	for _, pieces := range decoded {
		if last := pieces[len(pieces)-1]; last.stop != nil {
			if err := checkJudges(ctx, f.sink, cargo{last}); err != nil {
				last.stop = noSkip{err}
			}
			f.sheets.outdate()
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, pieces := range decoded {
		f.enqueue(pieces, tags[i])
	}
	f.wake.send()
}

func (t *Task) newDecoder(mapper *mapping.Mapper, sink Sink, s *sheet) *decoder {
	s.fetched = time.Now()
	return &decoder{sheet: s, mapper: mapper, sink: sink, connector: t.Config.Name, task: t.ID}
}

func (t *Task) rulesFor(p *partition, from int64) rules {
	replay := t.isReplay(p.id)
	r := rules{tolerant: t.Config.Tolerant || replay, resets: t.assignment.Ledger.Resets, replay: replay, bad: p.at.Bad}
	// Reading ahead of a batch in flight needs none of that batch's rulings.
	if n := len(r.bad); n > 0 && r.bad[n-1] >= from {
		r.causes = maps.Clone(p.rulings)
	}
	return r
}

func (t *Task) decodeChunk(ctx context.Context, d *decoder, chunk kafka.Chunk, r rules, limit int64) cargo {
	if r.replay {
		t.mu.Lock()
		r.ledger = t.assignment.Ledger
		t.mu.Unlock()
		var err error
		if r.repeats, err = t.repeats.before(ctx, t.Source, chunk.Partition.Topic, t.Config.Name, limit); err != nil {
			p := d.close(d.open(chunk, chunk.From), chunk, chunk.From, r)
			p.stop = noSkip{err}
			return cargo{p}
		}
	}
	return d.decode(ctx, chunk, r)
}

// enqueue puts the pieces of one chunk in their place, unless the partition has been rewound since.
func (t *Task) enqueue(pieces cargo, tag uint64) {
	p := t.byID[pieces[0].partition]
	if p == nil || p.tag != tag {
		pieces.release(t.sheets)
		return
	}
	if p.early == nil {
		p.early = map[int64]*piece{}
	}
	for _, piece := range pieces {
		p.early[piece.from] = piece
	}
	for piece := p.early[p.next.Offset]; piece != nil; piece = p.early[p.next.Offset] {
		delete(p.early, piece.from)
		if piece.next.Offset > piece.from {
			if p.batch == nil && len(p.queue) == 0 {
				p.millis = piece.millis
			}
			p.queue, p.next = append(p.queue, piece), piece.next
			t.queuedRows += piece.rows
		} else {
			t.sheets.release(piece.sheet)
		}
		if piece.stop != nil {
			t.halt(p, piece.stop)
		}
	}
}

// halt stops a partition before the record at p.next, to try that again later.
func (t *Task) halt(p *partition, cause error) {
	t.stopReading(p)
	if errors.Is(cause, errStale) {
		return
	}
	p.blocked = &blocked{offset: p.next.Offset, cause: cause}
	p.retryAt = time.Now().Add(probePause)
	if fault.KindOf(cause) == fault.Passing {
		p.failures++
		p.retryAt = time.Now().Add(backoff(p.failures))
	}
	t.note(p.blocked.describe(p.id))
}

// repeats finds the dead letters that repeat an earlier one, once for each replay.
type repeats struct {
	turn    chan struct{}
	topic   string
	until   int64
	offsets map[int64]bool
}

func (r *repeats) before(ctx context.Context, source scan.Source, topic, connector string, until int64) (map[int64]bool, error) {
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	if r.topic == topic && r.until >= until {
		return r.offsets, nil
	}
	offsets := map[int64]bool{}
	err := scan.Letters(ctx, source, topic, connector, until, func(offset int64, _ kafka.DeadLetter, repeat bool) error {
		if repeat {
			offsets[offset] = true
		}
		return nil
	})
	if err == nil {
		r.topic, r.until, r.offsets = topic, until, offsets
	}
	return offsets, err
}
