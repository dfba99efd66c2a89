package kafka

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

func longPollOf(partitions int) func(*kmsg.FetchRequest) bool {
	return func(r *kmsg.FetchRequest) bool {
		return r.MaxWaitMillis == int32(longPoll.Milliseconds()) && len(r.Topics[0].Partitions) == partitions
	}
}

func TestIdleReaderLongPollsWithoutMemory(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	parts := partitionsOf(fake.Topic(t, 3), 3)
	s := newSink(t, open(t, fake.Cluster))
	polls := watchFetches(fake, longPollOf(3))
	for _, p := range parts {
		s.seek(p, at(0))
	}
	for round := range int64(2) {
		before := polls.Load()
		fake.Send(t, parts[0].Topic, 1, "x")
		s.await(parts[1], round+1)
		testbed.Eventually(t, "one long poll covers all and holds nothing", func() bool { return polls.Load() > before && s.held.Load() == 0 })
	}
}

func TestSeekDoesNotWaitForALongPoll(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1, kfake.SleepOutOfOrder())
	parts := partitionsOf(fake.Topic(t, 2), 2)
	var stuck atomic.Bool
	fake.Hooks.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.Hooks.KeepControl()
		if !longPollOf(1)(request.(*kmsg.FetchRequest)) {
			return nil, nil, false
		}
		stuck.Store(true)
		return nil, nil, true // never answered
	})
	s := newSink(t, open(t, fake.Cluster))
	s.seek(parts[0], at(0))
	testbed.Eventually(t, "a long poll starts", stuck.Load)
	for _, p := range parts {
		s.seek(p, at(0))
		s.await(p, 0)
		fake.Send(t, p.Topic, int(p.Number), "x")
		if got := s.await(p, 1); len(got.errs) > 0 {
			t.Error(got.errs)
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
	parts := partitionsOf(fake.Topic(t, 10), 10)
	testbed.Must(t, fake.Fill(t.Context(), parts[0].Topic, 10, 0, 10, number))
	s := newSink(t, open(t, fake.Cluster))
	before := accepted.Load()
	for i := range 3000 {
		if s.seek(parts[i%10], at(0)); i%100 == 0 {
			s.await(parts[i%10], 1)
		}
	}
	for _, p := range parts {
		s.await(p, 1)
	}
	// Pulls, two polls and the router.
	if got, most := accepted.Load()-before, int64(newLane(nil, "").maxPulls+3); got > most {
		t.Errorf("%d connections, want at most %d", got, most)
	}
}

func TestEndlessBacklogsStarveNoPartition(t *testing.T) {
	t.Parallel()
	// More of them than there are pulls, and more partitions than one pull takes.
	endless := make([][]stored, newLane(nil, "").maxPulls+4)
	script := newScript(t, slices.Concat(endless, slices.Repeat([][]stored{{batchOf(0, 0, 0, "x")}}, maxCrowd+100))...)
	s := newSink(t, open(t, script.Cluster))
	s.grant.Store(minFetch)
	for _, p := range script.parts {
		s.seek(p, at(0))
	}
	for i, p := range script.parts {
		if s.await(p, 1); i < len(endless) {
			s.await(p, 3)
		}
	}
}

func TestLeaderChangesRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	const partitions, rounds, each = 6, 10, 20
	fake := kafkatest.NewFake(t, 3)
	parts := partitionsOf(fake.Topic(t, partitions), partitions)
	client := open(t, fake.Cluster)
	s := newSink(t, client)
	for _, p := range parts {
		s.seek(p, at(0))
	}
	for round := range rounds {
		testbed.Must(t, fake.Fill(t.Context(), parts[0].Topic, partitions, round*each*partitions, (round+1)*each*partitions, number))
		fake.Hooks.ShufflePartitionLeaders()
	}
	restarted := newSink(t, client)
	for _, p := range parts {
		got := s.await(p, rounds*each)
		if len(got.records) != rounds*each || slices.ContainsFunc(got.errs, is[*fault.Error]) {
			t.Errorf("%s: %d records, errors %v", p, len(got.records), got.errs)
		}
		restarted.seek(p, got.next)
		if got := restarted.await(p, rounds*each); len(got.records)+len(got.errs) > 0 {
			t.Errorf("%s after a restart: %d records, errors %v", p, len(got.records), got.errs)
		}
	}
}

