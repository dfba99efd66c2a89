package clickhouse_test

import (
	"fmt"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/column"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

// Each of these queries gives its result in several blocks, whose number depends on the order of the rows.
func TestViewsDeduplicateInAnyRowOrder(t *testing.T) {
	t.Parallel()
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64) ENGINE = Null", "CREATE TABLE side (k UInt64, n UInt64)"+rig.Plain,
		"INSERT INTO side SELECT number % 4, number FROM numbers(200000)")
	queries := []string{
		"SELECT n FROM t ARRAY JOIN range(if(id < 4, 40000, id % 2)) AS n",
		"SELECT n FROM t JOIN side ON id = k",
		"SELECT count() AS n FROM t GROUP BY toString(id)",
		"SELECT id AS n FROM t ORDER BY id DESC",
		"SELECT DISTINCT id AS n FROM t WHERE id IN (SELECT number FROM numbers(100000))",
		"SELECT sum(id) OVER (PARTITION BY id % 9) AS n FROM t",
	}
	for i, query := range queries {
		r.DB.Exec(fmt.Sprintf("CREATE MATERIALIZED VIEW v%d%s AS %s", i, rig.Plain, query))
	}
	counts := func() (counts []int) {
		for i := range queries {
			counts = append(counts, r.DB.Int(fmt.Sprint("SELECT count() FROM v", i)))
		}
		return counts
	}
	r.Land("a", rig.IDs(0, 150_000))
	once := fmt.Sprint(counts())
	r.Land("a", r.Encoded(column.Native, "SELECT (number % 4) * 37500 + intDiv(number, 4) AS id FROM numbers(150000)"))
	r.Land("a", r.Encoded(column.Native, "SELECT (number % 37500) * 4 + intDiv(number, 37500) AS id FROM numbers(150000)"))
	r.DB.Exec("INSERT INTO side SELECT number % 4, number FROM numbers(200000)")
	r.Land("a", rig.IDs(0, 150_000))
	if got := fmt.Sprint(counts()); got != once {
		t.Errorf("the views have %s rows after the resends, and had %s", got, once)
	}
}

func TestAlteredViewIsInDoubtOnAnotherReplica(t *testing.T) {
	replicas := chtest.NewReplicas(t)
	replicas[0].Needs(t, "25.5", "views that mark tokens with their name")
	replicas.Exec("CREATE TABLE t (id UInt64)"+rig.Replicated, "CREATE TABLE u (id UInt64)"+rig.Replicated,
		"CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t")
	// Each worker sees the view for the first time, and long after its last change.
	dedupState := func(db *chtest.DB) clickhouse.DedupState {
		address := rig.Rewriting(t, db.URL, "now64(3)", "now64(3) + 100", "uptime()", "uptime() + 100")
		return rig.New(t, db, clickhouse.Options{URLs: []string{address}}).State().Dedup
	}
	testbed.EventuallyNil(t, "the log shows that the views were only created", func() error {
		replicas.Exec("SYSTEM FLUSH LOGS")
		return dedupState(replicas[0]).CheckResendSafe(dedupState(replicas[1]))
	})

	first, second := rig.New(t, replicas[0], clickhouse.Options{}), rig.New(t, replicas[1], clickhouse.Options{})
	first.State()
	replicas.Exec("ALTER TABLE v MODIFY QUERY SELECT id + 1 AS id FROM t")
	then := first.State().Dedup
	rig.WantResendCheck(t, then, first.State().Dedup, "")
	rig.WantResendCheck(t, then, second.State().Dedup, "may have been altered")
	testbed.Eventually(t, "the log shows the ALTER", func() bool {
		replicas.Exec("SYSTEM FLUSH LOGS")
		return dedupState(replicas[0]).Views[0].Altered
	})
}

func TestAViewThatIsAlteredJustAfterTheServersStartCountsAsAltered(t *testing.T) {
	testbed.Slow(t)
	server := chtest.New(t, chtest.Options{})
	server.Needs(t, "25.5", "a view that marks tokens with its name")
	r := rig.New(t, server.NewDB(t), clickhouse.Options{})
	r.DB.Exec("CREATE TABLE t (id UInt64)"+rig.Plain, "CREATE TABLE u AS t",
		"CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t")
	for range 3 {
		testbed.Must(t, server.Restart(t.Context()))
		r.DB.Exec("ALTER TABLE v MODIFY COMMENT 'altered'")
		// The embedded engine's query log may not show the ALTER, and then the view counts as one that may be altered.
		view := rig.New(t, r.DB, clickhouse.Options{}).State().Dedup.Views[0]
		if view.PredatesServer || (!view.Altered && !view.Unlogged) {
			t.Errorf("got %+v", view)
		}
	}
}
