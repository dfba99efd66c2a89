package clickhouse

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
)

const forgetful = " ENGINE = MergeTree ORDER BY tuple()"

func TestPreflightGivesTheAltersThatMendIt(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64)"+forgetful+" SETTINGS non_replicated_deduplication_window = 999",
		"CREATE TABLE u (id UInt64) ENGINE = Null", "CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t",
		"CREATE MATERIALIZED VIEW w"+forgetful+" AS SELECT id FROM u")
	if r.db.AtLeast(t, "24.10") {
		r.db.Exec("CREATE MATERIALIZED VIEW apart REFRESH EVERY 1 YEAR" + forgetful + " AS SELECT id FROM t")
	}
	table, problems := r.Preflight(t.Context(), r.name)
	if table == nil || len(problems) != 2 {
		t.Fatalf("got %v, %v", table, problems)
	}
	_, err := r.InspectNow(t.Context(), r.name)
	wantError(t, err, fault.Setup, "ALTER TABLE")

	preparing := newRig(t, r.db, Options{Prepare: true})
	testbed.Must(t, preparing.problems())
	wantError(t, r.problems(), fault.Setup, "= 999")

	for _, problem := range problems {
		r.db.Exec(regexp.MustCompile(`ALTER TABLE [^,]*`).FindString(problem.Error()))
	}
	r.land("a", ids(0, 3))

	r.db.Exec("CREATE MATERIALIZED VIEW late" + forgetful + " AS SELECT id FROM u")
	_, err = r.InspectNow(t.Context(), r.name)
	wantError(t, err, fault.Setup, ".inner_id.")
	preparing.land("b", ids(0, 3))
	preparing.land("b", ids(0, 3))
	r.want("SELECT count() FROM late", "3")
}

func TestUnsafeTablesNeedAtLeastOnce(t *testing.T) {
	for engine, reason := range map[string]string{
		"Buffer(currentDatabase(), u, 1, 1, 1, 1, 1, 1, 1)": "only in memory", "Memory": "engine Memory", "Log": "engine Log",
		"MergeTree ORDER BY id": "ALTER TABLE",
	} {
		r := setUp(t, "CREATE TABLE u (id UInt64)"+plain, "CREATE TABLE t (id UInt64) ENGINE = "+engine)
		wantError(t, r.problems(), fault.Setup, reason)
		r = newRig(t, r.db, Options{AtLeastOnce: true})
		testbed.Must(t, r.problems())
		r.land("a", ids(0, 3))
		r.land("b", ids(3, 6))
		r.want("SELECT count() FROM t", "6")
		if w := r.look().Dedup; w.CheckResendSafe(w) == nil {
			t.Errorf("%s: the witness holds", engine)
		}
	}
	r := newRig(t, setUp(t, "CREATE TABLE t (id UInt64)"+plain).db, Options{AtLeastOnce: true})
	r.land("a", ids(0, 3))
	r.land("a", ids(0, 3))
	r.want("SELECT count() FROM t", "3")
}

func TestMissingTables(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64)"+plain, "CREATE TABLE u (id UInt64)"+plain, "CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t",
		"DROP TABLE u SETTINGS check_referential_table_dependencies = 0")
	if err := r.problems(); errors.Is(err, column.ErrNoTable) || err == nil {
		t.Errorf("a view's missing target is not a missing table to create: %v", err)
	}
	for _, name := range []string{"nope", "", "a\x00b", "\xff", "'; DROP TABLE t --", strings.Repeat("x", 900), strings.Repeat("x", 1<<20)} {
		_, err := r.Table(t.Context(), dbname.Table{Database: r.db.Name, Name: name})
		wantIs(t, err, column.ErrNoTable)
	}
	_, err := r.Table(t.Context(), dbname.Table{Database: "nowhere", Name: "t"})
	wantIs(t, err, column.ErrNoTable)
}

func TestCheckSetting(t *testing.T) {
	for _, setting := range []string{"async_insert=1", "insert_deduplication_token=x", "insert_deduplicate=0", "max_insert_block_size_rows=5",
		"input_format_allow_errors_num=9", "materialized_views_ignore_errors=1", "insert_distributed_sync=0", "read_overflow_mode=break",
		"query=DROP", "param_x=1", "profile=p", "compatibility=23.1", "a&b=1"} {
		if name, value, _ := strings.Cut(setting, "="); CheckSetting(name, value) == nil {
			t.Errorf("%s was accepted", setting)
		}
	}
	for _, setting := range []string{"insert_quorum=auto", "async_insert=0", "max_memory_usage=1", "date_time_input_format=best_effort"} {
		name, value, _ := strings.Cut(setting, "=")
		testbed.Must(t, CheckSetting(name, value))
	}
}

func TestAKafkaEngineTableIsNeverATarget(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64) ENGINE = Kafka('"+kafkatest.Shared(t).Brokers()+"', 'loop', 'loop', 'JSONEachRow')")
	r = newRig(t, r.db, Options{AtLeastOnce: true})
	wantError(t, r.problems(), fault.Setup, "back to Kafka")
	_, err := r.InspectNow(t.Context(), r.name)
	wantError(t, err, fault.Setup, "back to Kafka")
}

func TestANullTableNeedsAView(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64) ENGINE = Null", "CREATE TABLE u (id UInt64)"+plain)
	wantError(t, r.problems(), fault.Setup, "feeds no view")
	r.db.Exec("CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t")
	r.land("a", ids(0, 3))
	r.db.Exec("DROP VIEW v")
	_, err := r.InspectNow(t.Context(), r.name)
	wantError(t, err, fault.Setup, "feeds no view")
}

func TestClocksWithoutBrackets(t *testing.T) {
	chtest.Shared(t).Needs(t, "26.7", "a clock without brackets")
	const byDay = " ENGINE = MergeTree PARTITION BY d ORDER BY tuple() SETTINGS non_replicated_deduplication_window = 1000"
	for _, clock := range []string{"now", "today", "curdate", "LOCALTIMESTAMP"} {
		wantError(t, setUp(t, "CREATE TABLE t (d UInt32 DEFAULT toYYYYMM("+clock+"))"+byDay).problems(), fault.Setup, clock)
	}
	for columns, want := range map[string]column.Default{
		"d DateTime DEFAULT LOCALTIMESTAMP": column.DefaultBatchTime,
		"d Date DEFAULT today":              column.DefaultBatchTime,
		"d Date DEFAULT today, today Date":  column.DefaultComputed,
	} {
		if got := setUp(t, "CREATE TABLE t ("+columns+")"+byDay).look().Table.Columns[0].Default; got != want {
			t.Errorf("%s: got %v, want %v", columns, got, want)
		}
	}
}
