package connect

import (
	"strings"

	"millrace/connectors/format/formats"
)

const (
	keyConverter   = "key.converter"
	valueConverter = "value.converter"
	// textFormat is the format of the converters that pass a message on without parsing it.
	textFormat = formats.Raw
)

var converterFormats = map[string]string{
	"org.apache.kafka.connect.json.JsonConverter":            formats.ConnectJSON,
	"org.apache.kafka.connect.storage.StringConverter":       textFormat,
	"org.apache.kafka.connect.converters.ByteArrayConverter": textFormat,
	"io.confluent.connect.avro.AvroConverter":                formats.Avro,
	"io.confluent.connect.protobuf.ProtobufConverter":        formats.Protobuf,
	"io.confluent.connect.json.JsonSchemaConverter":          formats.JSON,
}

// converterTuningKeys matter only to a converter that writes, or to its caches.
var converterTuningKeys = []string{
	"plugin.version", "converter.type", "schemas.enable", "schemas.cache.size", "schemas.cache.config", "decimal.format",
	"auto.register.schemas", "use.latest.version", "latest.compatibility.strict", "normalize.schemas",
	"max.schemas.per.subject", "key.subject.name.strategy", "value.subject.name.strategy", "connect.meta.data",
	"enhanced.avro.schema.support", "enhanced.protobuf.schema.support",
	"schema.registry.basic.auth.credentials.source", "replace.null.with.default",
}

// IsConverterKey reports whether a key belongs to a converter. Among a worker's defaults, such a key applies only to
// configs for the official sink.
func IsConverterKey(name string) bool {
	return strings.HasPrefix(name, keyConverter) || strings.HasPrefix(name, valueConverter)
}

// inheritConverters follows Kafka Connect: a connector that names no converter gets the worker's, with the worker's
// options and none of its own.
func (t *sinkTranslator) inheritConverters() {
	for _, converter := range []string{keyConverter, valueConverter} {
		if t.Unread[converter] != "" || t.defaults[converter] == "" {
			continue
		}
		t.IgnoreAll(converter)
		for key, value := range t.defaults {
			if strings.HasPrefix(key, converter) {
				t.Unread[key] = value
			}
		}
	}
}

// formatOf returns the format that a converter reads, or "" if the config names none.
func (t *sinkTranslator) formatOf(converter string) string {
	class := t.Read(converter)
	for fullName, format := range converterFormats {
		// Kafka Connect also accepts a class without its package, and without "Converter".
		shortName := fullName[strings.LastIndex(fullName, ".")+1:]
		if class != fullName && class != shortName && class+"Converter" != shortName {
			continue
		}
		if format == formats.ConnectJSON && !t.Bool(converter+".schemas.enable", true) {
			return formats.JSON
		}
		return format
	}
	if class != "" {
		t.Refuse(converter, "%s is not supported; "+
			"the JSON, String, ByteArray, Avro, Protobuf and JSON Schema converters are", class)
	}
	return ""
}

// valueFormat translates the value converter with its options, and returns the format.
// hoisted says whether the first transform of the value is HoistField.
func (t *sinkTranslator) valueFormat(hoisted bool) string {
	const schemasEnable = valueConverter + ".schemas.enable"
	hasConverter := t.Unread[valueConverter] != ""
	insertFormat := strings.ToUpper(t.Read("insertFormat"))
	format := t.formatOf(valueConverter)
	switch {
	case !hasConverter && t.Unread["format"] != "":
		format = t.Unread["format"]
	case !hasConverter && hoisted:
		t.Refuse(valueConverter, "is required with HoistField, here or in the workers' --defaults")
	case !hasConverter && t.Unread[schemasEnable] != "" && t.Bool(schemasEnable, true):
		format = formats.ConnectJSON
	case format == textFormat && hoisted:
		// The whole text becomes one field, so it is not parsed.
	case format == textFormat && (insertFormat == "CSV" || insertFormat == "TSV"):
		format = formats.ServerPrefix + insertFormat
	case format == textFormat, !hasConverter && t.defaults["format"] == "":
		format = formats.JSON
	}
	t.Set("format", format, valueConverter)
	t.protobufOptions(valueConverter+".", format == formats.Protobuf)
	t.converterOptions(valueConverter + ".")
	return format
}

// keyIsText reports whether the transforms that read the record's key get it as plain text. If they do not, the key
// must be JSON or be in valueFormat.
func (c *chain) keyIsText(valueFormat string) bool {
	if !c.readsKey {
		return false
	}
	hasConverter := c.Unread[keyConverter] != ""
	format := c.formatOf(keyConverter)
	switch {
	case !hasConverter:
		c.Refuse(keyConverter, "is required with KeyToValue, here or in the workers' --defaults")
	case format == textFormat:
		return true
	case format != "" && format != formats.JSON && format != valueFormat:
		c.Refuse(keyConverter, "KeyToValue takes a key that is text, JSON without a schema, or in the format of the value")
	}
	return false
}

// protobufOptions gives rows the shape that Confluent's converter does. Other converters ignore these keys.
func (t *sinkTranslator) protobufOptions(prefix string, isProtobuf bool) {
	flattenKey := prefix + "flatten.unions"
	indexKey := prefix + "generate.index.for.unions"
	wrapperKey := prefix + "wrapper.for.raw.primitives"
	onlyOwnKey := t.Unread[flattenKey] == "" && t.Unread[indexKey] == "" && t.Unread["format.oneof"] != ""
	flat := t.Bool(flattenKey, false)
	indexed := t.Bool(indexKey, true)
	unwrap := t.Bool(wrapperKey, true)
	// These two say only which fields are optional in Connect's schema, which does not change the rows.
	t.Bool(prefix+"optional.for.nullables", false)
	t.Bool(prefix+"wrapper.for.nullables", false)
	if !isProtobuf {
		return
	}
	switch {
	case onlyOwnKey:
		// The user has set format.oneof and neither of the converter's options, so their defaults do not apply.
	case flat:
		t.Set("format.oneof", "flat", flattenKey)
	case indexed:
		t.Set("format.oneof", "indexed", indexKey)
	default:
		t.Set("format.oneof", "named", indexKey)
	}
	if !unwrap {
		t.Set("format.wrapper", "keep", wrapperKey)
	}
}

func (t *sinkTranslator) converterOptions(prefix string) {
	t.Ignore(prefix, converterTuningKeys...)
	t.Move(prefix+"schema.registry.url", "schema.registry.url")
	t.Move(prefix+"bearer.auth.token", "schema.registry.token")
	for _, key := range []string{prefix + "schema.registry.basic.auth.user.info", prefix + "basic.auth.user.info"} {
		user, password, _ := strings.Cut(t.Read(key), ":")
		t.Set("schema.registry.user", user, key)
		t.Set("schema.registry.password", password, key)
	}
	if key := prefix + "basic.auth.credentials.source"; strings.EqualFold(t.Read(key), "SASL_INHERIT") {
		t.Set("schema.registry.user", t.Config["kafka.sasl.user"], key)
		t.Set("schema.registry.password", t.Config["kafka.sasl.password"], key)
	}
	t.AcceptOnly(prefix+"bearer.auth.credentials.source", "STATIC_TOKEN")
	t.AcceptOnly(prefix+"converter.encoding", "UTF-8", "UTF8")
	t.JavaTLS(prefix+"schema.registry.", "schema.registry.tls.")
	t.RefuseUnread(prefix)
}
