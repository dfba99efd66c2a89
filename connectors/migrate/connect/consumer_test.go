package connect_test

import (
	"testing"

	mt "millrace/connectors/migrate/migratetest"
)

func TestTheConsumersClientIDAndRack(t *testing.T) {
	mt.Equal(t, "the default client id", mt.Parse(t, mt.Worker, official()).Kafka.ClientID, "millrace")
	c := mt.Parse(t, mt.Worker,
		official("consumer.override.client.id", "billing", "consumer.override.client.rack", "use1-az2"))
	mt.Equal(t, "the client id", c.Kafka.ClientID, "billing")
	mt.Equal(t, "the rack", c.Kafka.Rack, "use1-az2")
}
