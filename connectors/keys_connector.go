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

	"millrace/connectors/kafka"
)

const maxNameBytes = 200

var (
	topicName      = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
	notInTopicName = regexp.MustCompile(`[^a-zA-Z0-9._-]`)
	errTopicRules  = errors.New("a topic's name has up to 249 letters, digits, dots, dashes and underscores")
)

func connectorKeys() []Key {
	return group("Connector", []Key{
		{
			Name: "name", Type: String, Required: true,
			Doc: "The connector's name, which is unique in the cluster.",
			set: setName,
		},
		{
			Name: "connector.class", Type: String, Default: Class,
			Choices: []string{Class},
			Doc:     "The kind of connector. Millrace has only one, and accepts this key so that Kafka Connect's tools work.",
			set:     func(*Config, value) error { return nil },
		},
		{
			Name: "topics", Type: List,
			Doc: "The Kafka topics to load, separated by commas. Set either this key or `topics.regex`.",
			set: setTopics,
		},
		{
			Name: "topics.regex", Type: String,
			Doc: "A regular expression that selects the topics to load, in place of `topics`. It must match a topic's " +
				"whole name, and never selects dead-letter topics or internal topics.",
			set: setTopicsRegex,
		},
		{
			Name: "tasks.max", Type: Int,
			Doc: "The largest number of workers that may load this connector's partitions. If unset, there is no limit.",
			set: setCount(math.MaxInt32, func(c *Config) *int { return &c.TasksMax }),
		},
		{
			Name: "start.from", Type: String, Default: "earliest",
			Doc: "Where to start reading when neither etcd nor the consumer group has offsets: `earliest`, `latest` or " +
				"an RFC 3339 time. With `connector:NAME`, loading continues from the offsets of that stopped or deleted " +
				"connector. A partition that appears later is read from its beginning.",
			set: setStartFrom,
		},
		{
			Name: "overlap", Type: String, Default: "refuse",
			Choices: []string{"refuse", "allow"},
			Doc: "Whether this connector may load a topic into a table into which another connector, even a deleted one, " +
				"has loaded that topic. With `allow`, the table may get the same records twice.",
			set: setIfChosen("allow", func(c *Config) *bool { return &c.AllowOverlap }),
		},
		{
			Name: "start.state.table", Type: String,
			Doc: "The KeeperMap table in which the official ClickHouse sink for Kafka Connect kept its offsets. Where it " +
				"is ahead of the consumer group, the connector starts from it.",
			set: setText(func(c *Config) *string { return &c.StateTable }),
		},
		{
			Name: "offsets.gap", Type: String, Default: "stop",
			Choices: []string{"stop", "continue"},
			Doc: "What to do when records were deleted before they were loaded, by retention or because the topic was " +
				"created again: `stop` stops the partition, and `continue` skips the missing records.",
			set: setIfChosen("continue", func(c *Config) *bool { return &c.SkipGaps }),
		},
	})
}

func setName(c *Config, v value) error {
	c.Name = v.text
	if v.text != c.written["name"] {
		return errors.New("a name has no space at its ends, and no reference")
	}
	isForbidden := func(r rune) bool { return r == '/' || r == unicode.ReplacementChar || !unicode.IsPrint(r) }
	if len(v.text) > maxNameBytes || strings.ContainsFunc(v.text, isForbidden) || strings.Trim(v.text, ". ") == "" {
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
	// Compiled by itself first, the pattern cannot close the bracket around it, and an error quotes it as written.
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
			return fmt.Errorf("%q is not earliest, latest, connector:NAME or a time with its zone, "+
				"such as 2026-01-31T12:00:00Z", v.text)
		}
		c.StartFrom = max(at.UnixMilli(), 0)
	}
	return nil
}

func (c *Config) finishConnector(problems *Problems) {
	c.DeadLetterTopic = cmp.Or(c.DeadLetterTopic, deadLetterPrefix+notInTopicName.ReplaceAllString(c.Name, "_"))
	switch {
	case problems.HasUnder("topics"):
	case len(c.Topics) == 0 && c.TopicsRegex == nil:
		problems.Add("topics", errors.New("name the topics to load, or give topics.regex"))
	case len(c.Topics) > 0 && c.TopicsRegex != nil:
		problems.Add("topics", errors.New("give either topics or topics.regex, not both"))
	case slices.Contains(c.Topics, c.DeadLetterTopic):
		problems.Add("topics", fmt.Errorf("%s is this connector's own dead-letter topic; "+
			"replay dead letters instead", c.DeadLetterTopic))
	}
}
