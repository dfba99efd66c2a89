// Package scan reads bounded ranges of Kafka partitions, in order, and then stops. Resends, previews,
// audits and the list of dead letters use it.
package scan

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/record"
	"millrace/internal/topic"
)

// stallTimeout is how long a scan goes on without progress, unless the brokers throttle it.
const stallTimeout = 20 * time.Second

// FetchRange is what to read of one partition: from a position up to, but not including, an offset.
// Unlike a topic.Range it has the leader epoch at its start, by which the reader notices a truncation.
type FetchRange struct {
	Partition topic.Partition
	From      topic.Position
	To        int64
}

// Ranges calls visit with chunks that cover the ranges exactly, one at a time, and in order within
// each partition. It ends at visit's first error, and returns that.
func Ranges(ctx context.Context, source Source, ranges []FetchRange, visit func(kafka.Chunk) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s := &scanner{
		visit:      visit,
		cancel:     cancel,
		visiting:   make(chan struct{}, 1),
		remaining:  map[topic.Partition]*FetchRange{},
		progressed: make(chan struct{}),
	}
	for _, r := range ranges {
		if r.From.Offset < r.To {
			s.remaining[r.Partition] = &r
		}
	}
	if len(s.remaining) == 0 {
		return nil
	}
	s.reader = source.NewReader(s)
	defer s.reader.Close()
	for _, r := range ranges {
		if r.From.Offset < r.To {
			s.reader.Seek(r.Partition, r.From, 0)
		}
	}
	return s.wait(ctx, source)
}

// scanner is the kafka.Consumer of Ranges. The reader calls it from several goroutines, and may deliver
// a partition's chunks out of order.
type scanner struct {
	smallFetches
	reader Reader
	// visit is nil after it has returned an error.
	visit  func(kafka.Chunk) error
	cancel context.CancelCauseFunc
	// visiting holds an element during a call of visit.
	visiting chan struct{}

	mu sync.Mutex
	// remaining holds what has not been visited yet. progressed is closed and replaced when that shrinks.
	remaining  map[topic.Partition]*FetchRange
	progressed chan struct{}
	// lastErr is the latest transient error, which may explain a stall.
	lastErr error
}

// wait returns when all ranges have been visited, or the scan has failed or stalled.
func (s *scanner) wait(ctx context.Context, source Source) error {
	for {
		s.mu.Lock()
		done := len(s.remaining) == 0
		progressed := s.progressed
		s.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-progressed:
		case <-ctx.Done():
			return contextError(ctx, source)
		case <-time.After(stallTimeout):
			// Neither a slow visit nor a throttle counts as a stall.
			if len(s.visiting) == 0 && source.Throttled() == nil {
				s.cancel(s.stallError())
			}
		}
	}
}

func (s *scanner) stallError() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	message := fmt.Sprintf("no records came from Kafka for %s", stallTimeout)
	if s.lastErr != nil {
		message += ": " + s.lastErr.Error()
	}
	return errors.New(message)
}

// contextError returns why ctx has ended. If time ran out while the brokers throttle the client, it says that too.
func contextError(ctx context.Context, source Source) error {
	cause := context.Cause(ctx)
	if throttled := source.Throttled(); throttled != nil && errors.Is(cause, context.DeadlineExceeded) {
		return fmt.Errorf("%w: %w", cause, throttled)
	}
	return cause
}

// Consume implements kafka.Consumer.
func (s *scanner) Consume(ctx context.Context, chunks []kafka.Chunk) {
	for _, chunk := range chunks {
		if chunk.Err == nil && chunk.From == chunk.Next.Offset {
			continue
		}
		r := s.waitForEarlierChunks(ctx, chunk)
		switch {
		case r == nil:
			// The range or the whole scan has ended.
		case chunk.Err == nil:
			s.visitChunk(ctx, r, Clip(chunk, r.To))
		case fault.KindOf(chunk.Err) != fault.Transient:
			s.cancel(chunk.Err)
		default:
			s.mu.Lock()
			s.lastErr = chunk.Err
			s.mu.Unlock()
		}
	}
}

// waitForEarlierChunks returns what remains of a chunk's range, once all before the chunk has been
// visited. It returns nil if nothing remains, or ctx ends.
func (s *scanner) waitForEarlierChunks(ctx context.Context, chunk kafka.Chunk) *FetchRange {
	for ctx.Err() == nil {
		s.mu.Lock()
		r := s.remaining[chunk.Partition]
		isNext := r == nil || r.From.Offset >= chunk.From
		progressed := s.progressed
		s.mu.Unlock()
		if isNext {
			return r
		}
		select {
		case <-progressed:
		case <-ctx.Done():
		}
	}
	return nil
}

// visitChunk calls visit, and moves the start of the range past the chunk.
func (s *scanner) visitChunk(ctx context.Context, r *FetchRange, chunk kafka.Chunk) {
	select {
	case s.visiting <- struct{}{}:
	case <-ctx.Done():
		return
	}
	defer func() { <-s.visiting }()
	if s.visit == nil {
		return
	}
	if err := s.visit(chunk); err != nil {
		s.visit = nil
		s.cancel(err)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r.From = chunk.Next
	if r.From.Offset == r.To {
		delete(s.remaining, r.Partition)
		s.reader.Stop(r.Partition)
	}
	close(s.progressed)
	s.progressed = make(chan struct{})
}

// Clip returns a chunk without its records at or after an offset. The offset must not lie before the chunk.
func Clip(chunk kafka.Chunk, to int64) kafka.Chunk {
	if chunk.Next.Offset <= to {
		return chunk
	}
	all := chunk.Records
	chunk.Next.Offset = to
	chunk.Records = func(yield func(*record.Record) bool) {
		all(func(rec *record.Record) bool { return rec.Offset < to && yield(rec) })
	}
	return chunk
}
