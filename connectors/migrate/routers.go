package migrate

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/mapping"
)

// extraction is an ExtractTopic, whose placeholder depends on the transforms around it.
type extraction struct {
	prefix string
	// route is its index among the routes, and edits counts the changes to the value before it.
	route, edits int
	// field is the value's. Without one, keyPath leads into the key.
	field, keyPath string
	orTopic        bool
}

// route adds a topic.rename.N key for the current transform. It reports false if no row meets the predicate.
func (c *chain) route(origin string, words ...string) bool {
	switch kind, prefix, negate := c.predicate(); {
	case kind == "RecordIsTombstone" && !negate:
		return false
	case kind == "HasHeaderKey":
		c.refuse(c.prefix+"predicate", "a router that depends on a header is not supported; use clickhouse.table={header.NAME}")
	case kind == "TopicNameMatches" && negate:
		words = append(words, "unless", strings.TrimSpace(c.in[prefix+"pattern"]))
	case kind == "TopicNameMatches":
		words = append(words, "if", strings.TrimSpace(c.in[prefix+"pattern"]))
	}
	c.routes = append(c.routes, edit{origin: c.prefix + origin, words: words})
	return true
}

func (c *chain) routeByRegex() { c.route("regex", c.required("regex"), c.required("replacement")) }

func (c *chain) routeByTime() {
	key := c.prefix + "timestamp.format"
	layout := c.layout(key, cmp.Or(c.read(key), "yyyyMMdd"), false)
	name := cmp.Or(c.read(c.prefix+"topic.format"), "${topic}-${timestamp}")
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
	if field := c.read(c.prefix + "field.name"); field != "" {
		e.keyPath += fieldStep(field)
	}
	switch {
	case c.keyChange != "":
		c.refuse(c.keyChange+"type", "changes the key that ExtractTopic reads, which only ExtractField may")
	case c.in[keyConverter] == "":
		c.refuse(keyConverter, "is required with ExtractTopic$Key, here or in the workers' --defaults")
	default:
		c.readsKey = true
	}
	c.extractTopic(e)
}

func (c *chain) extractTopic(e extraction) {
	e.prefix, e.route, e.edits = c.prefix, len(c.routes), len(c.edits)
	e.orTopic = c.flag(c.prefix+"skip.missing.or.null", false)
	if c.Config["topic.split"] != "" {
		c.refuse(c.prefix+"type", "with enableDbTopicSplit a message would choose its database, which is not supported; use a connector for each database")
	}
	// finishRoutes writes the placeholder.
	if c.route("type", "{topic}") {
		c.extractions = append(c.extractions, e)
		c.messageRouter = c.prefix
	}
}

// extracted says where the new topic is found. A route sees a field before all the edits, or after them.
func (c *chain) extracted(e extraction, keyIsText bool) string {
	changes := func(other edit) bool { return other.changes(e.field) }
	switch {
	case e.field == "" && (e.keyPath != "" || keyIsText):
		return "key" + e.keyPath
	case e.field == "":
		return mapping.DecodedKey
	case !slices.ContainsFunc(c.edits[e.edits:], changes):
		return "field" + fieldStep(e.field)
	case slices.ContainsFunc(c.edits[:e.edits], changes):
		c.refuse(e.prefix+"field.name", "transforms both before and after this one change %s, which is not supported; "+
			"put it last, and leave the field in: a table without its column passes over it", e.field)
	}
	return "value" + fieldStep(e.field)
}

func (c *chain) finishRoutes(keyIsText bool) {
	for _, e := range c.extractions {
		placeholder := c.extracted(e, keyIsText)
		if e.orTopic {
			placeholder += "|topic"
		}
		c.routes[e.route].words[0] = "{" + placeholder + "}"
	}
	for i, r := range c.routes {
		c.set("topic.rename."+strconv.Itoa(i+1), mapping.JoinWords(r.words...), r.origin)
	}
	// The sink keeps a range for each new name, so none of them says how far a partition has got.
	if c.messageRouter != "" {
		delete(c.Config, "start.state.table")
	}
}

// routedTopics returns each topic, and its name after the routers so far.
func (c *chain) routedTopics() (pairs [][2]string) {
	if c.messageRouter != "" {
		c.refuse(c.prefix+"type", "reads the topic's name after %stype has taken it from the message, which is not supported; "+
			"put it before that transform", c.messageRouter)
		return nil
	}
	texts := map[int]string{}
	for i, r := range c.routes {
		texts[i+1] = mapping.JoinWords(r.words...)
	}
	renames, _ := mapping.ParseRenames(texts) // its problems are found again, under their keys
	topics, _ := c.resolve(c.in["topics"])
	for topic := range strings.SplitSeq(topics, ",") {
		if topic = strings.TrimSpace(topic); topic != "" {
			pairs = append(pairs, [2]string{topic, renames.Apply(topic)})
		}
	}
	if pairs == nil {
		c.refuse(c.prefix+"type", "reads the topic's name after a RegexRouter, which is not supported with topics.regex; "+
			"list the topics, or put it before the router")
	}
	return pairs
}
