// Package offsets reads a connector's offsets, and keeps its ledger and its Kafka consumer group in step
// while no task holds them.
//
// The group is how two clusters, or a cluster and a restored backup of its etcd, notice each other. A running
// task commits to the group by itself; this package does so for a connector that is stopped.
package offsets

import (
	"context"
	"errors"
	"time"

	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
	"millrace/worker/configs"
)

// watermarkTimeout is how long a listing waits for Kafka before it leaves out the lag.
const watermarkTimeout = 900 * time.Millisecond

// Progress returns a connector's offsets, and its pending batches by task. It fails at once while etcd is
// known to be unavailable.
func Progress(
	ctx context.Context, cluster *coordinator.Cluster, name string,
) (coordinator.Checkpoints, map[int][]coordinator.Batch, error) {
	if err := cluster.Unavailable(); err != nil {
		return nil, nil, err
	}
	return cluster.Progress(ctx, name)
}

// HighWatermarks returns the ends of those partitions for which Kafka answers quickly.
func HighWatermarks(ctx context.Context, connector *configs.Connector, active assign.Set) map[topic.Partition]int64 {
	if connector.Err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, watermarkTimeout)
	defer cancel()
	client := kafka.Open(connector.Config.Kafka)
	defer client.Close()
	// A partial result is worth showing, so the error is ignored.
	ends, _ := client.HighWatermarks(ctx, active)
	return ends
}

// Bounds returns the first offset and the end of each partition.
func Bounds(
	ctx context.Context, client *kafka.Client, partitions []topic.Partition,
) (starts, ends map[topic.Partition]int64, err error) {
	starts, startsErr := client.Offsets(ctx, partitions, kafka.Earliest)
	ends, endsErr := client.Offsets(ctx, partitions, kafka.Latest)
	return starts, ends, errors.Join(startsErr, endsErr)
}

// ToCheckpoints adds to each offset its topic's id and leader epoch, by which a task later notices that the
// log was truncated or the topic was created again.
func ToCheckpoints(
	ctx context.Context, client *kafka.Client, offsets map[topic.Partition]int64,
) (coordinator.Checkpoints, error) {
	positions, err := client.Positions(ctx, offsets)
	if err != nil {
		return nil, err
	}
	checkpoints := coordinator.Checkpoints{}
	for p, position := range positions {
		checkpoints[p] = coordinator.Checkpoint{Position: position}
	}
	return checkpoints, nil
}

// FromCheckpoints returns only the offset of each checkpoint.
func FromCheckpoints(checkpoints coordinator.Checkpoints) map[topic.Partition]int64 {
	offsets := map[topic.Partition]int64{}
	for p, checkpoint := range checkpoints {
		offsets[p] = checkpoint.Offset
	}
	return offsets
}

// PartitionsOf returns all partitions of the topics.
func PartitionsOf(topics ...kafka.Topic) assign.Set {
	var partitions []topic.Partition
	for _, t := range topics {
		for number := range t.Partitions {
			partitions = append(partitions, topic.Partition{Topic: t.Name, Number: number})
		}
	}
	return assign.NewSet(partitions...)
}
