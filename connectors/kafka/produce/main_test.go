package produce

import (
	"os"
	"testing"

	"millrace/connectors/kafka"
	"millrace/internal/testbed/kafkatest"
)

func TestMain(m *testing.M) {
	kafka.DisableMetrics()
	os.Exit(m.Run())
}

func newProducer(t *testing.T, cluster *kafkatest.Cluster) *Producer {
	client := kafka.Open(kafka.Options{Brokers: cluster.Addrs})
	t.Cleanup(client.Close)
	return New(client)
}
