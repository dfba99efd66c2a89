// Package connect translates a config of the official ClickHouse sink for Kafka Connect into Millrace's keys, with its
// converters and transforms. It refuses any key whose effect on the rows it cannot reproduce.
package connect

import (
	"cmp"
	"maps"
	"regexp"
	"strings"

	"millrace/connectors/migrate/translate"
)

const (
	sinkClass        = "com.clickhouse.kafka.connect.ClickHouseSinkConnector"
	ownClass         = "ClickHouseSink"
	consumerOverride = "consumer.override."
)

// tuningKeys tune Kafka Connect or the official sink, and do not affect the rows.
var tuningKeys = []string{
	"timeoutSeconds", "retryCount", "client_version", "clickhouseClientInsertTimeoutMs", "tableRefreshInterval",
	"zkPath", "keeperOnCluster", "clusterName", "tolerateStateMismatch", "bufferCount", "ignorePartitionsWhenBatching",
	"reportInsertedOffsets", "bypassRowBinary", "bypassSchemaValidation", "bypassFieldCleanup", "customInsertFormat",
	"auto.evolve.ddl.refresh.retries", "proxyHost", "proxyPort", "schemas.enable",
	"tasks.max.enforce", "connector.plugin.version", "config.action.reload",
	"errors.retry.timeout", "errors.retry.delay.max.ms",
	"errors.log.enable", "errors.log.include.messages", "errors.deadletterqueue.topic.replication.factor",
	"errors.deadletterqueue.context.headers.enable",
}

// clientKey is a key of Kafka's Java clients. Of those, only consumer.override.* reach the sink's consumer,
// but configs that follow ClickHouse's examples have others.
var clientKey = regexp.MustCompile(`^(consumer|producer|admin|ssl|sasl)\.|^security\.protocol$`)

// Keys returns the sink's keys that Millrace does not have itself, leaving out those with a variable part.
func Keys() []string {
	return append([]string{
		"hostname", "port", "ssl", "ssl_socket_sni", "database", "username", "password", DriverProperties, "proxyType",
		"exactlyOnce", "zkDatabase", "clickhouseSettings", "topic2TableMap", "enableDbTopicSplit", "dbTopicSplitChar",
		"suppressTableExistenceException", "insertFormat", "dateTimeFormats", "bufferFlushTime", "auto.evolve",
		"auto.evolve.struct.to.json", "debeziumCDCEnabled", "transforms", "predicates",
		keyConverter, valueConverter, "header.converter",
	}, tuningKeys...)
}

// IsSinkConfig reports whether a config was written for the official sink. Kafka Connect also knows the sink by the
// short name that is Millrace's own class, so with that name the sink's key "hostname" decides.
func IsSinkConfig(config map[string]string) bool {
	class := strings.TrimSpace(config["connector.class"])
	return class == sinkClass || class == ownClass+"Connector" || (class == ownClass && config["hostname"] != "")
}

// sinkTranslator adds the translation of the sink's keys to a Translator.
type sinkTranslator struct {
	*translate.Translator
	// defaults are the worker's.
	defaults map[string]string
}

// Translate translates a config for the official sink. Keys that the sink does not have are passed through, so that
// Millrace's own can be mixed in. defaults are the worker's, and resolve replaces the references in a value.
func Translate(config, defaults map[string]string, resolve func(string) (string, error)) translate.Result {
	t := &sinkTranslator{Translator: translate.New(config), defaults: defaults}
	t.Resolve = resolve
	t.inheritConverters()
	t.RefuseUnknownProviders()
	t.Take("connector.class")
	t.server()
	t.tables()
	t.delivery()
	t.JavaConsumer(consumerOverride)
	transforms := t.transforms()
	format := t.valueFormat(transforms.wraps)
	transforms.finish(format)
	t.insertSettings()

	t.Ignore("", tuningKeys...)
	t.IgnoreAll(keyConverter)
	t.IgnoreAll("header.converter")
	maps.DeleteFunc(t.Unread, func(key, _ string) bool { return clientKey.MatchString(key) })
	// The sink fills a column such as _timestamp from the field of that name, and not from the Kafka record.
	t.Set("record.columns", cmp.Or(t.Take("record.columns"), "plain"), "record.columns")
	t.passOwnKeysThrough()
	return t.Result
}

// passOwnKeysThrough copies the unread keys to the result, and refuses those that contradict a translated key.
func (t *sinkTranslator) passOwnKeysThrough() {
	for _, key := range t.UnreadKeys("") {
		written, translated := t.Unread[key], t.Config[key]
		switch {
		case translated == "":
			t.Config[key] = written
		case key == "filter" && written != "":
			t.Set(key, and(translated, written), key)
		case written != "" && written != translated:
			t.Refuse(key, "is also set by %s; keep one of the two", t.Origin[key])
			delete(t.Origin, key)
		}
	}
}
