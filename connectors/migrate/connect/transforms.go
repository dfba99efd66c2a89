package connect

import (
	"cmp"
	"fmt"
	"strings"

	"millrace/connectors/transform"
)

const (
	kafkaTransforms    = "org.apache.kafka.connect.transforms."
	sinkTransforms     = "com.clickhouse.kafka.connect.transforms."
	debeziumTransforms = "io.debezium.transforms."
)

// chain translates a connector's transforms, in their order.
type chain struct {
	*sinkTranslator
	edits   []edit
	filters []string
	// routes become the topic.rename.N keys.
	routes      []edit
	extractions []extraction
	// messageRouter is the prefix of a transform that has taken the topic's name from the message, if one has.
	messageRouter string
	// timestampEdits holds the index of each edit that turns InsertField's timestamp into milliseconds.
	timestampEdits []int
	// wraps is set if the first transform of the value is HoistField.
	wraps bool
	// readsKey is set if a transform reads the record's key.
	readsKey bool
	// keyPath is the path that ExtractField has followed into the record's key so far.
	keyPath string
	// keyChange and headerChange are the prefix of a transform that changes the key or the headers. The sink stores
	// neither, so such a transform is skipped, and is refused only if a later one reads what it changed.
	keyChange, headerChange string

	// prefix starts the keys of the current transform.
	prefix string
	// when is the predicate of the current transform as a filter condition, or empty.
	when string
}

// addEdit adds an edit for the current transform. It applies to the rows that meet the transform's predicate and also
// when, unless that is empty.
func (c *chain) addEdit(when string, words ...string) {
	c.edits = append(c.edits, edit{origin: c.prefix + "type", when: and(c.when, when), words: words})
}

// and joins two filter conditions, either of which may be empty.
func and(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return "(" + a + ") && (" + b + ")"
}

func (t *sinkTranslator) transforms() *chain {
	c := &chain{sinkTranslator: t}
	for _, alias := range t.List("transforms", ",") {
		c.prefix = "transforms." + alias + "."
		before := len(t.Problems)
		c.transform(t.Read(c.prefix + "type"))
		t.Ignore(c.prefix, "plugin.version", "replace.null.with.default", "predicate", "negate")
		if len(t.Problems) == before {
			t.RefuseUnread(c.prefix)
		}
	}
	// Kafka Connect ignores the transforms and predicates that are defined but not listed.
	t.IgnoreAll("transforms.")
	t.IgnoreAll("predicates")
	return c
}

// topicRouters holds the translation of each transform that changes the topic's name.
var topicRouters = map[string]func(*chain){
	"RegexRouter":        (*chain).routeByRegex,
	"TimestampRouter":    (*chain).routeByTime,
	"ExtractTopic$Value": (*chain).routeByValue,
	"ExtractTopic$Key":   (*chain).routeByKey,
}

// rowTransforms holds the translation of each transform that may change or drop rows.
var rowTransforms = map[string]func(*chain){
	"Filter":                   func(c *chain) { c.dropRows("") },
	"Cast$Value":               (*chain).cast,
	"ExtractField$Value":       func(c *chain) { c.addEdit("", "pick", "$"+c.fieldPath()) },
	"Flatten$Value":            func(c *chain) { c.addEdit("", "flatten", cmp.Or(c.Read(c.prefix+"delimiter"), ".")) },
	"HoistField$Value":         (*chain).hoist,
	"InsertField$Value":        (*chain).insert,
	"ReplaceField$Value":       (*chain).replace,
	"TimestampConverter$Value": (*chain).convertTime,
	"MaskField$Value":          (*chain).mask,
	"HeaderFrom$Value":         func(c *chain) { c.addFieldsEdit(c.headerFrom(), "drop") },
	"HeaderFrom$Key":           (*chain).keyToHeaders,
	"KeyToValue":               (*chain).keyToValue,
	"ExtractNewRecordState":    (*chain).unwrap,
}

// transform translates the current transform. class is the Java class that its key "type" names.
func (c *chain) transform(class string) {
	kind := strings.TrimPrefix(strings.TrimPrefix(class, kafkaTransforms), sinkTransforms)
	if translateRouter := topicRouters[kind]; translateRouter != nil {
		translateRouter(c)
		return
	}
	c.when = c.condition()
	if c.when == never {
		c.IgnoreAll(c.prefix)
		return
	}
	if translateTransform := rowTransforms[strings.TrimPrefix(kind, debeziumTransforms)]; translateTransform != nil {
		translateTransform(c)
		return
	}
	// The other supported transforms leave the value as it is, so their options do not matter.
	switch {
	case kind == "ExtractField$Key" && c.when == "":
		c.keyPath += c.fieldPath()
	case kind == "InsertHeader", kind == "DropHeaders":
		c.headerChange = c.prefix
	case kind == "ValueToKey", strings.HasSuffix(kind, "$Key") && !strings.Contains(kind, "."):
		c.keyChange = c.prefix
	case kind == "SetSchemaMetadata$Value":
	case class == "":
		c.Refuse(c.prefix+"type", "is required")
	default:
		c.Refuse(c.prefix+"type", "%s is not supported, and could change the rows; "+
			"do its work with the keys of docs/mapping.md, or in a materialized view over a Null table", class)
	}
	c.IgnoreAll(c.prefix)
}

// dropRows filters out the rows that meet the current transform's predicate and also when, unless that is empty.
func (c *chain) dropRows(when string) {
	c.filters = append(c.filters, "!("+cmp.Or(and(c.when, when), "true")+")")
}

func (c *chain) required(name string) string {
	text := c.Read(c.prefix + name)
	if text == "" {
		c.Refuse(c.prefix+name, "is required")
	}
	return text
}

// finish writes Millrace's keys for all the transforms. It has to wait for the format, on which some of them depend.
func (c *chain) finish(valueFormat string) {
	c.dateTimeFormats(valueFormat)
	keyIsText := c.keyIsText(valueFormat)
	c.finishRoutes(keyIsText)
	c.keepSchemaTimes()
	c.omitRemovedFields()
	c.renumberOwnEdits()
	for i, e := range c.edits {
		last := len(e.words) - 1
		if keyIsText && e.words[0] == "set" && e.words[last] == transform.DecodedKey {
			e.words[last] = "key"
		}
		key := fmt.Sprintf("reshape.%d", i+1)
		c.Set(key, transform.JoinWords(e.words...), e.origin)
		c.Set(key+".if", e.when, e.origin)
	}
	c.Set("filter", strings.Join(c.filters, " && "), "transforms")
}
