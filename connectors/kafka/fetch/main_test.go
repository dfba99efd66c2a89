package fetch

import (
	"os"
	"testing"

	"millrace/connectors/kafka"
	"millrace/connectors/kafka/fetch/fetchtest"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
)

func TestMain(m *testing.M) {
	kafka.DisableMetrics()
	os.Exit(m.Run())
}

func open(t testing.TB, cluster *kafkatest.Cluster) *kafka.Client {
	return openWith(t, kafka.Options{Brokers: cluster.Addrs})
}

func openWith(t testing.TB, options kafka.Options) *kafka.Client {
	if options.Group == "" {
		options.Group = testbed.Unique("group")
	}
	client := kafka.Open(options)
	t.Cleanup(client.Close)
	return client
}

func newConsumer(t *testing.T, client *kafka.Client) *fetchtest.Consumer {
	return fetchtest.New(t, client, NewReader)
}

// Short names for what nearly every test uses.
var (
	at      = fetchtest.At
	batchOf = kafkatest.BatchOf
)

type stored = kafkatest.StoredBatch
