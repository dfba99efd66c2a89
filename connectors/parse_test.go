package connectors

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// minimal returns the least config that parses, with keys and values laid over it.
func minimal(pairs ...string) map[string]string {
	config := map[string]string{
		"name": "events", "topics": "a", "kafka.brokers": "localhost:9092", "clickhouse.url": "http://localhost:8123",
	}
	for pair := range slices.Chunk(pairs, 2) {
		config[pair[0]] = pair[1]
	}
	return config
}

func TestParseTakesWhatUsersWrite(t *testing.T) {
	c, problems := Environment{}.Parse(minimal(
		"topics", " a, b ,a,", "kafka.brokers", "PLAINTEXT://k1:9092, k2:9092",
		"clickhouse.url", "loader:p%40ss@ch1:8123/, https://ch2:8443",
		"errors.tolerance", "ALL ", "table.prepare", "True", "batch.max.bytes", "16 MiB", "batch.max.ms", " 250",
		"tasks.max", "", "start.from", "1970-01-01T01:00:01+01:00",
	))
	ch := c.ClickHouse
	kafkaIsRight := slices.Equal(c.Topics, []string{"a", "b"}) &&
		slices.Equal(c.Kafka.Brokers, []string{"k1:9092", "k2:9092"})
	clickHouseIsRight := slices.Equal(ch.URLs, []string{"http://ch1:8123", "https://ch2:8443"}) &&
		ch.User == "loader" && ch.Password == "p@ss" && ch.Prepare
	restIsRight := c.DeadLetterBadRecords && c.BatchBytes == 16<<20 && c.BatchWait == 250*time.Millisecond &&
		c.TasksMax == 0 && c.StartFrom == 1000
	if len(problems) > 0 || !kafkaIsRight || !clickHouseIsRight || !restIsRight {
		t.Errorf("got %+v with %v", c, problems)
	}
	if c.Kafka.Group != "connect-events" || c.DeadLetterTopic != "millrace-dlq-events" ||
		c.BatchRows != 250000 || ch.AtLeastOnce {
		t.Errorf("the defaults give %+v", c)
	}
}

func TestParseNamesTheKeyAndTheNextStep(t *testing.T) {
	for _, c := range []struct{ key, value, message string }{
		{"Topics", "a", "did you mean topics?"},
		{"clickhouse_url", "x", "did you mean clickhouse.url?"},
		{"topics", "events-*", "topics.regex"},
		{"topics", " , ", "name the topics"},
		{"topics", "millrace-dlq-events", "own dead-letter topic"},
		{"topics.regex", "(", "missing closing"},
		{"name", "a ", "no space"},
		{"clickhouse.url", "", "is required"},
		{"clickhouse.url", "jdbc:clickhouse://localhost:8123", "HTTP address"},
		{"tasks.max", "1.5", "whole number"},
		{"batch.max.ms", "5s", "whole number"},
		{"table.prepare", "maybe", "true nor false"},
		{"start.from", "2026-01-31 12:00", "with its zone"},
		{"clickhouse.tls.ca", "/etc/ca.pem", "${file:NAME}"},
	} {
		_, problems := Environment{}.Parse(minimal(c.key, c.value))
		isWanted := func(p Problem) bool { return p.Key == c.key && strings.Contains(p.Message, c.message) }
		if !slices.ContainsFunc(problems, isWanted) {
			t.Errorf("%s=%q gives %v, want %q", c.key, c.value, problems, c.message)
		}
	}
}

func TestDefaultSecretStaysWithItsAddress(t *testing.T) {
	env := Environment{Defaults: map[string]string{
		"clickhouse.url": "http://a:8123,http://b:8123", "clickhouse.password": "secret",
	}}
	if c, problems := env.Parse(minimal("clickhouse.url", "B:8123/")); len(problems) > 0 ||
		c.ClickHouse.Password != "secret" {
		t.Errorf("one of the defaults' addresses gives %v", problems)
	}
	if c, problems := env.Parse(minimal()); !problems.HasUnder("clickhouse.password") || c.ClickHouse.Password != "" {
		t.Errorf("another address gives %v", problems)
	}
	if c, problems := env.Parse(minimal("clickhouse.password", "")); len(problems) > 0 || c.ClickHouse.Password != "" {
		t.Errorf("another address without a password gives %v", problems)
	}
}
