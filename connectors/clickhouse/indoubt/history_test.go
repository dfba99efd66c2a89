package indoubt_test

import (
	"errors"
	"strings"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/dedup"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

// withoutLog returns a client for the same table to which the server has no query log.
func withoutLog(r *rig.Rig) *rig.Rig {
	address := rig.Rewriting(r.T, r.DB.URL, "system.query_log", "system.no_log")
	return rig.New(r.T, r.DB, clickhouse.Options{URLs: []string{address}})
}

func TestHistoryShowsWhatMakesATableForgetTokens(t *testing.T) {
	const detach, window = "ALTER TABLE t DETACH PARTITION 0", "ALTER TABLE t MODIFY SETTING {window} = "
	for _, c := range []struct {
		statements string
		// logged is the result with a query log, and unlogged that without.
		logged, unlogged error
	}{
		{"INSERT INTO t VALUES (100); OPTIMIZE TABLE t FINAL; ALTER TABLE t ADD COLUMN n UInt8", nil, nil},
		{window + "20000", nil, nil},
		{"ALTER TABLE t DROP PARTITION 0", nil, clickhouse.ErrPartsMoved},
		{"ALTER TABLE t DELETE WHERE id % 2 = 0 SETTINGS mutations_sync = 1", nil, clickhouse.ErrPartsMoved},
		{detach, clickhouse.ErrPartsMoved, clickhouse.ErrPartsMoved},
		{detach + "; ALTER TABLE t ATTACH PARTITION 0", clickhouse.ErrTokensLost, clickhouse.ErrPartsMoved},
		{"ALTER TABLE t MOVE PARTITION 0 TO TABLE other", clickhouse.ErrPartsMoved, clickhouse.ErrPartsMoved},
		{
			"ALTER TABLE other ATTACH PARTITION 0 FROM t; ALTER TABLE t REPLACE PARTITION 0 FROM other",
			clickhouse.ErrPartsMoved, clickhouse.ErrPartsMoved,
		},
		{"SELECT sleep(1); " + window + "0; " + window + "10000", clickhouse.ErrTokensLost, clickhouse.ErrTokensLost},
	} {
		engines := map[string]string{
			dedup.PlainWindow: "MergeTree", dedup.ReplicatedWindow: chtest.Replicated,
		}
		for setting, engine := range engines {
			t.Run(setting+" "+c.statements, func(t *testing.T) {
				t.Parallel()
				newDB := chtest.NewDB
				if setting == dedup.ReplicatedWindow {
					newDB = chtest.NewReplicatedDB
				}
				r := rig.New(t, newDB(t), clickhouse.Options{})
				table := " (id UInt64) ENGINE = " + engine + " PARTITION BY id % 2 ORDER BY id SETTINGS " + setting + " = 10000"
				r.DB.Exec("CREATE TABLE t"+table, "CREATE TABLE other"+table)
				r.Land("earlier", rig.IDs(10, 20))
				then := r.State().Dedup
				r.Land("a", rig.IDs(0, 9))
				r.DB.Exec(strings.Split(strings.ReplaceAll(c.statements, "{window}", setting), "; ")...)
				for client, want := range map[*rig.Rig]error{r: c.logged, withoutLog(r): c.unlogged} {
					got := client.CheckHistory(t.Context(), client.State(), then)
					if !errors.Is(got, want) || errors.Is(got, clickhouse.ErrPartsMoved) != errors.Is(want, clickhouse.ErrPartsMoved) {
						t.Errorf("with a log: %v; got %v, want %v", client == r, got, want)
					}
				}
			})
		}
	}
}

func TestAttachOfTheBlocksOwnNewPartitionShowsWithoutALog(t *testing.T) {
	r := withoutLog(rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain))
	then := r.State().Dedup
	r.Land("a", rig.IDs(0, 9))
	r.Land("a", rig.IDs(0, 9))
	r.Land("b", rig.IDs(9, 10))
	testbed.Must(t, r.CheckHistory(t.Context(), r.State(), then))
	r.DB.Exec("ALTER TABLE t DETACH PARTITION tuple()", "ALTER TABLE t ATTACH PARTITION tuple()")
	rig.WantIs(t, r.CheckHistory(t.Context(), r.State(), then), clickhouse.ErrTokensLost)
}

func TestAttachOnAReplicaShowsAfterItsCleanUpWithoutALog(t *testing.T) {
	r := withoutLog(rig.New(t, chtest.NewReplicatedDB(t), clickhouse.Options{}))
	r.DB.Exec("CREATE TABLE t (id UInt64)" + rig.Replicated + " SETTINGS old_parts_lifetime = 0, " +
		"cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0")
	then := r.State().Dedup
	r.Land("a", rig.IDs(0, 9))
	testbed.Must(t, r.CheckHistory(t.Context(), r.State(), then))
	r.DB.Exec("ALTER TABLE t DETACH PARTITION tuple()", "ALTER TABLE t ATTACH PARTITION tuple()")
	testbed.Eventually(t, "the empty part is gone", func() bool {
		return r.DB.Int("SELECT count() FROM system.parts WHERE database = currentDatabase() AND rows = 0") == 0
	})
	rig.WantIs(t, r.CheckHistory(t.Context(), r.State(), then), clickhouse.ErrTokensLost)
}
