package migrate

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/mapping"
	"millrace/connectors/timelayout"
)

// fieldStep is one step of a path in a column.NAME.from key.
func fieldStep(name string) string {
	if strings.Contains(name, "']") {
		return `["` + name + `"]`
	}
	return "['" + name + "']"
}

var plainName = regexp.MustCompile(`^[\pL\pN]+$`)

// exactField names one top-level field in a reshape.N key, where a bare a.b or a_b may also be a path.
func exactField(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return "$" + fieldStep(name)
}

// nestedField is one step of a path in Connect's second syntax, where backticks keep a dot.
var nestedField = regexp.MustCompile("`(.+?)`(?:\\.|$)|([^.]+)")

func (c *chain) fieldPath() string {
	field := c.required("field")
	if !strings.EqualFold(c.read(c.prefix+"field.syntax.version"), "V2") {
		return fieldStep(field)
	}
	var path strings.Builder
	for _, step := range nestedField.FindAllStringSubmatch(field, -1) {
		path.WriteString(fieldStep(step[1] + step[2]))
	}
	return path.String()
}

func (c *chain) hoist() {
	c.wraps = c.wraps || len(c.edits) == 0
	c.change("", "wrap", c.required("field"))
}

func (c *chain) cast() {
	spec := c.prefix + "spec"
	if !strings.Contains(c.in[spec], ":") {
		c.refuse(spec, "give FIELD:TYPE pairs; a cast of the whole value is not supported")
		return
	}
	for _, pair := range c.pairs(spec, ",", ":") {
		c.add(spec, c.when, "cast", exactField(pair[0]), strings.ToLower(pair[1]))
	}
}

func (c *chain) insert() {
	// A last ! or ? says only whether the field is optional in the schema.
	field := func(part string) string {
		name := c.read(c.prefix + part + ".field")
		if strings.HasSuffix(name, "!") || strings.HasSuffix(name, "?") {
			return name[:len(name)-1]
		}
		return name
	}
	for _, part := range []string{"topic", "partition", "offset", "timestamp"} {
		switch name := field(part); {
		case name == "":
		case part == "topic" && len(c.routes) > 0:
			for _, pair := range c.routedTopics() {
				c.change("_topic == "+strconv.Quote(pair[0]), "set-text", name, pair[1])
			}
		case part == "timestamp":
			c.change("", "set", name, part)
			c.stamps = append(c.stamps, len(c.edits))
			c.change("", "write-time", exactField(name), "epoch-ms")
		default:
			c.change("", "set", name, part)
		}
	}
	_, given := c.in[c.prefix+"static.value"]
	if name, text := field("static"), c.take(c.prefix+"static.value"); name != "" && given {
		c.change("", "set-text", name, text)
	} else if name != "" {
		c.refuse(c.prefix+"static.value", "is required with static.field")
	}
}

// changeFields adds an edit whose first words are followed by fields, unless there are none.
func (c *chain) changeFields(fields []string, words ...string) {
	for _, field := range fields {
		words = append(words, exactField(field))
	}
	if len(fields) > 0 {
		c.change("", words...)
	}
}

func (c *chain) requiredList(name string) []string {
	items := c.list(c.prefix+name, ",")
	if items == nil {
		c.refuse(c.prefix+name, "is required")
	}
	return items
}

func (c *chain) mask() {
	fields := c.requiredList("fields")
	if replacement := c.take(c.prefix + "replacement"); replacement != "" {
		c.changeFields(fields, "mask-with", replacement)
		return
	}
	c.changeFields(fields, "mask")
}

// headerFrom returns the fields that HeaderFrom takes away. The sink stores no headers.
func (c *chain) headerFrom() (moved []string) {
	c.headerChange = c.prefix
	fields, headers := c.requiredList("fields"), c.requiredList("headers")
	if fields != nil && headers != nil && len(fields) != len(headers) {
		c.refuse(c.prefix+"headers", "give one name for each of the %d fields", len(fields))
	}
	switch operation := c.required("operation"); operation {
	case "move":
		return fields
	case "copy", "":
	default:
		c.refuse(c.prefix+"operation", "%q is not move or copy", operation)
	}
	return nil
}

func (c *chain) keyToHeaders() {
	if c.headerFrom() != nil {
		c.keyChange = c.prefix
	}
}

func (c *chain) replace() {
	for _, names := range [][3]string{{"drop", "exclude", "blacklist"}, {"keep", "include", "whitelist"}} {
		fields, old := c.list(c.prefix+names[1], ","), c.list(c.prefix+names[2], ",")
		if fields == nil {
			fields = old
		}
		c.changeFields(fields, names[0])
	}
	words := []string{"rename"}
	for _, pair := range c.pairs(c.prefix+"renames", ",", ":") {
		words = append(words, pair[:]...)
	}
	if len(words) > 1 {
		c.change("", words...)
	}
}

