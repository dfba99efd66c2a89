package migrate

import (
	"cmp"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"
)

const (
	sinkClass = "com.clickhouse.kafka.connect.ClickHouseSinkConnector"
	ownClass  = "ClickHouseSink"
	overrides = "consumer.override."
)

// idleKeys tune Kafka Connect or the official sink, and have no bearing on the rows.
var idleKeys = []string{
	"timeoutSeconds", "retryCount", "client_version", "clickhouseClientInsertTimeoutMs", "tableRefreshInterval",
	"zkPath", "keeperOnCluster", "clusterName", "tolerateStateMismatch", "bufferCount", "ignorePartitionsWhenBatching",
	"reportInsertedOffsets", "bypassRowBinary", "bypassSchemaValidation", "bypassFieldCleanup", "customInsertFormat",
	"auto.evolve.ddl.refresh.retries", "proxyHost", "proxyPort", "schemas.enable",
	"tasks.max.enforce", "connector.plugin.version", "config.action.reload", "errors.retry.timeout", "errors.retry.delay.max.ms",
	"errors.log.enable", "errors.log.include.messages", "errors.deadletterqueue.topic.replication.factor",
	"errors.deadletterqueue.context.headers.enable",
}

// clientKey is a key of Kafka's Java clients. Of those, only consumer.override.* reach the sink's consumer,
// but configs that follow ClickHouse's examples have others.
var clientKey = regexp.MustCompile(`^(consumer|producer|admin|ssl|sasl)\.|^security\.protocol$`)

// ConnectKeys returns the fixed names that a config for the official sink has beside ours.
func ConnectKeys() []string {
	return append([]string{
		"hostname", "port", "ssl", "ssl_socket_sni", "database", "username", "password", DriverProperties, "proxyType",
		"exactlyOnce", "zkDatabase", "clickhouseSettings", "topic2TableMap", "enableDbTopicSplit", "dbTopicSplitChar",
		"suppressTableExistenceException", "insertFormat", "dateTimeFormats", "bufferFlushTime", "auto.evolve",
		"auto.evolve.struct.to.json", "debeziumCDCEnabled", "transforms", "predicates", keyConverter, valueConverter, "header.converter",
	}, idleKeys...)
}

// IsConnect reports whether a config was written for the official sink. Its alias in Connect is our own class.
func IsConnect(config map[string]string) bool {
	class := strings.TrimSpace(config["connector.class"])
	return class == sinkClass || class == ownClass+"Connector" || class == ownClass && config["hostname"] != ""
}

// foreignReference is one to a config provider that Millrace does not have.
var foreignReference = regexp.MustCompile(`\$\{([\w.-]+):[^}]*\}`)

// Connect translates a config for the official sink. Keys that it does not know are passed on, so ours
// can be mixed in. defaults are the worker's, and resolve replaces references.
func Connect(config, defaults map[string]string, resolve func(string) (string, error)) Translation {
	t := newTranslator(config)
	t.resolve = resolve
	t.inheritConverters(defaults)
	t.refuseProviders()
	t.take("connector.class")
	t.server(defaults)
	t.tables()
	t.delivery(defaults)
	t.consumer(overrides)
	t.converters(t.transforms(), defaults)
	t.insertSettings(defaults)

	t.ignore("", idleKeys...)
	t.ignore("", t.left("header.converter")...)
	maps.DeleteFunc(t.in, func(key, _ string) bool { return clientKey.MatchString(key) })
	// The sink gives a column named _timestamp the field of that name.
	t.set("record.columns", cmp.Or(t.take("record.columns"), "plain"), "record.columns")
	for _, key := range t.left("") {
		switch own, ours := t.in[key], t.Config[key]; {
		case ours == "":
			t.Config[key] = own
		case key == "filter" && own != "":
			t.set(key, "("+ours+") && ("+own+")", key)
		case own != "" && own != ours:
			t.refuse(key, "is also set by %s; keep one of the two", t.Origin[key])
			delete(t.Origin, key)
		}
	}
	return t.Translation
}

func (t *translator) refuseProviders() {
	for _, key := range t.left("") {
		for _, ref := range foreignReference.FindAllStringSubmatch(t.in[key], -1) {
			if ref[1] != "env" && ref[1] != "file" {
				t.refuse(key, "the config provider %q is not supported; write ${env:MILLRACE_SECRET_NAME} or ${file:PATH:KEY}", ref[1])
			}
		}
	}
}

// DriverProperties is the key whose value is the query of a URL, and may hold a password.
const DriverProperties = "jdbcConnectionProperties"

