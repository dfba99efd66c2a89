package clickhouse

import (
	"errors"
	"strings"
	"testing"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/topic"
)

// withoutLog returns a client for the same table to which the server has no query log.
func (r *rig) withoutLog() *rig {
	return newRig(r.t, r.db, Options{URLs: []string{rewriting(r.t, r.db.URL, "system.query_log", "system.no_log")}})
}

func TestHistoryShowsWhatMakesATableForgetTokens(t *testing.T) {
	const detach, window = "ALTER TABLE t DETACH PARTITION 0", "ALTER TABLE t MODIFY SETTING {window} = "
	for _, c := range []struct {
		statements string
		// logged is the verdict with a query log, and unlogged that without.
		logged, unlogged error
	}{
		{"INSERT INTO t VALUES (100); OPTIMIZE TABLE t FINAL; ALTER TABLE t ADD COLUMN n UInt8", nil, nil},
		{window + "20000", nil, nil},
		{"ALTER TABLE t DROP PARTITION 0", nil, ErrPartsMoved},
		{"ALTER TABLE t DELETE WHERE id % 2 = 0 SETTINGS mutations_sync = 1", nil, ErrPartsMoved},
		{detach, ErrPartsMoved, ErrPartsMoved},
		{detach + "; ALTER TABLE t ATTACH PARTITION 0", ErrTokensLost, ErrPartsMoved},
		{"ALTER TABLE t MOVE PARTITION 0 TO TABLE other", ErrPartsMoved, ErrPartsMoved},
		{"ALTER TABLE other ATTACH PARTITION 0 FROM t; ALTER TABLE t REPLACE PARTITION 0 FROM other", ErrPartsMoved, ErrPartsMoved},
		{"SELECT sleep(1); " + window + "0; " + window + "10000", ErrTokensLost, ErrTokensLost},
	} {
		for setting, engine := range map[string]string{plainWindow: "MergeTree", replicatedWindow: chtest.Replicated} {
			t.Run(setting+" "+c.statements, func(t *testing.T) {
				t.Parallel()
				newDB := map[string]func(testing.TB) *chtest.DB{plainWindow: chtest.NewDB, replicatedWindow: chtest.NewReplicatedDB}[setting]
				r := newRig(t, newDB(t), Options{})
				table := " (id UInt64) ENGINE = " + engine + " PARTITION BY id % 2 ORDER BY id SETTINGS " + setting + " = 10000"
				r.db.Exec("CREATE TABLE t"+table, "CREATE TABLE other"+table)
				r.land("earlier", ids(10, 20))
				then := r.look().Dedup
				r.land("a", ids(0, 9))
				r.db.Exec(strings.Split(strings.ReplaceAll(c.statements, "{window}", setting), "; ")...)
				for client, want := range map[*rig]error{r: c.logged, r.withoutLog(): c.unlogged} {
					got := client.CheckHistory(t.Context(), client.look(), then)
					if !errors.Is(got, want) || errors.Is(got, ErrPartsMoved) != errors.Is(want, ErrPartsMoved) {
						t.Errorf("with a log: %v; got %v, want %v", client == r, got, want)
					}
				}
			})
		}
	}
}

func TestAttachOfTheBlocksOwnNewPartitionShowsWithoutALog(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64)"+plain).withoutLog()
	then := r.look().Dedup
	r.land("a", ids(0, 9))
	r.land("a", ids(0, 9))
	r.land("b", ids(9, 10))
	testbed.Must(t, r.CheckHistory(t.Context(), r.look(), then))
	r.db.Exec("ALTER TABLE t DETACH PARTITION tuple()", "ALTER TABLE t ATTACH PARTITION tuple()")
	wantIs(t, r.CheckHistory(t.Context(), r.look(), then), ErrTokensLost)
}

func TestAttachOnAReplicaShowsAfterItsCleanUpWithoutALog(t *testing.T) {
	r := newRig(t, chtest.NewReplicatedDB(t), Options{}).withoutLog()
	r.db.Exec("CREATE TABLE t (id UInt64)" + replicated + " SETTINGS old_parts_lifetime = 0, " +
		"cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0")
	then := r.look().Dedup
	r.land("a", ids(0, 9))
	testbed.Must(t, r.CheckHistory(t.Context(), r.look(), then))
	r.db.Exec("ALTER TABLE t DETACH PARTITION tuple()", "ALTER TABLE t ATTACH PARTITION tuple()")
	testbed.Eventually(t, "the empty part is gone", func() bool {
		return r.db.Int("SELECT count() FROM system.parts WHERE database = currentDatabase() AND rows = 0") == 0
	})
	wantIs(t, r.CheckHistory(t.Context(), r.look(), then), ErrTokensLost)
}

