package kafka

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/record"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

func TestMain(m *testing.M) {
	DisableMetrics()
	os.Exit(m.Run())
}

func open(t testing.TB, cluster *kafkatest.Cluster) *Client {
	return openWith(t, Options{Brokers: cluster.Addrs})
}

func openWith(t testing.TB, options Options) *Client {
	if options.Group == "" {
		options.Group = testbed.Unique("group")
	}
	client := Open(options)
	t.Cleanup(client.Close)
	return client
}

func at(offset int64) topic.Position { return topic.Position{Offset: offset, Epoch: topic.NoEpoch} }

func number(i int) []byte { return strconv.AppendInt(nil, int64(i), 10) }

func partitionsOf(topicName string, n int) []topic.Partition {
	parts := make([]topic.Partition, n)
	for i := range parts {
		parts[i] = topic.Partition{Topic: topicName, Number: int32(i)}
	}
	return parts
}

func expectFault(t *testing.T, err error, kind fault.Kind, words ...string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind {
		t.Fatalf("got %v, of kind %d; want an error of kind %d", err, fault.KindOf(err), kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
}

// sink is a Consumer that puts chunks in order and checks the reader's promises about them.
type sink struct {
	t      *testing.T
	reader *Reader
	before func(context.Context, Chunk)

	grant, held, largestWant atomic.Int64

	mu    sync.Mutex
	tags  uint64
	reads map[topic.Partition]*read
}

// read is what came of one Seek.
type read struct {
	tag     uint64
	next    topic.Position
	end     int64
	records []record.Record
	greeted bool
	// err is the current error, and errs are all that came.
	err  error
	errs []error
	// waiting holds the chunks that came early, by their first offset.
	waiting map[int64]piece
	early   int
}

type piece struct {
	next    topic.Position
	records []record.Record
}

func (r read) values() []string {
	var values []string
	for _, rec := range r.records {
		values = append(values, string(rec.Value))
	}
	return values
}

func newSink(t *testing.T, client *Client) *sink {
	s := &sink{t: t, reads: map[topic.Partition]*read{}}
	s.grant.Store(1 << 30)
	s.reader = client.NewReader(s)
	t.Cleanup(func() {
		if s.reader.Close(); s.held.Load() != 0 {
			t.Errorf("%d bytes were never released", s.held.Load())
		}
	})
	return s
}

func (s *sink) Reserve(ctx context.Context, _, want int64) (int64, error) {
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.largestWant.Store(max(want, s.largestWant.Load()))
	granted := min(want, s.grant.Load())
	s.held.Add(granted)
	return granted, nil
}

func (s *sink) Release(granted int64) { s.held.Add(-granted) }

func (s *sink) Consume(ctx context.Context, chunks []Chunk) {
	for _, c := range chunks {
		if s.before != nil {
			s.before(ctx, c)
		}
		var records []record.Record
		lowest := c.From
		for rec := range c.Records {
			if rec.Offset < lowest || rec.Offset >= c.Next.Offset {
				s.t.Errorf("offset %d is out of place in chunk %d-%d", rec.Offset, c.From, c.Next.Offset)
			}
			records, lowest = append(records, rec.Clone()), rec.Offset+1
		}
		s.note(c, records)
	}
}

func (s *sink) note(c Chunk, records []record.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.reads[c.Partition]
	if c.Tag != r.tag {
		return
	}
	r.end = max(r.end, c.End)
	if c.From == c.Next.Offset {
		if r.greeted, r.err = true, c.Err; c.Err != nil {
			r.errs = append(r.errs, c.Err)
		}
		return
	}
	if _, twice := r.waiting[c.From]; twice || c.From < r.next.Offset || !r.greeted {
		s.t.Errorf("%s: chunk at %d came twice, or before the empty one", c.Partition, c.From)
	}
	r.waiting[c.From] = piece{c.Next, records}
	for next, ok := r.waiting[r.next.Offset]; ok; next, ok = r.waiting[r.next.Offset] {
		delete(r.waiting, r.next.Offset)
		r.next, r.records = next.next, append(r.records, next.records...)
	}
	r.early = len(r.waiting)
}

func (s *sink) seek(p topic.Partition, from topic.Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tags++
	s.reads[p] = &read{tag: s.tags, next: from, waiting: map[int64]piece{}}
	s.reader.Seek(p, from, s.tags)
}

func (s *sink) view(p topic.Partition) read {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := *s.reads[p]
	r.records, r.errs = slices.Clip(r.records), slices.Clip(r.errs)
	return r
}

// await waits until p has been read up to offset and has no error.
func (s *sink) await(p topic.Partition, offset int64) (r read) {
	s.t.Helper()
	testbed.EventuallyNil(s.t, fmt.Sprint(p, " reaches offset ", offset), func() error {
		if r = s.view(p); r.next.Offset < offset || !r.greeted || r.err != nil {
			return errors.Join(fmt.Errorf("it is at %d", r.next.Offset), r.err)
		}
		return nil
	})
	return r
}

// awaitError waits until p has an error of type E.
func awaitError[E error](s *sink, p topic.Partition) (found E, r read) {
	s.t.Helper()
	testbed.EventuallyNil(s.t, fmt.Sprintf("%s fails with a %T", p, found), func() error {
		var ok bool
		r = s.view(p)
		if found, ok = errors.AsType[E](r.err); !ok {
			return errors.Join(fmt.Errorf("it is at %d", r.next.Offset), r.err)
		}
		return nil
	})
	return found, r
}