func (t *translator) server(defaults map[string]string) {
	secure := t.flag("ssl", false)
	for property := range strings.SplitSeq(strings.TrimLeft(t.read(DriverProperties), "?"), "&") {
		switch name, value, _ := strings.Cut(strings.ToLower(property), "="); {
		case name == "ssl":
			secure = secure || value == "true"
		case name == "", name == "sslmode", strings.Contains(name, "timeout"), strings.Contains(name, "compress"):
		default:
			t.refuse(DriverProperties, "%.40q is not supported; use clickhouse.tls.ca, .cert and .key for TLS, and clickhouseSettings for settings", name)
		}
	}
	host, port, scheme := t.take("hostname"), cmp.Or(t.take("port"), "8443"), "http://"
	if secure {
		scheme = "https://"
	}
	switch {
	case strings.ContainsAny(foreignReference.ReplaceAllString(host, ""), "/@"):
		t.refuse("hostname", "give the host's name alone, without a scheme, a login or a path")
		t.Origin["clickhouse.url"] = "hostname"
	case net.ParseIP(host) != nil:
		t.set("clickhouse.url", scheme+net.JoinHostPort(host, port), "hostname")
	case host != "":
		t.set("clickhouse.url", scheme+host+":"+port, "hostname")
	case t.in["clickhouse.url"] == "" && defaults["clickhouse.url"] == "":
		t.Origin["clickhouse.url"] = "hostname"
	}
	t.move("username", "clickhouse.user")
	t.move("password", "clickhouse.password")
	t.move("database", "clickhouse.database")
	t.move("ssl_socket_sni", "clickhouse.tls.server.name")
	if proxy := strings.ToLower(t.read("proxyType")); proxy == "http" || proxy == "socks" {
		t.refuse("proxyType", "a connector has no proxy of its own; set HTTPS_PROXY or HTTP_PROXY for the workers, and remove this key")
	}
}

func (t *translator) tables() {
	tables := map[string]string{}
	for _, pair := range t.pairs("topic2TableMap", ",", "=") {
		// To the sink, a dot is part of the table's name.
		if tables[pair[0]] = pair[1]; strings.Contains(pair[1], ".") {
			tables[pair[0]] = cmp.Or(t.Config["clickhouse.database"], t.in["clickhouse.database"], "default") + "." + pair[1]
		}
	}
	var items []string
	for _, topic := range slices.Sorted(maps.Keys(tables)) {
		items = append(items, topic+"="+tables[topic])
	}
	t.set("clickhouse.table.map", strings.Join(items, ","), "topic2TableMap")
	if separator := t.take("dbTopicSplitChar"); t.flag("enableDbTopicSplit", false) {
		t.set("topic.split", separator, "dbTopicSplitChar")
	}
	if t.flag("auto.evolve", false) {
		t.set("table.evolve", "true", "auto.evolve")
	}
	for _, unsupported := range [][2]string{
		{"auto.evolve.struct.to.json", "a new struct becomes a String or Tuple column; add JSON columns yourself"},
		{"suppressTableExistenceException", "records are never dropped unasked; leave out the topics that have no table"},
		{"debeziumCDCEnabled", "its _version cannot be continued; load a new table with envelope=debezium"},
	} {
		if t.flag(unsupported[0], false) {
			t.refuse(unsupported[0], "is not supported: %s, and remove this key", unsupported[1])
		}
	}
}

func (t *translator) delivery(defaults map[string]string) {
	given, state := t.in["exactlyOnce"] != "", cmp.Or(t.take("zkDatabase"), "connect_state")
	switch {
	case t.flag("exactlyOnce", false):
		t.set("delivery", "exactly-once", "exactlyOnce")
		t.set("start.state.table", state, "zkDatabase")
	case given, t.in["delivery"] == "" && defaults["delivery"] == "":
		t.set("delivery", "at-least-once", "exactlyOnce")
	}
	if wait := t.take("bufferFlushTime"); wait != "0" {
		t.set("batch.max.ms", wait, "bufferFlushTime")
	}
}

func (t *translator) insertSettings(defaults map[string]string) {
	for _, pair := range t.parseCells(t.pairs("clickhouseSettings", ",", "="), defaults) {
		t.setting(pair[0], pair[1], "clickhouseSettings")
	}
}

var (
	// transportSetting says how an insert travels, which Millrace decides itself.
	transportSetting = regexp.MustCompile(`async_insert|^(wait_end_of_query|send_progress_in_http_headers|input_format_parallel_parsing)$`)
	parserSetting    = regexp.MustCompile(`^(input_)?format_|^date_time_|^bool_`)
	// lenientSetting, when on, has the server's parser take what Millrace's always does.
	lenientSetting = regexp.MustCompile(`^input_format_(skip_unknown_fields|import_nested_json|null_as_default|defaults_for_omitted_fields|` +
		`json_read_\w+|json_named_tuples_as_objects|json_ignore_unknown_keys_in_named_tuple|json_defaults_for_missing_elements_in_named_tuple|` +
		`json_empty_as_default|binary_read_json_as_string|avro_allow_missing_fields|avro_null_as_default|(csv|tsv)_empty_as_default)$`)
)

// setting translates one of ClickHouse's settings, once the format is known.
func (t *translator) setting(name, value, origin string) {
	value = strings.Trim(value, "'")
	on, serverParses := value == "1" || strings.EqualFold(value, "true"), strings.HasPrefix(t.Config["format"], serverFormat)
	switch {
	case transportSetting.MatchString(name):
	case strings.HasPrefix(name, "input_format_allow_errors_"):
		if strings.Trim(value, "0.") != "" {
			t.set("errors.tolerance", "all", origin)
		}
	case serverParses, !parserSetting.MatchString(name):
		t.set("clickhouse.settings."+name, value, origin)
	case name == "input_format_skip_unknown_fields" && !on:
		t.set("fields.unknown", "reject", origin)
	case name == "date_time_input_format" && value != "best_effort_us", name == "date_time_output_format", lenientSetting.MatchString(name) && on:
	default:
		t.refuse(origin, "%s = %s is for the server's parser, but Millrace parses the messages; remove it, and see docs/values.md", name, value)
	}
}
