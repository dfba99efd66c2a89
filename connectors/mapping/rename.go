package mapping

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/fault"
	"millrace/connectors/transform"
)

// Renames are the topic.rename.N keys, in order. They change the name by which a topic finds its table.
type Renames []topicRename

// topicRename has either a pattern and its replacement, or a template.
type topicRename struct {
	key string
	// wholePattern must match the whole topic for the rename to apply. The first match of pattern is replaced.
	wholePattern, pattern *regexp.Regexp
	replacement           string
	// template, unless nil, gives the whole new name.
	template template
	// condition, unless nil, must match the topic. If negated is set, it must not.
	condition *regexp.Regexp
	negated   bool
}

// ParseRenames reads the keys, by N. Each problem starts with its key.
func ParseRenames(texts map[int]string) (renames Renames, problems error) {
	for _, n := range slices.Sorted(maps.Keys(texts)) {
		r, err := parseRename(texts[n])
		r.key = "topic.rename." + strconv.Itoa(n)
		if err != nil {
			problems = errors.Join(problems, fault.ForKey(r.key, err))
		} else {
			renames = append(renames, r)
		}
	}
	return renames, problems
}

func parseRename(text string) (r topicRename, err error) {
	words, err := transform.SplitWords(text)
	if err != nil {
		return r, err
	}
	if n := len(words) - 2; n > 0 && (words[n] == "if" || words[n] == "unless") {
		if r.condition, err = compileAnchored(words[n+1]); err != nil {
			return r, err
		}
		r.negated = words[n] == "unless"
		words = words[:n]
	}
	switch {
	case len(words) == 1 && strings.Contains(words[0], "{"):
		r.template, err = parseTemplate(words[0])
		return r, err
	case len(words) != 2:
		return r, errors.New(`give a pattern and its replacement, such as prod\.(.*) $1, ` +
			`or a name such as {topic}_{timestamp:yyyyMM}, and perhaps "if PATTERN" or "unless PATTERN"`)
	}
	if r.pattern, err = regexp.Compile(words[0]); err != nil {
		return r, err
	}
	if r.replacement, err = goReplacement(words[1], r.pattern); err != nil {
		return r, err
	}
	r.wholePattern, err = compileAnchored(words[0])
	return r, err
}

// escapeOrGroup matches an escaped character, or a reference to a group such as $1 or ${name}.
var escapeOrGroup = regexp.MustCompile(`\\.|\$(\d|\{\w+\})?`)

// goReplacement rewrites a replacement from Java's syntax to that of package regexp, which would read $1_raw as
// a group named 1_raw.
func goReplacement(replacement string, pattern *regexp.Regexp) (rewritten string, err error) {
	rewritten = escapeOrGroup.ReplaceAllStringFunc(replacement, func(match string) string {
		if match[0] == '\\' {
			return strings.ReplaceAll(match[1:], "$", "$$")
		}
		group := strings.Trim(match, "${}")
		number, numberErr := strconv.Atoi(group)
		isNumbered := numberErr == nil && number <= pattern.NumSubexp()
		if !isNumbered && pattern.SubexpIndex(group) < 0 {
			err = fmt.Errorf("%s is not a group of the pattern", match)
		}
		return "${" + group + "}"
	})
	return rewritten, err
}

// compileAnchored compiles a pattern that must match the whole text.
func compileAnchored(pattern string) (*regexp.Regexp, error) {
	// On its own first, so that an error quotes the pattern as the user wrote it.
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, err
	}
	return regexp.Compile("^(?:" + pattern + ")$")
}

func (r *topicRename) appliesTo(topic string) bool {
	if r.template == nil && !r.wholePattern.MatchString(topic) {
		return false
	}
	return r.condition == nil || r.condition.MatchString(topic) != r.negated
}

// apply returns a topic's new name for the current row of a scope. With a nil scope it cannot fail, and the name
// has a wildcard wherever a message decides.
func (rs Renames) apply(topic string, in *transform.Scope) (string, error) {
	for i := range rs {
		r := &rs[i]
		usesPattern := r.template == nil || r.condition != nil
		switch {
		case in == nil && usesPattern && strings.Contains(topic, wildcard):
			// Whether a pattern matches is not known without the message, so the name could be anything.
			return wildcard, nil
		case !r.appliesTo(topic):
		case r.template != nil:
			name, err := r.template.appendName(nil, topic, in)
			if err != nil {
				return "", err
			}
			topic = string(name)
		default:
			match := r.pattern.FindStringSubmatchIndex(topic)
			topic = topic[:match[0]] + string(r.pattern.ExpandString(nil, r.replacement, topic, match)) + topic[match[1]:]
		}
	}
	return topic, nil
}

// Apply returns a topic's new name. It skips the renames that need a message.
func (rs Renames) Apply(topic string) string {
	for i := range rs {
		if !rs[i].template.dependsOnMessage() {
			topic, _ = rs[i:i+1].apply(topic, nil)
		}
	}
	return topic
}

// dependOnMessage reports whether a topic's new name depends on its messages.
func (rs Renames) dependOnMessage(topic string) bool {
	if !slices.ContainsFunc(rs, func(r topicRename) bool { return r.template.dependsOnMessage() }) {
		return false
	}
	name, _ := rs.apply(topic, nil)
	return strings.Contains(name, wildcard)
}

func (rs Renames) read(part transform.Part) bool {
	return slices.ContainsFunc(rs, func(r topicRename) bool { return r.template.reads(part) })
}
