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
		{Name: "kafka.brokers", Type: List, set: setBrokers, Doc: "Brokers, as `host:port`; the worker's `--kafka` if unset."},
		{Name: "kafka.group", Type: String, Doc: "The group to which offsets are mirrored; `connect-<name>` if unset.",
			set: text(func(c *Config) *string { return &c.Kafka.Group })},
		{Name: "kafka.client.id", Type: String, Default: kafka.DefaultClientID, Doc: "The name by which brokers know the connector, in their logs and quotas.",
			set: kafkaName(func(c *Config) *string { return &c.Kafka.ClientID })},
		{Name: "kafka.rack", Type: String, Doc: "The worker's rack or zone, to [fetch from a replica there](kafka.md#racks).",
			set: kafkaName(func(c *Config) *string { return &c.Kafka.Rack })},
		{Name: "kafka.tls.enabled", Type: Boolean, Default: "false", Doc: "Use TLS. Any other `kafka.tls` key implies it.",
			set: flag(func(c *Config) *bool { return &c.kafkaTLSEnabled })},
	}, tlsKeys("kafka.tls", "kafka.brokers", func(c *Config) *tlsValues { return &c.kafkaTLS }), saslKeys())...)
}

// kafkaName sets a name that is sent with every request.
func kafkaName(field func(*Config) *string) func(*Config, value) error {
	const longest = 255
	return func(c *Config, v value) error {
		if len(v.text) > longest {
			return fmt.Errorf("it has %d bytes, and may have %d", len(v.text), longest)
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
	if len(c.Kafka.Brokers) == 0 && !problems.has("kafka.brokers") {
		problems.add("kafka.brokers", errors.New("name the brokers here, or start the workers with --kafka"))
	}
}
