package connect

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"millrace/connectors/migrate/translate"
	"millrace/connectors/transform"
)

// nestedField matches one step of a path with field.syntax.version=V2. A dot between backticks is part of the name.
var nestedField = regexp.MustCompile("`(.+?)`(?:\\.|$)|([^.]+)")

// fieldPath reads the current transform's key "field" as a path.
func (c *chain) fieldPath() string {
	field := c.required("field")
	if !strings.EqualFold(c.Read(c.prefix+"field.syntax.version"), "V2") {
		return translate.PathStep(field)
	}
	var path strings.Builder
	for _, step := range nestedField.FindAllStringSubmatch(field, -1) {
		path.WriteString(translate.PathStep(step[1] + step[2]))
	}
	return path.String()
}

func (c *chain) hoist() {
	c.wraps = c.wraps || len(c.edits) == 0
	c.addEdit("", "wrap", c.required("field"))
}

func (c *chain) cast() {
	spec := c.prefix + "spec"
	if !strings.Contains(c.Unread[spec], ":") {
		c.Refuse(spec, "give FIELD:TYPE pairs; a cast of the whole value is not supported")
		return
	}
	for _, pair := range c.Pairs(spec, ",", ":") {
		words := []string{"cast", translate.ExactField(pair.Name), strings.ToLower(pair.Value)}
		c.edits = append(c.edits, edit{origin: spec, when: c.when, words: words})
	}
}

func (c *chain) insert() {
	// A trailing ! or ? says only whether the field is optional in the schema.
	field := func(part string) string {
		name := c.Read(c.prefix + part + ".field")
		if strings.HasSuffix(name, "!") || strings.HasSuffix(name, "?") {
			return name[:len(name)-1]
		}
		return name
	}
	for _, part := range []string{"topic", "partition", "offset", "timestamp"} {
		switch name := field(part); {
		case name == "":
		case part == "topic" && len(c.routes) > 0:
			for _, topic := range c.routedTopics() {
				c.addEdit("_topic == "+strconv.Quote(topic.original), "set-text", name, topic.routed)
			}
		case part == "timestamp":
			c.addEdit("", "set", name, part)
			c.timestampEdits = append(c.timestampEdits, len(c.edits))
			c.addEdit("", "write-time", translate.ExactField(name), "epoch-ms")
		default:
			c.addEdit("", "set", name, part)
		}
	}
	_, given := c.Unread[c.prefix+"static.value"]
	name := field("static")
	text := c.Take(c.prefix + "static.value")
	if name != "" && given {
		c.addEdit("", "set-text", name, text)
	} else if name != "" {
		c.Refuse(c.prefix+"static.value", "is required with static.field")
	}
}

// addFieldsEdit adds an edit that consists of words and then fields. Without fields it adds nothing.
func (c *chain) addFieldsEdit(fields []string, words ...string) {
	for _, field := range fields {
		words = append(words, translate.ExactField(field))
	}
	if len(fields) > 0 {
		c.addEdit("", words...)
	}
}

func (c *chain) requiredList(name string) []string {
	items := c.List(c.prefix+name, ",")
	if items == nil {
		c.Refuse(c.prefix+name, "is required")
	}
	return items
}

func (c *chain) mask() {
	fields := c.requiredList("fields")
	if replacement := c.Take(c.prefix + "replacement"); replacement != "" {
		c.addFieldsEdit(fields, "mask-with", replacement)
		return
	}
	c.addFieldsEdit(fields, "mask")
}

// headerFrom returns the fields that HeaderFrom removes. The headers that it adds do not matter, since the sink
// stores none.
func (c *chain) headerFrom() (moved []string) {
	c.headerChange = c.prefix
	fields, headers := c.requiredList("fields"), c.requiredList("headers")
	if fields != nil && headers != nil && len(fields) != len(headers) {
		c.Refuse(c.prefix+"headers", "give one name for each of the %d fields", len(fields))
	}
	switch operation := c.required("operation"); operation {
	case "move":
		return fields
	case "copy", "":
	default:
		c.Refuse(c.prefix+"operation", "%q is not move or copy", operation)
	}
	return nil
}

func (c *chain) keyToHeaders() {
	if c.headerFrom() != nil {
		c.keyChange = c.prefix
	}
}

func (c *chain) replace() {
	list := func(name, deprecatedName string) []string {
		fields := c.List(c.prefix+name, ",")
		deprecated := c.List(c.prefix+deprecatedName, ",")
		if fields == nil {
			return deprecated
		}
		return fields
	}
	c.addFieldsEdit(list("exclude", "blacklist"), "drop")
	c.addFieldsEdit(list("include", "whitelist"), "keep")
	words := []string{"rename"}
	for _, pair := range c.Pairs(c.prefix+"renames", ",", ":") {
		words = append(words, pair.Name, pair.Value)
	}
	if len(words) > 1 {
		c.addEdit("", words...)
	}
}

func (c *chain) keyToValue() {
	c.readsKey = true
	if c.keyChange != "" {
		c.Refuse(c.keyChange+"type", "changes the key that KeyToValue reads, which only ExtractField may")
	}
	c.Ignore(c.prefix, "shema_cache_max_size") // The misspelling is the sink's.
	source := transform.DecodedKey
	if c.keyPath != "" {
		source = "key" + c.keyPath
	}
	c.addEdit("", "set", cmp.Or(c.Read(c.prefix+"field"), "_key"), source)
}
