package migrate_test

import (
	"strings"
	"testing"

	mt "millrace/connectors/migrate/migratetest"
)

const secondView = "CREATE MATERIALIZED VIEW d.v2 TO d.t2 AS SELECT id FROM d.q;\n"

// With two views the connector loads a Null table. Were one missed, it would load the other's target alone.
func TestBothViewsAreRead(t *testing.T) {
	spellings := []string{
		"/* a /* nested */ comment; ' */ " + secondView,
		"\uFEFF" + secondView,
		"-- a comment\r" + secondView,
		"host :) " + secondView,
		"SELECT $$ it's ( $$, $a$ $$ ' $a$, ‘ ' ’, x'27', −1\\G " + secondView,
		"CREATE MATERIALIZED VIEW “d”.“v2” TO “d”.2024_t AS SELECT id FROM “d”.“q”",
		"CREATE/**/MATERIALIZED--\nVIEW d.v2 TO d.t2 AS SELECT id FROM d.q",
		"CREATE OR REPLACE MATERIALIZED VIEW IF NOT EXISTS d.v2 ENGINE Log AS FROM d.q SELECT id",
		"SELECT 1\nUSE d\nCREATE MATERIALIZED VIEW v2 TO t2 AS SELECT id FROM q",
		secondView + "DETACH TABLE d.v2; ATTACH TABLE d.v2",
		"CREATE MATERIALIZED VIEW d.v2 TO d.t2 AS SELECT q.from a, from AS b, s AS from FROM d.q",
		"CREATE MATERIALIZED VIEW d.v2 TO d.t2 AS SELECT id, s IS NOT DISTINCT FROM d.t AS same FROM d.q",
	}
	const spaces = "\v\f\u0085\u00A0\u180E\u2000\u2003\u200A\u200B\u200D\u2028\u2029\u202F\u205F\u2060\u3000\uFEFF"
	for _, space := range spaces {
		spellings = append(spellings, strings.ReplaceAll(secondView, " ", string(space)))
	}
	for _, sql := range spellings {
		if got, err := run("a.sql", queue+target+view+sql); err != nil || got.Connectors["q"]["clickhouse.table"] != "q" {
			t.Errorf("%q gives %v, %v", sql, got.Connectors, err)
		}
	}
}

