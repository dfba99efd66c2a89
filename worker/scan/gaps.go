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

// Gaps checks that each partition can be read on from its position. It returns the gap of each that
// cannot, because its records were deleted or truncated, or its topic was created again.
func Gaps(
	ctx context.Context, source Source, positions map[topic.Partition]topic.Position,
) (map[topic.Partition]*kafka.GapError, error) {
	f := &gapFinder{
		gaps:    map[topic.Partition]*kafka.GapError{},
		pending: map[topic.Partition]bool{},
		done:    make(chan struct{}),
	}
	if len(positions) == 0 {
		return f.gaps, nil
	}
	for p := range positions {
		f.pending[p] = true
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
		case <-time.After(stallTimeout):
			waiting = source.Throttled() != nil
		}
	}
	f.reader.Close()
	switch {
	case len(f.pending) == 0:
		return f.gaps, nil
	case ctx.Err() != nil:
		return nil, contextError(ctx, source)
	case f.lastErr != nil:
		return nil, f.lastErr
	}
	return nil, fmt.Errorf("no answer came from Kafka for %s", stallTimeout)
}

// gapFinder waits for the reader's first chunk of each partition, which says whether there is a gap.
type gapFinder struct {
	smallFetches
	reader Reader
	// done is closed when no partition is pending, or after an error that is not transient.
	done chan struct{}

	mu      sync.Mutex
	pending map[topic.Partition]bool
	gaps    map[topic.Partition]*kafka.GapError
	lastErr error
	ended   bool
}

func (f *gapFinder) Consume(_ context.Context, chunks []kafka.Chunk) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, chunk := range chunks {
		if !f.ended && f.pending[chunk.Partition] {
			f.checkChunk(chunk)
		}
	}
}

func (f *gapFinder) checkChunk(chunk kafka.Chunk) {
	gap, isGap := errors.AsType[*kafka.GapError](chunk.Err)
	if isGap {
		f.gaps[chunk.Partition] = gap
	}
	// A record batch that is corrupt or too large still shows that the log continues at the position.
	_, unreadable := errors.AsType[*kafka.UnreadableError](chunk.Err)
	if chunk.Err == nil || isGap || unreadable || memory.IsShort(chunk.Err) {
		delete(f.pending, chunk.Partition)
		f.reader.Stop(chunk.Partition)
		f.ended = len(f.pending) == 0
	} else {
		f.lastErr = chunk.Err
		f.ended = fault.KindOf(chunk.Err) != fault.Transient
	}
	if f.ended {
		close(f.done)
	}
}