func TestOutageIsReportedAndHeals(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	p := topic.Partition{Topic: fake.Topic(t, 1)}
	fake.Send(t, p.Topic, 0, "a")
	s := newSink(t, open(t, fake.Cluster))
	s.seek(p, at(0))
	s.await(p, 1)
	fake.Stop()
	_, got := awaitError[*net.OpError](s, p)
	expectFault(t, got.err, fault.Transient, fake.Addrs[0])
	testbed.Must(t, fake.Restart())
	s.await(p, 1)
	fake.Send(t, p.Topic, 0, "b")
	if got := s.await(p, 2).values(); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("got %q", got)
	}
}

func TestOnePartitionsTroubleStopsNoOther(t *testing.T) {
	t.Parallel()
	for code, kind := range map[*kerr.Error]fault.Kind{
		kerr.TopicAuthorizationFailed: fault.Setup, kerr.LeaderNotAvailable: fault.Transient, kerr.KafkaStorageError: fault.Transient,
	} {
		fake := kafkatest.NewFake(t, 1)
		parts := partitionsOf(fake.Topic(t, 2), 2)
		trouble := fake.Hooks.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Partitions: []int32{0}, Err: code, Count: -1})
		s := newSink(t, open(t, fake.Cluster))
		s.seek(parts[0], at(0))
		s.seek(parts[1], at(0))
		_, got := awaitError[error](s, parts[0])
		expectFault(t, got.err, kind, parts[0].String())
		testbed.Must(t, fake.Fill(t.Context(), parts[0].Topic, 2, 0, 4, number))
		if got := s.await(parts[1], 2); len(got.errs) > 0 {
			t.Error(got.errs)
		}
		trouble.Remove()
		if got := s.await(parts[0], 2); len(got.errs) != 1 {
			t.Errorf("want the error once, got %v", got.errs)
		}
	}
}

func TestCallsEndWithTheirContext(t *testing.T) {
	t.Parallel()
	proxy := testbed.NewProxy(t, kafkatest.Shared(t).Addrs[0])
	proxy.Silence()
	newSink(t, openWith(t, Options{Brokers: []string{proxy.Addr}})).seek(topic.Partition{Topic: "any"}, at(0))
	client := openWith(t, Options{Brokers: append([]string{proxy.Addr}, kafkatest.Shared(t).Addrs...)})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := client.ClusterID(ctx)
	expectFault(t, err, fault.Transient, context.DeadlineExceeded.Error())
	if next := client.candidates()[0]; next == proxy.Addr {
		t.Error("the silent broker would be asked first again")
	}
}

func TestFetchesStayNearTheirGrantWhateverTheCompression(t *testing.T) {
	t.Parallel()
	const records = 300
	cluster := kafkatest.Shared(t)
	parts := partitionsOf(cluster.Topic(t, 2), 2)
	producer := cluster.NewClient(t, kgo.ProducerBatchMaxBytes(120<<10), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	var sent []*kgo.Record
	for i, value := range [][]byte{noise(100 << 10), slices.Repeat(noise(2<<10), 50)} {
		for range records {
			sent = append(sent, &kgo.Record{Topic: parts[i].Topic, Partition: int32(i), Value: value})
		}
	}
	testbed.Must(t, producer.ProduceSync(t.Context(), sent...).FirstErr())
	s := newSink(t, open(t, cluster))
	s.grant.Store(nearFetch)
	s.before = func(_ context.Context, c Chunk) {
		size := 0
		for rec := range c.Records {
			size += rec.Size()
		}
		if size > 2*nearFetch {
			t.Errorf("%s: a chunk of %d bytes", c.Partition, size)
		}
	}
	for _, p := range parts {
		s.seek(p, at(0))
		s.await(p, records)
	}
}