func TestTextInAnyQuotes(t *testing.T) {
	for _, group := range []string{`'g\'''\\'`, `‘g''\’`, `$x$g''\$x$`, `x'6727275c'`} {
		has(t, imported(t, "a.sql", strings.Replace(queue, "'g'", group, 1)+target+view).Connectors["q"],
			"kafka.group", `g''\`)
	}
}

func TestAStatementThatIsNotUnderstoodIsAnError(t *testing.T) {
	changed := func(old, replacement string) string { return strings.Replace(secondView, old, replacement, 1) }
	for _, c := range []struct{ sql, words string }{
		{changed("CREATE", "CRAETE"), "a.sql:4: CRAETE MATERIALIZED VIEW d.v2: it is not understood"},
		{changed("MATERIALIZED", "MATERIALISED"), "a.sql:4: CREATE MATERIALISED"},
		{changed("MATERIALIZED", "WINDOW"), "a.sql:4: CREATE WINDOW VIEW"},
		{changed(" TO ", " INTO "), "a.sql:4: "},
		{changed(" AS ", " "), "the table that it reads cannot be told"},
		{changed("d.q", "{source:Identifier}"), "the table that it reads cannot be told"},
		{changed("d.t2", "${DB}.t2"), "a.sql:4: "},
		{changed("d.q", "q"), "a.sql:4: d.v2: it reads default.q"},
		{changed("d.q", "d.Q"), "though the Kafka table d.q is"},
		{changed(" ", "\u00AD "), "a.sql:4: SQL: ClickHouse takes U+00AD"},
		{"SELECT 1\n" + changed("CREATE", "CRAETE"), "a.sql:5: SQL: a statement that is not understood"},
		{"SHOW CREATE TABLE d.q\n" + changed("CREATE", "CRAETE"), "a.sql:5: SQL: a statement that is not understood"},
		{"SELECT 1\n" + strings.Replace(queue, "CREATE", "CRATE", 1), "a.sql:5: SQL: a statement that is not understood"},
		{"\n/* /* */\n" + secondView, "a.sql:5: SQL: a comment is never closed"},
		{"SELECT (1;\n" + secondView + ")", "a.sql:4: SQL: a bracket is never closed"},
		{"```sql\n" + secondView + "```", "a.sql:4: SQL: this is a Markdown fence"},
		{"The second view:\n" + secondView, "a.sql:4: The second view"},
		{"EXCHANGE TABLES d.t AND d.t2", "SHOW CREATE"},
		{"RENAME DATABASE d TO e", "SHOW CREATE"},
		{"ALTER NAMED COLLECTION c SET kafka_sasl_password = 'marker'", "a.sql:4: ALTER NAMED COLLECTION c SET"},
		{"DETACH TABLE d.v", "d.v is detached"},
		{"CREATE TABLE d.q2 (id UInt8) ENGNE = Kafka", "a.sql:4: CREATE TABLE d.q2"},
		{"CREATE TABLE d.q2 (id UInt8) ENGINE = Kafka SETTING kafka_format = 'CSV'", "a.sql:4: CREATE TABLE d.q2"},
		{
			"CREATE TABLE d.q2 (id UInt8) ENGINE = Kafka SETTINGS\nkafka_sasl_password = 'marker' kafka_format = 'CSV'",
			"line 5 does not give kafka_sasl_password one",
		},
		{strings.Replace(queue, "'g'", "concat('g', 'h')", 1), "argument 3 of Kafka"},
	} {
		_, err := run("a.sql", queue+target+view+c.sql)
		if err == nil || !strings.Contains(err.Error(), c.words) || strings.Contains(err.Error(), "marker") {
			t.Errorf("%q gives %v, want %q", c.sql, err, c.words)
		}
	}
}

func TestAStatementThatIsPassedOverIsNoted(t *testing.T) {
	got := imported(t, "a.sql", "DROP TABLE IF EXISTS d.t;\n"+queue+target+view+`CREATE USER u IDENTIFIED BY 'marker';
		GRANT SELECT, CREATE TABLE, DROP VIEW ON d.* TO u;
		ALTER TABLE d.other ADD COLUMN n UInt8;
		CREATE MATERIALIZED VIEW d.v3 TO d.t3 AS SELECT * FROM d.other;
		CREATE MATERIALIZED VIEW d.daily REFRESH EVERY 1 DAY TO d.t3 AS SELECT * FROM d.t`)
	mt.Equal(t, "the notes", strings.Join(got.Notes, "\n"),
		`a.sql:7: ALTER TABLE d.other ADD is passed over: no earlier statement creates what it names.
a.sql: passed over, since they define no table or materialized view: CREATE USER at line 5, GRANT at line 6.
a.sql:8: d.v3 is left as it is: it reads d.other, which is not in these files.`)
}

func TestAStrayLineInATinybirdFileIsAnError(t *testing.T) {
	for _, line := range []string{"  KAFKA_TOPIC a", "\u00A0KAFKA_TOPIC a", "`n` UInt8"} {
		_, err := run("a.datasource", "SCHEMA >\n  id UInt8\nENGINE MergeTree\n"+line)
		if err == nil || !strings.Contains(err.Error(), "a.datasource: line 4: is not understood") {
			t.Errorf("%q gives %v", line, err)
		}
	}
}

func TestAColumnThatTheViewLeavesOutTakesNoOtherWithIt(t *testing.T) {
	const proto = `syntax = "proto3"; message E { uint64 id = 1; }`
	for _, c := range []struct{ settings, column, table, reshape string }{
		{"kafka_format = 'JSONEachRow'", "made_at", "t", "drop $['made_at']"},
		{"kafka_format = 'JSONEachRow'", "ID", "q", ""},
		{"kafka_format = 'CSV'", "s", "t", "drop s"},
		{"kafka_format = 'CSV'", "made_at", "t", ""},
		{"kafka_format = 'Protobuf', kafka_schema = 'e:E'", "made_at", "q", ""},
	} {
		got := imported(t, "e.proto", proto, "a.sql", strings.Replace(queue, ";", " SETTINGS "+c.settings+";", 1)+
			"CREATE TABLE d.t (id UInt64, "+c.column+
			" String) ENGINE Log; CREATE MATERIALIZED VIEW d.v TO d.t AS SELECT id FROM d.q")
		has(t, got.Connectors["q"], "clickhouse.table", c.table, "reshape.1", c.reshape)
	}
}

func TestFormatsThatOnlyTheServerParsesAreNoted(t *testing.T) {
	got := imported(t, "a.sql", strings.Replace(queue, "JSONEachRow", "JSONStringsEachRow", 1)+target+view)
	has(t, got.Connectors["q"], "format", "json")
	got = imported(t, "a.sql", strings.Replace(queue, "JSONEachRow", "TSKV", 1)+target+view)
	mt.Equal(t, "the note", strings.Contains(got.Notes[0], "values are not checked"), true)
}

func TestAMigrationsRollbackIsNotFollowed(t *testing.T) {
	const drop = "DROP VIEW d.v2;\n"
	for _, files := range [][]string{
		{"2.sql", "-- +goose Up\n" + secondView + "-- +goose Down\n" + drop},
		{"2.sql", "-- +migrate Down\n" + drop + "-- +migrate Up\n" + secondView},
		{"2.sql", "-- migrate:up\n" + secondView + "-- migrate:down transaction:false\n" + drop},
		{"2.up.sql", secondView, "2.down.sql", drop},
		{"2/up.sql", secondView, "2/down.sql", drop},
		{"V2__second.sql", secondView, "undo/U2__second.sql", drop},
	} {
		got := imported(t, append([]string{"1_drill_down.sql", queue + target + view}, files...)...)
		if got.Connectors["q"]["clickhouse.table"] != "q" || !strings.Contains(strings.Join(got.Notes, "\n"), "migration") {
			t.Errorf("%q gives %v, with the notes %q", files, got.Connectors, got.Notes)
		}
	}
}

func TestTwoViewsOfOneNameAreReported(t *testing.T) {
	twin := strings.Replace(secondView, "d.v2", "d.v", 1)
	_, err := run("a.sql", queue+target+view+twin)
	if err == nil || !strings.Contains(err.Error(), "a.sql:3 creates a view of that name") {
		t.Errorf("got %v", err)
	}
	got := imported(t, "a.sql", queue+target+view+strings.Replace(twin, "VIEW", "VIEW IF NOT EXISTS", 1))
	mt.Equal(t, "the note",
		strings.Contains(strings.Join(got.Notes, "\n"), "is passed over: an earlier statement creates a view"), true)
	// Each server of a cluster shows the same view.
	imported(t, "a.sql", queue+target+view+view)
	imported(t, "a.sql", queue+target+view+strings.Replace(twin, "CREATE", "CREATE OR REPLACE", 1))
}
