package migrate

import (
	"cmp"
	"maps"
	"strings"
)

const (
	keyConverter   = "key.converter"
	valueConverter = "value.converter"
	serverFormat   = "clickhouse:"
	// textFormat stands for the converters that pass a message on unread.
	textFormat = "raw"
)

var converterFormats = map[string]string{
	"org.apache.kafka.connect.json.JsonConverter":            "connect-json",
	"org.apache.kafka.connect.storage.StringConverter":       textFormat,
	"org.apache.kafka.connect.converters.ByteArrayConverter": textFormat,
	"io.confluent.connect.avro.AvroConverter":                "avro",
	"io.confluent.connect.protobuf.ProtobufConverter":        "protobuf",
	"io.confluent.connect.json.JsonSchemaConverter":          "json",
}

// idleConverterKeys matter only to a converter that writes, or to its caches.
var idleConverterKeys = []string{
	"plugin.version", "converter.type", "schemas.enable", "schemas.cache.size", "schemas.cache.config", "decimal.format",
	"auto.register.schemas", "use.latest.version", "latest.compatibility.strict", "normalize.schemas", "max.schemas.per.subject",
	"key.subject.name.strategy", "value.subject.name.strategy", "connect.meta.data", "enhanced.avro.schema.support",
	"enhanced.protobuf.schema.support", "schema.registry.basic.auth.credentials.source", "replace.null.with.default",
}

// IsConverterKey tells the keys that a worker's defaults give only to configs for the official sink.
func IsConverterKey(name string) bool {
	return strings.HasPrefix(name, keyConverter) || strings.HasPrefix(name, valueConverter)
}

// inheritConverters does as Connect does: a connector that names no converter gets the worker's, with
// the worker's options and none of its own.
func (t *translator) inheritConverters(defaults map[string]string) {
	for _, converter := range []string{keyConverter, valueConverter} {
		if t.in[converter] == "" && defaults[converter] != "" {
			t.ignore("", t.left(converter)...)
			inherited := maps.Clone(defaults)
			maps.DeleteFunc(inherited, func(name, _ string) bool { return !strings.HasPrefix(name, converter) })
			maps.Copy(t.in, inherited)
		}
	}
}

// formatOf returns the format that a converter reads, or nothing if none is named.
func (t *translator) formatOf(converter string) string {
	class := t.read(converter)
	for known, format := range converterFormats {
		if simple := known[strings.LastIndex(known, ".")+1:]; class == known || class == simple || class+"Converter" == simple {
			if format == "connect-json" && !t.flag(converter+".schemas.enable", true) {
				return "json"
			}
			return format
		}
	}
	if class != "" {
		t.refuse(converter, "%s is not supported; the JSON, String, ByteArray, Avro, Protobuf and JSON Schema converters are", class)
	}
	return ""
}

// converters chooses the format, and completes the transforms that depend on it.
func (t *translator) converters(c *chain, defaults map[string]string) {
	named, insertFormat := t.in[valueConverter] != "", strings.ToUpper(t.read("insertFormat"))
	format := t.formatOf(valueConverter)
	switch {
	case !named && t.in["format"] != "":
		format = t.in["format"]
	case !named && c.wraps:
		t.refuse(valueConverter, "is required with HoistField, here or in the workers' --defaults")
	case !named && t.in[valueConverter+".schemas.enable"] != "" && t.flag(valueConverter+".schemas.enable", true):
		format = "connect-json"
	case format == textFormat && c.wraps:
	case format == textFormat && (insertFormat == "CSV" || insertFormat == "TSV"):
		format = serverFormat + insertFormat
	case format == textFormat, !named && defaults["format"] == "":
		format = "json"
	}
	t.set("format", format, valueConverter)
	t.protobufOptions(valueConverter+".", format == "protobuf")
	t.converterOptions(valueConverter + ".")

	// The sink reads these only in messages that have a schema.
	for _, pair := range t.pairs("dateTimeFormats", ";", "=") {
		if format == "connect-json" || format == "avro" || format == "protobuf" {
			c.add("dateTimeFormats", "", "read-time", pair[0], "epoch-ms", t.layout("dateTimeFormats", pair[1], true))
		}
	}
	c.finish(c.keyIsText(format))
	t.ignore("", t.left(keyConverter)...)
}

// keyIsText reports whether KeyToValue gets the key's bytes. Otherwise the key must be one that the
// format of the values can read.
func (c *chain) keyIsText(values string) bool {
	if !c.readsKey {
		return false
	}
	named := c.in[keyConverter] != ""
	switch format := c.formatOf(keyConverter); {
	case !named:
		c.refuse(keyConverter, "is required with KeyToValue, here or in the workers' --defaults")
	case format == textFormat:
		return true
	case format != "" && format != "json" && format != values:
		c.refuse(keyConverter, "KeyToValue takes a key that is text, JSON without a schema, or in the format of the value")
	}
	return false
}

// protobufOptions gives rows the shape that Confluent's converter does. Other converters ignore these keys.
func (t *translator) protobufOptions(prefix string, isProtobuf bool) {
	flatten, index, wrapper := prefix+"flatten.unions", prefix+"generate.index.for.unions", prefix+"wrapper.for.raw.primitives"
	chosen := t.in[flatten] != "" || t.in[index] != ""
	flat, indexed, opened := t.flag(flatten, false), t.flag(index, true), t.flag(wrapper, true)
	// These say only which fields Connect's schema calls optional, and a wrapper feeds either kind of column.
	t.flag(prefix+"optional.for.nullables", false)
	t.flag(prefix+"wrapper.for.nullables", false)
	if !isProtobuf {
		return
	}
	switch {
	case !chosen && t.in["format.oneof"] != "":
	case flat:
		t.set("format.oneof", "flat", flatten)
	case indexed:
		t.set("format.oneof", "indexed", index)
	default:
		t.set("format.oneof", "named", index)
	}
	if !opened {
		t.set("format.wrapper", "keep", wrapper)
	}
}

func (t *translator) converterOptions(prefix string) {
	t.ignore(prefix, idleConverterKeys...)
	t.move(prefix+"schema.registry.url", "schema.registry.url")
	t.move(prefix+"bearer.auth.token", "schema.registry.token")
	for _, key := range []string{prefix + "schema.registry.basic.auth.user.info", prefix + "basic.auth.user.info"} {
		user, password, _ := strings.Cut(t.read(key), ":")
		t.set("schema.registry.user", user, key)
		t.set("schema.registry.password", password, key)
	}
	if key := prefix + "basic.auth.credentials.source"; strings.EqualFold(t.read(key), "SASL_INHERIT") {
		t.set("schema.registry.user", t.Config["kafka.sasl.user"], key)
		t.set("schema.registry.password", t.Config["kafka.sasl.password"], key)
	}
	t.only(prefix+"bearer.auth.credentials.source", "STATIC_TOKEN")
	t.only(prefix+"converter.encoding", "UTF-8", "UTF8")
	t.tls(prefix+"schema.registry.", "schema.registry.tls.")
	t.refuseLeft(prefix)
}

// only accepts a key that is unset, or has one of the values.
func (t *translator) only(key string, values ...string) {
	given := cmp.Or(t.read(key), values[0])
	for _, value := range values {
		if strings.EqualFold(given, value) {
			return
		}
	}
	t.refuse(key, "%q is not supported; only %s is", given, values[0])
}
