package fetch

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/fetch/fetchtest"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

// throttleFetches answers as Apache Kafka does, with no partitions, whenever millis is above 0.
func throttleFetches(fake *kafkatest.Fake, millis func(*kmsg.FetchRequest) int32) {
	fake.Hooks.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.Hooks.KeepControl()
		throttle := millis(request.(*kmsg.FetchRequest))
		return &kmsg.FetchResponse{Version: request.GetVersion(), ThrottleMillis: throttle}, nil, throttle > 0
	})
}

func TestAThrottledFetchHoldsUpNoCommit(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	p := topic.Partition{Topic: fake.Topic(t, 1)}
	var fetched atomic.Int64
	throttleFetches(fake, func(*kmsg.FetchRequest) int32 {
		fetched.Add(1)
		return 600_000
	})
	client := openWith(t, kafka.Options{Brokers: fake.Addrs, ClientID: "loader"})
	consumer := newConsumer(t, client)
	consumer.Seek(p, at(0))
	testbed.Eventually(t, "the throttle is known", func() bool { return client.Throttled() != nil })
	kafkatest.ExpectFault(t, client.Throttled(), fault.Transient, "throttling", fake.Addrs[0], "fetches", "600000 ms",
		`"loader"`)

	ctx, cancel := context.WithTimeout(t.Context(), testbed.Timeout)
	defer cancel()
	testbed.Must(t, client.CommitOffsets(ctx, map[topic.Partition]int64{p: 0}, kafka.CommitMetadata{}))
	testbed.Eventually(t, "no memory is held", func() bool { return consumer.Held.Load() == 0 })
	if errs := consumer.Progress(p).Errs; fetched.Load() != 1 || len(errs) > 0 {
		t.Errorf("%d fetches, with errors %v", fetched.Load(), errs)
	}
}

func TestFetchesShrinkToWhatAQuotaLeaves(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	p := topic.Partition{Topic: fake.Topic(t, 1)}
	const records = 40
	for range records {
		fake.Send(t, p.Topic, 0, string(kafkatest.Noise(10<<10)))
	}
	throttleFetches(fake, func(request *kmsg.FetchRequest) int32 {
		if request.Topics[0].Partitions[0].PartitionMaxBytes > 40<<10 {
			return 1
		}
		return 0
	})
	consumer := newConsumer(t, open(t, fake.Cluster))
	consumer.Seek(p, at(0))
	if got := consumer.Await(p, records); len(got.Records) != records || len(got.Errs) > 0 {
		t.Errorf("%d records, with errors %v", len(got.Records), got.Errs)
	}
}

func TestAGapIsFoundUnderAThrottle(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	p := topic.Partition{Topic: fake.Topic(t, 1)}
	fake.Send(t, p.Topic, 0, "a", "b")
	var fetched atomic.Int32
	throttleFetches(fake, func(*kmsg.FetchRequest) int32 { return fetched.Add(1) % 3 })
	consumer := newConsumer(t, open(t, fake.Cluster))
	consumer.Seek(p, topic.Position{Offset: 5})
	if gap, got := fetchtest.AwaitError[*kafka.GapError](consumer, p); gap.Resume.Offset != 2 || len(got.Errs) != 1 {
		t.Errorf("it resumes at %d, after errors %v", gap.Resume.Offset, got.Errs)
	}
}
