package faults

import (
	"context"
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
	return &kgo.Record{Topic: s.topic, Partition: int32(s.partition), Value: fmt.Appendf(nil, `{"stream":%q,"number":%d}`, s.name, number)}
}

func streamName(topic string, partition int) string { return fmt.Sprintf("%s/%d", topic, partition) }

// load produces to its streams, twenty rounds a second, and knows what it has sent.
type load struct {
	stop func()
	// sending is held while a message's fate is open. No broker stops then, so sent is exact.
	sending sync.RWMutex

	mu      sync.Mutex
	streams map[string]stream
	sent    map[string]int
}

func startLoad(t *testing.T, kafka *kafkatest.Cluster) *load {
	l := &load{streams: map[string]stream{}, sent: map[string]int{}}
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
	ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience)
	defer cancel()
	return kafka.Produce(ctx, slices.Values(records))
}

// counts returns how many messages each stream has had.
func (l *load) counts() map[string]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.sent)
}
