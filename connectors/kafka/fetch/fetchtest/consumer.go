// Package fetchtest gives tests a kafka.Consumer that collects records, and checks what a reader promises about chunks.
package fetchtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"millrace/connectors/kafka"
	"millrace/connectors/record"
	"millrace/internal/testbed"
	"millrace/internal/topic"
)

// Reader is a *fetch.Reader. It is an interface so that the tests inside package fetch can import this package.
type Reader interface {
	Seek(p topic.Partition, from topic.Position, tag uint64)
	Stop(p topic.Partition)
	Close()
}

// Consumer puts the chunks of each partition in order, and fails the test if they overlap or a grant is not released.
type Consumer struct {
	Reader Reader
	// OnChunk, if it is set, is called before each chunk is consumed.
	OnChunk func(context.Context, kafka.Chunk)
	// MaxGrant limits each grant. Held is the sum of the grants that are not released, and MaxWant the largest request.
	MaxGrant, Held, MaxWant atomic.Int64

	t        *testing.T
	mu       sync.Mutex
	lastTag  uint64
	progress map[topic.Partition]*Progress
}

// Progress is what has arrived since one Seek.
type Progress struct {
	// Next is the position after Records.
	Next    topic.Position
	End     int64
	Records []record.Record
	// Err is the current error, and Errs are all that were reported.
	Err  error
	Errs []error
	// Early counts the chunks that wait for an earlier one.
	Early int

	tag uint64
	// gotStatus is set by the first empty chunk.
	gotStatus bool
	// waiting holds the early chunks by their first offset.
	waiting map[int64]earlyChunk
}

type earlyChunk struct {
	next    topic.Position
	records []record.Record
}

// Values returns the value of each record.
func (p Progress) Values() []string {
	var values []string
	for _, rec := range p.Records {
		values = append(values, string(rec.Value))
	}
	return values
}

// At returns the position of an offset, with no topic id and no epoch.
func At(offset int64) topic.Position { return topic.Position{Offset: offset, Epoch: topic.NoEpoch} }

// New returns a consumer with a reader from newReader, which is fetch.NewReader. It closes the reader after the test.
func New[R Reader](t *testing.T, client *kafka.Client, newReader func(*kafka.Client, kafka.Consumer) R) *Consumer {
	c := &Consumer{t: t, progress: map[topic.Partition]*Progress{}}
	c.MaxGrant.Store(1 << 30)
	c.Reader = newReader(client, c)
	t.Cleanup(func() {
		c.Reader.Close()
		if held := c.Held.Load(); held != 0 {
			t.Errorf("%d bytes were never released", held)
		}
	})
	return c
}

// Reserve implements kafka.Consumer.
func (c *Consumer) Reserve(ctx context.Context, _, want int64) (int64, error) {
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.MaxWant.Store(max(want, c.MaxWant.Load()))
	granted := min(want, c.MaxGrant.Load())
	c.Held.Add(granted)
	return granted, nil
}

// Release implements kafka.Consumer.
func (c *Consumer) Release(granted int64) { c.Held.Add(-granted) }

// Consume implements kafka.Consumer.
func (c *Consumer) Consume(ctx context.Context, chunks []kafka.Chunk) {
	for _, chunk := range chunks {
		if c.OnChunk != nil {
			c.OnChunk(ctx, chunk)
		}
		var records []record.Record
		lowest := chunk.From
		for rec := range chunk.Records {
			if rec.Offset < lowest || rec.Offset >= chunk.Next.Offset {
				c.t.Errorf("offset %d is out of place in chunk %d-%d", rec.Offset, chunk.From, chunk.Next.Offset)
			}
			records = append(records, rec.Clone())
			lowest = rec.Offset + 1
		}
		c.add(chunk, records)
	}
}

func (c *Consumer) add(chunk kafka.Chunk, records []record.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.progress[chunk.Partition]
	if chunk.Tag != p.tag {
		return
	}
	p.End = max(p.End, chunk.End)
	if chunk.From == chunk.Next.Offset {
		p.gotStatus = true
		p.Err = chunk.Err
		if chunk.Err != nil {
			p.Errs = append(p.Errs, chunk.Err)
		}
		return
	}
	if _, twice := p.waiting[chunk.From]; twice || chunk.From < p.Next.Offset || !p.gotStatus {
		c.t.Errorf("%s: chunk at %d came twice, or before the empty one", chunk.Partition, chunk.From)
	}
	p.waiting[chunk.From] = earlyChunk{next: chunk.Next, records: records}
	for {
		due, ok := p.waiting[p.Next.Offset]
		if !ok {
			break
		}
		delete(p.waiting, p.Next.Offset)
		p.Next = due.next
		p.Records = append(p.Records, due.records...)
	}
	p.Early = len(p.waiting)
}

// Seek forgets what has arrived of a partition, and reads it from a position.
func (c *Consumer) Seek(p topic.Partition, from topic.Position) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastTag++
	c.progress[p] = &Progress{tag: c.lastTag, Next: from, waiting: map[int64]earlyChunk{}}
	c.Reader.Seek(p, from, c.lastTag)
}

// Progress returns what has arrived of a partition so far.
func (c *Consumer) Progress(p topic.Partition) Progress {
	c.mu.Lock()
	defer c.mu.Unlock()
	progress := *c.progress[p]
	progress.Records = slices.Clip(progress.Records)
	progress.Errs = slices.Clip(progress.Errs)
	return progress
}

// Await waits until p has been read up to offset and has no error.
func (c *Consumer) Await(p topic.Partition, offset int64) (progress Progress) {
	c.t.Helper()
	testbed.EventuallyNil(c.t, fmt.Sprint(p, " reaches offset ", offset), func() error {
		progress = c.Progress(p)
		if progress.Next.Offset < offset || !progress.gotStatus || progress.Err != nil {
			return errors.Join(fmt.Errorf("it is at %d", progress.Next.Offset), progress.Err)
		}
		return nil
	})
	return progress
}

// AwaitError waits until p has an error of type E.
func AwaitError[E error](c *Consumer, p topic.Partition) (found E, progress Progress) {
	c.t.Helper()
	testbed.EventuallyNil(c.t, fmt.Sprintf("%s fails with a %T", p, found), func() error {
		var ok bool
		progress = c.Progress(p)
		if found, ok = errors.AsType[E](progress.Err); !ok {
			return errors.Join(fmt.Errorf("it is at %d", progress.Next.Offset), progress.Err)
		}
		return nil
	})
	return found, progress
}
