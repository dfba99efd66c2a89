package kafka

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

// script serves logs that no producer can write. Like Kafka, and unlike kfake, it cuts a response
// at its byte limit in the middle of a batch. A nil log is endless, and fills any response.
type script struct {
	*kafkatest.Fake
	parts []topic.Partition

	mu    sync.Mutex
	logs  map[int32][]stored
	epoch int32
	// sent counts the bytes of batches in all responses.
	sent int
}

// stored is a batch as it lies in the log.
type stored struct {
	last  int64
	bytes []byte
}

func newScript(t *testing.T, logs ...[]stored) *script {
	s := &script{Fake: kafkatest.NewFake(t, 1), logs: map[int32][]stored{}}
	s.parts = partitionsOf(s.Topic(t, len(logs)), len(logs))
	for i, log := range logs {
		s.logs[int32(i)] = log
	}
	s.Hooks.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		s.Hooks.KeepControl()
		s.mu.Lock()
		defer s.mu.Unlock()
		switch request := request.(type) {
		case *kmsg.FetchRequest:
			return s.fetch(request), nil, true
		case *kmsg.ListOffsetsRequest:
			return s.listOffsets(request), nil, true
		default:
			return nil, nil, false
		}
	})
	return s
}

// elect gives partition 0 a new leader, which has this log.
func (s *script) elect(t *testing.T, log []stored) {
	s.mu.Lock()
	s.logs[0], s.epoch = log, s.epoch+1
	s.mu.Unlock()
	testbed.Must(t, s.Hooks.MoveTopicPartition(s.parts[0].Topic, 0, 0))
}

func (s *script) end(partition int32) int64 {
	log := s.logs[partition]
	if log == nil {
		return 1 << 40
	}
	return log[len(log)-1].last + 1
}

func (s *script) fetch(request *kmsg.FetchRequest) kmsg.Response {
	topic, room := kmsg.FetchResponseTopic{Topic: request.Topics[0].Topic}, int(request.MaxBytes)
	first := true
	for _, asked := range request.Topics[0].Partitions {
		p := kmsg.NewFetchResponseTopicPartition()
		p.Partition, p.HighWatermark, p.LastStableOffset = asked.Partition, s.end(asked.Partition), s.end(asked.Partition)
		if p.RecordBatches = []byte{}; asked.FetchOffset > p.HighWatermark {
			p.ErrorCode = kerr.OffsetOutOfRange.Code
		}
		if asked.CurrentLeaderEpoch < s.epoch {
			p.ErrorCode = kerr.FencedLeaderEpoch.Code
		}
		share := int(asked.PartitionMaxBytes)
		log := s.logs[asked.Partition]
		if log == nil {
			log = []stored{batchOf(asked.FetchOffset, asked.FetchOffset, 0, string(make([]byte, min(room, share))))}
		}
		for _, batch := range log {
			if batch.last < asked.FetchOffset || p.ErrorCode != 0 {
				continue
			}
			if first {
				room, share, first = max(room, len(batch.bytes)), max(share, len(batch.bytes)), false
			}
			n := min(room, share, len(batch.bytes))
			p.RecordBatches = append(p.RecordBatches, batch.bytes[:n]...)
			room, share, s.sent = room-n, share-n, s.sent+n
		}
		topic.Partitions = append(topic.Partitions, p)
	}
	return &kmsg.FetchResponse{Version: request.Version, Topics: []kmsg.FetchResponseTopic{topic}}
}

func (s *script) listOffsets(request *kmsg.ListOffsetsRequest) kmsg.Response {
	topic := kmsg.ListOffsetsResponseTopic{Topic: request.Topics[0].Topic}
	for _, asked := range request.Topics[0].Partitions {
		p := kmsg.ListOffsetsResponseTopicPartition{Partition: asked.Partition}
		if asked.Timestamp == Latest {
			p.Offset = s.end(asked.Partition)
		}
		topic.Partitions = append(topic.Partitions, p)
	}
	return &kmsg.ListOffsetsResponse{Version: request.Version, Topics: []kmsg.ListOffsetsResponseTopic{topic}}
}

const gzipped = 1

func zip(data []byte) []byte {
	var zipped bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&zipped, gzip.BestSpeed)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return zipped.Bytes()
}

// batchOf covers the offsets from first to last. Its values take the first of them.
func batchOf(first, last int64, epoch int32, values ...string) stored {
	batch := kmsg.RecordBatch{FirstOffset: first, PartitionLeaderEpoch: epoch, LastOffsetDelta: int32(last - first), NumRecords: int32(len(values))}
	for i, value := range values {
		rec := kmsg.Record{OffsetDelta: int32(i), Value: []byte(value)}
		rec.Length = int32(len(rec.AppendTo(nil)) - 1)
		batch.Records = rec.AppendTo(batch.Records)
	}
	return seal(batch)
}

func seal(batch kmsg.RecordBatch) stored {
	batch.Magic, batch.ProducerID, batch.Length = 2, -1, int32(49+len(batch.Records))
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[17:], crc32.Checksum(encoded[21:], crc32.MakeTable(crc32.Castagnoli)))
	return stored{batch.FirstOffset + int64(batch.LastOffsetDelta), encoded}
}

// legacy is a message of version 0 or 1. It has the time millis if the version has times.
func legacy(version, attributes int8, offset, millis int64, value []byte) stored {
	encoded := (&kmsg.MessageV0{Offset: offset, Attributes: attributes, Value: value}).AppendTo(nil)
	if version == 1 {
		encoded = (&kmsg.MessageV1{Offset: offset, Magic: 1, Attributes: attributes, Timestamp: millis, Value: value}).AppendTo(nil)
	}
	binary.BigEndian.PutUint32(encoded[8:], uint32(len(encoded)-12))
	binary.BigEndian.PutUint32(encoded[12:], crc32.ChecksumIEEE(encoded[16:]))
	return stored{offset, encoded}
}
