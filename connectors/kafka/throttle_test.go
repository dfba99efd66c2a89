package kafka

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors/fault"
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
	client := openWith(t, Options{Brokers: fake.Addrs, ClientID: "loader"})
	s := newSink(t, client)
	s.seek(p, at(0))
	testbed.Eventually(t, "the throttle is known", func() bool { return client.Throttled() != nil })
	expectFault(t, client.Throttled(), fault.Transient, "throttling", fake.Addrs[0], "fetches", "600000 ms", `"loader"`)

	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	testbed.Must(t, client.CommitOffsets(ctx, map[topic.Partition]int64{p: 0}, CommitMetadata{}))
	testbed.Eventually(t, "no memory is held", func() bool { return s.held.Load() == 0 })
	if errs := s.view(p).errs; fetched.Load() != 1 || len(errs) > 0 {
		t.Errorf("%d fetches, with errors %v", fetched.Load(), errs)
	}
}

func TestFetchesShrinkToWhatAQuotaLeaves(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	p := topic.Partition{Topic: fake.Topic(t, 1)}
	const records = 40
	for range records {
		fake.Send(t, p.Topic, 0, string(noise(10<<10)))
	}
	throttleFetches(fake, func(request *kmsg.FetchRequest) int32 {
		return int32(count(request.Topics[0].Partitions[0].PartitionMaxBytes > 40<<10))
	})
	s := newSink(t, open(t, fake.Cluster))
	s.seek(p, at(0))
	if got := s.await(p, records); len(got.records) != records || len(got.errs) > 0 {
		t.Errorf("%d records, with errors %v", len(got.records), got.errs)
	}
}

func TestAGapIsFoundUnderAThrottle(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	p := topic.Partition{Topic: fake.Topic(t, 1)}
	fake.Send(t, p.Topic, 0, "a", "b")
	var fetched atomic.Int32
	throttleFetches(fake, func(*kmsg.FetchRequest) int32 { return fetched.Add(1) % 3 })
	s := newSink(t, open(t, fake.Cluster))
	s.seek(p, topic.Position{Offset: 5})
	if gap, got := awaitError[*GapError](s, p); gap.Resume.Offset != 2 || len(got.errs) != 1 {
		t.Errorf("it resumes at %d, after errors %v", gap.Resume.Offset, got.errs)
	}
}

func TestAThrottledCommitDelaysTheNext(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	fake.Hooks.ControlKey(kmsg.OffsetCommit.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.Hooks.KeepControl()
		return &kmsg.OffsetCommitResponse{Version: request.GetVersion(), ThrottleMillis: 300}, nil, true
	})
	client, offsets, started := open(t, fake.Cluster), map[topic.Partition]int64{{Topic: "t"}: 1}, time.Now()
	for range 2 {
		testbed.Must(t, client.CommitOffsets(t.Context(), offsets, CommitMetadata{}))
	}
	if took := time.Since(started); took < 300*time.Millisecond {
		t.Errorf("both took %s", took)
	}
	expectFault(t, client.Throttled(), fault.Transient, "requests back for 300 ms")
}

func TestATimeoutDoesNotCountAThrottle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, to, started := Open(Options{}), route{"broker", otherRequests}, time.Now()
		client.throttles[to] = throttle{route: to, until: started.Add(time.Minute)}
		outer, cancel := WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		inner, cancel := WithTimeout(outer, time.Second)
		defer cancel()
		testbed.Must(t, client.awaitThrottle(inner, to))
		for i, ctx := range []context.Context{inner, outer} {
			<-ctx.Done()
			if took := time.Since(started); took != time.Duration(61+i)*time.Second || !errors.Is(ctx.Err(), context.DeadlineExceeded) {
				t.Errorf("it ended after %s with %v", took, ctx.Err())
			}
		}
		<-time.After(throttleMemory)
		if err := client.Throttled(); err != nil {
			t.Errorf("still: %v", err)
		}
	})
}

func TestTheThrottleOfAGreeting(t *testing.T) {
	body := kmsg.ApiVersionsResponse{Version: 3, ApiKeys: make([]kmsg.ApiVersionsResponseApiKey, 200), ThrottleMillis: 1500}
	response := body.AppendTo(make([]byte, 8))
	if got := greetingThrottle(response); got != 1500*time.Millisecond {
		t.Errorf("got %s", got)
	}
	for _, short := range [][]byte{nil, response[:11], response[:500], []byte(strings.Repeat("\xff", 30))} {
		if got := greetingThrottle(short); got != 0 {
			t.Errorf("got %s from %d bytes", got, len(short))
		}
	}
}
