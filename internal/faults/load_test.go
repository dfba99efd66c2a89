package faults

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
)

// A stream is messages numbered from 0, all in one partition.
type stream struct {
	name, topic string
	partition   int
	// burst is how many messages each round sends.
	burst int
}

func (s stream) record(number int) *kgo.Record {
	return &kgo.Record{
		Topic: s.topic, Partition: int32(s.partition), Value: fmt.Appendf(nil, `{"stream":%q,"number":%d}`, s.name, number),
	}
}

func streamName(topic string, partition int) string { return fmt.Sprintf("%s/%d", topic, partition) }

// load produces to its streams, twenty rounds a second, and knows what it has sent.
type load struct {
	stop func()
	// sending is held while it is not yet known whether a message was stored. No broker stops then, so sent is exact.
	sending sync.RWMutex

	mu      sync.Mutex
	streams map[string]stream
	sent    map[string]int
	// logs holds the committed messages that Kafka still has of each partition, by streamName.
	logs map[string][]logged
	// lost are those that it no longer has, and that may never have been loaded.
	lost map[message]bool
}

type message struct {
	Stream string
	Number int
}

type logged struct {
	message
	offset int64
}

func startLoad(t *testing.T, kafka *kafkatest.Cluster) *load {
	l := &load{streams: map[string]stream{}, sent: map[string]int{}, logs: map[string][]logged{}, lost: map[message]bool{}}
	stopped, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ; stopped.Err() == nil; time.Sleep(50 * time.Millisecond) {
			if err := l.round(kafka); err != nil {
				t.Errorf("producing: %v", err)
				return
			}
		}
	})
	l.stop = func() {
		stop()
		running.Wait()
	}
	t.Cleanup(l.stop)
	return l
}

// feed gives each partition of a topic a stream with that burst.
func (l *load) feed(topic string, bursts ...int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for p, burst := range bursts {
		l.streams[streamName(topic, p)] = stream{streamName(topic, p), topic, p, burst}
	}
}

func evenly(partitions int) []int { return slices.Repeat([]int{3}, partitions) }

// next returns a stream's next burst, which the caller must get committed.
func (l *load) next(s stream) (records []*kgo.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for range s.burst {
		records = append(records, s.record(l.sent[s.name]))
		l.sent[s.name]++
	}
	return records
}

func (l *load) round(kafka *kafkatest.Cluster) error {
	l.sending.RLock()
	defer l.sending.RUnlock()
	l.mu.Lock()
	streams := slices.Collect(maps.Values(l.streams))
	l.mu.Unlock()
	var records []*kgo.Record
	for _, s := range streams {
		records = append(records, l.next(s)...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), testbed.Timeout)
	defer cancel()
	return l.produce(ctx, kafka, records)
}

func (l *load) produce(ctx context.Context, kafka *kafkatest.Cluster, records []*kgo.Record) error {
	if err := kafka.Produce(ctx, slices.Values(records)); err != nil {
		return err
	}
	return l.committed(records)
}

// committed notes where Kafka has put records.
func (l *load) committed(records []*kgo.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, record := range records {
		entry := logged{offset: record.Offset}
		if err := json.Unmarshal(record.Value, &entry.message); err != nil {
			return err
		}
		name := streamName(record.Topic, int(record.Partition))
		l.logs[name] = slices.Insert(l.logs[name], l.search(name, entry.offset), entry)
	}
	return nil
}

// search returns the index of the first message at or after an offset. It needs mu.
func (l *load) search(name string, offset int64) int {
	i, _ := slices.BinarySearchFunc(l.logs[name], offset, func(e logged, offset int64) int {
		return cmp.Compare(e.offset, offset)
	})
	return i
}

// between returns the messages that a partition has from one offset up to another.
func (l *load) between(topic string, partition int, from, to int64) []logged {
	l.mu.Lock()
	defer l.mu.Unlock()
	name := streamName(topic, partition)
	return slices.Clone(l.logs[name][l.search(name, from):l.search(name, to)])
}

// lose notes that Kafka has lost a range of a partition's offsets. loaded says how many messages of each stream were
// in the tables by then, and those must stay there.
func (l *load) lose(topic string, partition int, from, to int64, loaded map[string]int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	name := streamName(topic, partition)
	first, end := l.search(name, from), l.search(name, to)
	for _, entry := range l.logs[name][first:end] {
		if entry.Number >= loaded[entry.Stream] {
			l.lost[entry.message] = true
		}
	}
	l.logs[name] = slices.Delete(l.logs[name], first, end)
}

// due returns how many messages of each stream must be in a table for it to count as loaded.
func (l *load) due() map[string]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	due := maps.Clone(l.sent)
	for name := range due {
		for l.lost[message{name, due[name] - 1}] {
			due[name]--
		}
	}
	return due
}

// check says what is wrong with a table whose rows arrived in this order.
func (l *load) check(rows []message) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := map[string]int{}
	reach := func(m message) error {
		for ; next[m.Stream] < m.Number; next[m.Stream]++ {
			if skipped := (message{m.Stream, next[m.Stream]}); !l.lost[skipped] {
				if slices.Contains(rows, skipped) {
					return fmt.Errorf("%v is out of order: it comes after %v", skipped, m)
				}
				return fmt.Errorf("%v is missing", skipped)
			}
		}
		return nil
	}
	for _, m := range rows {
		switch {
		case m.Number < 0 || m.Number >= l.sent[m.Stream]:
			return fmt.Errorf("%v was never committed", m)
		case m.Number < next[m.Stream]:
			return fmt.Errorf("%v is %w", m, errDoubled)
		}
		if err := reach(m); err != nil {
			return err
		}
		next[m.Stream]++
	}
	for name, count := range l.sent {
		if err := reach(message{name, count}); err != nil {
			return err
		}
	}
	if len(rows) == 0 {
		return errors.New("there are no rows")
	}
	return nil
}

var errDoubled = errors.New("doubled, or out of order")

// counts returns how many messages each stream has had.
func (l *load) counts() map[string]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.sent)
}
