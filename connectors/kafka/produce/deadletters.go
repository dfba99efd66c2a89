package produce

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"

	"millrace/connectors/kafka"
	"millrace/connectors/kafka/deadletter"
	"millrace/connectors/kafka/wire"
	"millrace/internal/topic"
)

// maxDeadLetterBatchBytes keeps a batch of several dead letters under the limit of a topic with default settings.
const maxDeadLetterBatchBytes = 512 << 10

// SendDeadLetters writes dead letters to partition 0 of a topic, in order, and waits for all its in-sync replicas.
// After an error, some of them may have been written.
//
// It does not use a Writer. Dead letters are told apart by their origin, so a duplicate does no harm, and without
// a producer id the Kafka user needs no IdempotentWrite ACL.
func (p *Producer) SendDeadLetters(ctx context.Context, topicName string, failed []deadletter.FailedRecord) error {
	var records []*sarama.Record
	size := 0
	for i := range failed {
		next := encodeDeadLetter(&failed[i])
		nextSize := maxEncodedSize(next)
		if len(records) > 0 && size+nextSize > maxDeadLetterBatchBytes {
			if err := p.sendDeadLetterBatch(ctx, topicName, records, size); err != nil {
				return err
			}
			records = nil
			size = 0
		}
		records = append(records, next)
		size += nextSize
	}
	if len(records) == 0 {
		return nil
	}
	return p.sendDeadLetterBatch(ctx, topicName, records, size)
}

// encodeDeadLetter leaves out the record's timestamp, so the dead letter gets the time at which it is written. The
// topic could reject an old timestamp, or delete the dead letter at once because of it.
func encodeDeadLetter(failed *deadletter.FailedRecord) *sarama.Record {
	encoded := &sarama.Record{Key: failed.Record.Key, Value: failed.Record.Value}
	for _, h := range failed.Headers() {
		key := append([]byte{}, h.Key...) // Kafka does not allow a null header key.
		encoded.Headers = append(encoded.Headers, &sarama.RecordHeader{Key: key, Value: h.Value})
	}
	return encoded
}

// maxEncodedSize is an upper bound on the bytes that a record takes in a batch.
func maxEncodedSize(r *sarama.Record) int {
	const recordFraming, headerFraming = 64, 10
	n := recordFraming + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += headerFraming + len(h.Key) + len(h.Value)
	}
	return n
}

func (p *Producer) sendDeadLetterBatch(
	ctx context.Context, topicName string, records []*sarama.Record, size int,
) error {
	// The source topic may have accepted a record only because it was compressed, so dead letters are compressed too.
	// The exception is a batch that would decompress to more than Millrace can read back.
	codec := sarama.CompressionZSTD
	if size > wire.MaxBatchBytes {
		codec = sarama.CompressionNone
	}
	batch := newBatch(records, codec)
	to := topic.Partition{Topic: topicName}
	subject := fmt.Sprintf("writing %d bytes to dead-letter topic %s", size, topicName)
	return kafka.RetryOnLeaderChange(ctx, func() error {
		metadata, err := p.client.Metadata(ctx, []string{topicName})
		if err != nil {
			return err
		}
		leader, err := metadata.Leader(to)
		if err != nil {
			return err
		}
		_, err = p.send(ctx, leader, to, batch, subject)
		return err
	})
}
