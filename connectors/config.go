// Package connectors defines a connector's config: its keys, defaults, secrets and validation.
// Each key is defined once, as a Key in one of the keys_*.go files.
package connectors

import (
	"maps"
	"regexp"
	"strings"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/settings"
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
	// TasksMax is 0 for no limit.
	TasksMax int
	// StartFrom is kafka.Earliest, kafka.Latest or a time in milliseconds.
	StartFrom int64
	// StartConnector, if set, names the connector whose offsets are used in preference to StartFrom.
	StartConnector string
	// AllowOverlap lets the connector load a topic into a table into which another connector has loaded it.
	AllowOverlap bool
	// StateTable, if set, names the table in the connector's database in which the official sink kept its offsets.
	StateTable string
	// SkipGaps has a partition continue after records that were deleted before they were loaded.
	SkipGaps bool

	BatchRows  int
	BatchBytes int
	BatchWait  time.Duration
	// RateRows is the most rows to load in a second, or 0 for no limit.
	RateRows int

	// DeadLetterBadRecords has a bad record become a dead letter. Otherwise it stops its partition.
	DeadLetterBadRecords bool
	DeadLetterTopic      string

	Kafka      kafka.Options
	ClickHouse clickhouse.Options
	Mapping    mapping.Options
	Mapper     *mapping.Mapper

	kafkaTLS, clickHouseTLS tlsValues
	registryTLS             tlsValues
	kafkaTLSEnabled         bool

	env Environment
	// written is the config in Millrace's keys, with the worker's defaults added.
	written map[string]string
	// resolved holds the values of written that are not empty, with their references replaced.
	resolved map[string]string
	// toRedact holds what references put into keys that are not of type Password. Errors may quote such a value.
	toRedact []string
	// origin holds the sink's key that each of Millrace's was translated from. It is nil for a config in Millrace's keys.
	origin map[string]string
}

// Environment is what a worker adds to a connector's config.
type Environment struct {
	// Defaults apply to the keys that a connector's config does not have.
	Defaults map[string]string
	// SecretsDir is the only folder that ${file:...} may read.
	SecretsDir string
	// Servers is shared by the worker's ClickHouse clients.
	Servers *clickhouse.Servers
}

// Equal reports whether two configs have the same values. It compares what references resolve to, so a config whose
// secret file has been rotated is not equal to the one before.
func (c *Config) Equal(o *Config) bool { return maps.Equal(c.resolved, o.resolved) }

// RowKeys returns the keys that decide which rows a record gives, with their values as written. They are stored with a
// pending batch, so that a resend has the same rows even if the config has changed since.
func (c *Config) RowKeys() map[string]string {
	rowKeys := maps.Clone(c.written)
	maps.DeleteFunc(rowKeys, func(name, _ string) bool { return !decidesRows(name) })
	return rowKeys
}

// WithRowKeys returns a config in which the keys that decide the rows are replaced by those stored with a
// pending batch.
func (c *Config) WithRowKeys(rowKeys map[string]string) (*Config, error) {
	written := maps.Clone(c.written)
	maps.DeleteFunc(written, func(name, _ string) bool { return decidesRows(name) })
	for name, value := range rowKeys {
		// An earlier release stored limits too.
		if !isClickHouseLimit(name) {
			written[name] = value
		}
	}
	config, problems := Environment{SecretsDir: c.env.SecretsDir}.Parse(written)
	return config, problems.Err()
}

func decidesRows(name string) bool {
	key, _, ok := Lookup(name)
	return ok && key.DecidesRows && !isClickHouseLimit(name)
}

// isClickHouseLimit reports whether a key is a ClickHouse setting that cannot change rows, such as max_memory_usage.
func isClickHouseLimit(name string) bool {
	setting, ok := strings.CutPrefix(name, "clickhouse.settings.")
	return ok && settings.IsLimit(setting)
}
