package connect_test

import (
	"crypto/tls"
	"encoding/pem"
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"millrace/connectors"
	mt "millrace/connectors/migrate/migratetest"
	"millrace/internal/dbname"
)

const smt = "org.apache.kafka.connect.transforms."

func official(pairs ...string) map[string]string {
	return mt.With(map[string]string{
		"name": "sink", "connector.class": "com.clickhouse.kafka.connect.ClickHouseSinkConnector", "topics": "a",
		"hostname": "house",
	}, pairs...)
}

func TestTheSinksDefaults(t *testing.T) {
	c := mt.Parse(t, mt.Worker, official())
	mt.Equal(t, "the address", c.ClickHouse.URLs[0], "http://house:8443")
	mt.Equal(t, "at least once", c.ClickHouse.AtLeastOnce, true)
	mt.Equal(t, "the state table", c.StateTable, "")
	mt.Equal(t, "the group", c.Kafka.Group, "connect-sink")
}

func TestClientKeysThatConnectPassesOver(t *testing.T) {
	config := official("security.protocol", "SSL", "ssl.truststore.location", "/a.jks", "consumer.group.id", "g",
		"sasl.jaas.config", "marker",
		"ssl.truststore.password", "marker")
	c := mt.Parse(t, mt.Worker, config)
	mt.Equal(t, "TLS", c.Kafka.TLS, (*tls.Config)(nil))
	mt.Equal(t, "the group", c.Kafka.Group, "connect-sink")
	hidden := mt.With(config, "sasl.jaas.config", connectors.Hidden, "ssl.truststore.password", connectors.Hidden)
	mt.Equal(t, "only secrets are hidden", maps.Equal(connectors.Hide(config), hidden), true)
}

func TestAConfigWithLogins(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	onOneLine := strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{
		Type: "CERTIFICATE", Bytes: server.Certificate().Raw,
	})), "\n", " ")
	t.Setenv("MILLRACE_SECRET_REGISTRY", "key:se:cret")
	c := mt.Parse(t, mt.Worker,
		official("hostname", "::1", "port", "9", "ssl", "TRUE", "username", "u", "password", " p ", "exactlyOnce", "true",
			"jdbcConnectionProperties", "?sslmode=STRICT",
			"clickhouseSettings", "async_insert=1, date_time_input_format=best_effort,insert_quorum=2",
			"consumer.override.bootstrap.servers", "SASL_SSL://k:1", "consumer.override.group.id", "g",
			"consumer.override.security.protocol", "SASL_SSL",
			"consumer.override.sasl.mechanism", "SCRAM-SHA-512", "consumer.override.ssl.truststore.certificates", onOneLine,
			"consumer.override.sasl.jaas.config", `org.apache.kafka.common.security.scram.ScramLoginModule required `+
				`username='me' password="a\"b; c=d";`,
			"value.converter", "io.confluent.connect.avro.AvroConverter",
			"value.converter.schema.registry.url", "https://registry",
			"value.converter.basic.auth.credentials.source", "USER_INFO",
			"value.converter.basic.auth.user.info", "${env:MILLRACE_SECRET_REGISTRY}",
			"rate.max.rows", "5", "transforms.unlisted.type", "anything"))
	mt.Equal(t, "the address", c.ClickHouse.URLs[0], "https://[::1]:9")
	mt.Equal(t, "the login", c.ClickHouse.User+c.ClickHouse.Password, "up")
	mt.Equal(t, "the settings", maps.Equal(c.ClickHouse.Settings, map[string]string{"insert_quorum": "2"}), true)
	mt.Equal(t, "the state table", c.StateTable, "connect_state")
	mt.Equal(t, "Kafka", c.Kafka.Brokers[0]+" "+c.Kafka.Group+" "+c.Kafka.SASL.User+" "+c.Kafka.SASL.Password,
		`k:1 g me a"b; c=d`)
	mt.Equal(t, "a private CA", c.Kafka.TLS.RootCAs != nil, true)
	mt.Equal(t, "the format", c.Mapping.Format+" "+c.Mapping.Registry.Password, "avro se:cret")
	mt.Equal(t, "our own key", c.RateRows, 5)
}

