package mapping

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/internal/dbname"
)

// Renames are the topic.rename.N keys, in order.
type Renames []topicRename

type topicRename struct {
	key string
	// whole decides whether the topic is renamed, and first finds the text to replace.
	whole, first *regexp.Regexp
	replacement  string
	// template, unless nil, gives the whole new name in their place.
	template route
	// guard, unless nil, must match the topic, or with unless must not.
	guard  *regexp.Regexp
	unless bool
}

// ParseRenames reads the keys, by N. Each problem starts with its key.
func ParseRenames(texts map[int]string) (renames Renames, problems error) {
	for _, n := range slices.Sorted(maps.Keys(texts)) {
		r, err := parseRename(texts[n])
		r.key = "topic.rename." + strconv.Itoa(n)
		if err != nil {
			problems = errors.Join(problems, ofKey(r.key, err))
		} else {
			renames = append(renames, r)
		}
	}
	return renames, problems
}

var groupReference = regexp.MustCompile(`\\.|\$(\d|\{\w+\})?`)

func parseRename(text string) (r topicRename, err error) {
	words, err := splitWords(text)
	if err != nil {
		return r, err
	}
	if n := len(words) - 2; n > 0 && (words[n] == "if" || words[n] == "unless") {
		if r.guard, err = matchWhole(words[n+1]); err != nil {
			return r, err
		}
		r.unless = words[n] == "unless"
		words = words[:n]
	}
	switch {
	case len(words) == 1 && strings.Contains(words[0], "{"):
		r.template, err = parseRoute(words[0])
		return r, err
	case len(words) != 2:
		return r, errors.New(`give a pattern and its replacement, such as prod\.(.*) $1, or a name such as {topic}_{timestamp:yyyyMM}, ` +
			`and perhaps "if PATTERN" or "unless PATTERN"`)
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

func (r *topicRename) appliesTo(topic string) bool {
	return (r.template != nil || r.whole.MatchString(topic)) && (r.guard == nil || r.guard.MatchString(topic) != r.unless)
}

// apply returns the name that a topic goes by for the row that a sheet has in scope. Without a sheet,
// the name has anyText wherever a message decides.
func (rs Renames) apply(topic string, sheet *RowWriter) (string, error) {
	for i := range rs {
		switch r := &rs[i]; {
		case sheet == nil && strings.Contains(topic, anyText) && (r.template == nil || r.guard != nil):
			return anyText, nil
		case !r.appliesTo(topic):
		case r.template != nil:
			name, err := r.template.appendName(nil, topic, sheet)
			if err != nil {
				return "", err
			}
			topic = string(name)
		default:
			at := r.first.FindStringSubmatchIndex(topic)
			topic = topic[:at[0]] + string(r.first.ExpandString(nil, r.replacement, topic, at)) + topic[at[1]:]
		}
	}
	return topic, nil
}

// Apply returns the name that a topic goes by when its table is chosen, less the renames that need a message.
func (rs Renames) Apply(topic string) string {
	for i := range rs {
		if !rs[i].template.byMessage() {
			topic, _ = rs[i:i+1].apply(topic, nil) // only a message can fail
		}
	}
	return topic
}

// byMessage reports whether a topic's new name depends on its messages.
func (rs Renames) byMessage(topic string) bool {
	if !slices.ContainsFunc(rs, func(r topicRename) bool { return r.template.byMessage() }) {
		return false
	}
	name, _ := rs.apply(topic, nil) // only a message can fail
	return strings.Contains(name, anyText)
}

func (rs Renames) read(p part) bool {
	return slices.ContainsFunc(rs, func(r topicRename) bool { return r.template.reads(p) })
}

// routesByKey reports whether a table's name needs the decoded key.
func (m *Mapper) routesByKey() bool { return m.route.reads(keyPath) || m.renames.read(keyPath) }

// Route returns the database of a topic, and the name that {topic} and clickhouse.table.map know it by,
// unless its messages rename it.
func (m *Mapper) Route(topic string) dbname.Table { return m.split(m.renames.Apply(topic)) }

func (m *Mapper) split(topic string) dbname.Table {
	if m.options.TopicSplit != "" {
		if parts := strings.Split(topic, m.options.TopicSplit); len(parts) == 2 {
			return dbname.Table{Database: parts[0], Name: parts[1]}
		}
	}
	return dbname.Table{Database: m.options.Database, Name: topic}
}
