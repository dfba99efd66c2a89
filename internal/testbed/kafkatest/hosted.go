package kafkatest

import (
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// TopicPolicy reports whether a topic may be created so.
type TopicPolicy func(replicas int16, settings map[string]string) bool

// Enforce refuses to create the topics that a policy does not allow.
func (f *Fake) Enforce(allows TopicPolicy) {
	f.Hooks.ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.Hooks.KeepControl()
		topic := request.(*kmsg.CreateTopicsRequest).Topics[0]
		settings := map[string]string{}
		for _, setting := range topic.Configs {
			settings[setting.Name] = *setting.Value
		}
		rejection := kmsg.CreateTopicsResponseTopic{
			Topic: topic.Topic, ErrorCode: kerr.PolicyViolation.Code, ErrorMessage: new("the policy forbids it"),
		}
		response := &kmsg.CreateTopicsResponse{
			Version: request.GetVersion(), Topics: []kmsg.CreateTopicsResponseTopic{rejection},
		}
		return response, nil, !allows(topic.ReplicationFactor, settings)
	})
}

// TakeOnly refuses batches that are compressed with another codec, by its number, and counts them.
func (f *Fake) TakeOnly(codec uint8, rejection *kerr.Error) *atomic.Int64 {
	var refused atomic.Int64
	f.Hooks.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.Hooks.KeepControl()
		const codecAt, codecBits = 22, 7
		topic := request.(*kmsg.ProduceRequest).Topics[0]
		if used := topic.Partitions[0].Records[codecAt] & codecBits; used == 0 || used == codec {
			return nil, nil, false
		}
		refused.Add(1)
		result := kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
		result.Partitions = []kmsg.ProduceResponseTopicPartition{
			{Partition: topic.Partitions[0].Partition, ErrorCode: rejection.Code},
		}
		return &kmsg.ProduceResponse{Version: request.GetVersion(), Topics: []kmsg.ProduceResponseTopic{result}}, nil, true
	})
	return &refused
}