func TestAKeyFromAJoinedTableIsNeverSafeToResend(t *testing.T) {
	for query, reason := range map[string]string{
		"SELECT id, day FROM t LEFT JOIN side ON id = k":                                            "depends on a table",
		"SELECT id, toUInt8(s.n + 1) AS day FROM t LEFT JOIN side AS s ON id = k":                   "depends on a table",
		"SELECT id, toUInt8(id IN (SELECT k FROM side)) AS day FROM t":                              "depends on a table",
		"SELECT id, toUInt8(t.id % 2) AS day FROM t LEFT JOIN side ON id = k":                       "",
		"SELECT id, toUInt8(if(id > 0 AND id IS NOT NULL, 1, 0)) AS day FROM t JOIN side ON id = k": "",
		"SELECT id, toUInt8(x) AS day FROM t ARRAY JOIN [1, 2] AS x":                                "",
	} {
		t.Run(query, func(t *testing.T) {
			r := setUp(t, "CREATE TABLE t (id UInt64)"+plain, "CREATE TABLE side (k UInt64, day UInt8, n UInt8)"+plain,
				"CREATE TABLE u (id UInt64, day UInt8) ENGINE = MergeTree PARTITION BY day ORDER BY id "+chtest.Window,
				"CREATE MATERIALIZED VIEW v TO u AS "+query)
			wantVerdict(t, r.look().Dedup, r.look().Dedup, reason)
		})
	}
}

func TestADictionaryThatFailsMakesNoBadRecord(t *testing.T) {
	r := setUp(t, "CREATE TABLE source (k String, v UInt8)"+plain, "INSERT INTO source VALUES ('not a number', 1)")
	r.db.Exec("CREATE DICTIONARY d (k UInt64, v UInt8) PRIMARY KEY k LAYOUT(HASHED()) LIFETIME(0) "+
		"SOURCE(CLICKHOUSE(QUERY 'SELECT toUInt64(k), v FROM "+r.db.Name+".source'))",
		"CREATE TABLE t (id UInt64, n UInt8 MATERIALIZED dictGet('"+r.db.Name+".d', 'v', id), q Int8 MATERIALIZED intDiv(1, id))"+plain)
	_ = r.fails(r.look(), ids(1, 2), Failed, fault.Setup)
	r.db.Exec("TRUNCATE TABLE source", "SYSTEM RELOAD DICTIONARY d")
	_ = r.fails(r.look(), ids(0, 1), Untouched, fault.BadRecord, "Division by zero")
}

func TestASearchFindsRowsOfManyTypes(t *testing.T) {
	const query = "SELECT number AS _offset, toUInt32(0) AS _partition, toLowCardinality(toString(number)) AS s, [NULL, number] AS a, " +
		"map('k', 0 / number) AS m, (number, toDateTime64(number, 3, 'UTC')) AS tup, toDecimal64(number, 2) AS d FROM numbers"
	r := setUp(t, "CREATE TABLE t"+plain+" EMPTY AS "+query+"(0)")
	search := Search{
		Since: r.look().Dedup, Origin: column.Origin{Partition: "_partition", Offset: "_offset"}, ProveAbsence: true,
		Ranges: []topic.Range{{Partition: topic.Partition{Topic: "a"}, From: 0, To: 3}, {Partition: topic.Partition{Topic: "a", Number: 1}, From: 0, To: 3}},
		Body:   r.encoded(column.Native, query+"(3)"),
	}
	r.land("a", r.encoded(column.Native, query+"(2)"))
	search.State = r.look()
	if found, err := r.FindRows(t.Context(), search); err != nil || len(found) != 3 || !found[0] || !found[1] || found[2] {
		t.Fatalf("got %v, %v", found, err)
	}
	r.db.Exec("DELETE FROM t WHERE _offset = 1")
	_, err := r.FindRows(t.Context(), search)
	wantIs(t, err, column.ErrCannotTell)
}
