package connectors

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"millrace/connectors/kafka"
)

const maxNameBytes = 200

var (
	topicName     = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
	notInTopics   = regexp.MustCompile(`[^a-zA-Z0-9._-]`)
	errTopicRules = errors.New("a topic's name has up to 249 letters, digits, dots, dashes and underscores")
)

func connectorKeys() []Key {
	return group("Connector",
		Key{Name: "name", Type: String, Required: true, Doc: "The connector's name.", set: setName},
		Key{Name: "connector.class", Type: String, Default: Class, Choices: []string{Class},
			Doc: "The kind of connector.", set: func(*Config, value) error { return nil }},
		Key{Name: "topics", Type: List, Doc: "The topics to load, with commas between.", set: setTopics},
		Key{Name: "topics.regex", Type: String, set: setTopicsRegex,
			Doc: "In place of `topics`: a pattern that the whole name must match. It never matches dead-letter or internal topics."},
		Key{Name: "tasks.max", Type: Int, Doc: "The most workers that share this connector. No cap if unset.",
			set: count(math.MaxInt32, func(c *Config) *int { return &c.TasksMax })},
		Key{Name: "start.from", Type: String, Default: "earliest", set: setStartFrom,
			Doc: "`earliest`, `latest` or an RFC 3339 time, used only when neither etcd nor the group has offsets. " +
				"Or `connector:NAME`, to go on from the offsets of that stopped or deleted connector. Partitions that appear later start at their beginning."},
		Key{Name: "overlap", Type: String, Default: "refuse", Choices: []string{"refuse", "allow"},
			Doc: "`allow` lets the connector load a topic into a table that another connector, living or deleted, loads or has loaded it into.",
			set: is("allow", func(c *Config) *bool { return &c.AllowOverlap })},
		Key{Name: "start.state.table", Type: String, set: text(func(c *Config) *string { return &c.StateTable }),
			Doc: "The KeeperMap table of the official ClickHouse sink. The connector starts from it where it is ahead of the group."},
		Key{Name: "offsets.gap", Type: String, Default: "stop", Choices: []string{"stop", "continue"},
			Doc: "What to do when retention or a re-created topic took unread records.",
			set: is("continue", func(c *Config) *bool { return &c.SkipGaps })},
	)
}

func batchKeys() []Key {
	return group("Batches",
		Key{Name: "batch.max.rows", Type: Int, Default: "250000", Doc: "Cut a batch at this many rows.",
			set: count(100_000_000, func(c *Config) *int { return &c.BatchRows })},
		Key{Name: "batch.max.bytes", Type: String, Default: "64MiB", set: setBatchBytes,
			Doc: "Cut a batch at this much column data. A worker that is short of memory cuts sooner."},
		Key{Name: "batch.max.ms", Type: Int, Default: "1000", set: setBatchWait,
			Doc: "Cut a batch this long after its first record was fetched."},
		Key{Name: "rate.max.rows", Type: Int, Doc: "Rows a second over all workers, for a gentle backfill. No cap if unset.",
			set: count(math.MaxInt32, func(c *Config) *int { return &c.RateRows })},
	)
}

func errorKeys() []Key {
	return group("Bad records",
		Key{Name: "errors.tolerance", Type: String, Default: "none", Choices: []string{"none", "all"},
			Doc: "`none` stops a partition at a bad record; `all` makes the record a dead letter.",
			set: is("all", func(c *Config) *bool { return &c.Tolerant })},
		Key{Name: "errors.deadletterqueue.topic.name", Type: String, set: setDeadLetterTopic,
			Doc: "Where dead letters go; `millrace-dlq-<name>` if unset. It is created with unlimited retention."},
	)
}

func setName(c *Config, v value) error {
	c.Name = v.text
	if v.text != c.written["name"] {
		return errors.New("a name has no space at its ends, and no reference")
	}
	unfit := func(r rune) bool { return r == '/' || r == unicode.ReplacementChar || !unicode.IsPrint(r) }
	if len(v.text) > maxNameBytes || strings.ContainsFunc(v.text, unfit) || strings.Trim(v.text, ". ") == "" {
		return fmt.Errorf("use up to %d bytes of printable text, without slashes and not only dots", maxNameBytes)
	}
	return nil
}

func setTopics(c *Config, v value) error {
	c.Topics = v.list()
	for _, topic := range c.Topics {
		if !topicName.MatchString(topic) {
			return fmt.Errorf("%q: %w; for a pattern use topics.regex", topic, errTopicRules)
		}
	}
	return nil
}

func setTopicsRegex(c *Config, v value) (err error) {
	if _, err = regexp.Compile(v.text); err != nil {
		return err
	}
	c.TopicsRegex, err = regexp.Compile("^(?:" + v.text + ")$")
	return err
}

func setStartFrom(c *Config, v value) error {
	if kind, name, _ := strings.Cut(v.text, ":"); strings.EqualFold(kind, "connector") {
		c.StartFrom = kafka.Earliest
		c.StartConnector = strings.TrimSpace(name)
		if c.StartConnector == "" || c.StartConnector == c.Name {
			return errors.New("name another connector after the colon; a connector goes on from its own offsets by itself")
		}
		return nil
	}
	switch strings.ToLower(v.text) {
	case "earliest":
		c.StartFrom = kafka.Earliest
	case "latest":
		c.StartFrom = kafka.Latest
	default:
		at, err := time.Parse(time.RFC3339, v.text)
		if err != nil {
			return fmt.Errorf("%q is not earliest, latest, connector:NAME or a time with its zone, such as 2026-01-31T12:00:00Z", v.text)
		}
		c.StartFrom = max(at.UnixMilli(), 0)
	}
	return nil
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

func (c *Config) finishConnector(problems *Problems) {
	c.DeadLetterTopic = cmp.Or(c.DeadLetterTopic, deadLetterPrefix+notInTopics.ReplaceAllString(c.Name, "_"))
	switch {
	case problems.has("topics"):
	case len(c.Topics) == 0 && c.TopicsRegex == nil:
		problems.add("topics", errors.New("name the topics to load, or give topics.regex"))
	case len(c.Topics) > 0 && c.TopicsRegex != nil:
		problems.add("topics", errors.New("give either topics or topics.regex, not both"))
	case slices.Contains(c.Topics, c.DeadLetterTopic):
		problems.add("topics", fmt.Errorf("%s is this connector's own dead-letter topic; replay dead letters instead", c.DeadLetterTopic))
	}
}
