package task

import (
	"context"
	"errors"
	"sync"
	"time"

	"millrace/connectors"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/memory"
	"millrace/connectors/panics"
	"millrace/worker/budget"
	"millrace/worker/scan"
)

// A fetch and its decoding take the memory that they need while there is some to spare. A record for
// which that is too little is read again by itself, with memory that was waited for. If the worker
// can never have enough, the partition stops at the record. It does not become a dead letter by
// itself, because a larger worker would load it.

// stopPause is how often a partition is read again that has stopped at a panic or at a record that
// is too large. Only Kafka's side can change meanwhile.
const stopPause = 30 * time.Second

var errEnough = errors.New("one chunk is enough")

// shortage is a lack of memory at one record.
type shortage struct {
	error
	offset int64
	// size is that of the record, or -1 if not even its producer's batch could be read.
	size int
	// first is set if nothing before it in its chunk took the memory.
	first bool
}

func (s *shortage) Unwrap() error { return s.error }

func lacksMemory(err error) bool {
	_, ok := errors.AsType[*memory.ShortError](err)
	return ok
}

func isTooLarge(err error) bool {
	_, ok := errors.AsType[*budget.TooLargeError](err)
	return ok
}

// FetchMemory implements kafka.Bounded.
func (f filler) FetchMemory() memory.Source {
	return budget.Allowance{Account: f.account, Most: f.Budget.Limit() / 2}
}

// decodeMemory is what decoding one fetch may take: about one batch.
func (t *Task) decodeMemory() budget.Allowance {
	return budget.Allowance{Account: t.account, Most: t.Budget.Limit() / 4}
}

// afterShortage goes on with a partition whose reading has stopped at p.next. The caller holds the lock.
func (t *Task) afterShortage(ctx context.Context, p *partition, s *shortage) {
	switch {
	case p.blocked != nil && p.blocked.offset == s.offset && isTooLarge(p.blocked.cause):
		p.retryAt = time.Now().Add(stopPause)
	case s.first && p.next.Offset < p.until:
		// With a tag of its own the partition counts as being read, and a rewind voids the result.
		t.tags++
		p.tag = t.tags
		r, tag := scan.Range{Partition: p.id, From: p.next, To: p.until}, p.tag
		t.goroutines.Go(func() { t.readLarge(ctx, p, r, tag) })
	}
}

// readLarge queues the record at the start of a range, and those after it that fit, or blocks the partition.
func (t *Task) readLarge(ctx context.Context, p *partition, r scan.Range, tag uint64) {
	first, err := t.sheets.large.enter(ctx)
	if err != nil {
		return
	}
	var pieces cargo
	var fetched int64
	reservation, err := t.account.Run(ctx, max(first, t.Budget.Limit()/16), t.Budget.Largest(), func(m *budget.Reservation) (err error) {
		pieces, fetched, err = t.decodeLarge(ctx, p, r, tag, m)
		return err
	})
	if err == nil {
		first = reservation.Size()
		if len(pieces) > 0 {
			t.sheets.put(pieces[0].sheet, len(pieces), true)
		}
		reservation.Release()
		t.checkStop(ctx, pieces)
	}
	t.sheets.large.leave(first * 3 / 4)

	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.wake.send()
	if p.tag == tag {
		p.readErr = nil
	}
	if len(pieces) > 0 {
		t.enqueue(ctx, pieces, tag)
	}
	if p.tag != tag || ctx.Err() != nil {
		return
	}
	if tooLarge, ok := errors.AsType[*budget.TooLargeError](err); ok {
		t.halt(ctx, p, t.refuseLarge(r, tooLarge, fetched))
		return
	}
	t.stopReading(p)
	switch {
	case panics.Is(err):
		t.stopAtPanic(p, err)
	case err != nil:
		p.setReadErr(err, r.From.Offset)
		p.retryAt = time.Now().Add(probePause)
		if _, unreadable := errors.AsType[*kafka.UnreadableError](err); unreadable {
			p.retryAt = time.Now().Add(stopPause)
		}
		t.note(err)
	}
}

