package kafka

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"millrace/connectors/fault"
	"millrace/connectors/record"
)

// letterBatchBytes keeps a batch of several letters under the limit of a topic with default settings.
const letterBatchBytes = 512 << 10

// PrepareDeadLetters creates the dead-letter topic if it is missing, and checks that it keeps every record.
func (c *Client) PrepareDeadLetters(ctx context.Context, topic string) error {
	return settle(ctx, func() error {
		l, err := c.layout(ctx, []string{topic})
		if err != nil {
			return err
		}
		found, err := l.topic(topic)
		if err != nil {
			return err
		}
		if found == nil {
			if err := c.createDeadLetters(ctx, l, topic); err != nil {
				return err
			}
			if l, err = c.layout(ctx, []string{topic}); err != nil {
				return err
			}
		}
		leader, err := l.leader(record.Partition{Topic: topic})
		if err != nil {
			return err
		}
		return c.checkNotCompacted(ctx, leader.address, topic)
	})
}

func (c *Client) createDeadLetters(ctx context.Context, l layout, topic string) error {
	address, ok := l.brokers[l.controller]
	if !ok {
		return refusal(sarama.ErrNotController, "creating dead-letter topic "+topic, "")
	}
	var code sarama.KError
	// Hosted clusters cap the size of messages, for the source topics as well.
	for _, limit := range []int{int(sarama.MaxRequestSize), 20 << 20, 8 << 20, 0} {
		settings := map[string]*string{"cleanup.policy": new("delete"), "retention.ms": new("-1"), "retention.bytes": new("-1")}
		if limit > 0 {
			settings["max.message.bytes"] = new(strconv.Itoa(limit))
		}
		detail := &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: int16(min(3, len(l.brokers))), ConfigEntries: settings}
		request := sarama.NewCreateTopicsRequest(protocol, map[string]*sarama.TopicDetail{topic: detail}, brokerPatience, false)
		response, err := ask(ctx, c, address, (*sarama.Broker).CreateTopics, request)
		if err != nil {
			return err
		}
		code = cmp.Or(response.TopicErrors[topic], &sarama.TopicError{Err: sarama.ErrUnknown}).Err
		if code != sarama.ErrPolicyViolation && code != sarama.ErrInvalidConfig {
			break
		}
	}
	if code == sarama.ErrTopicAlreadyExists {
		return nil
	}
	return refusal(code, "creating dead-letter topic "+topic, "Create on the topic, or create it yourself")
}

func (c *Client) checkNotCompacted(ctx context.Context, address, topic string) error {
	const policy = "cleanup.policy"
	request := &sarama.DescribeConfigsRequest{Version: 2, Resources: []*sarama.ConfigResource{
		{Type: sarama.TopicResource, Name: topic, ConfigNames: []string{policy}},
	}}
	response, err := ask(ctx, c, address, (*sarama.Broker).DescribeConfigs, request)
	if err != nil {
		return err
	}
	for _, resource := range response.Resources {
		if err := refusal(sarama.KError(resource.ErrorCode), "dead-letter topic "+topic, "DescribeConfigs on the topic"); err != nil {
			return err
		}
		for _, setting := range resource.Configs {
			if setting.Name == policy && strings.Contains(setting.Value, "compact") {
				return fault.Setupf("dead-letter topic %s is compacted, so it would drop letters that share a key. Set its cleanup.policy to delete", topic)
			}
		}
	}
	return nil
}

// SendDeadLetters writes letters to partition 0 of topic, in order, and waits for all its in-sync
// replicas. After an error some of them may have been written.
func (c *Client) SendDeadLetters(ctx context.Context, topic string, letters []Letter) error {
	var records []*sarama.Record
	size := 0
	for i := range letters {
		next := letters[i].encode()
		nextSize := wireSize(next)
		if len(records) > 0 && size+nextSize > letterBatchBytes {
			if err := c.produce(ctx, record.Partition{Topic: topic}, records, size); err != nil {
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
	return c.produce(ctx, record.Partition{Topic: topic}, records, size)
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

func (c *Client) produce(ctx context.Context, p record.Partition, records []*sarama.Record, size int) error {
	// A letter has the time of its writing: the record's own could be refused, or expire it at once.
	now := time.Now().Truncate(time.Millisecond)
	batch := &sarama.RecordBatch{
		Version: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, PartitionLeaderEpoch: noEpoch,
		FirstTimestamp: now, MaxTimestamp: now, LastOffsetDelta: int32(len(records) - 1), Records: records,
	}
	// The source may have admitted a record only because it was compressed. But past maxBatchBytes
	// we could not read a compressed letter back.
	if size <= maxBatchBytes {
		batch.Codec, batch.CompressionLevel = sarama.CompressionZSTD, sarama.CompressionLevelDefault
	}
	request := &sarama.ProduceRequest{Version: 7, RequiredAcks: sarama.WaitForAll, Timeout: int32(brokerPatience.Milliseconds())}
	request.AddBatch(p.Topic, p.Number, batch)
	return settle(ctx, func() error {
		l, err := c.layout(ctx, []string{p.Topic})
		if err != nil {
			return err
		}
		leader, err := l.leader(p)
		if err != nil {
			return err
		}
		response, err := ask(ctx, c, leader.address, (*sarama.Broker).Produce, request)
		if err != nil {
			return err
		}
		block := cmp.Or(response.GetBlock(p.Topic, p.Number), &sarama.ProduceResponseBlock{Err: sarama.ErrUnknown})
		return refusal(block.Err, fmt.Sprintf("writing %d bytes to dead-letter topic %s", size, p.Topic), "Write on the topic")
	})
}
