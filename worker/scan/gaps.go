package scan

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/memory"
	"millrace/internal/topic"
)

// Gaps returns the gap at each of the positions from which the log no longer continues.
func Gaps(ctx context.Context, source Source, positions map[topic.Partition]topic.Position) (map[topic.Partition]*kafka.GapError, error) {
	f := &gapFinder{gaps: map[topic.Partition]*kafka.GapError{}, left: map[topic.Partition]bool{}, done: make(chan struct{})}
	if len(positions) == 0 {
		return f.gaps, nil
	}
	for p := range positions {
		f.left[p] = true
	}
	f.reader = source.NewReader(f)
	for p, at := range positions {
		f.reader.Seek(p, at, 0)
	}
	for waiting := true; waiting; {
		select {
		case <-f.done:
			waiting = false
		case <-ctx.Done():
			waiting = false
		case <-time.After(patience):
			waiting = source.Throttled() != nil
		}
	}
	f.reader.Close()
	switch {
	case len(f.left) == 0:
		return f.gaps, nil
	case ctx.Err() != nil:
		return nil, whyEnded(ctx, source)
	case f.trouble != nil:
		return nil, f.trouble
	}
	return nil, fmt.Errorf("no answer came from Kafka for %s", patience)
}

// gapFinder waits for the reader's first word on each partition.
type gapFinder struct {
	smallFetches
	reader Reader
	// done is closed when no partition is left, or after a lasting fault.
	done chan struct{}

	mu      sync.Mutex
	left    map[topic.Partition]bool
	gaps    map[topic.Partition]*kafka.GapError
	trouble error
	ended   bool
}

func (f *gapFinder) Consume(_ context.Context, chunks []kafka.Chunk) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, chunk := range chunks {
		if !f.ended && f.left[chunk.Partition] {
			f.take(chunk)
		}
	}
}

func (f *gapFinder) take(chunk kafka.Chunk) {
	gap, isGap := errors.AsType[*kafka.GapError](chunk.Err)
	if isGap {
		f.gaps[chunk.Partition] = gap
	}
	// The batch after the position need not be readable, nor fit in memory.
	_, unreadable := errors.AsType[*kafka.UnreadableError](chunk.Err)
	_, large := errors.AsType[*memory.ShortError](chunk.Err)
	if chunk.Err == nil || isGap || unreadable || large {
		delete(f.left, chunk.Partition)
		f.reader.Stop(chunk.Partition)
		f.ended = len(f.left) == 0
	} else {
		f.trouble = chunk.Err
		f.ended = fault.KindOf(chunk.Err) != fault.Transient
	}
	if f.ended {
		close(f.done)
	}
}
