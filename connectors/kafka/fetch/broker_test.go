package fetch

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/fetch/fetchtest"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

// watchFetches counts the fetches that match.
func watchFetches(fake *kafkatest.Fake, match func(*kmsg.FetchRequest) bool) *atomic.Int64 {
	var n atomic.Int64
	fake.Hooks.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.Hooks.KeepControl()
		if match(request.(*kmsg.FetchRequest)) {
			n.Add(1)
		}
		return nil, nil, false
	})
	return &n
}

func longTailFetchOf(partitions int) func(*kmsg.FetchRequest) bool {
	return func(r *kmsg.FetchRequest) bool {
		return r.MaxWaitMillis == int32(longWait.Milliseconds()) && len(r.Topics[0].Partitions) == partitions
	}
}

func TestIdleReaderWaitsWithoutMemory(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	parts := kafkatest.Partitions(fake.Topic(t, 3), 3)
	consumer := newConsumer(t, open(t, fake.Cluster))
	tailFetches := watchFetches(fake, longTailFetchOf(3))
	for _, p := range parts {
		consumer.Seek(p, at(0))
	}
	for round := range int64(2) {
		before := tailFetches.Load()
		fake.Send(t, parts[0].Topic, 1, "x")
		consumer.Await(parts[1], round+1)
		testbed.Eventually(t, "one long tail fetch covers all and holds nothing", func() bool {
			return tailFetches.Load() > before && consumer.Held.Load() == 0
		})
	}
}

func TestSeekDoesNotWaitForALongTailFetch(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1, kfake.SleepOutOfOrder())
	parts := kafkatest.Partitions(fake.Topic(t, 2), 2)
	var stuck atomic.Bool
	fake.Hooks.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.Hooks.KeepControl()
		if !longTailFetchOf(1)(request.(*kmsg.FetchRequest)) {
			return nil, nil, false
		}
		stuck.Store(true)
		return nil, nil, true // never answered
	})
	consumer := newConsumer(t, open(t, fake.Cluster))
	consumer.Seek(parts[0], at(0))
	testbed.Eventually(t, "a long tail fetch starts", stuck.Load)
	for _, p := range parts {
		consumer.Seek(p, at(0))
		consumer.Await(p, 0)
		fake.Send(t, p.Topic, int(p.Number), "x")
		if got := consumer.Await(p, 1); len(got.Errs) > 0 {
			t.Error(got.Errs)
		}
	}
}

type countingListener struct {
	net.Listener
	accepted *atomic.Int64
}

func (l countingListener) Accept() (net.Conn, error) {
	l.accepted.Add(1)
	return l.Listener.Accept()
}

func TestManySeeksShareConnections(t *testing.T) {
	t.Parallel()
	var accepted atomic.Int64
	fake := kafkatest.NewFake(t, 1, kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		return countingListener{listener, &accepted}, err
	}))
	parts := kafkatest.Partitions(fake.Topic(t, 10), 10)
	testbed.Must(t, fake.Fill(t.Context(), parts[0].Topic, 10, 0, 10, kafkatest.Number))
	consumer := newConsumer(t, open(t, fake.Cluster))
	before := accepted.Load()
	for i := range 3000 {
		consumer.Seek(parts[i%10], at(0))
		if i%100 == 0 {
			consumer.Await(parts[i%10], 1)
		}
	}
	for _, p := range parts {
		consumer.Await(p, 1)
	}
	// One for each backlog fetch, two for tail fetches, and one for metadata.
	if got, limit := accepted.Load()-before, int64(newBrokerFetcher(nil, "").maxBacklogFetches+3); got > limit {
		t.Errorf("%d connections, want at limit %d", got, limit)
	}
}

func TestEndlessBacklogsStarveNoPartition(t *testing.T) {
	t.Parallel()
	// There are more endless logs than backlog fetches, and more partitions than one fetch takes.
	endless := make([][]stored, newBrokerFetcher(nil, "").maxBacklogFetches+4)
	short := slices.Repeat([][]stored{{batchOf(0, 0, 0, "x")}}, maxBacklogPartitions+100)
	script := newScript(t, slices.Concat(endless, short)...)
	consumer := newConsumer(t, open(t, script.Cluster))
	consumer.MaxGrant.Store(minFetchBytes)
	for _, p := range script.parts {
		consumer.Seek(p, at(0))
	}
	for i, p := range script.parts {
		consumer.Await(p, 1)
		if i < len(endless) {
			consumer.Await(p, 3)
		}
	}
}

func TestLeaderChangesRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	const partitions, rounds, each = 6, 10, 20
	fake := kafkatest.NewFake(t, 3)
	parts := kafkatest.Partitions(fake.Topic(t, partitions), partitions)
	client := open(t, fake.Cluster)
	consumer := newConsumer(t, client)
	for _, p := range parts {
		consumer.Seek(p, at(0))
	}
	for round := range rounds {
		from, to := round*each*partitions, (round+1)*each*partitions
		testbed.Must(t, fake.Fill(t.Context(), parts[0].Topic, partitions, from, to, kafkatest.Number))
		fake.Hooks.ShufflePartitionLeaders()
	}
	restarted := newConsumer(t, client)
	for _, p := range parts {
		got := consumer.Await(p, rounds*each)
		if len(got.Records) != rounds*each || slices.ContainsFunc(got.Errs, is[*fault.Error]) {
			t.Errorf("%s: %d records, errors %v", p, len(got.Records), got.Errs)
		}
		restarted.Seek(p, got.Next)
		if got := restarted.Await(p, rounds*each); len(got.Records)+len(got.Errs) > 0 {
			t.Errorf("%s after a restart: %d records, errors %v", p, len(got.Records), got.Errs)
		}
	}
}

func TestOutageIsReportedAndHeals(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	p := topic.Partition{Topic: fake.Topic(t, 1)}
	fake.Send(t, p.Topic, 0, "a")
	consumer := newConsumer(t, open(t, fake.Cluster))
	consumer.Seek(p, at(0))
	consumer.Await(p, 1)
	fake.Stop()
	_, got := fetchtest.AwaitError[*net.OpError](consumer, p)
	kafkatest.ExpectFault(t, got.Err, fault.Transient, fake.Addrs[0])
	testbed.Must(t, fake.Restart())
	consumer.Await(p, 1)
	fake.Send(t, p.Topic, 0, "b")
	if got := consumer.Await(p, 2).Values(); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("got %q", got)
	}
}

func TestOnePartitionsErrorStopsNoOther(t *testing.T) {
	t.Parallel()
	for code, kind := range map[*kerr.Error]fault.Kind{
		kerr.TopicAuthorizationFailed: fault.Setup, kerr.LeaderNotAvailable: fault.Transient,
		kerr.KafkaStorageError: fault.Transient,
	} {
		fake := kafkatest.NewFake(t, 1)
		parts := kafkatest.Partitions(fake.Topic(t, 2), 2)
		injected := fake.Hooks.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Partitions: []int32{0}, Err: code, Count: -1})
		consumer := newConsumer(t, open(t, fake.Cluster))
		consumer.Seek(parts[0], at(0))
		consumer.Seek(parts[1], at(0))
		_, got := fetchtest.AwaitError[error](consumer, parts[0])
		kafkatest.ExpectFault(t, got.Err, kind, parts[0].String())
		testbed.Must(t, fake.Fill(t.Context(), parts[0].Topic, 2, 0, 4, kafkatest.Number))
		if got := consumer.Await(parts[1], 2); len(got.Errs) > 0 {
			t.Error(got.Errs)
		}
		injected.Remove()
		if got := consumer.Await(parts[0], 2); len(got.Errs) != 1 {
			t.Errorf("want the error once, got %v", got.Errs)
		}
	}
}

func TestCloseInterruptsASilentBroker(t *testing.T) {
	t.Parallel()
	proxy := testbed.NewProxy(t, kafkatest.Shared(t).Addrs[0])
	proxy.Silence()
	client := openWith(t, kafka.Options{Brokers: []string{proxy.Addr}})
	consumer := newConsumer(t, client)
	consumer.Seek(topic.Partition{Topic: "any"}, at(0))
	// The reader's request is in flight by the time that this one has timed out.
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := client.ClusterID(ctx)
	kafkatest.ExpectFault(t, err, fault.Transient, context.DeadlineExceeded.Error())
	started := time.Now()
	consumer.Reader.Close()
	if took := time.Since(started); took > kafka.AttemptTimeout/2 {
		t.Errorf("Close took %s", took)
	}
}

func TestFetchesStayNearTheirGrantWhateverTheCompression(t *testing.T) {
	t.Parallel()
	const records = 300
	cluster := kafkatest.Shared(t)
	parts := kafkatest.Partitions(cluster.Topic(t, 2), 2)
	producer := cluster.NewClient(t, kgo.ProducerBatchMaxBytes(120<<10),
		kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	var sent []*kgo.Record
	for i, value := range [][]byte{kafkatest.Noise(100 << 10), slices.Repeat(kafkatest.Noise(2<<10), 50)} {
		for range records {
			sent = append(sent, &kgo.Record{Topic: parts[i].Topic, Partition: int32(i), Value: value})
		}
	}
	testbed.Must(t, producer.ProduceSync(t.Context(), sent...).FirstErr())
	consumer := newConsumer(t, open(t, cluster))
	consumer.MaxGrant.Store(cacheFetchBytes)
	consumer.OnChunk = func(_ context.Context, c kafka.Chunk) {
		size := 0
		for rec := range c.Records {
			size += rec.Size()
		}
		if size > 2*cacheFetchBytes {
			t.Errorf("%s: a chunk of %d bytes", c.Partition, size)
		}
	}
	for _, p := range parts {
		consumer.Seek(p, at(0))
		consumer.Await(p, records)
	}
}
