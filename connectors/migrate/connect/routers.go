package connect

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/mapping"
	"millrace/connectors/migrate/translate"
	"millrace/connectors/transform"
)

// extraction is an ExtractTopic, whose placeholder depends on the transforms around it.
type extraction struct {
	prefix string
	// route is its index in chain.routes.
	route int
	// editsBefore counts the edits that come before it.
	editsBefore int
	// field is the field of the value that holds the new name. If it is empty, keyPath leads to the name in the key.
	field, keyPath string
	// orTopic keeps the topic's name if the field is missing or null.
	orTopic bool
}

// route adds a topic.rename.N key for the current transform. It reports false if no row meets the predicate.
func (c *chain) route(origin string, words ...string) bool {
	switch kind, prefix, negate := c.predicate(); {
	case kind == "RecordIsTombstone" && !negate:
		return false
	case kind == "HasHeaderKey":
		c.Refuse(c.prefix+"predicate", "a router that depends on a header is not supported; "+
			"use clickhouse.table={header.NAME}")
	case kind == "TopicNameMatches" && negate:
		words = append(words, "unless", strings.TrimSpace(c.Unread[prefix+"pattern"]))
	case kind == "TopicNameMatches":
		words = append(words, "if", strings.TrimSpace(c.Unread[prefix+"pattern"]))
	}
	c.routes = append(c.routes, edit{origin: c.prefix + origin, words: words})
	return true
}

func (c *chain) routeByRegex() { c.route("regex", c.required("regex"), c.required("replacement")) }

func (c *chain) routeByTime() {
	key := c.prefix + "timestamp.format"
	layout := c.timeLayout(key, cmp.Or(c.Read(key), "yyyyMMdd"), false)
	name := cmp.Or(c.Read(c.prefix+"topic.format"), "${topic}-${timestamp}")
	template := strings.NewReplacer("${topic}", "{topic}", "${timestamp}", "{timestamp:"+layout+"}").Replace(name)
	if !strings.Contains(template, "{") {
		c.route("topic.format", ".*", strings.NewReplacer(`\`, `\\`, "$", `\$`).Replace(template))
	} else if c.route("topic.format", template) && strings.Contains(name, "${timestamp}") {
		c.messageRouter = c.prefix
	}
}

func (c *chain) routeByValue() { c.extractTopic(extraction{field: c.required("field.name")}) }

func (c *chain) routeByKey() {
	e := extraction{keyPath: c.keyPath}
	if field := c.Read(c.prefix + "field.name"); field != "" {
		e.keyPath += translate.PathStep(field)
	}
	switch {
	case c.keyChange != "":
		c.Refuse(c.keyChange+"type", "changes the key that ExtractTopic reads, which only ExtractField may")
	case c.Unread[keyConverter] == "":
		c.Refuse(keyConverter, "is required with ExtractTopic$Key, here or in the workers' --defaults")
	default:
		c.readsKey = true
	}
	c.extractTopic(e)
}

func (c *chain) extractTopic(e extraction) {
	e.prefix = c.prefix
	e.route = len(c.routes)
	e.editsBefore = len(c.edits)
	e.orTopic = c.Bool(c.prefix+"skip.missing.or.null", false)
	if c.Config["topic.split"] != "" {
		c.Refuse(c.prefix+"type", "with enableDbTopicSplit a message would choose its database, "+
			"which is not supported; use a connector for each database")
	}
	// finishRoutes replaces {topic}, once the later transforms are known.
	if c.route("type", "{topic}") {
		c.extractions = append(c.extractions, e)
		c.messageRouter = c.prefix
	}
}

// placeholder returns what stands for an extraction's new topic in a topic.rename.N key. Such a key can read a field
// before all the edits, as value.PATH, or after all of them, as field.PATH, but not in between.
func (c *chain) placeholder(e extraction, keyIsText bool) string {
	changes := func(other edit) bool { return other.changes(e.field) }
	switch {
	case e.field == "" && (e.keyPath != "" || keyIsText):
		return "key" + e.keyPath
	case e.field == "":
		return transform.DecodedKey
	case !slices.ContainsFunc(c.edits[e.editsBefore:], changes):
		return "field" + translate.PathStep(e.field)
	case slices.ContainsFunc(c.edits[:e.editsBefore], changes):
		c.Refuse(e.prefix+"field.name", "transforms both before and after this one change %s, which is not supported; "+
			"put it last, and leave the field in: a table without its column passes over it", e.field)
	}
	return "value" + translate.PathStep(e.field)
}

func (c *chain) finishRoutes(keyIsText bool) {
	for _, e := range c.extractions {
		placeholder := c.placeholder(e, keyIsText)
		if e.orTopic {
			placeholder += "|topic"
		}
		c.routes[e.route].words[0] = "{" + placeholder + "}"
	}
	for i, r := range c.routes {
		c.Set("topic.rename."+strconv.Itoa(i+1), transform.JoinWords(r.words...), r.origin)
	}
	// The sink's state table has one offset range for each routed name. If messages choose the name, a partition has
	// many ranges, and none of them says how far the partition has been loaded.
	if c.messageRouter != "" {
		delete(c.Config, "start.state.table")
	}
}

// routedTopic is a topic's name before and after some routers.
type routedTopic struct{ original, routed string }

// routedTopics applies the routers so far to each of the connector's topics.
func (c *chain) routedTopics() (routed []routedTopic) {
	if c.messageRouter != "" {
		c.Refuse(c.prefix+"type", "reads the topic's name after %stype has taken it from the message, "+
			"which is not supported; put it before that transform", c.messageRouter)
		return nil
	}
	texts := map[int]string{}
	for i, r := range c.routes {
		texts[i+1] = transform.JoinWords(r.words...)
	}
	renames, _ := mapping.ParseRenames(texts) // Parsing the translated config reports the errors under their keys.
	topics, _ := c.Resolve(c.Unread["topics"])
	for topic := range strings.SplitSeq(topics, ",") {
		if topic = strings.TrimSpace(topic); topic != "" {
			routed = append(routed, routedTopic{original: topic, routed: renames.Apply(topic)})
		}
	}
	if routed == nil {
		c.Refuse(c.prefix+"type", "reads the topic's name after a RegexRouter, which is not supported with topics.regex; "+
			"list the topics, or put it before the router")
	}
	return routed
}
