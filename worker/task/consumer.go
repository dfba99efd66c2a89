package task

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"millrace/connectors/kafka"
	"millrace/connectors/memory"
	"millrace/internal/retry"
	"millrace/worker/budget"
	"millrace/worker/decode"
	"millrace/worker/scan"
)

// minFetchBytes is the size below which a fetch is not shrunk, however much its rows take.
const minFetchBytes = 64 << 10

// consumer is the task's kafka.Consumer. It decodes each fetch on the goroutine that fetched it, and queues the
// segments.
type consumer struct {
	task *Task
	// expansion is how many bytes of rows each byte of the latest fetch gave.
	expansion atomic.Int64
	// largeReadLock lets the task read one large record at a time, so that other tasks get their turns
	// in between. Its value is how much memory the next read should start with.
	largeReadLock chan int64
}

func newConsumer(t *Task) *consumer {
	c := &consumer{task: t, largeReadLock: make(chan int64, 1)}
	c.largeReadLock <- 0
	return c
}

// FetchMemory implements kafka.Bounded.
func (c *consumer) FetchMemory() memory.Source {
	return budget.Allowance{Account: c.task.account, MaxBytes: c.task.Budget.Limit() / 2}
}

// decodeMemory is what decoding one fetch may take: about one batch.
func (c *consumer) decodeMemory() budget.Allowance {
	return budget.Allowance{Account: c.task.account, MaxBytes: c.task.Budget.Limit() / 4}
}

// Reserve holds fetching back while the queues are full, or the budget is used up.
func (c *consumer) Reserve(ctx context.Context, minBytes, want int64) (int64, error) {
	t := c.task
	for ctx.Err() == nil {
		t.mu.Lock()
		if !t.queues.full() {
			t.mu.Unlock()
			break
		}
		drained := t.queues.drained.next()
		t.mu.Unlock()
		_ = retry.SleepOrWake(ctx, time.Second, drained)
	}
	// The rows of one fetch must fit into the memory that decoding may take.
	fitting := c.decodeMemory().MaxBytes / 2 / max(c.expansion.Load(), 1)
	want = min(want, max(fitting, minBytes, minFetchBytes))
	return t.account.Reserve(ctx, minBytes, want, t.wake.send)
}

// Release gives back what Reserve granted.
func (c *consumer) Release(granted int64) { c.task.account.Add(-granted) }

// decodedChunk is the segments of one chunk, and that chunk's tag.
type decodedChunk struct {
	segments decode.Segments
	tag      uint64
}

// Consume decodes the chunks of one fetch into one buffer, and queues them.
func (c *consumer) Consume(ctx context.Context, chunks []kafka.Chunk) {
	t := c.task
	decoder, decoded := c.decodeChunks(ctx, chunks)
	if decoder == nil {
		return
	}
	broken := decoder.Buffer().Broken()
	c.measureExpansion(decoded, decoder.Records())
	segmentCount := 0
	stopped := false
	for _, chunk := range decoded {
		segmentCount += len(chunk.segments)
		stopped = stopped || chunk.segments.Last().Err != nil
	}
	// If decoding stopped, the buffer is closed, so that the next try gets one with fresh table definitions.
	t.pool.Put(decoder.Buffer(), segmentCount, stopped)
	for _, chunk := range decoded {
		c.confirmStop(ctx, chunk.segments.Last())
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, chunk := range decoded {
		if broken {
			c.discard(chunk)
		} else {
			c.enqueue(ctx, chunk)
		}
	}
	t.wake.send()
}

// decodeChunks returns a nil decoder if no chunk had anything to decode.
func (c *consumer) decodeChunks(ctx context.Context, chunks []kafka.Chunk) (*decode.Decoder, []decodedChunk) {
	t := c.task
	var decoder *decode.Decoder
	var decoded []decodedChunk
	bufferUnusable := false
	for _, chunk := range chunks {
		var rules decode.Rules
		var until int64
		if !memory.IsShort(chunk.Err) {
			var ok bool
			if rules, until, ok = c.admit(chunk); !ok {
				continue
			}
		}
		if decoder == nil {
			decoder = decode.New(t.decodeConfig(t.Config, t.sink), t.pool.Take())
			decoder.Limit(c.decodeMemory(), c.decodeMemory().Bound(t.Source))
		}
		var segments decode.Segments
		switch {
		case chunk.Err != nil:
			segments = decoder.Fail(chunk, decode.OutOfMemoryBefore(chunk.From, chunk.Err))
		case bufferUnusable:
			// This error makes the partition fetch the chunk again, without reporting a problem.
			segments = decoder.Fail(chunk, errSchemaChanged)
		default:
			segments = decoder.Decode(ctx, scan.Clip(chunk, until), rules)
		}
		decoded = append(decoded, decodedChunk{segments: segments, tag: chunk.Tag})
		if err := segments.Last().Err; err != nil && (memory.IsShort(err) || decoder.Buffer().Broken()) {
			bufferUnusable = true
		}
	}
	return decoder, decoded
}

func (c *consumer) measureExpansion(decoded []decodedChunk, records int) {
	// A fetch holds this much for each record besides the record's own bytes.
	const entryBytes = 48
	read := records * entryBytes
	written := 0
	for _, chunk := range decoded {
		for _, s := range chunk.segments {
			read += s.BytesRead
			written += s.Bytes
		}
	}
	if read > 0 {
		c.expansion.Store(int64(written / read))
	}
}

// confirmStop makes sure that a table definition at which decoding stopped is still current. If that cannot be
// shown, the segment gets an error that does not blame the record.
func (c *consumer) confirmStop(ctx context.Context, s *decode.Segment) {
	if s.Err == nil || memory.IsShort(s.Err) || errors.Is(s.Err, errSchemaChanged) || isFinal(s.Err) {
		return
	}
	if err := checkSchemasCurrent(ctx, c.task.sink, decode.Segments{s}); err != nil {
		s.Err = decode.Unskippable(err)
	}
	c.task.pool.CloseAll()
}
