package mapping

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/column"
)

// Renames are the topic.rename.N keys, in order.
type Renames []topicRename

type topicRename struct {
	// whole decides whether the topic is renamed, and first finds the text to replace.
	whole, first *regexp.Regexp
	replacement  string
	// guard, unless nil, must match the topic, or with unless must not.
	guard  *regexp.Regexp
	unless bool
}

// ParseRenames reads the keys, by N. Each problem starts with its key.
func ParseRenames(texts map[int]string) (renames Renames, problems error) {
	for _, n := range slices.Sorted(maps.Keys(texts)) {
		if r, err := parseRename(texts[n]); err != nil {
			problems = errors.Join(problems, ofKey("topic.rename."+strconv.Itoa(n), err))
		} else {
			renames = append(renames, r)
		}
	}
	return renames, problems
}

var groupReference = regexp.MustCompile(`\\.|\$(\d|\{\w+\})?`)

func parseRename(text string) (r topicRename, err error) {
	words, err := splitWords(text)
	switch {
	case err != nil:
		return r, err
	case len(words) == 4 && (words[2] == "if" || words[2] == "unless"):
		if r.guard, err = matchWhole(words[3]); err != nil {
			return r, err
		}
		r.unless = words[2] == "unless"
	case len(words) != 2:
		return r, errors.New(`give a pattern and its replacement, such as prod\.(.*) $1, and perhaps "if PATTERN" or "unless PATTERN"`)
	}
	if r.first, err = regexp.Compile(words[0]); err != nil {
		return r, err
	}
	// Package regexp would read $1_raw as a group named 1_raw.
	r.replacement = groupReference.ReplaceAllStringFunc(words[1], func(ref string) string {
		if ref[0] == '\\' {
			return strings.ReplaceAll(ref[1:], "$", "$$")
		}
		name := strings.Trim(ref, "${}")
		if n, notNumber := strconv.Atoi(name); r.first.SubexpIndex(name) < 0 && (notNumber != nil || n > r.first.NumSubexp()) {
			err = fmt.Errorf("%s is not a group of the pattern", ref)
		}
		return "${" + name + "}"
	})
	if err != nil {
		return r, err
	}
	r.whole, err = matchWhole(words[0])
	return r, err
}

func matchWhole(pattern string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, err
	}
	return regexp.Compile("^(?:" + pattern + ")$")
}

// Apply returns the name that a topic goes by when its table is chosen.
func (rs Renames) Apply(topic string) string {
	for _, r := range rs {
		if r.whole.MatchString(topic) && (r.guard == nil || r.guard.MatchString(topic) != r.unless) {
			at := r.first.FindStringSubmatchIndex(topic)
			topic = topic[:at[0]] + string(r.first.ExpandString(nil, r.replacement, topic, at)) + topic[at[1]:]
		}
	}
	return topic
}

// Route returns the database of a topic, and the name that {topic} and clickhouse.table.map know it by.
func (m *Mapper) Route(topic string) column.TableName {
	name := column.TableName{Database: m.options.Database, Name: m.renames.Apply(topic)}
	if m.options.TopicSplit != "" {
		if parts := strings.Split(name.Name, m.options.TopicSplit); len(parts) == 2 {
			return column.TableName{Database: parts[0], Name: parts[1]}
		}
	}
	return name
}
