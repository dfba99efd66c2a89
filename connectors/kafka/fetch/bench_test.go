package fetch

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/connectors/kafka"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
)

// counter is a Consumer that only counts records down.
type counter struct{ left sync.WaitGroup }

func (*counter) Reserve(_ context.Context, _, want int64) (int64, error) { return want, nil }
func (*counter) Release(int64)                                           {}

func (c *counter) Consume(_ context.Context, chunks []kafka.Chunk) {
	n := 0
	for _, chunk := range chunks {
		for range chunk.Records {
			n++
		}
	}
	c.left.Add(-n)
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	testbed.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func startBroker(b *testing.B) *kafkatest.Broker {
	broker, err := kafkatest.StartBroker(b.Context(), kgo.ProducerBatchMaxBytes(128<<10))
	testbed.Must(b, err)
	b.Cleanup(broker.Close)
	return broker
}

// BenchmarkBacklog sets the Reader beside sarama's own consumer. The broker is another process.
func BenchmarkBacklog(b *testing.B) {
	const records = 2_000_000
	broker := startBroker(b)
	random := rand.New(rand.NewPCG(1, 2))
	// A worker's collector runs against its memory budget, not against a tiny live heap.
	ballast := make([]byte, 128<<20)
	for _, partitions := range []int{1, 8, 2000} {
		topic := broker.Topic(b, partitions)
		testbed.Must(b, broker.Fill(b.Context(), topic, partitions, 0, records, func(i int) []byte {
			return fmt.Appendf(nil, `{"user":%d,"event":"name%d","time":"2026-01-01 00:%02d:%02d"}`, random.IntN(1e6),
				random.IntN(8), i/60%60, i%60)
		}))
		measure := func(name string, start func(*testing.B, *counter) (stop func())) {
			b.Run(fmt.Sprint(partitions, "-partitions/", name), func(b *testing.B) {
				before := cpuTime(b)
				for b.Loop() {
					var c counter
					c.left.Add(records)
					stop := start(b, &c)
					c.left.Wait()
					b.StopTimer()
					stop()
					b.StartTimer()
				}
				b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N*records), "cpu-ns/record")
				b.ReportMetric(float64(b.N*records)/b.Elapsed().Seconds(), "records/s")
			})
		}
		measure("reader", func(b *testing.B, c *counter) func() {
			reader := NewReader(open(b, broker.Cluster), c)
			for _, p := range kafkatest.Partitions(topic, partitions) {
				reader.Seek(p, at(0), 0)
			}
			return reader.Close
		})
		if partitions <= 8 {
			measure("sarama", func(b *testing.B, c *counter) func() {
				return consumeWithSarama(b, broker.Addrs, topic, partitions, c)
			})
		}
	}
	ballast[0]++
}

func consumeWithSarama(b *testing.B, brokers []string, topic string, partitions int, c *counter) (stop func()) {
	config := sarama.NewConfig()
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	consumer, err := sarama.NewConsumer(brokers, config)
	testbed.Must(b, err)
	var running sync.WaitGroup
	var started []sarama.PartitionConsumer
	for p := range int32(partitions) {
		partition, err := consumer.ConsumePartition(topic, p, 0)
		testbed.Must(b, err)
		started = append(started, partition)
		running.Go(func() {
			for range partition.Messages() {
				c.left.Done()
			}
		})
	}
	return func() {
		for _, partition := range started {
			partition.AsyncClose()
		}
		running.Wait()
		testbed.Must(b, consumer.Close())
	}
}

// BenchmarkIdle reports what 100 readers of 8 quiet partitions cost.
func BenchmarkIdle(b *testing.B) {
	broker := startBroker(b)
	parts := kafkatest.Partitions(broker.Topic(b, 8), 8)
	for range 100 {
		reader := NewReader(open(b, broker.Cluster), new(counter))
		b.Cleanup(reader.Close)
		for _, p := range parts {
			reader.Seek(p, at(0), 0)
		}
	}
	time.Sleep(longWait + time.Second)
	before := cpuTime(b)
	for b.Loop() {
		time.Sleep(longWait)
	}
	b.ReportMetric(100*float64(cpuTime(b)-before)/float64(b.Elapsed()), "%core")
}
