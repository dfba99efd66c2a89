package kafka

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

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
	kafkatest.ExpectFault(t, client.Throttled(), fault.Transient, "requests back for 300 ms")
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
			took := time.Since(started)
			if took != time.Duration(61+i)*time.Second || !errors.Is(ctx.Err(), context.DeadlineExceeded) {
				t.Errorf("it ended after %s with %v", took, ctx.Err())
			}
		}
		<-time.After(throttleReportTime)
		if err := client.Throttled(); err != nil {
			t.Errorf("still: %v", err)
		}
	})
}
