package scan_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/record"
	"millrace/internal/topic"
	"millrace/worker/scan"
)

var partition = topic.Partition{Topic: "t"}

// scriptedSource is a source whose reader hands out its chunks a second apart, each on a goroutine of its own.
type scriptedSource struct {
	chunks   []kafka.Chunk
	consumer kafka.Consumer
	stop     context.CancelFunc
	running  sync.WaitGroup
}

func (*scriptedSource) Throttled() error { return nil }

func (s *scriptedSource) NewReader(c kafka.Consumer) scan.Reader {
	s.consumer = c
	return s
}

func (*scriptedSource) Topics(context.Context, []string) ([]kafka.Topic, error) { return nil, nil }

func (s *scriptedSource) Offsets(context.Context, []topic.Partition, int64) (map[topic.Partition]int64, error) {
	return nil, nil
}

func (s *scriptedSource) Seek(topic.Partition, topic.Position, uint64) {
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	for i, chunk := range s.chunks {
		s.running.Go(func() {
			time.Sleep(time.Duration(i) * time.Second)
			s.consumer.Consume(ctx, []kafka.Chunk{chunk})
		})
	}
}

func (s *scriptedSource) Stop(topic.Partition) {}

func (s *scriptedSource) Close() {
	s.stop()
	s.running.Wait()
}

func chunk(from, to int64, offsets ...int64) kafka.Chunk {
	var records []*record.Record
	for _, offset := range offsets {
		records = append(records, &record.Record{Offset: offset})
	}
	next := topic.Position{Offset: to}
	return kafka.Chunk{Partition: partition, From: from, Next: next, Records: slices.Values(records)}
}

func failure(at int64, err error) kafka.Chunk {
	c := chunk(at, at)
	c.Err = err
	return c
}

func TestRanges(t *testing.T) {
	transient, gap := errors.New("the broker is away"), fault.Setupf("a gap")
	for name, c := range map[string]struct {
		chunks []kafka.Chunk
		want   []int64
		err    string
	}{
		"out of order": {
			chunks: []kafka.Chunk{chunk(6, 10, 6, 7, 8), chunk(2, 2), chunk(4, 6, 5), chunk(2, 4, 2, 3)},
			want:   []int64{2, 3, 5, 6, 7},
		},
		"a transient error that persists": {
			chunks: []kafka.Chunk{chunk(2, 4, 3), failure(4, transient)},
			want:   []int64{3},
			err:    "no records came from Kafka for 20s: the broker is away",
		},
		"compacted end":     {[]kafka.Chunk{chunk(2, 20, 2, 19)}, []int64{2}, ""},
		"a transient error": {[]kafka.Chunk{failure(2, transient), chunk(2, 8, 4)}, []int64{4}, ""},
		"gap":               {[]kafka.Chunk{failure(4, gap), chunk(2, 4, 3)}, []int64{3}, "a gap"},
		"gap after the end": {[]kafka.Chunk{failure(8, gap), chunk(2, 8, 3)}, []int64{3}, ""},
		"visit fails":       {[]kafka.Chunk{chunk(4, 8, 4), chunk(2, 4, -1)}, nil, "enough"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var got []int64
				whole := []scan.FetchRange{{Partition: partition, From: topic.Position{Offset: 2}, To: 8}}
				err := scan.Ranges(t.Context(), &scriptedSource{chunks: c.chunks}, whole, func(chunk kafka.Chunk) error {
					for rec := range chunk.Records {
						if rec.Offset < 0 {
							return errors.New("enough")
						}
						got = append(got, rec.Offset)
					}
					return nil
				})
				wrongErr := (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err)
				if !slices.Equal(got, c.want) || wrongErr {
					t.Errorf("got %v, %v; want %v, %q", got, err, c.want, c.err)
				}
			})
		})
	}
}
