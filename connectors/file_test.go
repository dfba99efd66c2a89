package connectors

import (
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
		`{"clickhouse.url": "http://a"}`, `{clickhouse.url: http://a}`, "{clickhouse.url: 'http://a' # or // b\n}", "clickhouse.url: http://a",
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
