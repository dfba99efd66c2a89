package connect

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strings"

	"millrace/connectors/migrate/translate"
)

// DriverProperties is the key whose value is the query of a URL, and may hold a password.
const DriverProperties = "jdbcConnectionProperties"

// server translates ClickHouse's address and login.
func (t *sinkTranslator) server() {
	scheme := "http://"
	useTLS := t.Bool("ssl", false)
	if t.driverUsesTLS() || useTLS {
		scheme = "https://"
	}
	host := t.Take("hostname")
	port := cmp.Or(t.Take("port"), "8443")
	switch {
	case strings.ContainsAny(translate.WithoutReferences(host), "/@"):
		t.Refuse("hostname", "give the host's name alone, without a scheme, a login or a path")
		t.Origin["clickhouse.url"] = "hostname"
	case net.ParseIP(host) != nil:
		t.Set("clickhouse.url", scheme+net.JoinHostPort(host, port), "hostname")
	case host != "":
		t.Set("clickhouse.url", scheme+host+":"+port, "hostname")
	case t.Unread["clickhouse.url"] == "" && t.defaults["clickhouse.url"] == "":
		// The address is missing. This has that reported under the key that the user knows.
		t.Origin["clickhouse.url"] = "hostname"
	}
	t.Move("username", "clickhouse.user")
	t.Move("password", "clickhouse.password")
	t.Move("database", "clickhouse.database")
	t.Move("ssl_socket_sni", "clickhouse.tls.server.name")
	if proxy := strings.ToLower(t.Read("proxyType")); proxy == "http" || proxy == "socks" {
		t.Refuse("proxyType", "a connector has no proxy of its own; "+
			"set HTTPS_PROXY or HTTP_PROXY for the workers, and remove this key")
	}
}

// driverUsesTLS reads the JDBC driver's properties, and refuses those that do more than turn on TLS or tune the driver.
func (t *sinkTranslator) driverUsesTLS() (useTLS bool) {
	for property := range strings.SplitSeq(strings.TrimLeft(t.Read(DriverProperties), "?"), "&") {
		name, value, _ := strings.Cut(strings.ToLower(property), "=")
		switch {
		case name == "ssl":
			useTLS = useTLS || value == "true"
		case name == "", name == "sslmode", strings.Contains(name, "timeout"), strings.Contains(name, "compress"):
		default:
			t.Refuse(DriverProperties, "%.40q is not supported; "+
				"use clickhouse.tls.ca, .cert and .key for TLS, and clickhouseSettings for settings", name)
		}
	}
	return useTLS
}

// unsupportedFeatures are the sink's switches that must be off, each with what to do instead.
var unsupportedFeatures = []struct{ key, advice string }{
	{"auto.evolve.struct.to.json", "a new struct becomes a String or Tuple column; add JSON columns yourself"},
	{"suppressTableExistenceException", "records are never dropped unasked; leave out the topics that have no table"},
	{"debeziumCDCEnabled", "its _version cannot be continued; load a new table with envelope=debezium"},
}

// tables translates the keys that choose and change the tables.
func (t *sinkTranslator) tables() {
	database := cmp.Or(t.Config["clickhouse.database"], t.Unread["clickhouse.database"], "default")
	tables := map[string]string{}
	for _, pair := range t.Pairs("topic2TableMap", ",", "=") {
		table := pair.Value
		// To the sink, a dot is part of the table's name. In clickhouse.table.map the first dot ends the database.
		if strings.Contains(table, ".") {
			table = database + "." + table
		}
		tables[pair.Name] = table
	}
	var items []string
	for _, topic := range slices.Sorted(maps.Keys(tables)) {
		items = append(items, topic+"="+tables[topic])
	}
	t.Set("clickhouse.table.map", strings.Join(items, ","), "topic2TableMap")

	separator := t.Take("dbTopicSplitChar")
	if t.Bool("enableDbTopicSplit", false) {
		t.Set("topic.split", separator, "dbTopicSplitChar")
	}
	if t.Bool("auto.evolve", false) {
		t.Set("table.evolve", "true", "auto.evolve")
	}
	for _, feature := range unsupportedFeatures {
		if t.Bool(feature.key, false) {
			t.Refuse(feature.key, "is not supported: %s, and remove this key", feature.advice)
		}
	}
}

// delivery translates the guarantee, which for the sink is at-least-once unless its config says otherwise.
func (t *sinkTranslator) delivery() {
	hasSinkKey := t.Unread["exactlyOnce"] != ""
	hasOwnKey := t.Unread["delivery"] != "" || t.defaults["delivery"] != ""
	stateTable := cmp.Or(t.Take("zkDatabase"), "connect_state")
	switch {
	case t.Bool("exactlyOnce", false):
		t.Set("delivery", "exactly-once", "exactlyOnce")
		t.Set("start.state.table", stateTable, "zkDatabase")
	case hasSinkKey, !hasOwnKey:
		t.Set("delivery", "at-least-once", "exactlyOnce")
	}
	if wait := t.Take("bufferFlushTime"); wait != "0" {
		t.Set("batch.max.ms", wait, "bufferFlushTime")
	}
}

// insertSettings translates clickhouseSettings. Call it after the format has been chosen.
func (t *sinkTranslator) insertSettings() {
	settings := t.preferOwnCSVParser(t.Pairs("clickhouseSettings", ",", "="))
	for _, setting := range settings {
		t.ClickHouseSetting(setting.Name, setting.Value, "clickhouseSettings")
	}
}
