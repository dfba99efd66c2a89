package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"millrace/internal/topic"
)

// letterBatchBytes keeps a batch of several letters under the limit of a topic with default settings.
const letterBatchBytes = 512 << 10

// SendDeadLetters writes letters to partition 0 of topic, in order, and waits for all its in-sync
// replicas. After an error some of them may have been written.
func (c *Client) SendDeadLetters(ctx context.Context, topicName string, letters []FailedRecord) error {
	var records []*sarama.Record
	size := 0
	for i := range letters {
		next := letters[i].encode()
		nextSize := wireSize(next)
		if len(records) > 0 && size+nextSize > letterBatchBytes {
			if err := c.produce(ctx, topic.Partition{Topic: topicName}, records, size); err != nil {
				return err
			}
			records, size = nil, 0
		}
		next.OffsetDelta = int64(len(records))
		records, size = append(records, next), size+nextSize
	}
	if len(records) == 0 {
		return nil
	}
	return c.produce(ctx, topic.Partition{Topic: topicName}, records, size)
}

// wireSize is no less than what a record takes in a batch.
func wireSize(r *sarama.Record) int {
	const recordFraming, headerFraming = 64, 10
	n := recordFraming + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += headerFraming + len(h.Key) + len(h.Value)
	}
	return n
}

func (c *Client) produce(ctx context.Context, p topic.Partition, records []*sarama.Record, size int) error {
	// A letter has the time of its writing: the record's own could be refused, or expire it at once.
	now := time.Now().Truncate(time.Millisecond)
	batch := &sarama.RecordBatch{
		Version: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, PartitionLeaderEpoch: topic.NoEpoch,
		FirstTimestamp: now, MaxTimestamp: now, LastOffsetDelta: int32(len(records) - 1), Records: records,
	}
	// The source may have admitted a record only because it was compressed. But past maxBatchBytes
	// we could not read a compressed letter back.
	if size <= maxBatchBytes {
		batch.Codec = sarama.CompressionZSTD
	}
	return settle(ctx, func() error {
		l, err := c.layout(ctx, []string{p.Topic})
		if err != nil {
			return err
		}
		leader, err := l.leader(p)
		if err != nil {
			return err
		}
		block, _, err := c.sendBatch(ctx, leader.address, p, batch)
		if err != nil {
			return err
		}
		return refusal(block.Err, fmt.Sprintf("writing %d bytes to dead-letter topic %s", size, p.Topic), "Write on the topic")
	})
}