func TestAPlainConsumerDropsTheWorkersLogin(t *testing.T) {
	env := connectors.Environment{Defaults: mt.With(mt.Worker.Defaults, "kafka.tls.enabled", "true",
		"kafka.sasl.mechanism", "PLAIN", "kafka.sasl.user", "u", "kafka.sasl.password", "p")}
	c := mt.Parse(t, env, official("consumer.override.security.protocol", "PLAINTEXT"))
	mt.Equal(t, "TLS", c.Kafka.TLS, (*tls.Config)(nil))
	mt.Equal(t, "the mechanism", c.Kafka.SASL.Mechanism, "")
}

func TestTheWorkersConverterIsForTheSinksConfigsAlone(t *testing.T) {
	env := connectors.Environment{Defaults: mt.With(mt.Worker.Defaults,
		"value.converter", "org.apache.kafka.connect.json.JsonConverter")}
	if err := env.Check(); err != nil {
		t.Error(err)
	}
	mt.Equal(t, "without a class",
		mt.Parse(t, env, official("value.converter.schemas.enable", "false")).Mapping.Format, "connect-json")
	mt.Equal(t, "with one", mt.Parse(t, env,
		official("value.converter", "JsonConverter", "value.converter.schemas.enable", "false")).Mapping.Format, "json")
	mt.Equal(t, "ours",
		mt.Parse(t, env, map[string]string{"name": "n", "topics": "a", "clickhouse.url": "house"}).Mapping.Format, "json")
}

func TestTablesOfRoutedTopics(t *testing.T) {
	c := mt.Parse(t, mt.Worker,
		official("topics", "", "topics.regex", ".*", "database", "main", "topic2TableMap", "x=y, dotted=a.b",
			"enableDbTopicSplit", "true", "dbTopicSplitChar", ".",
			"transforms", "r", "transforms.r.type", "RegexRouter", "transforms.r.regex", `pg\.(?<rest>.*)`,
			"transforms.r.replacement", "${rest}"))
	for topic, want := range map[string][2]string{
		"plain": {"main", "plain"}, "pg.shop.orders": {"shop", "orders"}, "pg.shop.x": {"shop", "y"},
		"a.b.c": {"main", "a.b.c"}, "dotted": {"main", "a.b"},
	} {
		got, _ := c.Mapper.Target(topic)
		mt.Equal(t, topic, got, dbname.Table{Database: want[0], Name: want[1]})
	}
}

