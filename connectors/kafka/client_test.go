package kafka

import (
	"context"
	"testing"
	"time"

	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
)

func TestCallsEndWithTheirContext(t *testing.T) {
	t.Parallel()
	proxy := testbed.NewProxy(t, kafkatest.Shared(t).Addrs[0])
	proxy.Silence()
	client := openWith(t, Options{Brokers: append([]string{proxy.Addr}, kafkatest.Shared(t).Addrs...)})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := client.ClusterID(ctx)
	kafkatest.ExpectFault(t, err, fault.Transient, context.DeadlineExceeded.Error())
	if next := client.candidates()[0]; next == proxy.Addr {
		t.Error("the silent broker would be asked first again")
	}
}

func TestIdleConnectionThatTheBrokerClosed(t *testing.T) {
	t.Parallel()
	fake := kafkatest.NewFake(t, 1)
	client := open(t, fake.Cluster)
	for range 2 {
		_, err := client.ClusterID(t.Context())
		testbed.Must(t, err)
		testbed.Must(t, fake.Restart())
	}
}
