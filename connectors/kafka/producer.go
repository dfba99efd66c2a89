package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"millrace/connectors/fault"
	"millrace/internal/topic"
)

const (
	// mostWriters bounds a producer's connections to each broker, and the ids that brokers keep for it.
	mostWriters = 32
	// writerWait is how long a caller waits for one of them.
	writerWait = 2 * time.Second
	// writeTime is how long one batch is tried.
	writeTime = 30 * time.Second
	// layoutAge is how soon a producer notices new partitions.
	layoutAge = 5 * time.Second
)

var (
	// ErrBusy says that every Writer is waiting for a broker.
	ErrBusy = errors.New("the brokers are not keeping up")
	// ErrTooLarge says that the topic takes no batch of that size. None of it was written.
	ErrTooLarge error = sarama.ErrMessageSizeTooLarge
	// ErrNoTopic says that a topic does not exist.
	ErrNoTopic error = sarama.ErrUnknownTopicOrPartition
)

// Producer writes with acks=all, and idempotently: its own retries repeat nothing. It is safe for
// concurrent use. Each Writer has a producer id to itself, so none has two batches in flight.
type Producer struct {
	client *Client
	gate   chan struct{}
	turn   atomic.Uint64

	mu      sync.Mutex
	idle    []*sequencer
	layouts map[string]layout
}

// sequencer is a producer id, and the number of its next record in each partition.
type sequencer struct {
	id    int64
	epoch int16
	next  map[topic.Partition]int32
	// unsure is set from an attempt that may have been written until the next acknowledgement.
	unsure bool
}

// Writer appends to one partition, in order. It is for one goroutine.
type Writer struct {
	Partition topic.Partition
	// TopicID and End, the offset after the last record written, are set by Write.
	TopicID string
	End     int64

	producer *Producer
	// sequencer is nil until it is needed.
	sequencer *sequencer
}

// NewProducer returns a producer that uses the client's connections.
func (c *Client) NewProducer() *Producer {
	return &Producer{client: c, gate: make(chan struct{}, mostWriters), layouts: map[string]layout{}}
}

// Writer takes the topic's partitions in turn, less those without a leader. Close the result.
func (p *Producer) Writer(ctx context.Context, topic string) (*Writer, error) {
	select {
	case p.gate <- struct{}{}:
	case <-time.After(writerWait):
		if throttled := p.client.Throttled(); throttled != nil {
			return nil, fmt.Errorf("%w: %w", ErrBusy, throttled)
		}
		return nil, ErrBusy
	}
	w := &Writer{producer: p}
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		w.sequencer, p.idle = p.idle[last], p.idle[:last]
	}
	p.mu.Unlock()
	err := settle(ctx, func() (err error) {
		w.Partition, err = p.choose(ctx, topic)
		return err
	})
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (p *Producer) choose(ctx context.Context, topicName string) (topic.Partition, error) {
	l, err := p.layout(ctx, topicName)
	if err != nil {
		return topic.Partition{}, err
	}
	count := uint64(1)
	if found := l.topics[topicName]; found != nil {
		count = max(count, uint64(len(found.Partitions)))
	}
	turn := p.turn.Add(1)
	for i := range count {
		partition := topic.Partition{Topic: topicName, Number: int32((turn + i) % count)}
		if _, err = l.leader(partition); err == nil {
			return partition, nil
		}
	}
	p.forget(topicName)
	return topic.Partition{}, err
}

func (p *Producer) layout(ctx context.Context, topic string) (l layout, err error) {
	p.mu.Lock()
	l = p.layouts[topic]
	p.mu.Unlock()
	if time.Since(l.asked) < layoutAge {
		return l, nil
	}
	if l, err = p.client.layout(ctx, []string{topic}); err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.layouts[topic] = l
	}
	return l, err
}

func (p *Producer) forget(topic string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.layouts, topic)
}

