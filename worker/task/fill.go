package task

import (
	"context"
	"errors"
	"maps"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/mapping"
	"millrace/connectors/panics"
	"millrace/worker/scan"
)

const leastFetch = 64 << 10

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
	// The rows of one fetch must fit into what decoding may take.
	want = min(want, max(f.decodeMemory().Most/2/max(f.sheets.expansion.Load(), 1), least, leastFetch))
	return f.account.Reserve(ctx, least, want, f.wake.send)
}

func (t *Task) queuesFull() bool { return t.queuedRows >= 2*t.batchRows()*max(len(t.lanes), 1) }

func (f filler) Release(granted int64) { f.account.Add(-granted) }

func (f filler) Consume(ctx context.Context, chunks []kafka.Chunk) {
	var d *decoder
	var decoded []cargo
	var tags []uint64
	stopped, exhausted, count := false, false, 0
	for _, chunk := range chunks {
		var r rules
		var limit int64
		if !lacksMemory(chunk.Err) {
			var ok bool
			if r, limit, ok = f.admit(chunk); !ok {
				continue
			}
		}
		if d == nil {
			d = f.newDecoder(f.Config.Mapper, f.sink, f.sheets.take())
			d.limit(f.decodeMemory(), f.decodeMemory().Bound(f.Source))
		}
		var pieces cargo
		switch {
		case chunk.Err != nil:
			pieces = d.stopAt(chunk, &shortage{chunk.Err, chunk.From, -1, true})
		case exhausted:
			pieces = d.stopAt(chunk, errStale)
		default:
			pieces = f.decodeChunk(ctx, d, scan.Clip(chunk, limit), r, limit)
		}
		decoded, tags = append(decoded, pieces), append(tags, chunk.Tag)
		count += len(pieces)
		if stop := pieces[len(pieces)-1].stop; stop != nil {
			stopped = true
			exhausted = exhausted || lacksMemory(stop) || d.sheet.broken.Load()
		}
	}
	if d == nil {
		return
	}
	broken := d.sheet.broken.Load()
	f.noteExpansion(decoded, d.records)
	// After a stop, the next try needs a sheet that asks for its tables again.
	f.sheets.put(d.sheet, count, stopped)
	for _, pieces := range decoded {
		f.checkStop(ctx, pieces)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, pieces := range decoded {
		if broken {
			f.discard(pieces, tags[i])
		} else {
			f.enqueue(ctx, pieces, tags[i])
		}
	}
	f.wake.send()
}

func (t *Task) noteExpansion(decoded []cargo, records int) {
	// A fetch holds this much for each record besides its bytes.
	const entryBytes = 48
	read, written := records*entryBytes, 0
	for _, pieces := range decoded {
		for _, p := range pieces {
			read += p.read
			written += p.bytes
		}
	}
	if read > 0 {
		t.sheets.expansion.Store(int64(written / read))
	}
}

// checkStop makes sure that a table which stopped a chunk is still as it was.
func (t *Task) checkStop(ctx context.Context, pieces cargo) {
	if len(pieces) == 0 {
		return
	}
	last := pieces[len(pieces)-1]
	if last.stop == nil || lacksMemory(last.stop) || errors.Is(last.stop, errStale) || isFinal(last.stop) {
		return
	}
	if err := checkJudges(ctx, t.sink, cargo{last}); err != nil {
		last.stop = noSkip{err}
	}
	t.sheets.outdate()
}

// discard has a chunk read again whose sheet is broken.
func (t *Task) discard(pieces cargo, tag uint64) {
	if p := t.byID[pieces[0].partition]; p != nil && p.tag == tag {
		t.stopAtPanic(p, pieces[len(pieces)-1].stop)
		t.rewind(p)
	}
	pieces.release(t.sheets)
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
		if r.repeats, err = t.repeats.before(ctx, d.source, chunk.Partition.Topic, t.Config.Name, limit); err != nil {
			if lacksMemory(err) {
				return d.stopAt(chunk, &shortage{err, chunk.From, -1, true})
			}
			return d.stopAt(chunk, noSkip{err})
		}
	}
	return d.decode(ctx, chunk, r)
}

// enqueue puts the pieces of one chunk in their place, unless the partition has been rewound since.
func (t *Task) enqueue(ctx context.Context, pieces cargo, tag uint64) {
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
			t.halt(ctx, p, piece.stop)
		}
	}
}

// halt stops a partition before the record at p.next, to try that again later.
func (t *Task) halt(ctx context.Context, p *partition, cause error) {
	t.stopReading(p)
	if errors.Is(cause, errStale) {
		return
	}
	if s, ok := errors.AsType[*shortage](cause); ok {
		t.afterShortage(ctx, p, s)
		return
	}
	p.blocked = &blocked{offset: p.next.Offset, cause: cause, refused: isFinal(cause)}
	p.retryAt = time.Now().Add(probePause)
	if p.blocked.refused {
		p.retryAt = time.Now().Add(stopPause)
	} else if fault.KindOf(cause) == fault.Transient {
		p.failures++
		p.retryAt = time.Now().Add(backoff(p.failures))
	}
	t.note(p.blocked.describe(p.id))
}

// isFinal reports whether decoding a record again would do harm, and end in the same way.
func isFinal(cause error) bool { return panics.Is(cause) || isTooLarge(cause) }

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
