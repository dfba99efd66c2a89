package connectors

import (
	"maps"
	"strings"
	"testing"
)

func TestAFileThatCannotBeReadNamesTheCause(t *testing.T) {
	for text, words := range map[string]string{
		"\x00{\x00}":                                       "it is UTF-16",
		"{\n\"filter\": \"caf\xe9\"}":                      "line 2 is not UTF-8",
		"```yaml\ntopics: a\n```":                          "line 1 is a Markdown fence",
		"name:\u00A0a\ntopics: a":                          "line 1 has a no-break space",
		"{\n\u00A0\u00A0\"topics\": \"a\"}":                "line 2 has a no-break space",
		"config:\n\u00A0 topics: a":                        "line 2 has a no-break space",
		"config:\n\ttopics: a":                             "line 2 is indented with a tab",
		"// ours\n{\"topics\": \"a\"}":                     "line 1: JSON has no // comments",
		"{\n\"topics\": \"a\", // b\n\"format\": \"csv\"}": "line 2: JSON has no // comments",
		"{\n\"tasks.max\":1// b\n}":                        "line 2: JSON has no // comments",
		"\uFEFF{\n\n/* b */ \"topics\": \"a\"}":            "line 3: JSON has no /* comments",
	} {
		if _, err := ParseFile([]byte(text)); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gives %v, want %q", text, err, words)
		}
	}
}

func TestSlashesInAValueAreNoComment(t *testing.T) {
	for _, text := range []string{
		`{"clickhouse.url": "http://a"}`, `{clickhouse.url: http://a}`, "{clickhouse.url: 'http://a' # or // b\n}",
		"clickhouse.url: http://a",
	} {
		if config, err := ParseFile([]byte(text)); err != nil || config["clickhouse.url"] != "http://a" {
			t.Errorf("%q gives %v, %v", text, config, err)
		}
	}
}

func TestUTF16WithAByteOrderMarkIsRead(t *testing.T) {
	config, err := ParseFile([]byte("\xff\xfea\x00:\x00 \x00b\x00"))
	if err != nil || config["a"] != "b" {
		t.Errorf("got %v, %v", config, err)
	}
}

func TestParseFile(t *testing.T) {
	want := map[string]string{
		"topics": "a,b", "clickhouse.password": "007", "clickhouse.user": "no", "batch.max.ms": "1e3",
	}
	for _, text := range []string{
		"topics: a,b\nclickhouse.password: 007\nclickhouse.user: no\nbatch.max.ms: 1e3\ntasks.max:\n",
		"\uFEFF---\r\n# ours\r\ntopics:\r\n- a\r\n- b\r\nclickhouse:\r\n  password: '007'\r\n  user: no\r\nbatch.max.ms: " +
			"1e3 # one second\r\n---\r\n",
		"{\n\t\"topics\":[\"a\",\"b\"],\n\t\"clickhouse\": {\"password\": \"007\", \"user\": " +
			"\"no\"},\n\t\"batch.max.ms\": 1e3,\n\t\"tasks.max\": null\n}",
	} {
		if got, err := ParseFile([]byte(text)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	if got, err := ParseFile([]byte("\uFEFF" + `{"a": "\/\ud83d\ude00\\\"\u007f\t"}`)); err != nil ||
		got["a"] != "/\U0001F600\\\"\x7f\t" {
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
		_, err := ParseFile([]byte(text))
		if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q gives %v, want %q", text, err, words)
		}
	}
}