func TestWhatWouldChangeTheRowsIsRefusedByItsKey(t *testing.T) {
	one := func(class string, pairs ...string) []string {
		return append([]string{"transforms", "a", "transforms.a.type", class}, pairs...)
	}
	then := func(first, second string, pairs ...string) []string {
		return append([]string{"transforms", "a,b", "transforms.a.type", first, "transforms.b.type", second}, pairs...)
	}
	for _, c := range []struct {
		key, words string
		pairs      []string
	}{
		{"hostname", "required", []string{"hostname", ""}},
		{"hostname", "without a scheme", []string{"hostname", "https://me:marker@house"}},
		{"hostname", "clickhouse.url", []string{"port", "x"}},
		{"topic2tablemap", "did you mean topic2TableMap", []string{"topic2tablemap", "a=b"}},
		{"exactlyOnce", "neither", []string{"exactlyOnce", "yes"}},
		{"delivery", "exactlyOnce", []string{"exactlyOnce", "false", "delivery", "exactly-once"}},
		{"password", `"vault"`, []string{"password", "${vault:path:marker}"}},
		{"debeziumCDCEnabled", "envelope=debezium", []string{"debeziumCDCEnabled", "true"}},
		{"suppressTableExistenceException", "not supported", []string{"suppressTableExistenceException", "true"}},
		{"clickhouseSettings", "insert_deduplicate", []string{"clickhouseSettings", "insert_deduplicate=0"}},
		{"clickhouseSettings", "best_effort_us", []string{"clickhouseSettings", "date_time_input_format=best_effort_us"}},
		{
			"value.converter", "LongConverter", []string{"value.converter", "org.apache.kafka.connect.converters.LongConverter"},
		},
		{
			"value.converter.converter.encoding", "UTF-16",
			[]string{"value.converter", "StringConverter", "value.converter.converter.encoding", "UTF-16"},
		},
		{"consumer.override.ssl.truststore.location", "PEM", []string{"consumer.override.ssl.truststore.location", "/a.jks"}},
		{
			"consumer.override.sasl.jaas.config", "option",
			[]string{"consumer.override.sasl.jaas.config", `M required keyTab="marker";`},
		},
		{"transforms.a.fields", "required", one(smt + "MaskField$Value")},
		{
			"transforms.a.operation", "move or copy", one(smt+"HeaderFrom$Value", "transforms.a.fields", "x",
				"transforms.a.headers", "h", "transforms.a.operation", "cut"),
		},
		{
			"transforms.a.format", "year of a week", one(smt+"TimestampConverter$Value", "transforms.a.field", "f",
				"transforms.a.target.type", "string", "transforms.a.format", "YYYY"),
		},
		{
			"transforms.a.format", `"uuuu"`, one(smt+"TimestampConverter$Value", "transforms.a.field", "f",
				"transforms.a.target.type", "string", "transforms.a.format", "uuuu"),
		},
		{"transforms.a.type", "io.confluent", one("io.confluent.connect.transforms.Filter$Value")},
		{"transforms.a.delimeter", "not supported", one(smt+"Flatten$Value", "transforms.a.delimeter", "_")},
		{"transforms.a.spec", "int128", one(smt+"Cast$Value", "transforms.a.spec", "n:int128")},
		{"transforms.a.regex", "$2", one(smt+"RegexRouter", "transforms.a.regex", "(a)", "transforms.a.replacement", "$2")},
		{"transforms.a.predicate", "predicates.p.type", one(smt+"Filter", "transforms.a.predicate", "p")},
		{
			"transforms.a.format", `"SSSSSS"`, one(smt+"TimestampConverter$Value", "transforms.a.field", "f",
				"transforms.a.target.type", "unix", "transforms.a.format", "ss.SSSSSS"),
		},
		{
			"transforms.a.route.by.field", "not supported",
			one("io.debezium.transforms.ExtractNewRecordState", "transforms.a.route.by.field", "f"),
		},
		{"key.converter", "required", one("com.clickhouse.kafka.connect.transforms.KeyToValue")},
		{"transforms.a.type", "KeyToValue", then(smt+"ValueToKey", "KeyToValue", "key.converter", "StringConverter")},
		{
			"transforms.a.type", "headers", then(smt+"DropHeaders", smt+"Filter", "transforms.b.predicate", "p",
				"predicates.p.type", "HasHeaderKey", "predicates.p.name", "h"),
		},
	} {
		_, problems := mt.Worker.Parse(official(c.pairs...))
		if len(problems) != 1 || problems[0].Key != c.key || !strings.Contains(problems[0].Message, c.words) ||
			strings.Contains(problems.Error(), "marker") {
			t.Errorf("%q gives %v, want one problem of %s with %q", c.pairs, problems, c.key, c.words)
		}
	}
}

func TestAFieldThatIsGoneIsNotNamedAgain(t *testing.T) {
	c := mt.Parse(t, mt.Worker, official("transforms", "a,b,c",
		"transforms.a.type", smt+"ReplaceField$Value", "transforms.a.exclude", "x,a.b,*", "transforms.a.include", "id,x,y",
		"transforms.a.renames", "y:z",
		"transforms.b.type", smt+"MaskField$Value", "transforms.b.fields", "y,z,other",
		"transforms.c.type", smt+"ReplaceField$Value", "transforms.c.exclude", "x"))
	want := map[int]string{1: "drop x $['a.b'] $['*']", 2: "keep id y", 3: "rename y z", 4: "mask z"}
	if !maps.Equal(c.Mapping.Reshape, want) {
		t.Errorf("got %v, want %v", c.Mapping.Reshape, want)
	}
}

func TestOwnReshapeKeysMayFollowAnInsertedTimestamp(t *testing.T) {
	c := mt.Parse(t, mt.Worker,
		official("transforms", "a", "transforms.a.type", smt+"InsertField$Value", "transforms.a.timestamp.field", "at",
			"reshape.2", "drop a", "reshape.2.if", "id == 1", "reshape.3", "drop b"))
	want := map[int]string{1: "set at timestamp", 2: "write-time at epoch-ms", 3: "drop a", 4: "drop b"}
	if !maps.Equal(c.Mapping.Reshape, want) || !maps.Equal(c.Mapping.ReshapeIf, map[int]string{3: "id == 1"}) {
		t.Errorf("got %v if %v, want %v", c.Mapping.Reshape, c.Mapping.ReshapeIf, want)
	}
}

