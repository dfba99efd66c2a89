package migrate_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"millrace/connectors"
	"millrace/connectors/migrate"
	mt "millrace/connectors/migrate/migratetest"
)

const (
	queue  = "CREATE TABLE d.q (id UInt64, s String) ENGINE = Kafka('k:9092', 'a', 'g', 'JSONEachRow');\n"
	target = "CREATE TABLE d.t (id UInt64, s LowCardinality(String)) ENGINE = MergeTree ORDER BY id;\n"
	view   = "CREATE MATERIALIZED VIEW d.v TO d.t AS SELECT * FROM d.q;\n"
)

// run takes names and texts in turn. A ´ stands for a backtick.
func run(pairs ...string) (migrate.Imported, error) {
	var files []migrate.File
	for pair := range slices.Chunk(pairs, 2) {
		files = append(files, migrate.File{Name: pair[0], Text: strings.ReplaceAll(pair[1], "´", "`")})
	}
	return migrate.Import(files, migrate.ImportOptions{URL: "house:8123", Database: "default"})
}

// imported also checks that a worker takes each connector.
func imported(t *testing.T, pairs ...string) migrate.Imported {
	t.Helper()
	result, err := run(pairs...)
	if err != nil {
		t.Fatal(err)
	}
	for name, config := range result.Connectors {
		mt.Parse(t, mt.Worker, mt.With(config, "name", name))
	}
	return result
}

func has(t *testing.T, config map[string]string, pairs ...string) {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		mt.Equal(t, pair[0], config[pair[0]], pair[1])
	}
}

func TestEverySpellingGivesTheSameResult(t *testing.T) {
	want := map[string]string{
		"topics": "a", "kafka.brokers": "k:9092", "kafka.group": "g", "format": "json",
		"clickhouse.url": "house:8123", "clickhouse.database": "d", "clickhouse.table": "t",
	}
	const wantSQL = "ALTER TABLE `d`.`t` MODIFY SETTING non_replicated_deduplication_window = 10000, " +
		"enable_block_number_column = 1; " +
		"DETACH TABLE `d`.`q` PERMANENTLY SYNC"
	for name, files := range map[string][]string{
		"plain":         {"a.sql", queue + target + view},
		"several files": {"v.sql", view, "t.txt", "\uFEFF" + strings.ReplaceAll(target, " ", "\r\n"), "q.sql", queue},
		"by hand": {"a.sql", `use d; -- it's ours
			/* CREATE TABLE x (; */ # so is "this
			create table if not exists "t" (´id´ UInt64 codec(Delta), s String comment 'a; b',
				index i s type set(1) granularity 1) engine MergeTree order by id;
			insert into t values (1, ';');
			create table q as t engine = Kafka() settings kafka_broker_list = 'k', kafka_topic_list = ' a ',
				kafka_group_name = 'g', kafka_format = 'JSONEachRow', kafka_num_consumers = 2,
				kafka_row_delimiter = '\n', input_format_skip_unknown_fields = true;
			create materialized view old to t as select 1 from q; drop view old;
			create materialized view v to t as select id, s as s from q`},
		"a named collection": {"a.sql", target + view +
			"CREATE NAMED COLLECTION c AS kafka_broker_list = 'k:9092', kafka_topic_list = 'a', kafka_group_name = 'x';" +
			"CREATE TABLE d.q (id UInt64, s String) ENGINE = Kafka(c, kafka_group_name = 'g') SETTINGS kafka_format = 'NDJSON'"},
		"tab-separated": {"a.sql", target +
			`CREATE TABLE d.q\n(\n    ´id´ UInt64,\n    ´s´ String\n)\nENGINE = Kafka(\'k:9092\', \'a\', \'g\', ` +
			`\'JSONEachRow\')` + "\n" +
			`CREATE MATERIALIZED VIEW d.v TO d.t\n(\n    ´id´ UInt64\n)\nDEFINER = default SQL SECURITY DEFINER\nAS ` +
			`SELECT *\nFROM d.q`},
		"the client's screen": {"a.sql", target + `host :) SHOW CREATE TABLE d.q
Query id: 1-2
   ┌─statement────────────────┐
1. │ CREATE TABLE d.q        ↴│
   │↳(´id´ UInt64, s String) ↴│
   │↳ENGINE = Kafka('k:9092', 'a', 'g', 'JSONEachRow') │
   └──────────────────────────┘
1 row in set. Elapsed: 0.001 sec.
Row 1:
──────
statement: CREATE MATERIALIZED VIEW d.v TO d.t
AS SELECT * FROM d.q

1 row in set. Elapsed: 0.001 sec.`},
	} {
		t.Run(name, func(t *testing.T) {
			got := imported(t, files...)
			if len(got.Connectors) != 1 || !maps.Equal(got.Connectors["q"], want) || strings.Join(got.SQL, "; ") != wantSQL {
				t.Errorf("got %v", got)
			}
		})
	}
}

