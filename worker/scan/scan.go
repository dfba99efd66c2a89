// Package scan reads bounded ranges of Kafka in order: for a resend, a preview or an audit.
package scan

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/fetch"
	"millrace/connectors/record"
	"millrace/internal/topic"
)

// Memory is about what one scan holds in fetches.
const Memory = 8 << 20

const (
	fetchBytes = Memory / 4
	// patience is how long a scan goes on without progress, unless it is throttled.
	patience = 20 * time.Second
)

// Source is Kafka, as far as a scan needs it.
type Source interface {
	NewReader(kafka.Consumer) Reader
	Offsets(ctx context.Context, partitions []topic.Partition, at int64) (map[topic.Partition]int64, error)
	Topics(ctx context.Context, names []string) ([]kafka.Topic, error)
	Throttled() error
}

// Reader is what a *fetch.Reader does.
type Reader interface {
	Seek(p topic.Partition, at topic.Position, tag uint64)
	Stop(p topic.Partition)
	Close()
}

// Kafka makes a Source of a client.
type Kafka struct{ *kafka.Client }

// NewReader returns a reader that uses the client.
func (k Kafka) NewReader(c kafka.Consumer) Reader { return fetch.NewReader(k.Client, c) }

// Range is a partition's offsets from a position up to To, which it leaves out.
type Range struct {
	Partition topic.Partition
	From      topic.Position
	To        int64
}

// Ranges calls visit with chunks that cover the ranges exactly, one at a time, and in order within
// each partition. It ends at visit's first error, and returns that.
func Ranges(ctx context.Context, source Source, ranges []Range, visit func(kafka.Chunk) error) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	s := &scanner{visit: visit, end: end, turn: make(chan struct{}, 1), left: map[topic.Partition]*Range{}, moved: make(chan struct{})}
	for _, r := range ranges {
		if r.From.Offset < r.To {
			s.left[r.Partition] = &r
		}
	}
	if len(s.left) == 0 {
		return nil
	}
	s.reader = source.NewReader(s)
	defer s.reader.Close()
	for _, r := range ranges {
		if r.From.Offset < r.To {
			s.reader.Seek(r.Partition, r.From, 0)
		}
	}
	for {
		s.mu.Lock()
		done, moved := len(s.left) == 0, s.moved
		s.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return whyEnded(ctx, source)
		case <-time.After(patience):
			s.mu.Lock()
			trouble := s.trouble
			s.mu.Unlock()
			if len(s.turn) == 0 && source.Throttled() == nil {
				end(fmt.Errorf("no records came from Kafka for %s%s", patience, trouble))
			}
		}
	}
}

// whyEnded names the throttle, if a scan has run out of time under one.
func whyEnded(ctx context.Context, source Source) error {
	cause := context.Cause(ctx)
	if throttled := source.Throttled(); throttled != nil && errors.Is(cause, context.DeadlineExceeded) {
		return fmt.Errorf("%w: %w", cause, throttled)
	}
	return cause
}

type scanner struct {
	smallFetches
	reader Reader
	visit  func(kafka.Chunk) error
	end    context.CancelCauseFunc
	// turn is held during visit.
	turn chan struct{}

	mu      sync.Mutex
	left    map[topic.Partition]*Range
	moved   chan struct{}
	trouble string
}

// smallFetches keeps a consumer's fetches within Memory.
type smallFetches struct{}

func (smallFetches) Reserve(_ context.Context, least, want int64) (int64, error) {
	return max(least, min(want, fetchBytes)), nil
}

func (smallFetches) Release(int64) {}

func (s *scanner) Consume(ctx context.Context, chunks []kafka.Chunk) {
	for _, chunk := range chunks {
		if chunk.Err == nil && chunk.From == chunk.Next.Offset {
			continue
		}
		r := s.await(ctx, chunk)
		switch {
		case r == nil:
		case chunk.Err == nil:
			s.take(ctx, r, Clip(chunk, r.To))
		case fault.KindOf(chunk.Err) != fault.Transient:
			s.end(chunk.Err)
		default:
			s.mu.Lock()
			s.trouble = ": " + chunk.Err.Error()
			s.mu.Unlock()
		}
	}
}

// await returns a chunk's range once all before the chunk has been visited, or nil if that ended it.
func (s *scanner) await(ctx context.Context, chunk kafka.Chunk) *Range {
	for ctx.Err() == nil {
		s.mu.Lock()
		r, moved := s.left[chunk.Partition], s.moved
		due := r == nil || r.From.Offset >= chunk.From
		s.mu.Unlock()
		if due {
			return r
		}
		select {
		case <-moved:
		case <-ctx.Done():
		}
	}
	return nil
}

func (s *scanner) take(ctx context.Context, r *Range, chunk kafka.Chunk) {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return
	}
	defer func() { <-s.turn }()
	if s.visit == nil {
		return
	}
	if err := s.visit(chunk); err != nil {
		s.visit = nil
		s.end(err)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.From = chunk.Next; r.From.Offset == r.To {
		delete(s.left, r.Partition)
		s.reader.Stop(r.Partition)
	}
	close(s.moved)
	s.moved = make(chan struct{})
}

// Clip cuts off what a chunk holds from an offset on, which must not lie before the chunk.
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