func TestADatePatternMayHaveABareT(t *testing.T) {
	convert := func(pattern string) map[int]string {
		return mt.Parse(t, mt.Worker, official("transforms", "a", "transforms.a.type", smt+"TimestampConverter$Value",
			"transforms.a.field", "at", "transforms.a.target.type", "Timestamp", "transforms.a.format", pattern)).Mapping.Reshape
	}
	if bare, quoted := convert("yyyy-MM-ddTHH:mm 'UTC'"), convert("yyyy-MM-dd'T'HH:mm 'UTC'"); !maps.Equal(bare, quoted) {
		t.Errorf("got %v, want %v", bare, quoted)
	}
}

func TestAPendingBatchKeepsItsTransforms(t *testing.T) {
	flatten := official("transforms", "a", "transforms.a.type", smt+"Flatten$Value", "password", "marker")
	frozen := mt.Parse(t, mt.Worker, flatten).RowKeys()
	thawed, err := mt.Parse(t, mt.Worker, official("hostname", "moved", "topic2TableMap", "a=b")).WithRowKeys(frozen)
	if err != nil {
		t.Fatal(err)
	}
	mt.Equal(t, "the transform", thawed.Mapping.Reshape[1], "flatten .")
	mt.Equal(t, "the tables", len(thawed.Mapping.TableMap), 0)
	mt.Equal(t, "the address", thawed.ClickHouse.URLs[0], "http://moved:8443")
	mt.Equal(t, "a frozen secret", slices.Contains(slices.Collect(maps.Values(frozen)), "marker"), false)
}

func TestALoginOfReferencesShowsAsWritten(t *testing.T) {
	const jaas, userInfo = "consumer.override.sasl.jaas.config", "value.converter.basic.auth.user.info"
	for _, c := range []struct {
		key, written string
		shown        bool
	}{
		{jaas, `a.PlainLoginModule required username="me" password="${file:/a:b}";`, true},
		{jaas, `M required clientId='${env:A}' clientSecret='${env:B}' scope='a b' ;`, true},
		{jaas, `M required username="${env:A}" password="marker";`, false},
		{jaas, `M required username="me" password="${env:A}marker";`, false},
		{jaas, `M required username="me password=marker";`, false},
		{userInfo, "${file:a:user}:${file:a:password}", true},
		{userInfo, "me:${env:A}", true},
		{userInfo, "${env:A}:marker", false},
		{userInfo, "me:marker:${env:A}", false},
		{"password", "marker:${env:A}", false},
	} {
		mt.Equal(t, c.written+" is shown", connectors.Hide(official(c.key, c.written))[c.key] == c.written, c.shown)
	}
}

func TestSecretsAreHiddenAndFollowNoAddress(t *testing.T) {
	for secret, address := range map[string]string{
		"password": "hostname", "clickhouse.password": "hostname",
		"kafka.sasl.password":                  "consumer.override.bootstrap.servers",
		"consumer.override.sasl.jaas.config":   "kafka.brokers",
		"consumer.override.ssl.keystore.key":   "consumer.override.bootstrap.servers",
		"value.converter.basic.auth.user.info": "value.converter.schema.registry.url",
		"value.converter.bearer.auth.token":    "schema.registry.url",
	} {
		stored := official(secret, "marker", "transforms.a.type", "Filter", "value.converter", "AvroConverter",
			"consumer.override.group.id", "g")
		shown := connectors.Hide(stored)
		mt.Equal(t, secret+" alone is hidden", maps.Equal(shown, mt.With(stored, secret, connectors.Hidden)), true)
		whole, _ := connectors.Unhide(shown, stored)
		mt.Equal(t, secret, whole[secret], "marker")
		_, problems := connectors.Unhide(mt.With(shown, address, "elsewhere"), stored)
		mt.Equal(t, "problems when "+address+" changes", len(problems), 1)
	}
	mt.Equal(t, "a mistyped key", connectors.Hide(official("pwd", "marker"))["pwd"], connectors.Hidden)

	env := connectors.Environment{Defaults: mt.With(mt.Worker.Defaults, "clickhouse.url", "ours:8123",
		"clickhouse.password", "marker")}
	if _, problems := env.Parse(official()); len(problems) != 1 {
		t.Errorf("the worker's password would go to another host: %v", problems)
	}
}