func TestOnlyAViewThatCopiesIsLeftOut(t *testing.T) {
	for _, c := range []struct {
		columns, query string
		keys           []string
	}{
		{"n UInt64, part UInt64, _topic String", "SELECT id AS n, _partition AS part, _topic FROM d.q",
			[]string{"clickhouse.table", "t", "column.n.from", "$['id']", "column.part.from", "partition"}},
		{"id UInt64, s String DEFAULT 'x'", "SELECT id FROM d.q", []string{"clickhouse.table", "t", "reshape.1", "drop s"}},
		{"id UInt64, s String DEFAULT 'x'", "SELECT * FROM d.q", nil},
		{"id UInt8", "SELECT id FROM d.q", nil},
		{"id UInt64, _offset UInt64", "SELECT id FROM d.q", nil},
		{"id UInt64", "SELECT id FROM d.q WHERE id > 1", nil},
		{"id UInt64", "SELECT DISTINCT id FROM d.q", nil},
		{"id UInt64", "SELECT id + 1 AS id FROM d.q", nil},
		{"id UInt64", "WITH w AS (SELECT id FROM (SELECT * FROM d.q)) SELECT id FROM w", nil},
	} {
		got := imported(t, "a.sql", queue+"CREATE TABLE d.t ("+c.columns+
			") ENGINE ReplicatedMergeTree ORDER BY (); CREATE MATERIALIZED VIEW d.v TO d.t AS "+c.query)
		if c.keys == nil {
			c.keys = []string{"clickhouse.table", "q"}
			mt.Equal(t, c.query, strings.Contains(got.SQL[2], "ENGINE = Null"), true)
		}
		has(t, got.Connectors["q"], c.keys...)
	}
}

func TestSettingsAndFormatsAreKept(t *testing.T) {
	t.Setenv("MILLRACE_SECRET_KAFKA_PASSWORD", "p")
	for settings, keys := range map[string][]string{
		"kafka_max_block_size = 1000, kafka_flush_interval_ms = 250, kafka_skip_broken_messages = 5": {
			"batch.max.rows", "1000", "batch.max.ms", "250", "errors.tolerance", "all"},
		"kafka_format = 'CSV', format_csv_delimiter = ';'": {
			"format", "csv", "format.columns", "id,s", "format.delimiter", ";",
		},
		"kafka_format = 'TabSeparatedWithNames'": {"format", "tsv", "format.header", "true"},
		"kafka_format = 'Protobuf', kafka_schema = 'e:E'": {
			"format.framing", "length-prefixed", "format.message", "E",
			"format.schema", `syntax = "proto3"; message E { uint64 id = 1; }`},
		"kafka_format = 'AvroConfluent', format_avro_schema_registry_url = 'http://r'": {
			"format", "avro", "schema.registry.url", "http://r",
		},
		"kafka_format = 'MsgPack', input_format_msgpack_number_of_columns = 2": {
			"format", "clickhouse:MsgPack", "clickhouse.settings.input_format_msgpack_number_of_columns", "2"},
		`kafka_topic_list = '^log\\.,b.c', kafka_group_name = '{database}_{table}'`: {
			"topics.regex", `(?:^log\.).*|b\.c`, "kafka.group", "d_q",
		},
		"kafka_security_protocol = 'sasl_ssl', kafka_sasl_mechanism = 'PLAIN', kafka_sasl_username = 'u', " +
			"kafka_sasl_password = '[HIDDEN]'": {
			"kafka.tls.enabled", "true", "kafka.sasl.password", "${env:MILLRACE_SECRET_KAFKA_PASSWORD}"},
	} {
		sql := strings.Replace(queue, ";", " SETTINGS "+settings+";", 1) + target + view
		has(t, imported(t, "a.sql", sql, "schemas/e.proto",
			`syntax = "proto3"; message E { uint64 id = 1; }`).Connectors["q"], keys...)
	}
}

