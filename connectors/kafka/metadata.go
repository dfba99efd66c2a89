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

// Metadata is one broker's view of the cluster, and of the topics that were requested.
type Metadata struct {
	// RequestedAt is when the request was made, so the view is at least that recent.
	RequestedAt time.Time
	// Brokers has the address of each broker id.
	Brokers      map[int32]string
	ControllerID int32

	clusterID string
	// topics have their partitions in order.
	topics map[string]*sarama.TopicMetadata
}

// Leader says where a partition is served.
type Leader struct {
	Address string
	Epoch   int32
	TopicID string
}

// MetadataFrom queries one broker about the named topics, or about all topics if that is nil.
func (c *Client) MetadataFrom(ctx context.Context, address string, topics []string) (Metadata, error) {
	request := sarama.NewMetadataRequest(ProtocolVersion, nil)
	request.Topics = topics
	requestedAt := time.Now()
	response, err := Call(ctx, c, address, (*sarama.Broker).GetMetadata, request)
	if err != nil {
		return Metadata{}, err
	}
	m := Metadata{
		RequestedAt:  requestedAt,
		Brokers:      map[int32]string{},
		ControllerID: response.ControllerID,
		topics:       map[string]*sarama.TopicMetadata{},
	}
	if response.ClusterID != nil {
		m.clusterID = *response.ClusterID
	}
	for _, broker := range response.Brokers {
		m.Brokers[broker.ID()] = broker.Addr()
	}
	for _, t := range response.Topics {
		slices.SortFunc(t.Partitions, func(a, b *sarama.PartitionMetadata) int { return cmp.Compare(a.ID, b.ID) })
		m.topics[t.Name] = t
	}
	return m, nil
}

// Metadata is MetadataFrom for whichever broker responds.
func (c *Client) Metadata(ctx context.Context, topics []string) (m Metadata, err error) {
	err = c.anyBroker(ctx, func(ctx context.Context, address string) error {
		if m, err = c.MetadataFrom(ctx, address, topics); err != nil {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.knownBrokers = slices.Sorted(maps.Values(m.Brokers))
		return nil
	})
	return m, err
}

// HasTopic reports whether a topic exists. It returns an error if the broker would not say.
func (m Metadata) HasTopic(name string) (bool, error) {
	t := m.topics[name]
	if t == nil || t.Err == sarama.ErrUnknownTopicOrPartition {
		return false, nil
	}
	err := ResponseError(t.Err, "topic "+name, "Describe on the topic")
	return err == nil, err
}

// Topic describes a topic. If the broker gave no description, the result has no ID and no partitions.
func (m Metadata) Topic(name string) Topic {
	described := Topic{Name: name}
	if t := m.topics[name]; t != nil {
		described.Partitions = int32(len(t.Partitions))
		if t.Uuid != (sarama.Uuid{}) {
			described.ID = t.Uuid.String()
		}
	}
	return described
}

// Leader returns a partition's leader. If the topic exists, the result has its id even when there is an error.
func (m Metadata) Leader(p topic.Partition) (Leader, error) {
	exists, err := m.HasTopic(p.Topic)
	if err != nil {
		return Leader{}, err
	}
	if !exists {
		return Leader{}, fault.Setupf("topic %s: %w. Create it, or take it out of the connector",
			p.Topic, sarama.ErrUnknownTopicOrPartition)
	}
	leader := Leader{TopicID: m.Topic(p.Topic).ID}
	partitions := m.topics[p.Topic].Partitions
	i, found := slices.BinarySearchFunc(partitions, p.Number, func(each *sarama.PartitionMetadata, number int32) int {
		return cmp.Compare(each.ID, number)
	})
	if !found {
		return leader, fault.Setupf(
			"%s: %w. The topic has %d partitions: add more, or stop the connector and reset its offsets",
			p, sarama.ErrUnknownTopicOrPartition, len(partitions))
	}
	leader.Epoch = partitions[i].LeaderEpoch
	leader.Address, found = m.Brokers[partitions[i].Leader]
	if !found {
		return leader, ResponseError(sarama.ErrLeaderNotAvailable, p.String(), "")
	}
	return leader, nil
}

// TopicNames names the topics of the given partitions, each once. The result is never nil, which would request all
// topics.
func TopicNames(parts []topic.Partition) []string {
	names := make([]string, len(parts))
	for i, p := range parts {
		names[i] = p.Topic
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ClusterID returns the id of the Kafka cluster.
func (c *Client) ClusterID(ctx context.Context) (string, error) {
	m, err := c.Metadata(ctx, []string{})
	return m.clusterID, err
}

// Topics describes each of the named topics that exists, in order of name. If names is nil, it describes all topics
// but Kafka's internal ones. It never creates a topic.
func (c *Client) Topics(ctx context.Context, names []string) ([]Topic, error) {
	var topics []Topic
	err := RetryOnLeaderChange(ctx, func() error {
		topics = nil
		m, err := c.Metadata(ctx, names)
		if err != nil {
			return err
		}
		for name, t := range m.topics {
			exists, err := m.HasTopic(name)
			if err != nil {
				return err
			}
			if exists && (names != nil || !t.IsInternal) {
				topics = append(topics, m.Topic(name))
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
