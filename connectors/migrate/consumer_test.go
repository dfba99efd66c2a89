package migrate_test

import "testing"

func TestTheConsumersClientIDAndRack(t *testing.T) {
	equal(t, "the default client id", parse(t, worker, official()).Kafka.ClientID, "millrace")
	c := parse(t, worker, official("consumer.override.client.id", "billing", "consumer.override.client.rack", "use1-az2"))
	equal(t, "the client id", c.Kafka.ClientID, "billing")
	equal(t, "the rack", c.Kafka.Rack, "use1-az2")
}