// decodeLarge reads one chunk into a new sheet, and also returns the memory that fetching it took.
// Its error is a shortage only if it got nowhere.
func (t *Task) decodeLarge(ctx context.Context, p *partition, r scan.Range, tag uint64, m *budget.Reservation) (pieces cargo, fetched int64, err error) {
	t.mu.Lock()
	rewound := p.tag != tag
	t.mu.Unlock()
	if rewound {
		return nil, 0, nil
	}
	source := m.BoundToOneBatch(t.Source)
	err = scan.Ranges(ctx, source, []scan.Range{r}, func(chunk kafka.Chunk) error {
		chunk.Tag, fetched = tag, m.Used()
		rules, limit, ok := t.admit(chunk)
		if !ok {
			return errEnough
		}
		d := t.newDecoder(t.Config.Mapper, t.sink, newSheet(t.Config.Mapper, t.sink))
		limited := &afterFirst{Source: m, most: t.Budget.Limit() / 4, decoder: d}
		d.limit(limited, source)
		defer d.sheet.Unlimit()
		decoded := t.decodeChunk(ctx, d, chunk, rules, limit)
		stop := decoded[len(decoded)-1].stop
		if s, ok := errors.AsType[*shortage](stop); ok && s.first || d.sheet.broken.Load() {
			return stop
		}
		for _, piece := range decoded {
			piece.alone = true
		}
		pieces = decoded
		return errEnough
	})
	if len(pieces) > 0 || errors.Is(err, errEnough) {
		err = nil
	}
	return pieces, fetched, err
}

// afterFirst lets a decoder take any amount for its first record, and the usual amount after that.
type afterFirst struct {
	memory.Source
	most    int64
	decoder *decoder
}

func (a *afterFirst) Take(taken, n int64) error {
	if a.decoder.records > 1 && taken+n > a.most {
		return &memory.ShortError{Need: taken + n}
	}
	return a.Source.Take(taken, n)
}

// refuseLarge says why a partition stops at the start of a range.
func (t *Task) refuseLarge(r scan.Range, tooLarge *budget.TooLargeError, fetched int64) error {
	s, ok := errors.AsType[*shortage](tooLarge.Cause)
	switch {
	case !ok || s.size < 0:
		return fault.Setupf("%s offset %d: reading the producer's batch %w. The partition waits here: raise --memory",
			r.Partition, r.From.Offset, tooLarge)
	case fetched+int64(letterMemory(s.size)) > t.Budget.Largest()*15/16:
		return fault.Setupf("%s offset %d: the message has %d bytes, and loading it or making it a dead letter %w. The partition waits here: raise --memory",
			r.Partition, s.offset, s.size, tooLarge)
	}
	return fault.Skippablef("%s offset %d: the message has %d bytes, and loading it %w. The partition waits here: raise --memory, or skip the record",
		r.Partition, s.offset, s.size, tooLarge)
}

// rebuildWithin rebuilds a batch in memory that was waited for, which the caller must release.
func (t *Task) rebuildWithin(ctx context.Context, b *batch, config *connectors.Config, sink Sink) (c cargo, m *budget.Reservation, err error) {
	// Buffers grow by copying, and encoding takes some more.
	m, err = t.account.Run(ctx, 2*b.Bytes+scan.Memory, t.Budget.LargestResend(), func(m *budget.Reservation) (err error) {
		d := t.newDecoder(config.Mapper, sink, newSheet(config.Mapper, sink))
		if b.hasEarlierRules() {
			d.sheet.NoteChangedRules()
		}
		d.limit(m, m.Bound(t.Source))
		c, err = t.rebuild(ctx, b, d)
		if err != nil {
			c = nil // Its memory must be free for the next attempt.
		}
		return err
	})
	if isTooLarge(err) {
		err = fault.Setupf("batch %s may have landed, and sending it again %w. Its partitions wait: raise --memory", b.ID, err)
	} else if stop, ok := errors.AsType[recordPanic](err); ok {
		err = stop.inBatch()
	}
	return c, m, err
}

// largeTurn lets a task read one large record at a time, so that other tasks' turns come between.
// It passes on the memory to start with.
type largeTurn struct {
	once sync.Once
	turn chan int64
}

func (l *largeTurn) enter(ctx context.Context) (int64, error) {
	l.once.Do(func() {
		l.turn = make(chan int64, 1)
		l.turn <- 0
	})
	select {
	case first := <-l.turn:
		return first, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (l *largeTurn) leave(first int64) { l.turn <- first }
