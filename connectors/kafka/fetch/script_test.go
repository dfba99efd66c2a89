package fetch

import (
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors/kafka"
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

func newScript(t *testing.T, logs ...[]stored) *script {
	s := &script{Fake: kafkatest.NewFake(t, 1), logs: map[int32][]stored{}}
	s.parts = kafkatest.Partitions(s.Topic(t, len(logs)), len(logs))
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
	s.logs[0] = log
	s.epoch++
	s.mu.Unlock()
	testbed.Must(t, s.Hooks.MoveTopicPartition(s.parts[0].Topic, 0, 0))
}

func (s *script) end(partition int32) int64 {
	log := s.logs[partition]
	if log == nil {
		return 1 << 40
	}
	return log[len(log)-1].Last + 1
}

func (s *script) fetch(request *kmsg.FetchRequest) kmsg.Response {
	topic, room := kmsg.FetchResponseTopic{Topic: request.Topics[0].Topic}, int(request.MaxBytes)
	first := true
	for _, requested := range request.Topics[0].Partitions {
		p := kmsg.NewFetchResponseTopicPartition()
		p.Partition = requested.Partition
		p.HighWatermark = s.end(requested.Partition)
		p.LastStableOffset = p.HighWatermark
		p.RecordBatches = []byte{}
		if requested.FetchOffset > p.HighWatermark {
			p.ErrorCode = kerr.OffsetOutOfRange.Code
		}
		if requested.CurrentLeaderEpoch < s.epoch {
			p.ErrorCode = kerr.FencedLeaderEpoch.Code
		}
		share := int(requested.PartitionMaxBytes)
		log := s.logs[requested.Partition]
		if log == nil {
			log = []stored{batchOf(requested.FetchOffset, requested.FetchOffset, 0, string(make([]byte, min(room, share))))}
		}
		for _, batch := range log {
			if batch.Last < requested.FetchOffset || p.ErrorCode != 0 {
				continue
			}
			if first {
				// The first batch of a response is sent whole.
				room = max(room, len(batch.Bytes))
				share = max(share, len(batch.Bytes))
				first = false
			}
			n := min(room, share, len(batch.Bytes))
			p.RecordBatches = append(p.RecordBatches, batch.Bytes[:n]...)
			room -= n
			share -= n
			s.sent += n
		}
		topic.Partitions = append(topic.Partitions, p)
	}
	return &kmsg.FetchResponse{Version: request.Version, Topics: []kmsg.FetchResponseTopic{topic}}
}

func (s *script) listOffsets(request *kmsg.ListOffsetsRequest) kmsg.Response {
	topic := kmsg.ListOffsetsResponseTopic{Topic: request.Topics[0].Topic}
	for _, requested := range request.Topics[0].Partitions {
		p := kmsg.ListOffsetsResponseTopicPartition{Partition: requested.Partition}
		if requested.Timestamp == kafka.Latest {
			p.Offset = s.end(requested.Partition)
		}
		topic.Partitions = append(topic.Partitions, p)
	}
	return &kmsg.ListOffsetsResponse{Version: request.Version, Topics: []kmsg.ListOffsetsResponseTopic{topic}}
}