// Close lets another caller have the Writer's place.
func (w *Writer) Close() {
	p := w.producer
	p.mu.Lock()
	defer p.mu.Unlock()
	// A broker would drop the next batch as a repeat of one that was written unheard.
	if w.sequencer != nil && !w.sequencer.unsure {
		p.idle = append(p.idle, w.sequencer)
	}
	<-p.gate
}

// Write sends one batch and waits for all in-sync replicas. After an error other than ErrTooLarge
// the batch may have been written, and the Writer can only be closed.
func (w *Writer) Write(ctx context.Context, values [][]byte) error {
	ctx, cancel := WithTimeout(ctx, writeTime)
	defer cancel()
	batch := newBatch(values)
	for wait := 25 * time.Millisecond; ; wait = min(2*wait, time.Second) {
		err := w.attempt(ctx, batch)
		if err == nil || errors.Is(err, ErrTooLarge) {
			return err
		}
		w.producer.forget(w.Partition.Topic)
		if disowned(err) {
			if w.sequencer.unsure {
				return err // Under a new id the broker could not tell a repeat.
			}
			w.sequencer = nil
		}
		if fault.KindOf(err) != fault.Transient || !sleep(ctx, wait) {
			return err
		}
	}
}

// disowned reports whether the broker has lost track of a producer id, as after a truncation.
func disowned(err error) bool {
	return errors.Is(err, sarama.ErrOutOfOrderSequenceNumber) || errors.Is(err, sarama.ErrUnknownProducerID) ||
		errors.Is(err, sarama.ErrInvalidProducerEpoch)
}

func newBatch(values [][]byte) *sarama.RecordBatch {
	now := time.Now().Truncate(time.Millisecond)
	batch := &sarama.RecordBatch{
		Version: 2, PartitionLeaderEpoch: topic.NoEpoch, FirstTimestamp: now, MaxTimestamp: now,
		LastOffsetDelta: int32(len(values) - 1), Records: make([]*sarama.Record, len(values)),
	}
	// A record that goes alone may be huge, and is spared one more copy.
	if len(values) > 1 {
		batch.Codec = sarama.CompressionSnappy
	}
	records := make([]sarama.Record, len(values))
	for i, value := range values {
		records[i].Value, records[i].OffsetDelta = value, int64(i)
		batch.Records[i] = &records[i]
	}
	return batch
}

func (w *Writer) attempt(ctx context.Context, batch *sarama.RecordBatch) error {
	client, p := w.producer.client, w.Partition
	l, err := w.producer.layout(ctx, p.Topic)
	if err != nil {
		return err
	}
	leader, err := l.leader(p)
	if err == nil && w.sequencer == nil {
		w.sequencer, err = client.newSequencer(ctx, leader.address)
	}
	if err != nil {
		return err
	}
	s := w.sequencer
	batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = s.id, s.epoch, s.next[p]
	block, unanswered, err := client.sendBatch(ctx, leader.address, p, batch)
	s.unsure = s.unsure || unanswered
	if err == nil {
		err = refusal(block.Err, fmt.Sprint("writing to ", p), "Write on the topic")
	}
	switch {
	case err == nil:
		// Sequence numbers wrap around to 0.
		s.next[p], s.unsure = (s.next[p]+int32(len(batch.Records)))&math.MaxInt32, false
		w.TopicID, w.End = leader.topicID, block.Offset+int64(len(batch.Records))
	case !disowned(err) && !errors.Is(err, ErrTooLarge):
		s.unsure = true
	}
	return err
}

func (c *Client) newSequencer(ctx context.Context, address string) (*sequencer, error) {
	response, err := ask(ctx, c, address, (*sarama.Broker).InitProducerID, &sarama.InitProducerIDRequest{Version: 1})
	if err == nil {
		err = refusal(response.Err, "getting a producer id", "Write on the topic, and before Kafka 2.8 IdempotentWrite on the cluster")
	}
	if err != nil {
		return nil, err
	}
	return &sequencer{id: response.ProducerID, epoch: response.ProducerEpoch, next: map[topic.Partition]int32{}}, nil
}
