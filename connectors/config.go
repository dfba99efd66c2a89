// Package connectors defines a connector's config: its keys, defaults, secrets and validation.
package connectors

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/kafka"
	"millrace/connectors/mapping"
)

// Class is the one value of connector.class.
const Class = "ClickHouseSink"

// Limits of one connector.
const (
	MaxPartitions = 10_000
	MaxTables     = 1_000
)

const deadLetterPrefix = "millrace-dlq-"

// Config is a connector's config, parsed, with its secrets resolved.
type Config struct {
	Name string
	// Exactly one of Topics and TopicsRegex is set.
	Topics      []string
	TopicsRegex *regexp.Regexp
	// TasksMax is 0 for no cap.
	TasksMax int
	// StartFrom is kafka.Earliest, kafka.Latest or a time in milliseconds.
	StartFrom int64
	// StartConnector, if set, names the connector whose offsets come before StartFrom.
	StartConnector string
	// AllowOverlap lets the connector load what another loads or has loaded.
	AllowOverlap bool
	// StateTable, if set, names the official sink's table in the connector's database.
	StateTable string
	SkipGaps   bool

	BatchRows  int
	BatchBytes int
	BatchWait  time.Duration
	// RateRows is 0 for no cap.
	RateRows int

	Tolerant        bool
	DeadLetterTopic string

	Kafka      kafka.Options
	ClickHouse clickhouse.Options
	Mapping    mapping.Options
	Mapper     *mapping.Mapper

	kafkaTLS, clickHouseTLS tlsValues
	registryTLS             tlsValues
	kafkaTLSEnabled         bool

	env Environment
	// written is the config with the worker's defaults, and resolved the same with references replaced.
	written, resolved map[string]string
	// borrowed holds what references put into keys that are no secrets, where errors may quote it.
	borrowed []string
	// origin names, in a config for the official sink, the key from which each of ours was translated.
	origin map[string]string
}

// Environment is what a worker adds to a connector's config.
type Environment struct {
	// Defaults apply where a connector is silent.
	Defaults map[string]string
	// SecretsDir is the only folder that ${file:...} may read.
	SecretsDir string
	// Servers is shared by the worker's ClickHouse clients.
	Servers *clickhouse.Servers
}

// Subscribes reports whether the connector loads a topic.
func (c *Config) Subscribes(topic string) bool {
	if c.TopicsRegex == nil {
		return slices.Contains(c.Topics, topic)
	}
	internal := strings.HasPrefix(topic, "__") || topic == "_schemas" || strings.HasPrefix(topic, "_confluent")
	deadLetters := strings.HasPrefix(topic, deadLetterPrefix) || topic == c.DeadLetterTopic
	return !internal && !deadLetters && c.TopicsRegex.MatchString(topic)
}

// Equal reports whether two configs say the same, secrets included, so a rotated file shows.
func (c *Config) Equal(o *Config) bool { return maps.Equal(c.resolved, o.resolved) }

// Frozen returns the keys that decide which rows a record gives, as written. A pending batch is
// resent under those that it was cut with.
func (c *Config) Frozen() map[string]string {
	frozen := maps.Clone(c.written)
	maps.DeleteFunc(frozen, func(name, _ string) bool { return !isFrozen(name) })
	return frozen
}

// Thaw returns the config with its frozen keys replaced by those of an earlier Frozen.
func (c *Config) Thaw(frozen map[string]string) (*Config, error) {
	written := maps.Clone(c.written)
	maps.DeleteFunc(written, func(name, _ string) bool { return isFrozen(name) })
	maps.Copy(written, frozen)
	thawed, problems := Environment{SecretsDir: c.env.SecretsDir}.Parse(written)
	return thawed, problems.Err()
}

func isFrozen(name string) bool {
	key, _, ok := Lookup(name)
	return ok && key.Frozen
}