func TestTwoQueuesFeedOneTable(t *testing.T) {
	second := strings.NewReplacer("d.q", "d.q2 ON CLUSTER '{cluster}'").Replace(queue) +
		strings.NewReplacer("d.q", "d.q2", "d.v", "d.v2").Replace(view)
	got := imported(t, "a.sql", queue+target+view+strings.Replace(second, "'a'", "'b'", 1))
	has(t, got.Connectors["q"], "topics", "a", "clickhouse.table", "t")
	has(t, got.Connectors["q2"], "topics", "b", "clickhouse.table", "t")
	mt.Equal(t, "the last statement", got.SQL[2], "DETACH TABLE `d`.`q2` ON CLUSTER '{cluster}' PERMANENTLY SYNC")

	// In one group and on one topic, they shared the work.
	got = imported(t, "a.sql", queue+target+view+second)
	mt.Equal(t, "connectors", len(got.Connectors), 1)
	mt.Equal(t, "statements", len(got.SQL), 3)
}

func TestTinybirdSecretsAndIncludes(t *testing.T) {
	for _, name := range []string{"SERVERS", "USER", "KEY"} {
		t.Setenv("MILLRACE_SECRET_"+name, "k:1")
	}
	got := imported(t, "datasources/raw.datasource",
		"SCHEMA >\n    ´__value´ String\n\nINCLUDE \"../k.incl\"\nKAFKA_TOPIC a\nKAFKA_GROUP_ID "+
			"g\nKAFKA_STORE_RAW_VALUE 'True'",
		"k.incl", "KAFKA_BOOTSTRAP_SERVERS {{ tb_secret(\"SERVERS\", "+
			"\"localhost:9092\") }}\nKAFKA_KEY ${USER}\nKAFKA_SECRET {{tb_secret('KEY')}}\n")
	has(t, got.Connectors["raw"], "kafka.brokers", "${env:MILLRACE_SECRET_SERVERS}",
		"kafka.sasl.user", "${env:MILLRACE_SECRET_USER}",
		"kafka.sasl.mechanism", "PLAIN", "kafka.tls.enabled", "true", "format", "raw", "column.__value.from", "value",
		"start.from", "latest")
	mt.Equal(t, "the note", got.Notes[0],
		"Set these variables on every worker: MILLRACE_SECRET_KEY, MILLRACE_SECRET_SERVERS, MILLRACE_SECRET_USER.")
}

func TestALoginThatIsNotUsedNeedsNoVariable(t *testing.T) {
	got := imported(t,
		"a.datasource", "SCHEMA >\n  id UInt8\nKAFKA_TOPIC a\nKAFKA_GROUP_ID g\nKAFKA_BOOTSTRAP_SERVERS k:1\n"+
			"KAFKA_SECURITY_PROTOCOL PLAINTEXT\nKAFKA_KEY {{ tb_secret('UNSET', "+
			"'key') }}\nKAFKA_SECRET {{ tb_secret('UNSET', 'secret') }}")
	mt.Equal(t, "the notes", strings.Join(got.Notes, " "), "")
}

