package offsets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/topic"
)

// unloadedTimeout bounds one CheckUnloaded, which may read a whole table.
const unloadedTimeout = 5 * time.Minute

// ErrLostCommits is in the error of a CheckUnloaded that has read the table and cannot confirm the offsets.
var ErrLostCommits = errors.New("lost this connector's commits")

// CheckUnloaded returns nil if no record at or after these checkpoints can have been loaded.
//
// Normally the group's commits show whether etcd was restored from a backup. When the group has lost them,
// old offsets look current, and only the table can show that they are not.
func CheckUnloaded(
	ctx context.Context, config *connectors.Config, client *kafka.Client, from coordinator.Checkpoints,
) error {
	if len(from) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, unloadedTimeout)
	defer cancel()
	unread, err := unreadRanges(ctx, config, client, from)
	if err != nil {
		return err
	}
	server := clickhouse.Open(config.ClickHouse)
	defer server.Close()
	for _, topicName := range slices.Sorted(maps.Keys(unread)) {
		rows, err := countRows(ctx, config, server, topicName, unread[topicName])
		var finding string
		switch {
		case errors.Is(err, column.ErrCannotTell):
			// That error advises adding columns, which would not help with the rows that are there already.
			finding = "the table cannot show whether its offsets are current or out of a backup"
		case err != nil:
			return fmt.Errorf("group %s has lost this connector's commits, "+
				"and the table cannot be checked in their place: %w", config.Kafka.Group, err)
		case rows > 0:
			finding = fmt.Sprintf("the table has %d rows beyond its offsets: etcd may have been restored from a backup", rows)
		default:
			continue
		}
		return fault.Setupf("group %s has %w for topic %s, and %s. See what the table holds, then %s",
			config.Kafka.Group, ErrLostCommits, topicName, finding, kafka.SetOffsets)
	}
	return nil
}

// unreadRanges returns, by topic, the offsets from each checkpoint to the end of its partition.
func unreadRanges(
	ctx context.Context, config *connectors.Config, client *kafka.Client, from coordinator.Checkpoints,
) (map[string][]topic.Range, error) {
	topics, err := config.FindTopics(ctx, client)
	if err != nil {
		return nil, err
	}
	// Kafka deletes a topic's commits with the topic. A topic that is gone, or was created again, is left
	// out here, because the task reports that when it fetches.
	partitions := slices.DeleteFunc(from.Partitions(), func(p topic.Partition) bool {
		id := from[p].TopicID
		return !slices.ContainsFunc(topics, func(t kafka.Topic) bool { return t.Name == p.Topic && (t.ID == id || id == "") })
	})
	ends, err := client.Offsets(ctx, partitions, kafka.Latest)
	if err != nil {
		return nil, err
	}
	unread := map[string][]topic.Range{}
	for _, p := range partitions {
		if from[p].Offset < ends[p] {
			unread[p.Topic] = append(unread[p.Topic], topic.Range{Partition: p, From: from[p].Offset, To: ends[p]})
		}
	}
	return unread, nil
}

// countRows counts the rows that came from the given ranges of a topic. The count may include rows of another
// topic or connector. That is safe, because too high a count only makes the connector wait.
func countRows(
	ctx context.Context, config *connectors.Config, server *clickhouse.Client, topicName string, ranges []topic.Range,
) (int64, error) {
	name, fixed := config.Mapper.Target(topicName)
	if !fixed {
		return 0, column.ErrCannotTell
	}
	table, err := server.Table(ctx, name)
	if err != nil {
		return 0, err
	}
	origin, err := config.Mapper.Origin(table, false)
	if err != nil {
		return 0, err
	}
	return server.CountRows(ctx, name, origin, ranges)
}
