package connectors

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"millrace/connectors/kafka"
)

func kafkaKeys() []Key {
	return group("Kafka", slices.Concat([]Key{
		{
			Name: "kafka.brokers", Type: List,
			Doc: "The Kafka brokers to connect to, each as `host:port`. If unset, the worker's `--kafka` is used.",
			set: setBrokers,
		},
		{
			Name: "kafka.group", Type: String,
			Doc: "The Kafka consumer group to which the connector also commits its offsets. If unset, it is `connect-<name>`.",
			set: setText(func(c *Config) *string { return &c.Kafka.Group }),
		},
		{
			Name: "kafka.client.id", Type: String, Default: kafka.DefaultClientID,
			Doc: "The client id that the connector sends to the brokers, which use it in their logs and quotas.",
			set: setKafkaName(func(c *Config) *string { return &c.Kafka.ClientID }),
		},
		{
			Name: "kafka.rack", Type: String,
			Doc: "The rack or availability zone of the worker, so that it can [fetch from a replica there](kafka.md#racks).",
			set: setKafkaName(func(c *Config) *string { return &c.Kafka.Rack }),
		},
		{
			Name: "kafka.tls.enabled", Type: Boolean, Default: "false",
			Doc: "Whether to connect to Kafka over TLS. Setting any other `kafka.tls` key also turns TLS on.",
			set: setBool(func(c *Config) *bool { return &c.kafkaTLSEnabled }),
		},
	}, tlsKeys("Kafka", "kafka.tls", "kafka.brokers", kafkaTLS), saslKeys()))
}

// setKafkaName is for a name that is sent with every request, and so must be short.
func setKafkaName(field func(*Config) *string) setter {
	const maxBytes = 255
	return func(c *Config, v value) error {
		if len(v.text) > maxBytes {
			return fmt.Errorf("it has %d bytes, and may have %d", len(v.text), maxBytes)
		}
		*field(c) = v.text
		return nil
	}
}

func setBrokers(c *Config, v value) error {
	for _, broker := range v.list() {
		broker = strings.TrimPrefix(broker, "PLAINTEXT://")
		if _, _, err := net.SplitHostPort(broker); err != nil || strings.ContainsAny(broker, "/@") {
			return fmt.Errorf("broker %d is not host:port, such as localhost:9092", len(c.Kafka.Brokers)+1)
		}
		c.Kafka.Brokers = append(c.Kafka.Brokers, broker)
	}
	return nil
}

func (c *Config) finishKafka(problems *Problems) {
	c.Kafka.Group = cmp.Or(c.Kafka.Group, "connect-"+c.Name)
	c.Kafka.TLS = c.kafkaTLS.config("kafka.tls", problems)
	if c.Kafka.TLS == nil && c.kafkaTLSEnabled {
		c.Kafka.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	c.finishSASL(problems)
	if len(c.Kafka.Brokers) == 0 && !problems.HasUnder("kafka.brokers") {
		problems.Add("kafka.brokers", errors.New("name the brokers here, or start the workers with --kafka"))
	}
}
