package connect_test

import (
	"strings"
	"testing"

	"millrace/connectors/column"
	mt "millrace/connectors/migrate/migratetest"
)

func TestWhatIsKnownOfTablesThatMessagesChoose(t *testing.T) {
	byTime := official("exactlyOnce", "true", "transforms", "a", "transforms.a.type", smt+"TimestampRouter")
	anyTable := column.TablePattern{Database: "default", ByMessage: true}
	for _, c := range []struct {
		topic string
		pairs []string
		want  column.TablePattern
	}{
		{"a", nil, column.TablePattern{Database: "default", Name: "a-", ByMessage: true}},
		{
			"a", []string{"transforms.a.topic.format", "x${timestamp}_${topic}"},
			column.TablePattern{Database: "default", Name: "x", Suffix: "_a", ByMessage: true},
		},
		{
			"d.a", []string{"enableDbTopicSplit", "true", "dbTopicSplitChar", "."},
			column.TablePattern{Database: "d", Name: "a-", ByMessage: true},
		},
		{"a", []string{"topic2TableMap", "a-20240101=old"}, anyTable},
		{
			"a", []string{
				"transforms", "a,b", "transforms.b.type", "RegexRouter", "transforms.b.regex", "a-(.*)",
				"transforms.b.replacement", "b$1",
			}, anyTable,
		},
		{
			"a", []string{
				"transforms.a.predicate", "p", "predicates.p.type", "TopicNameMatches", "predicates.p.pattern", "b",
			}, column.TablePattern{Database: "default", Name: "a"},
		},
	} {
		config := mt.Parse(t, mt.Worker, mt.With(byTime, c.pairs...))
		mt.Equal(t, strings.Join(c.pairs, " "), config.Mapper.Pattern(c.topic), c.want)
		mt.Equal(t, "the state table", config.StateTable, "")
	}
}

func TestRoutersThatCannotGiveTheSinksRowsAreRefused(t *testing.T) {
	extract := official("transforms", "a",
		"transforms.a.type", "com.clickhouse.kafka.connect.transforms.ExtractTopic$Value", "transforms.a.field.name", "kind")
	for words, pairs := range map[string][]string{
		"transforms.a.type: with enableDbTopicSplit":   {"enableDbTopicSplit", "true", "dbTopicSplitChar", "."},
		"transforms.a.field.name: is required":         {"transforms.a.field.name", ""},
		"key.converter: is required with ExtractTopic": {"transforms.a.type", "ExtractTopic$Key"},
		"transforms.b.type: reads the topic's name": {
			"transforms", "a,b", "transforms.b.type", "InsertField$Value", "transforms.b.topic.field", "t",
		},
		"transforms.a.field.name: transforms both before and after": {"transforms", "f,a,b",
			"transforms.f.type", "Flatten$Value",
			"transforms.b.type", "ReplaceField$Value", "transforms.b.exclude", "kind"},
		"only the server does":         {"format", "clickhouse:TSKV"},
		"no cell can choose the table": {"value.converter", "StringConverter", "insertFormat", "CSV"},
	} {
		_, problems := mt.Worker.Parse(mt.With(extract, pairs...))
		if len(problems) != 1 || !strings.Contains(problems.Error(), words) {
			t.Errorf("%q gives %v, want %q", pairs, problems, words)
		}
	}
}
