// Package kafkatest gives tests a Kafka cluster, topics and a producer.
//
// Shared suits a test that only needs topics, and runs against a real Kafka when MILLRACE_TEST_KAFKA
// names one. NewFake gives a kfake cluster of the test's own, with fault hooks and restarts.
package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/internal/testbed"
)

// Cluster is a way into a Kafka cluster, through a client that shares no code with the product's.
type Cluster struct {
	Addrs []string
	// Client produces LZ4 batches to the partition that each record names.
	Client *kgo.Client

	// route is what each client needs to reach the brokers.
	route []kgo.Opt
}

// Connect returns the cluster at the addresses.
func Connect(addrs []string, options ...kgo.Opt) (*Cluster, error) {
	return (&Cluster{Addrs: addrs}).With(options...)
}

// With returns the same cluster through a new client.
func (c *Cluster) With(options ...kgo.Opt) (*Cluster, error) {
	client, err := kgo.NewClient(c.clientOptions(options)...)
	return &Cluster{Addrs: c.Addrs, Client: client, route: c.route}, err
}

func (c *Cluster) clientOptions(more []kgo.Opt) []kgo.Opt {
	return slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(c.Addrs...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()),
		kgo.MaxBufferedRecords(100_000),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.UnknownTopicRetries(200),
	}, c.route, more)
}

// Close closes the client.
func (c *Cluster) Close() { c.Client.Close() }

// Brokers returns the addresses as --kafka takes them.
func (c *Cluster) Brokers() string { return strings.Join(c.Addrs, ",") }

var shared = sync.OnceValues(func() (*Cluster, error) {
	if addrs := os.Getenv("MILLRACE_TEST_KAFKA"); addrs != "" {
		return Connect(strings.Split(addrs, ","))
	}
	fake, err := StartFake(1)
	if err != nil {
		return nil, err
	}
	return fake.Cluster, nil
})

// Shared returns the cluster in MILLRACE_TEST_KAFKA, or else a kfake that this package's tests share.
// Others use it too, so give connectors and groups names from testbed.Unique.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	c, err := shared()
	testbed.Must(t, err)
	return c
}

// NewClient returns one more client, for transactions or another codec.
func (c *Cluster) NewClient(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(c.clientOptions(options)...)
	testbed.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

// Topic creates a topic with a new name, and deletes it after the test. Configs are "key=value".
func (c *Cluster) Topic(t testing.TB, partitions int, configs ...string) string {
	t.Helper()
	name := testbed.Unique("topic")
	testbed.Must(t, c.CreateTopic(t.Context(), name, partitions, configs...))
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = c.DeleteTopic(ctx, name) // the test may have deleted it, or stopped the broker
	})
	return name
}

// CreateTopic creates a topic and waits until its partitions answer. Configs are "key=value".
func (c *Cluster) CreateTopic(ctx context.Context, name string, partitions int, configs ...string) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: -1}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(ctx, c.Client)
	if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("creating topic %s: %w", name, err)
	}
	return c.awaitPartitions(ctx, name, partitions)
}

// Grow raises a topic's number of partitions, and waits until they answer.
func (c *Cluster) Grow(ctx context.Context, name string, partitions int) error {
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: int32(partitions)}}
	response, err := request.RequestWith(ctx, c.Client)
	if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("growing topic %s: %w", name, err)
	}
	c.Client.PurgeTopicsFromProducing(name)
	return c.awaitPartitions(ctx, name, partitions)
}

// DeleteTopic deletes a topic.
func (c *Cluster) DeleteTopic(ctx context.Context, name string) error {
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames = []string{name}
	request.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}
	response, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return err
	}
	c.Client.PurgeTopicsFromClient(name)
	return kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

func (c *Cluster) awaitPartitions(ctx context.Context, name string, partitions int) error {
	topic := kmsg.ListOffsetsRequestTopic{Topic: name}
	for p := range partitions {
		topic.Partitions = append(topic.Partitions,
			kmsg.ListOffsetsRequestTopicPartition{Partition: int32(p), CurrentLeaderEpoch: -1, Timestamp: -1})
	}
	return testbed.Poll(ctx, func(ctx context.Context) error {
		request := kmsg.NewPtrListOffsetsRequest()
		request.Topics = append(request.Topics, topic)
		response, err := request.RequestWith(ctx, c.Client)
		if err != nil {
			return err
		}
		for _, answered := range response.Topics {
			for _, p := range answered.Partitions {
				err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
		return err
	})
}
