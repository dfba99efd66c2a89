package connectors

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/kafka"
	"millrace/internal/dbname"
	"millrace/internal/topic"
)

// Subscribes reports whether the connector loads a topic.
func (c *Config) Subscribes(topic string) bool {
	if c.TopicsRegex == nil {
		return slices.Contains(c.Topics, topic)
	}
	isInternal := strings.HasPrefix(topic, "__") || topic == "_schemas" || strings.HasPrefix(topic, "_confluent")
	holdsDeadLetters := strings.HasPrefix(topic, deadLetterPrefix) || topic == c.DeadLetterTopic
	return !isInternal && !holdsDeadLetters && c.TopicsRegex.MatchString(topic)
}

// FindTopics returns the existing topics that the connector loads.
func (c *Config) FindTopics(ctx context.Context, client *kafka.Client) ([]kafka.Topic, error) {
	topics, err := client.Topics(ctx, c.Topics)
	return slices.DeleteFunc(topics, func(t kafka.Topic) bool { return !c.Subscribes(t.Name) }), err
}

// Targets returns the table of each partition's topic. It leaves out a topic whose messages choose their own tables.
func (c *Config) Targets(partitions []topic.Partition) map[string]dbname.Table {
	targets := map[string]dbname.Table{}
	for _, p := range partitions {
		if _, done := targets[p.Topic]; done {
			continue
		}
		if table, ok := c.Mapper.Target(p.Topic); ok {
			targets[p.Topic] = table
		}
	}
	return targets
}

// CheckPartitions refuses more partitions than one connector may have.
func CheckPartitions(n int) error {
	if n > MaxPartitions {
		return fmt.Errorf("%d partitions are more than one connector's limit of %d; "+
			"share the topics among several connectors", n, MaxPartitions)
	}
	return nil
}
