// Package produce writes records to Kafka: events that arrive over HTTP, and dead letters. Both go through
// Producer.send, which writes one batch with acks=all and waits for the response.
//
// sarama's own producer (v1.62) does not serve here. The reasons are about behavior, not speed:
//
//   - It groups records into batches itself, and reports an outcome for each record. When one batch fails, later ones
//     may still be written. Our callers must know that exactly the records before some point are stored.
//   - It goes on retrying a record after the caller's context has ended, and Close waits for that. The record stays in
//     memory after the worker's budget has stopped counting it.
//   - It has one codec for all topics, so it cannot fall back to another when a topic rejects that one.
//   - It needs a sarama.Client, with a second set of connections and a background refresh of metadata. That would
//     bypass kafka.Client, which reports throttles and explains failed logins.
package produce

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"millrace/connectors/kafka"
	"millrace/internal/topic"
)

// maxMetadataAge is how soon Writers notice new partitions.
const maxMetadataAge = 5 * time.Second

// Producer writes through the connections of one client. It is safe for concurrent use, and need not be closed.
type Producer struct {
	client *kafka.Client
	// writerSlots holds one element for each open Writer.
	writerSlots chan struct{}
	// nextPartition spreads Writers over the partitions of a topic.
	nextPartition atomic.Uint64

	mu           sync.Mutex
	idleSessions []*session
	// metadata is cached by topic.
	metadata map[string]kafka.Metadata
	// fallbackCodecs has the codec that a topic accepted after it had rejected the wanted one.
	fallbackCodecs map[codecChoice]sarama.CompressionCodec
}

// codecChoice is the codec that is wanted for a topic.
type codecChoice struct {
	topic  string
	wanted sarama.CompressionCodec
}

// New returns a producer that uses the client's connections.
func New(client *kafka.Client) *Producer {
	return &Producer{
		client:         client,
		writerSlots:    make(chan struct{}, maxWriters),
		metadata:       map[string]kafka.Metadata{},
		fallbackCodecs: map[codecChoice]sarama.CompressionCodec{},
	}
}

func (p *Producer) cachedMetadata(ctx context.Context, topicName string) (kafka.Metadata, error) {
	p.mu.Lock()
	cached := p.metadata[topicName]
	p.mu.Unlock()
	if time.Since(cached.RequestedAt) < maxMetadataAge {
		return cached, nil
	}
	fresh, err := p.client.Metadata(ctx, []string{topicName})
	if err != nil {
		return kafka.Metadata{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.metadata[topicName] = fresh
	return fresh, nil
}

func (p *Producer) forgetMetadata(topicName string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.metadata, topicName)
}

// newBatch numbers the records, and returns a batch of them that has the current time and no producer id.
func newBatch(records []*sarama.Record, codec sarama.CompressionCodec) *sarama.RecordBatch {
	for i, rec := range records {
		rec.OffsetDelta = int64(i)
	}
	now := time.Now().Truncate(time.Millisecond)
	return &sarama.RecordBatch{
		Version:              2,
		Codec:                codec,
		CompressionLevel:     sarama.CompressionLevelDefault,
		PartitionLeaderEpoch: topic.NoEpoch,
		ProducerID:           -1,
		ProducerEpoch:        -1,
		FirstSequence:        -1,
		FirstTimestamp:       now,
		MaxTimestamp:         now,
		LastOffsetDelta:      int32(len(records) - 1),
		Records:              records,
	}
}

// sendResult is the outcome of sending one batch.
type sendResult struct {
	// offset is the offset of the batch's first record, if it was written.
	offset int64
	// noReply says that at least one request got no response, so the batch may have been written despite an error.
	noReply bool
}

// send writes a batch to a partition's leader, and waits for all in-sync replicas. If the broker rejects the codec, it
// tries gzip and then no compression. subject describes the write in an error.
func (p *Producer) send(
	ctx context.Context, leader kafka.Leader, to topic.Partition, batch *sarama.RecordBatch, subject string,
) (sendResult, error) {
	var result sendResult
	choice := codecChoice{topic: to.Topic, wanted: batch.Codec}
	for codec := p.codecFor(choice); ; codec = fallbackCodec(codec) {
		response, noReply, err := p.client.Produce(ctx, leader.Address, newRequest(to, *batch, codec))
		result.noReply = result.noReply || noReply
		if err != nil {
			return result, err
		}
		block := cmp.Or(response.GetBlock(to.Topic, to.Number), &sarama.ProduceResponseBlock{Err: sarama.ErrUnknown})
		if isCodecRejected(block.Err) && codec != sarama.CompressionNone {
			continue
		}
		if block.Err == sarama.ErrNoError && codec != choice.wanted {
			p.rememberCodec(choice, codec)
		}
		result.offset = block.Offset
		return result, kafka.ResponseError(block.Err, subject, "Write on the topic")
	}
}

// newRequest takes a copy of the batch. sarama caches the compressed records in a batch that it has sent, so the
// original could not be sent again with another codec.
func newRequest(to topic.Partition, batch sarama.RecordBatch, codec sarama.CompressionCodec) *sarama.ProduceRequest {
	batch.Codec = codec
	request := &sarama.ProduceRequest{
		Version:      7,
		RequiredAcks: sarama.WaitForAll,
		Timeout:      int32(kafka.BrokerTimeout.Milliseconds()),
	}
	request.AddBatch(to.Topic, to.Number, &batch)
	return request
}

func (p *Producer) codecFor(choice codecChoice) sarama.CompressionCodec {
	p.mu.Lock()
	defer p.mu.Unlock()
	if codec, ok := p.fallbackCodecs[choice]; ok {
		return codec
	}
	return choice.wanted
}

func (p *Producer) rememberCodec(choice codecChoice, accepted sarama.CompressionCodec) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fallbackCodecs[choice] = accepted
}

// isCodecRejected recognizes the error codes of Apache Kafka and of Azure Event Hubs. After either, nothing was
// written.
func isCodecRejected(code sarama.KError) bool {
	return code == sarama.ErrUnsupportedCompressionType || code == sarama.ErrUnsupportedForMessageFormat
}

func fallbackCodec(rejected sarama.CompressionCodec) sarama.CompressionCodec {
	if rejected == sarama.CompressionGZIP {
		return sarama.CompressionNone
	}
	return sarama.CompressionGZIP
}
