package connect

import (
	"regexp"
	"strconv"
	"strings"
)

// never is the condition of a transform that no row meets.
const never = "false"

// requiredPredicateKey holds the supported kinds of predicate, each with the key that it cannot do without.
var requiredPredicateKey = map[string]string{
	"RecordIsTombstone": "type",
	"HasHeaderKey":      "name",
	"TopicNameMatches":  "pattern",
}

// predicate returns the kind of the current transform's predicate, and the prefix of its keys. It leaves those keys
// unread, since several transforms may share a predicate.
func (c *chain) predicate() (kind, prefix string, negate bool) {
	alias := c.Read(c.prefix + "predicate")
	negate = c.Bool(c.prefix+"negate", false)
	if alias == "" {
		return "", "", false
	}
	prefix = "predicates." + alias + "."
	class := strings.TrimSpace(c.Unread[prefix+"type"])
	kind = strings.TrimPrefix(class, kafkaTransforms+"predicates.")
	needs, known := requiredPredicateKey[kind]
	_, err := regexp.Compile(c.Unread[prefix+"pattern"])
	switch {
	case class == "":
		c.Refuse(c.prefix+"predicate", "there is no %stype", prefix)
	case !known:
		c.Refuse(prefix+"type", "%s is not supported; HasHeaderKey, RecordIsTombstone and TopicNameMatches are", class)
	case c.Unread[prefix+needs] == "":
		c.Refuse(prefix+needs, "is required")
	case err != nil:
		c.Refuse(prefix+"pattern", "%v; patterns have the syntax of RE2", err)
	default:
		return kind, prefix, negate
	}
	return "", "", false
}

// condition returns the current transform's predicate as a filter, or nothing if every row meets it.
func (c *chain) condition() (when string) {
	kind, prefix, negate := c.predicate()
	pattern := "^(?:" + strings.TrimSpace(c.Unread[prefix+"pattern"]) + ")$"
	switch {
	case kind == "", kind == "RecordIsTombstone" && negate:
		return ""
	case kind == "RecordIsTombstone": // A tombstone gives no row.
		return never
	case kind == "HasHeaderKey":
		if c.headerChange != "" {
			c.Refuse(c.headerChange+"type", "changes the headers that %stype reads, which is not supported", prefix)
		}
		when = strconv.Quote(strings.TrimSpace(c.Unread[prefix+"name"])) + " in _headers"
	case len(c.routes) == 0:
		when = "_topic matches " + strconv.Quote(pattern)
	default:
		// The predicate sees the name that the routers have given, but _topic is the original one.
		var topics []string
		for _, topic := range c.routedTopics() {
			if matches, _ := regexp.MatchString(pattern, topic.routed); matches {
				topics = append(topics, strconv.Quote(topic.original))
			}
		}
		when = "_topic in [" + strings.Join(topics, ", ") + "]"
	}
	if negate {
		return "!(" + when + ")"
	}
	return when
}
