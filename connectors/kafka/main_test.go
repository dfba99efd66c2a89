package kafka

import (
	"os"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
)

func TestMain(m *testing.M) {
	DisableMetrics()
	os.Exit(m.Run())
}

func open(t testing.TB, cluster *kafkatest.Cluster) *Client {
	return openWith(t, Options{Brokers: cluster.Addrs})
}

func openWith(t testing.TB, options Options) *Client {
	if options.Group == "" {
		options.Group = testbed.Unique("group")
	}
	client := Open(options)
	t.Cleanup(client.Close)
	return client
}
