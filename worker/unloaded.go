package worker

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

// unloadedTime bounds one check, which may read a whole table.
const unloadedTime = 5 * time.Minute

var errLostCommits = errors.New("lost this connector's commits")

// checkUnloaded returns nil if no record from these positions on can have been loaded. It stands
// in for commits that the group has lost, without which offsets out of a backup look current.
func checkUnloaded(ctx context.Context, config *connectors.Config, client *kafka.Client, from coordinator.Checkpoints) error {
	if len(from) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, unloadedTime)
	defer cancel()
	topics, err := config.FindTopics(ctx, client)
	if err != nil {
		return err
	}
	// Kafka deletes a topic's commits with it. The reader reports that the topic is gone or new.
	from = maps.Clone(from)
	maps.DeleteFunc(from, func(p topic.Partition, at coordinator.Checkpoint) bool {
		return !slices.ContainsFunc(topics, func(t kafka.Topic) bool { return t.Name == p.Topic && (t.ID == at.TopicID || at.TopicID == "") })
	})
	ends, err := client.Offsets(ctx, toKafka(from.Partitions()), kafka.Latest)
	if err != nil {
		return err
	}
	unread := map[string][]topic.Range{}
	for _, id := range from.Partitions() {
		if p := id; from[id].Offset < ends[p] {
			unread[p.Topic] = append(unread[p.Topic], topic.Range{Partition: p, From: from[id].Offset, To: ends[p]})
		}
	}
	server := clickhouse.Open(config.ClickHouse)
	defer server.Close()
	for _, topic := range slices.Sorted(maps.Keys(unread)) {
		rows, err := countRows(ctx, config, server, topic, unread[topic])
		var finding string
		switch {
		case errors.Is(err, column.ErrCannotTell):
			// Its own text would advise columns, which say nothing of the rows that are there already.
			finding = "the table cannot show whether its offsets are current or out of a backup"
		case err != nil:
			return fmt.Errorf("group %s has lost this connector's commits, and the table cannot be checked in their place: %w", config.Kafka.Group, err)
		case rows > 0:
			finding = fmt.Sprintf("the table has %d rows beyond its offsets: etcd may have been restored from a backup", rows)
		default:
			continue
		}
		return fault.Setupf("group %s has %w for topic %s, and %s. See what the table holds, then %s",
			config.Kafka.Group, errLostCommits, topic, finding, kafka.SetOffsets)
	}
	return nil
}

// countRows counts the rows within some ranges of a topic. Those of another topic or connector may
// be among them, which can only make the connector wait.
func countRows(ctx context.Context, config *connectors.Config, server *clickhouse.Client, topic string, ranges []topic.Range) (int64, error) {
	name, fixed := config.Mapper.Target(topic)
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
