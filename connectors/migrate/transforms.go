package migrate

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/mapping"
)

const (
	builtIn  = "org.apache.kafka.connect.transforms."
	sinksOwn = "com.clickhouse.kafka.connect.transforms."
)

// chain translates a connector's transforms, in their order.
type chain struct {
	*translator
	edits   []edit
	filters []string
	// routes are the topic.rename.N keys. messageRouter names a transform that has taken the topic from the message.
	routes        []edit
	extractions   []extraction
	messageRouter string
	// stamps holds the index of each edit that turns InsertField's timestamp into milliseconds.
	stamps []int
	// wraps is set when the first change to the value is HoistField, and readsKey when a transform reads the key.
	wraps, readsKey bool
	// keyPath is what ExtractField has taken from the key so far. keyChange and headerChange name a
	// transform whose work is not done, which is right only while nothing later reads it.
	keyPath, keyChange, headerChange string

	// The rest is about the current transform: the prefix of its keys, and its predicate as a condition.
	prefix, when string
}

// edit is one reshape.N or topic.rename.N key.
type edit struct {
	origin, when string
	words        []string
}

func (c *chain) add(origin, when string, words ...string) {
	c.edits = append(c.edits, edit{origin, when, words})
}

// change adds an edit for the current transform, under a further condition unless that is empty.
func (c *chain) change(when string, words ...string) {
	c.add(c.prefix+"type", both(c.when, when), words...)
}

func both(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return "(" + a + ") && (" + b + ")"
}

func (t *translator) transforms() *chain {
	c := &chain{translator: t}
	for _, alias := range t.list("transforms", ",") {
		c.prefix = "transforms." + alias + "."
		before := len(t.Problems)
		c.transform(t.read(c.prefix + "type"))
		t.ignore(c.prefix, "plugin.version", "replace.null.with.default", "predicate", "negate")
		if len(t.Problems) == before {
			t.refuseLeft(c.prefix)
		}
	}
	// Like Connect, pass over what the lists do not name.
	t.ignore("", slices.Concat(t.left("transforms."), t.left("predicates"))...)
	return c
}

func (c *chain) transform(class string) {
	kind := strings.TrimPrefix(strings.TrimPrefix(class, builtIn), sinksOwn)
	route := map[string]func(){
		"RegexRouter": c.routeByRegex, "TimestampRouter": c.routeByTime, "ExtractTopic$Value": c.routeByValue, "ExtractTopic$Key": c.routeByKey,
	}[kind]
	if route != nil {
		route()
		return
	}
	if c.when = c.condition(); c.when == never {
		c.ignore("", c.left(c.prefix)...)
		return
	}
	translate := map[string]func(){
		"Filter":                   func() { c.drop("") },
		"Cast$Value":               c.cast,
		"ExtractField$Value":       func() { c.change("", "pick", "$"+c.fieldPath()) },
		"Flatten$Value":            func() { c.change("", "flatten", cmp.Or(c.read(c.prefix+"delimiter"), ".")) },
		"HoistField$Value":         c.hoist,
		"InsertField$Value":        c.insert,
		"ReplaceField$Value":       c.replace,
		"TimestampConverter$Value": c.convertTime,
		"MaskField$Value":          c.mask,
		"HeaderFrom$Value":         func() { c.changeFields(c.headerFrom(), "drop") },
		"HeaderFrom$Key":           c.keyToHeaders,
		"KeyToValue":               c.keyToValue,
		"ExtractNewRecordState":    c.unwrap,
	}[strings.TrimPrefix(kind, "io.debezium.transforms.")]
	switch {
	case translate != nil:
		translate()
		return
	case kind == "ExtractField$Key" && c.when == "":
		c.keyPath += c.fieldPath()
	case kind == "InsertHeader", kind == "DropHeaders":
		c.headerChange = c.prefix
	case kind == "ValueToKey", strings.HasSuffix(kind, "$Key") && !strings.Contains(kind, "."):
		c.keyChange = c.prefix
	case kind == "SetSchemaMetadata$Value":
	case class == "":
		c.refuse(c.prefix+"type", "is required")
	default:
		c.refuse(c.prefix+"type", "%s is not supported, and could change the rows; do its work with the keys of docs/mapping.md, "+
			"or in a materialized view over a Null table", class)
	}
	c.ignore("", c.left(c.prefix)...)
}

