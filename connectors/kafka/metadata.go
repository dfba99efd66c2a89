package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"millrace/connectors/fault"
	"millrace/internal/topic"
)

// Topic is a topic that exists. Its ID is empty before Kafka 2.8.
type Topic struct {
	Name, ID   string
	Partitions int32
}

// layout is one broker's view of the cluster.
type layout struct {
	asked      time.Time
	clusterID  string
	controller int32
	brokers    map[int32]string
	// topics have their partitions in order.
	topics map[string]*sarama.TopicMetadata
}

// leader says where a partition is served.
type leader struct {
	address string
	epoch   int32
	topicID string
}

// layoutAt asks one broker about the named topics, or about all if topics is nil.
func (c *Client) layoutAt(ctx context.Context, address string, topics []string) (layout, error) {
	request := sarama.NewMetadataRequest(protocol, nil)
	request.Topics = topics
	asked := time.Now()
	response, err := ask(ctx, c, address, (*sarama.Broker).GetMetadata, request)
	if err != nil {
		return layout{}, err
	}
	l := layout{asked: asked, controller: response.ControllerID, brokers: map[int32]string{}, topics: map[string]*sarama.TopicMetadata{}}
	if response.ClusterID != nil {
		l.clusterID = *response.ClusterID
	}
	for _, broker := range response.Brokers {
		l.brokers[broker.ID()] = broker.Addr()
	}
	for _, topic := range response.Topics {
		slices.SortFunc(topic.Partitions, func(a, b *sarama.PartitionMetadata) int { return cmp.Compare(a.ID, b.ID) })
		l.topics[topic.Name] = topic
	}
	return l, nil
}

// layout asks whichever broker answers.
func (c *Client) layout(ctx context.Context, topics []string) (l layout, err error) {
	err = c.anyBroker(ctx, func(ctx context.Context, address string) error {
		if l, err = c.layoutAt(ctx, address, topics); err != nil {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.known = slices.Sorted(maps.Values(l.brokers))
		return nil
	})
	return l, err
}

// topic returns nil, and no error, for a topic that does not exist.
func (l layout) topic(name string) (*sarama.TopicMetadata, error) {
	topic := l.topics[name]
	if topic == nil || topic.Err == sarama.ErrUnknownTopicOrPartition {
		return nil, nil
	}
	return topic, refusal(topic.Err, "topic "+name, "Describe on the topic")
}

func (l layout) leader(p topic.Partition) (leader, error) {
	topic, err := l.topic(p.Topic)
	if err != nil {
		return leader{}, err
	}
	if topic == nil {
		return leader{}, fault.Setupf("topic %s: %w. Create it, or take it out of the connector", p.Topic, sarama.ErrUnknownTopicOrPartition)
	}
	found := leader{topicID: idOf(topic)}
	at, ok := slices.BinarySearchFunc(topic.Partitions, p.Number, func(m *sarama.PartitionMetadata, n int32) int { return cmp.Compare(m.ID, n) })
	if !ok {
		return found, fault.Setupf("%s: %w. The topic has %d partitions: add more, or stop the connector and reset its offsets",
			p, sarama.ErrUnknownTopicOrPartition, len(topic.Partitions))
	}
	found.epoch = topic.Partitions[at].LeaderEpoch
	if found.address, ok = l.brokers[topic.Partitions[at].Leader]; !ok {
		return found, refusal(sarama.ErrLeaderNotAvailable, p, "")
	}
	return found, nil
}

func idOf(topic *sarama.TopicMetadata) string {
	if topic.Uuid == (sarama.Uuid{}) {
		return ""
	}
	return topic.Uuid.String()
}

// topicsOf names the topics of items, each once. The result is never nil, which would mean all.
func topicsOf[T any](items []T, topic func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = topic(item)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ClusterID returns the id of the Kafka cluster.
func (c *Client) ClusterID(ctx context.Context) (string, error) {
	l, err := c.layout(ctx, []string{})
	return l.clusterID, err
}

// Topics describes those of the named topics that exist, in order of name. If names is nil it
// describes all but Kafka's internal ones. It never creates a topic.
func (c *Client) Topics(ctx context.Context, names []string) ([]Topic, error) {
	var topics []Topic
	err := settle(ctx, func() error {
		topics = nil
		l, err := c.layout(ctx, names)
		if err != nil {
			return err
		}
		for name := range l.topics {
			topic, err := l.topic(name)
			if err != nil {
				return err
			}
			if topic != nil && (names != nil || !topic.IsInternal) {
				topics = append(topics, Topic{Name: name, ID: idOf(topic), Partitions: int32(len(topic.Partitions))})
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(topics, func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics, nil
}
