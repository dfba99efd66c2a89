package inspect_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
)

func TestPreflightGivesTheAltersThatFixIt(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.NoWindow+" SETTINGS non_replicated_deduplication_window = 999",
		"CREATE TABLE u (id UInt64) ENGINE = Null", "CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t",
		"CREATE MATERIALIZED VIEW w"+rig.NoWindow+" AS SELECT id FROM u")
	if r.DB.AtLeast(t, "24.10") {
		r.DB.Exec("CREATE MATERIALIZED VIEW apart REFRESH EVERY 1 YEAR" + rig.NoWindow + " AS SELECT id FROM t")
	}
	table, problems := r.Preflight(t.Context(), r.Name)
	if table == nil || len(problems) != 2 {
		t.Fatalf("got %v, %v", table, problems)
	}
	_, err := r.InspectNow(t.Context(), r.Name)
	rig.WantError(t, err, fault.Setup, "ALTER TABLE")

	preparing := rig.New(t, r.DB, clickhouse.Options{Prepare: true})
	testbed.Must(t, preparing.Problems())
	rig.WantError(t, r.Problems(), fault.Setup, "= 999")

	for _, problem := range problems {
		r.DB.Exec(regexp.MustCompile(`ALTER TABLE [^,]*`).FindString(problem.Error()))
	}
	r.Land("a", rig.IDs(0, 3))

	r.DB.Exec("CREATE MATERIALIZED VIEW late" + rig.NoWindow + " AS SELECT id FROM u")
	_, err = r.InspectNow(t.Context(), r.Name)
	rig.WantError(t, err, fault.Setup, ".inner_id.")
	preparing.Land("b", rig.IDs(0, 3))
	preparing.Land("b", rig.IDs(0, 3))
	r.Want("SELECT count() FROM late", "3")
}

func TestUnsafeTablesNeedAtLeastOnce(t *testing.T) {
	for engine, reason := range map[string]string{
		"Buffer(currentDatabase(), u, 1, 1, 1, 1, 1, 1, 1)": "only in memory", "Memory": "engine Memory", "Log": "engine Log",
		"MergeTree ORDER BY id": "ALTER TABLE",
	} {
		r := rig.SetUp(t, "CREATE TABLE u (id UInt64)"+rig.Plain, "CREATE TABLE t (id UInt64) ENGINE = "+engine)
		rig.WantError(t, r.Problems(), fault.Setup, reason)
		r = rig.New(t, r.DB, clickhouse.Options{AtLeastOnce: true})
		testbed.Must(t, r.Problems())
		r.Land("a", rig.IDs(0, 3))
		r.Land("b", rig.IDs(3, 6))
		r.Want("SELECT count() FROM t", "6")
		if w := r.State().Dedup; w.CheckResendSafe(w) == nil {
			t.Errorf("%s: a resend counts as safe", engine)
		}
	}
	r := rig.New(t, rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain).DB, clickhouse.Options{AtLeastOnce: true})
	r.Land("a", rig.IDs(0, 3))
	r.Land("a", rig.IDs(0, 3))
	r.Want("SELECT count() FROM t", "3")
}

func TestMissingTables(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain, "CREATE TABLE u (id UInt64)"+rig.Plain,
		"CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t",
		"DROP TABLE u SETTINGS check_referential_table_dependencies = 0")
	if err := r.Problems(); errors.Is(err, column.ErrNoTable) || err == nil {
		t.Errorf("a view's missing target is not a missing table to create: %v", err)
	}
	names := []string{
		"nope", "", "a\x00b", "\xff", "'; DROP TABLE t --", strings.Repeat("x", 900), strings.Repeat("x", 1<<20),
	}
	for _, name := range names {
		_, err := r.Table(t.Context(), dbname.Table{Database: r.DB.Name, Name: name})
		rig.WantIs(t, err, column.ErrNoTable)
	}
	_, err := r.Table(t.Context(), dbname.Table{Database: "nowhere", Name: "t"})
	rig.WantIs(t, err, column.ErrNoTable)
}

func TestAKafkaEngineTableIsNeverATarget(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64) ENGINE = Kafka('"+kafkatest.Shared(t).Brokers()+
		"', 'loop', 'loop', 'JSONEachRow')")
	r = rig.New(t, r.DB, clickhouse.Options{AtLeastOnce: true})
	rig.WantError(t, r.Problems(), fault.Setup, "back to Kafka")
	_, err := r.InspectNow(t.Context(), r.Name)
	rig.WantError(t, err, fault.Setup, "back to Kafka")
}

func TestANullTableNeedsAView(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64) ENGINE = Null", "CREATE TABLE u (id UInt64)"+rig.Plain)
	rig.WantError(t, r.Problems(), fault.Setup, "feeds no view")
	r.DB.Exec("CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t")
	r.Land("a", rig.IDs(0, 3))
	r.DB.Exec("DROP VIEW v")
	_, err := r.InspectNow(t.Context(), r.Name)
	rig.WantError(t, err, fault.Setup, "feeds no view")
}
