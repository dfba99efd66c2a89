package connectors

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

// minimal returns the least config that parses, with keys and values laid over it.
func minimal(pairs ...string) map[string]string {
	config := map[string]string{"name": "events", "topics": "a", "kafka.brokers": "localhost:9092", "clickhouse.url": "http://localhost:8123"}
	for pair := range slices.Chunk(pairs, 2) {
		config[pair[0]] = pair[1]
	}
	return config
}

func TestParseTakesWhatUsersWrite(t *testing.T) {
	c, problems := Environment{}.Parse(minimal(
		"topics", " a, b ,a,", "kafka.brokers", "PLAINTEXT://k1:9092, k2:9092", "clickhouse.url", "loader:p%40ss@ch1:8123/, https://ch2:8443",
		"errors.tolerance", "ALL ", "table.prepare", "True", "batch.max.bytes", "16 MiB", "batch.max.ms", " 250", "tasks.max", "", "start.from", "1970-01-01T01:00:01+01:00",
	))
	ch := c.ClickHouse
	if len(problems) > 0 || !slices.Equal(c.Topics, []string{"a", "b"}) || !slices.Equal(c.Kafka.Brokers, []string{"k1:9092", "k2:9092"}) ||
		!slices.Equal(ch.URLs, []string{"http://ch1:8123", "https://ch2:8443"}) || ch.User != "loader" || ch.Password != "p@ss" || !ch.Prepare ||
		!c.Tolerant || c.BatchBytes != 16<<20 || c.BatchWait != 250*time.Millisecond || c.TasksMax != 0 || c.StartFrom != 1000 {
		t.Errorf("got %+v with %v", c, problems)
	}
	if c.Kafka.Group != "connect-events" || c.DeadLetterTopic != "millrace-dlq-events" || c.BatchRows != 250000 || ch.AtLeastOnce {
		t.Errorf("the defaults give %+v", c)
	}
}

func TestParseNamesTheKeyAndTheNextStep(t *testing.T) {
	for _, c := range [][3]string{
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
		_, problems := Environment{}.Parse(minimal(c[0], c[1]))
		if !slices.ContainsFunc(problems, func(p Problem) bool { return p.Key == c[0] && strings.Contains(p.Message, c[2]) }) {
			t.Errorf("%s=%q gives %v, want %q", c[0], c[1], problems, c[2])
		}
	}
}

func TestDefaultSecretStaysWithItsAddress(t *testing.T) {
	env := Environment{Defaults: map[string]string{"clickhouse.url": "http://a:8123,http://b:8123", "clickhouse.password": "secret"}}
	if c, problems := env.Parse(minimal("clickhouse.url", "B:8123/")); len(problems) > 0 || c.ClickHouse.Password != "secret" {
		t.Errorf("one of the defaults' addresses gives %v", problems)
	}
	if c, problems := env.Parse(minimal()); !problems.has("clickhouse.password") || c.ClickHouse.Password != "" {
		t.Errorf("another address gives %v", problems)
	}
	if c, problems := env.Parse(minimal("clickhouse.password", "")); len(problems) > 0 || c.ClickHouse.Password != "" {
		t.Errorf("another address without a password gives %v", problems)
	}
}

func TestParseFile(t *testing.T) {
	want := map[string]string{"topics": "a,b", "clickhouse.password": "007", "clickhouse.user": "no", "batch.max.ms": "1e3"}
	for _, text := range []string{
		"topics: a,b\nclickhouse.password: 007\nclickhouse.user: no\nbatch.max.ms: 1e3\ntasks.max:\n",
		"\uFEFF---\r\n# ours\r\ntopics:\r\n- a\r\n- b\r\nclickhouse:\r\n  password: '007'\r\n  user: no\r\nbatch.max.ms: 1e3 # one second\r\n---\r\n",
		"{\n\t\"topics\":[\"a\",\"b\"],\n\t\"clickhouse\": {\"password\": \"007\", \"user\": \"no\"},\n\t\"batch.max.ms\": 1e3,\n\t\"tasks.max\": null\n}",
	} {
		if got, err := ParseFile([]byte(text)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	if got, err := ParseFile([]byte("\uFEFF" + `{"a": "\/\ud83d\ude00\\\"\u007f\t"}`)); err != nil || got["a"] != "/\U0001F600\\\"\x7f\t" {
		t.Errorf("JSON's escapes give %q, %v", got, err)
	}
	if got, err := ParseFile([]byte("clickhouse.password: [hidden]")); err != nil || got["clickhouse.password"] != Hidden {
		t.Errorf("%s without quotes gives %v, %v", Hidden, got, err)
	}
	for text, words := range map[string]string{
		"clickhouse.table: {topic}":                  "put quotes",
		"clickhouse.password: [SECRET]":              "put quotes",
		"clickhouse.password: !SECRET":               "put quotes",
		"clickhouse.password: &SECRET":               "put quotes",
		"clickhouse.password: *SECRET":               "put quotes",
		"a: b\nclickhouse.password: @SECRET":         "line 2",
		"clickhouse.password=SECRET":                 "with its value",
		"topics: a\ntopics: b":                       "each key once",
		"clickhouse.user: a\nclickhouse:\n  user: b": "twice",
		"a: &x\n  b: *x":                             "line",
		"topics: a\n---\ntopics: b":                  "keep one",
	} {
		if _, err := ParseFile([]byte(text)); err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q gives %v, want %q", text, err, words)
		}
	}
}
