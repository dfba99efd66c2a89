package task

import (
	"context"
	"errors"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/memory"
	"millrace/connectors/panics"
	"millrace/worker/budget"
	"millrace/worker/decode"
	"millrace/worker/scan"
)

// A fetch and its decoding take the memory that they need while there is some to spare. A record that needs more
// is read again by itself, with memory that was waited for. If the worker can never have enough, the partition
// stops at the record. It does not become a dead letter unless it is skipped, because a larger worker could load it.

// errEndScan ends a scan after its first chunk.
var errEndScan = errors.New("one chunk is enough")

// handleOutOfMemory goes on with a partition that has run out of memory at p.next. If earlier records of the chunk
// may have taken the memory, the next ordinary fetch tries again. The caller holds the lock.
func (c *consumer) handleOutOfMemory(ctx context.Context, p *partition, cause *decode.MemoryError) {
	t := c.task
	switch {
	case p.blocker != nil && p.blocker.offset == cause.Offset && isTooLarge(p.blocker.cause):
		p.retryAt = time.Now().Add(finalRetryInterval)
	case cause.First && p.next.Offset < p.until:
		// With a tag the partition counts as being fetched, and a rewind makes the result void.
		p.tag = t.queues.newTag()
		read := &largeRead{
			consumer:  c,
			partition: p,
			tag:       p.tag,
			offsets:   scan.FetchRange{Partition: p.id, From: p.next, To: p.until},
		}
		t.goroutines.Go(func() { read.run(ctx) })
	}
}

// largeRead reads the record at the start of a range, and those after it that fit.
type largeRead struct {
	consumer  *consumer
	partition *partition
	tag       uint64
	offsets   scan.FetchRange

	// segments are the result of the last try, and fetchMemory is what fetching them took.
	segments    decode.Segments
	fetchMemory int64
}

// run queues the records, or else blocks the partition.
func (r *largeRead) run(ctx context.Context) {
	c := r.consumer
	t := c.task
	var memoryHint int64
	select {
	case memoryHint = <-c.largeReadLock:
	case <-ctx.Done():
		return
	}
	try := func(m *budget.Reservation) error { return r.tryWithin(ctx, m) }
	reservation, err := t.account.Run(ctx, max(memoryHint, t.Budget.Limit()/16), t.Budget.MaxRecordMemory(), try)
	if err == nil {
		memoryHint = reservation.Size()
		if len(r.segments) > 0 {
			t.pool.Put(r.segments[0].Buffer, len(r.segments), true)
		}
		reservation.Release()
		if len(r.segments) > 0 {
			c.confirmStop(ctx, r.segments.Last())
		}
	}
	c.largeReadLock <- memoryHint * 3 / 4
	r.finish(ctx, err)
}

func (r *largeRead) finish(ctx context.Context, err error) {
	t := r.consumer.task
	p := r.partition
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.wake.send()
	if p.tag == r.tag {
		p.readErr = nil
	}
	if len(r.segments) > 0 {
		r.consumer.enqueue(ctx, decodedChunk{segments: r.segments, tag: r.tag})
	}
	if p.tag != r.tag || ctx.Err() != nil {
		return
	}
	t.queues.stopFetching(p)
	tooLarge, isTooLarge := errors.AsType[*budget.TooLargeError](err)
	switch {
	case isTooLarge:
		r.consumer.handleStop(ctx, p, r.describeTooLarge(tooLarge))
	case panics.Is(err):
		t.blockAtPanic(p, err)
	case err != nil:
		p.setReadErr(err, r.offsets.From.Offset)
		pause := blockedRetryInterval
		if _, unreadable := errors.AsType[*kafka.UnreadableError](err); unreadable {
			pause = finalRetryInterval
		}
		p.retryAt = time.Now().Add(pause)
		t.logProblem(err)
	}
}

// tryWithin fetches one chunk and decodes it into a new buffer. It reports a lack of memory only if not even the
// first record fitted.
func (r *largeRead) tryWithin(ctx context.Context, m *budget.Reservation) error {
	t := r.consumer.task
	r.segments = nil
	r.fetchMemory = 0
	t.mu.Lock()
	rewound := r.partition.tag != r.tag
	t.mu.Unlock()
	if rewound {
		return nil
	}
	source := m.BoundToOneBatch(t.Source)
	err := scan.Ranges(ctx, source, []scan.FetchRange{r.offsets}, func(chunk kafka.Chunk) error {
		chunk.Tag = r.tag
		r.fetchMemory = m.Used()
		rules, _, ok := r.consumer.admit(chunk)
		if !ok {
			return errEndScan
		}
		decoder := decode.New(t.decodeConfig(t.Config, t.sink), nil)
		decoder.Limit(&limitAfterFirst{Source: m, limit: t.Budget.Limit() / 4, decoder: decoder}, source)
		defer decoder.Unlimit()
		segments := decoder.Decode(ctx, chunk, rules)
		stoppedBy := segments.Last().Err
		outOfMemory, ok := errors.AsType[*decode.MemoryError](stoppedBy)
		if (ok && outOfMemory.First) || decoder.Buffer().Broken() {
			return stoppedBy
		}
		for _, s := range segments {
			s.Oversized = true
		}
		r.segments = segments
		return errEndScan
	})
	if len(r.segments) > 0 || errors.Is(err, errEndScan) {
		return nil
	}
	return err
}

// describeTooLarge says why the partition stops, and whether skipping the record would help.
func (r *largeRead) describeTooLarge(tooLarge *budget.TooLargeError) error {
	id := r.offsets.Partition
	record, ok := errors.AsType[*decode.MemoryError](tooLarge.Cause)
	if !ok || record.Size < 0 {
		return fault.Setupf("%s offset %d: reading the producer's batch %w. The partition waits here: raise --memory",
			id, r.offsets.From.Offset, tooLarge)
	}
	memoryToSkip := r.fetchMemory + int64(decode.DeadLetterMemory(record.Size))
	if memoryToSkip > r.consumer.task.Budget.MaxRecordMemory()*15/16 {
		return fault.Setupf("%s offset %d: the message has %d bytes, and loading it or making it a dead letter %w. "+
			"The partition waits here: raise --memory", id, record.Offset, record.Size, tooLarge)
	}
	return fault.Skippablef("%s offset %d: the message has %d bytes, and loading it %w. "+
		"The partition waits here: raise --memory, or skip the record", id, record.Offset, record.Size, tooLarge)
}

// limitAfterFirst lets a decoder take any amount of memory for its first record, but only limit after that.
type limitAfterFirst struct {
	memory.Source
	limit   int64
	decoder *decode.Decoder
}

func (l *limitAfterFirst) Take(taken, n int64) error {
	if l.decoder.Records() > 1 && taken+n > l.limit {
		return &memory.ShortError{Need: taken + n}
	}
	return l.Source.Take(taken, n)
}