func (c *chain) convertTime() {
	field, target := exactField(c.required("field")), c.required("target.type")
	precision := cmp.Or(c.read(c.prefix+"unix.precision"), "milliseconds")
	unit := map[string]string{"seconds": "epoch-s", "milliseconds": "epoch-ms", "microseconds": "epoch-us", "nanoseconds": "epoch-ns"}[precision]
	layout := c.layout(c.prefix+"format", c.read(c.prefix+"format"), false)
	form, known := map[string]string{"Timestamp": "instant", "Date": "date", "Time": "clock", "unix": unit, "string": layout}[target]
	switch {
	case unit == "":
		c.refuse(c.prefix+"unix.precision", "%q is not seconds, milliseconds, microseconds or nanoseconds", precision)
	case !known:
		c.refuse(c.prefix+"target.type", "%q is not string, unix, Date, Time or Timestamp", target)
	case form == "":
		c.refuse(c.prefix+"format", "is required for the target type string")
	default:
		c.change("", "read-time", field, unit, layout)
		c.change("", "write-time", field, form)
	}
}

var (
	quotedText = regexp.MustCompile(`'[^']*'`)
	quotedOrT  = regexp.MustCompile(`'[^']*'|T`)
	// modernLetters mean something else, or nothing, to SimpleDateFormat. Its S counts milliseconds,
	// which is a fraction only as SSS.
	modernLetters = regexp.MustCompile(`S+|u+|x+|V+`)
)

// layout checks a Java date pattern, and marks it as one. It is DateTimeFormatter's if modern, and otherwise SimpleDateFormat's.
func (t *translator) layout(key, pattern string, modern bool) string {
	if pattern == "" {
		return ""
	}
	// Java wants quotes around a T, but stored configs may lack them.
	pattern = quotedOrT.ReplaceAllStringFunc(pattern, func(text string) string {
		if text == "T" {
			return "'T'"
		}
		return text
	})
	// A layout that is refused gives way to one that draws no second problem.
	const standIn = timelayout.JavaPrefix + "yyyy"
	for _, letters := range modernLetters.FindAllString(quotedText.ReplaceAllString(pattern, " "), -1) {
		if !modern && letters != "SSS" {
			t.refuse(key, "%q in the pattern %q is not supported: to SimpleDateFormat only SSS is a fraction, and only y a year; "+
				"correct it, or see column.NAME.format in docs/values.md", letters, pattern)
			return standIn
		}
	}
	if _, err := timelayout.Compile(timelayout.JavaPrefix + pattern); err != nil {
		t.refuse(key, "in the pattern %q, %v; correct it, or see column.NAME.format in docs/values.md", pattern, errors.Unwrap(err))
		return standIn
	}
	return timelayout.JavaPrefix + pattern
}

func (c *chain) keyToValue() {
	if c.readsKey = true; c.keyChange != "" {
		c.refuse(c.keyChange+"type", "changes the key that KeyToValue reads, which only ExtractField may")
	}
	c.ignore(c.prefix, "shema_cache_max_size") // so the sink spells it
	source := mapping.DecodedKey
	if c.keyPath != "" {
		source = "key" + c.keyPath
	}
	c.change("", "set", cmp.Or(c.read(c.prefix+"field"), "_key"), source)
}

// unwrap translates Debezium's ExtractNewRecordState, which passes on what is no change event.
func (c *chain) unwrap() {
	const live, deleted, either = `op in ["c", "r", "u"]`, `op == "d"`, `op in ["c", "r", "u", "d"]`
	if len(c.edits) > 0 {
		c.refuse(c.prefix+"type", "must come before the other transforms that change the value")
	}
	key := c.prefix + "delete.tombstone.handling.mode"
	if c.in[key] == "" {
		key = c.prefix + "delete.handling.mode"
	}
	mode := strings.ToLower(c.read(key))
	c.change(live, "pick", "$.after")
	switch mode {
	case "rewrite", "rewrite-with-tombstone":
		c.drop(`op in ["t", "m"]`)
		c.change(deleted, "pick", "$.before")
		c.change(live, "set-text", "__deleted", "false")
		c.change(deleted, "set-text", "__deleted", "true")
	case "", "drop", "none", "tombstone", "delete-to-tombstone":
		c.drop(`op in ["d", "t", "m"]`)
	default:
		c.refuse(key, "%q is not drop, tombstone, rewrite, rewrite-with-tombstone or delete-to-tombstone", mode)
	}
	prefix := "__"
	if _, given := c.in[c.prefix+"add.fields.prefix"]; given {
		prefix = c.read(c.prefix + "add.fields.prefix")
	}
	for _, item := range c.list(c.prefix+"add.fields", ",") {
		field, name, _ := strings.Cut(item, ":")
		c.change(either, "set", prefix+cmp.Or(name, strings.ReplaceAll(field, ".", "_")), "$."+eventPath(field))
	}
	if c.take(c.prefix+"add.headers") != "" {
		c.headerChange = c.prefix
	}
	c.ignore(c.prefix, "add.headers.prefix", "drop.tombstones", "delete.handling.mode")
}

// eventPath says where in a change event Debezium looks for a field of add.fields.
func eventPath(field string) string {
	switch {
	case strings.Contains(field, "."), slices.Contains([]string{"op", "ts_ms", "ts_us", "ts_ns"}, field):
		return field
	case slices.Contains([]string{"id", "total_order", "data_collection_order"}, field):
		return "transaction." + field
	}
	return "source." + field
}
