package produce

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/IBM/sarama"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/internal/retry"
	"millrace/internal/topic"
)

const (
	// maxWriters bounds a producer's connections to each broker, and the producer ids that brokers keep for it.
	maxWriters = 32
	// writerSlotTimeout is how long a caller waits when that many Writers are open.
	writerSlotTimeout = 2 * time.Second
	// writeTimeout is how long one batch is retried.
	writeTimeout = 30 * time.Second
)

var writeBackoff = retry.Backoff{First: 25 * time.Millisecond, Max: time.Second}

var (
	// ErrBusy says that every Writer is waiting for a broker.
	ErrBusy = errors.New("the brokers are not keeping up")
	// ErrTooLarge says that the topic accepts no batch of that size. None of the batch was written.
	ErrTooLarge error = sarama.ErrMessageSizeTooLarge
	// ErrNoTopic says that a topic does not exist.
	ErrNoTopic error = sarama.ErrUnknownTopicOrPartition
)

// Writer appends to one partition, in order. It is idempotent: its own retries never duplicate a record. Each Writer
// has a producer id to itself, so no id has two batches in flight. It is for one goroutine.
type Writer struct {
	Partition topic.Partition
	// TopicID and End are set by Write. End is the offset after the last record written.
	TopicID string
	End     int64

	producer *Producer
	// session is nil until it is needed.
	session *session
}

// session is a producer id with its sequence numbers, by which a broker recognizes a batch that it already has.
type session struct {
	producerID   int64
	epoch        int16
	nextSequence map[topic.Partition]int32
	// inDoubt is set after an attempt that may have been written, until the next acknowledgement.
	inDoubt bool
}

// Writer returns a Writer for the topic's next partition in turn that has a leader. The caller must close it.
func (p *Producer) Writer(ctx context.Context, topicName string) (*Writer, error) {
	select {
	case p.writerSlots <- struct{}{}:
	case <-time.After(writerSlotTimeout):
		if throttled := p.client.Throttled(); throttled != nil {
			return nil, fmt.Errorf("%w: %w", ErrBusy, throttled)
		}
		return nil, ErrBusy
	}
	w := &Writer{producer: p, session: p.takeIdleSession()}
	err := kafka.RetryOnLeaderChange(ctx, func() (err error) {
		w.Partition, err = p.choosePartition(ctx, topicName)
		return err
	})
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// takeIdleSession returns the session of a closed Writer, or nil.
func (p *Producer) takeIdleSession() *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idleSessions) - 1
	if last < 0 {
		return nil
	}
	s := p.idleSessions[last]
	p.idleSessions = p.idleSessions[:last]
	return s
}

func (p *Producer) choosePartition(ctx context.Context, topicName string) (topic.Partition, error) {
	metadata, err := p.cachedMetadata(ctx, topicName)
	if err != nil {
		return topic.Partition{}, err
	}
	// For a topic that is missing, partition 0 is tried, which gives the right error.
	count := uint64(max(1, metadata.Topic(topicName).Partitions))
	first := p.nextPartition.Add(1)
	for i := range count {
		partition := topic.Partition{Topic: topicName, Number: int32((first + i) % count)}
		if _, err = metadata.Leader(partition); err == nil {
			return partition, nil
		}
	}
	p.forgetMetadata(topicName)
	return topic.Partition{}, err
}

// Close frees the Writer's slot for another caller.
func (w *Writer) Close() {
	p := w.producer
	p.mu.Lock()
	defer p.mu.Unlock()
	// A session that is in doubt is dropped. If its last batch was written, the broker would take the next Writer's first
	// batch for a duplicate of it.
	if w.session != nil && !w.session.inDoubt {
		p.idleSessions = append(p.idleSessions, w.session)
	}
	<-p.writerSlots
}

// Write sends one batch and waits for all in-sync replicas. After an error other than ErrTooLarge, the batch may have
// been written, and the Writer can only be closed.
func (w *Writer) Write(ctx context.Context, values [][]byte) error {
	ctx, cancel := kafka.WithTimeout(ctx, writeTimeout)
	defer cancel()
	batch := batchOfValues(values)
	for failures := 0; ; failures++ {
		err := w.attempt(ctx, batch)
		if err == nil || errors.Is(err, ErrTooLarge) {
			return err
		}
		w.producer.forgetMetadata(w.Partition.Topic)
		if isProducerIDLost(err) {
			if w.session.inDoubt {
				return err // Under a new producer id, the broker could not recognize a duplicate.
			}
			w.session = nil
		}
		if fault.KindOf(err) != fault.Transient {
			return err
		}
		if retry.Sleep(ctx, writeBackoff.Delay(failures)) != nil {
			return err
		}
	}
}

// isProducerIDLost reports whether the broker has lost track of a producer id, as it can after a truncation.
func isProducerIDLost(err error) bool {
	return errors.Is(err, sarama.ErrOutOfOrderSequenceNumber) || errors.Is(err, sarama.ErrUnknownProducerID) ||
		errors.Is(err, sarama.ErrInvalidProducerEpoch)
}

func batchOfValues(values [][]byte) *sarama.RecordBatch {
	storage := make([]sarama.Record, len(values)) // One allocation holds all records.
	records := make([]*sarama.Record, len(values))
	for i, value := range values {
		storage[i].Value = value
		records[i] = &storage[i]
	}
	if len(values) <= 1 {
		// A single record may be huge, and compressing it would take one more copy.
		return newBatch(records, sarama.CompressionNone)
	}
	return newBatch(records, sarama.CompressionSnappy)
}

func (w *Writer) attempt(ctx context.Context, batch *sarama.RecordBatch) error {
	metadata, err := w.producer.cachedMetadata(ctx, w.Partition.Topic)
	if err != nil {
		return err
	}
	leader, err := metadata.Leader(w.Partition)
	if err != nil {
		return err
	}
	if w.session == nil {
		if w.session, err = w.producer.newSession(ctx, leader.Address); err != nil {
			return err
		}
	}
	s := w.session
	batch.ProducerID = s.producerID
	batch.ProducerEpoch = s.epoch
	batch.FirstSequence = s.nextSequence[w.Partition]
	sent, err := w.producer.send(ctx, leader, w.Partition, batch, "writing to "+w.Partition.String())
	if err != nil {
		rejected := isProducerIDLost(err) || errors.Is(err, ErrTooLarge)
		if sent.noReply || !rejected {
			s.inDoubt = true
		}
		return err
	}
	s.inDoubt = false
	// Sequence numbers wrap around to 0.
	s.nextSequence[w.Partition] = (batch.FirstSequence + int32(len(batch.Records))) & math.MaxInt32
	w.TopicID = leader.TopicID
	w.End = sent.offset + int64(len(batch.Records))
	return nil
}

func (p *Producer) newSession(ctx context.Context, address string) (*session, error) {
	request := &sarama.InitProducerIDRequest{Version: 1}
	response, err := kafka.Call(ctx, p.client, address, (*sarama.Broker).InitProducerID, request)
	if err != nil {
		return nil, err
	}
	const acl = "Write on the topic, and before Kafka 2.8 IdempotentWrite on the cluster"
	if err := kafka.ResponseError(response.Err, "getting a producer id", acl); err != nil {
		return nil, err
	}
	return &session{
		producerID:   response.ProducerID,
		epoch:        response.ProducerEpoch,
		nextSequence: map[topic.Partition]int32{},
	}, nil
}
