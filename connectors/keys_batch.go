package connectors

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
)

func batchKeys() []Key {
	return group("Batches", []Key{
		{
			Name: "batch.max.rows", Type: Int, Default: "250000",
			Doc: "The number of rows at which a batch is closed and sent to ClickHouse.",
			set: setCount(100_000_000, func(c *Config) *int { return &c.BatchRows }),
		},
		{
			Name: "batch.max.bytes", Type: String, Default: "64MiB",
			Doc: "The size of column data at which a batch is closed and sent to ClickHouse. A worker that is short of " +
				"memory sends smaller batches.",
			set: setBatchBytes,
		},
		{
			Name: "batch.max.ms", Type: Int, Default: "1000",
			Doc: "How many milliseconds after its first record was fetched a batch is closed and sent to ClickHouse, " +
				"even if it is not full.",
			set: setBatchWait,
		},
		{
			Name: "rate.max.rows", Type: Int,
			Doc: "The largest number of rows that the connector loads in a second, over all workers. Use it to keep a " +
				"backfill from overloading ClickHouse. If unset, there is no limit.",
			set: setCount(math.MaxInt32, func(c *Config) *int { return &c.RateRows }),
		},
	})
}

func errorKeys() []Key {
	return group("Bad records", []Key{
		{
			Name: "errors.tolerance", Type: String, Default: "none",
			Choices: []string{"none", "all"},
			Doc: "What to do with a record that cannot be loaded: `none` stops its partition, and `all` writes the " +
				"record to the dead-letter topic and continues.",
			set: setIfChosen("all", func(c *Config) *bool { return &c.DeadLetterBadRecords }),
		},
		{
			Name: "errors.deadletterqueue.topic.name", Type: String,
			Doc: "The Kafka topic to which bad records are written. If unset, it is `millrace-dlq-<name>`. A missing " +
				"topic is created with unlimited retention.",
			set: setDeadLetterTopic,
		},
	})
}

func setBatchBytes(c *Config, v value) error {
	n, err := humanize.ParseBytes(v.text)
	if err != nil || n < 1 || n > 1<<30 {
		return fmt.Errorf("%q is not a size of up to 1GiB, such as 16MiB", v.text)
	}
	c.BatchBytes = int(n)
	return nil
}

func setBatchWait(c *Config, v value) error {
	ms, err := v.count(int(time.Hour / time.Millisecond))
	c.BatchWait = time.Duration(ms) * time.Millisecond
	return err
}

func setDeadLetterTopic(c *Config, v value) error {
	c.DeadLetterTopic = v.text
	if !topicName.MatchString(v.text) {
		return fmt.Errorf("%q: %w", v.text, errTopicRules)
	}
	return nil
}