func TestWorkerProperties(t *testing.T) {
	got := imported(t, "worker.properties", strings.ReplaceAll(`# distributed
bootstrap.servers = k1:9092,k2:9092
group.id=connect-cluster
value.converter: org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=false
security.protocol=SSL
ssl.truststore.location=/worker.jks
consumer.security.protocol=SASL_SSL
consumer.sasl.mechanism=PLAIN
consumer.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
    username="u" \
    password="p";
consumer.max.poll.records=5000
plugin.path=/usr/share/java
`, "\n", "\r\n"), "sink.properties", "name=sink\nconnector.class=ClickHouseSinkConnector\nhostname=house\ntopics=a")
	env := connectors.Environment{Defaults: got.Defaults}
	if err := env.Check(); err != nil {
		t.Error(err)
	}
	c := mt.Parse(t, env, mt.With(got.Connectors["sink"], "name", "sink"))
	mt.Equal(t, "the consumer",
		strings.Join(append(c.Kafka.Brokers, c.Kafka.Group, c.Kafka.SASL.User, c.Kafka.SASL.Password, c.Mapping.Format), " "),
		"k1:9092 k2:9092 connect-sink u p json")
}

func TestImportSaysWhatItCannotTake(t *testing.T) {
	set := func(settings string) string { return strings.Replace(queue, ";", " SETTINGS "+settings+";", 1) + view }
	for words, file := range map[string][2]string{
		"a.sql:1: SQL: a quote":        {"a.sql", "SELECT 'x"},
		"no materialized view":         {"a.sql", queue},
		"d.q: kafka_keeper_path":       {"a.sql", set("kafka_keeper_path = '/q'")},
		"d.q: kafka_format":            {"a.sql", set("kafka_format = 'Parquet'")},
		"{replica}":                    {"a.sql", set("kafka_group_name = 'g{replica}'")},
		"kafka_novel":                  {"a.sql", set("kafka_novel = 1")},
		"input_format_null_as_default": {"a.sql", set("input_format_null_as_default = 0")},
		"SHOW CREATE":                  {"a.sql", queue + view + "ALTER TABLE d.q ADD COLUMN n UInt8"},
		"for other views": {
			"a.sql", queue + view + strings.NewReplacer("d.q", "d.q2", "d.v", "d.v2", "d.t", "d.t2").Replace(queue+view),
		},
		"ENGINE_SORTING_KEY: is required": {"a.datasource", "SCHEMA >\n  id UInt8\nENGINE ReplacingMergeTree"},
		"a.datasource: KAFKA_TOPICS":      {"a.datasource", "SCHEMA >\n  id UInt8\nKAFKA_TOPICS a"},
		"consumer.ssl.truststore.location: a": {
			"a.properties", "bootstrap.servers=k:1\nconsumer.ssl.truststore.location=/a.jks",
		},
		"millrace apply": {"a.json", "{}"},
	} {
		if _, err := run(file[:]...); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gives %v, want %q", file[1], err, words)
		}
	}
}

func FuzzImport(f *testing.F) {
	f.Add(queue + target + view)
	f.Add("SCHEMA >\n  a Array(String) `json:$.a[:]`\nENGINE MergeTree\nKAFKA_TOPIC {{ tb_secret('a') }}")
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"a.sql", "a.datasource", "a.properties"} {
			if got, err := run(name, text); err == nil && len(got.Connectors)+len(got.SQL)+len(got.Defaults) == 0 {
				t.Errorf("%s gives neither a result nor an error", name)
			}
		}
	})
}

func TestTheEnginesCSVWithAnArrayIsReadInTheTablesOrder(t *testing.T) {
	sql := strings.NewReplacer("JSONEachRow", "CSV", "s String", "s Array(String)", "s LowCardinality(String)",
		"s Array(String)").Replace(queue + target + view)
	has(t, imported(t, "a.sql", sql).Connectors["q"], "format.columns", "*", "clickhouse.table", "t")
	reordered := strings.Replace(sql, "d.t (id UInt64, s Array(String))", "d.t (s Array(String), id UInt64)", 1)
	has(t, imported(t, "a.sql", reordered).Connectors["q"], "format.columns", "*", "clickhouse.table", "q")
}
