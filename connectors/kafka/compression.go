package kafka

import (
	"cmp"
	"context"

	"github.com/IBM/sarama"

	"millrace/internal/topic"
)

// sendBatch writes a batch, and waits for all in-sync replicas. If the broker refuses its codec it
// tries gzip, and then none. unanswered says that an attempt got no response, and may have been written.
func (c *Client) sendBatch(ctx context.Context, address string, p topic.Partition, batch *sarama.RecordBatch) (block *sarama.ProduceResponseBlock, unanswered bool, err error) {
	choice := codecChoice{p.Topic, batch.Codec}
	c.mu.Lock()
	codec, known := c.codecs[choice]
	c.mu.Unlock()
	if !known {
		codec = batch.Codec
	}
	for {
		// sarama keeps the compressed records in the batch that it has sent.
		unsent := *batch
		unsent.Codec, unsent.CompressionLevel = codec, sarama.CompressionLevelDefault
		request := &sarama.ProduceRequest{Version: 7, RequiredAcks: sarama.WaitForAll, Timeout: int32(brokerPatience.Milliseconds())}
		request.AddBatch(p.Topic, p.Number, &unsent)
		err = c.use(ctx, route{address, writes}, func(conn *conn) error {
			response, err := conn.broker.Produce(request)
			if err != nil {
				unanswered = true
				return err
			}
			conn.socket.throttle = response.ThrottleTime
			block = cmp.Or(response.GetBlock(p.Topic, p.Number), &sarama.ProduceResponseBlock{Err: sarama.ErrUnknown})
			return nil
		})
		if err != nil || !refusesCodec(block.Err) || codec == sarama.CompressionNone {
			break
		}
		codec = plainer(codec)
	}
	if err == nil && block.Err == sarama.ErrNoError && codec != batch.Codec {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.codecs[choice] = codec
	}
	return block, unanswered, err
}

// codecChoice is the codec that a writer would like for a topic.
type codecChoice struct {
	topic  string
	wanted sarama.CompressionCodec
}

// refusesCodec knows Apache Kafka's code, and that of Azure Event Hubs. After either, nothing was written.
func refusesCodec(code sarama.KError) bool {
	return code == sarama.ErrUnsupportedCompressionType || code == sarama.ErrUnsupportedForMessageFormat
}

func plainer(codec sarama.CompressionCodec) sarama.CompressionCodec {
	if codec == sarama.CompressionGZIP {
		return sarama.CompressionNone
	}
	return sarama.CompressionGZIP
}