// drop filters out the rows that meet the current predicate and a further condition.
func (c *chain) drop(when string) {
	c.filters = append(c.filters, "!("+cmp.Or(both(c.when, when), "true")+")")
}

// never is the condition of a transform that no row meets.
const never = "false"

// predicate returns the kind of the current transform's predicate, and the prefix of its keys. It does not
// take them, since transforms may share one.
func (c *chain) predicate() (kind, prefix string, negate bool) {
	alias := c.read(c.prefix + "predicate")
	if negate = c.flag(c.prefix+"negate", false); alias == "" {
		return "", "", false
	}
	prefix = "predicates." + alias + "."
	class := strings.TrimSpace(c.in[prefix+"type"])
	kind = strings.TrimPrefix(class, builtIn+"predicates.")
	needs, known := map[string]string{"RecordIsTombstone": "type", "HasHeaderKey": "name", "TopicNameMatches": "pattern"}[kind]
	_, err := regexp.Compile(c.in[prefix+"pattern"])
	switch {
	case class == "":
		c.refuse(c.prefix+"predicate", "there is no %stype", prefix)
	case !known:
		c.refuse(prefix+"type", "%s is not supported; HasHeaderKey, RecordIsTombstone and TopicNameMatches are", class)
	case c.in[prefix+needs] == "":
		c.refuse(prefix+needs, "is required")
	case err != nil:
		c.refuse(prefix+"pattern", "%v; patterns have the syntax of RE2", err)
	default:
		return kind, prefix, negate
	}
	return "", "", false
}

// condition returns the current transform's predicate as a filter, or nothing if every row meets it.
func (c *chain) condition() (when string) {
	kind, prefix, negate := c.predicate()
	switch pattern := "^(?:" + strings.TrimSpace(c.in[prefix+"pattern"]) + ")$"; {
	case kind == "", kind == "RecordIsTombstone" && negate:
		return ""
	case kind == "RecordIsTombstone": // a tombstone gives no row
		return never
	case kind == "HasHeaderKey":
		if c.headerChange != "" {
			c.refuse(c.headerChange+"type", "changes the headers that %stype reads, which is not supported", prefix)
		}
		when = strconv.Quote(strings.TrimSpace(c.in[prefix+"name"])) + " in _headers"
	case len(c.routes) == 0:
		when = "_topic matches " + strconv.Quote(pattern)
	default:
		var topics []string
		for _, pair := range c.routedTopics() {
			if matches, _ := regexp.MatchString(pattern, pair[1]); matches {
				topics = append(topics, strconv.Quote(pair[0]))
			}
		}
		when = "_topic in [" + strings.Join(topics, ", ") + "]"
	}
	if negate {
		return "!(" + when + ")"
	}
	return when
}

func (c *chain) required(name string) string {
	text := c.read(c.prefix + name)
	if text == "" {
		c.refuse(c.prefix+name, "is required")
	}
	return text
}

// finish writes the keys, once it is known how the record's key is read.
func (c *chain) finish(keyIsText bool) {
	c.finishRoutes(keyIsText)
	c.keepSchemaTimes()
	c.dropIdleFields()
	c.renumberOwnEdits()
	for i, e := range c.edits {
		key := fmt.Sprintf("reshape.%d", i+1)
		if last := len(e.words) - 1; keyIsText && e.words[0] == "set" && e.words[last] == mapping.DecodedKey {
			e.words[last] = "key"
		}
		c.set(key, mapping.JoinWords(e.words...), e.origin)
		c.set(key+".if", e.when, e.origin)
	}
	c.set("filter", strings.Join(c.filters, " && "), "transforms")
}
