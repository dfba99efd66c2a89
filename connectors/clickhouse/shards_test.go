package clickhouse_test

import (
	"fmt"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func TestShards(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	c := rig.NewCluster(t)
	const part = "CREATE TABLE part (id UInt64)" + rig.Plain
	const view = "CREATE MATERIALIZED VIEW copy" + rig.Plain + " AS SELECT id FROM part"

	for _, key := range []string{"id % 2", "rand()"} {
		t.Run("a shard is down, by "+key, func(t *testing.T) {
			r, second := c.SetUp(t, part, view)
			r.DB.Exec(rig.Distributed("t", "two", key))
			testbed.Must(t, r.Problems())
			then := r.State()
			if views := then.Dedup.Views; len(views) != 2 || views[0].Altered || views[1].Altered {
				t.Errorf("got the views %+v", views)
			}
			c.Link.Cut()
			defer c.Link.Restore()
			failures := 0
			for i := range 8 {
				in := clickhouse.Insert{State: then, Token: fmt.Sprint(i), Body: rig.IDs(i*100, i*100+100)}
				if outcome, err := r.Insert(t.Context(), in); outcome != clickhouse.Landed {
					failures++
					if outcome == clickhouse.Untouched || fault.KindOf(err) != fault.Transient {
						t.Fatalf("got %v, %v", outcome, err)
					}
				}
			}
			_, err := r.InspectNow(t.Context(), r.Name)
			rig.WantError(t, err, fault.Transient)
			c.Link.Restore()
			now := r.State()
			rig.WantResendCheck(t, then.Dedup, now.Dedup, "")
			for i := range 16 {
				in := clickhouse.Insert{State: now, Token: fmt.Sprint(i % 8), Body: rig.IDs(i%8*100, i%8*100+100)}
				_, err := r.Insert(t.Context(), in)
				testbed.Must(t, err)
			}
			r.Want("SELECT count(), uniqExact(id) FROM t", "800\t800")
			here, there := r.DB.Int("SELECT count() FROM copy"), second.DB.Int("SELECT count() FROM copy")
			if failures == 0 || here == 0 || there == 0 || here+there != 800 {
				t.Errorf("%d failures; the views have %d and %d rows", failures, here, there)
			}
		})
	}

	t.Run("behind a view with a large output", func(t *testing.T) {
		r, _ := c.SetUp(t, part)
		r.DB.Exec("CREATE TABLE t (id UInt64) ENGINE = Null", rig.Distributed("spread", "two", "id"),
			"CREATE MATERIALIZED VIEW v TO spread AS SELECT n AS id FROM t ARRAY JOIN range(2500) AS n")
		r.Land("a", rig.IDs(0, 1000))
		r.Land("a", rig.IDs(0, 1000))
		r.Land("b", rig.IDs(0, 1))
		r.Want("SELECT count() FROM spread", "2502500")

		r.DB.Exec("CREATE MATERIALIZED VIEW w TO spread AS SELECT id FROM t")
		rig.WantError(t, r.Problems(), fault.Setup, "the same token twice")
		r = rig.New(t, r.DB, clickhouse.Options{AtLeastOnce: true})
		r.Land("c", rig.IDs(0, 2))
		r.Land("d", rig.IDs(0, 2))
		r.Want("SELECT count() FROM spread", "2512504")
	})

	t.Run("the dedup state and preflight reach the second shard", func(t *testing.T) {
		r, second := c.SetUp(t, part)
		r.DB.Exec(rig.Distributed("t", "two", "id"))
		then := r.State().Dedup
		second.DB.Exec("CREATE TABLE new AS part", "EXCHANGE TABLES new AND part")
		rig.WantResendCheck(t, then, r.State().Dedup, "on shard 2 was replaced")
		second.DB.Exec("CREATE MATERIALIZED VIEW v" + rig.NoWindow + " AS SELECT id FROM part")
		rig.WantError(t, r.Problems(), fault.Setup, "ON CLUSTER `two` MODIFY SETTING")
		second.DB.Exec("DROP VIEW v", "ALTER TABLE part MODIFY COLUMN id UInt8")
		rig.WantError(t, r.Problems(), fault.Setup, "cast or drop")
		second.DB.Exec("DROP TABLE part")
		rig.WantError(t, r.Problems(), fault.Setup, "on shard 2, which", "is missing")
	})

	t.Run("a shard's constraint", func(t *testing.T) {
		r, _ := c.SetUp(t, "CREATE TABLE part (id UInt64, m UInt64 MATERIALIZED id + 1, CONSTRAINT c CHECK m != 4)"+rig.Plain)
		r.DB.Exec("CREATE TABLE t (id UInt64) ENGINE = Distributed(two, currentDatabase(), part, id)")
		_ = r.Fails(r.State(), rig.IDs(0, 9), clickhouse.Untouched, fault.BadRecord, "`c`")
		r.WantRejected(rig.IDs(0, 9), "3 c")
		r.Want("SELECT count() FROM t", "0")
	})

	t.Run("keys from the clock", func(t *testing.T) {
		r, _ := c.SetUp(t, "CREATE TABLE part (a DateTime DEFAULT now(), "+
			"b DateTime DEFAULT now()) ENGINE = MergeTree PARTITION BY toDate(a) ORDER BY a "+chtest.Window)
		r.DB.Exec(rig.Distributed("t", "two", "toUInt32(b)"))
		c := r.State().Table.Columns
		if c[0].Default != column.DefaultBatchTime || !c[0].InPartitionKeyOrTTL || c[1].Default != column.DefaultBatchTime {
			t.Errorf("got %+v", c)
		}
	})

	t.Run("unsafe layouts", func(t *testing.T) {
		r, _ := c.SetUp(t, part)
		for create, reason := range map[string]string{
			rig.Distributed("t", "replicas", "id"):     "its shard has several servers",
			rig.Distributed("t", "twice", "id"):        "the same token twice",
			rig.Distributed("t", "two", "rand() + id"): "the sharding key",
		} {
			r.DB.Exec("DROP TABLE IF EXISTS t", create)
			rig.WantError(t, r.Problems(), fault.Setup, reason)
		}
		r.DB.Exec("DROP TABLE t", rig.Distributed("t", "two", "id"),
			"CREATE TABLE far (id UInt64) ENGINE = Distributed(two, currentDatabase(), other, id)",
			"CREATE MATERIALIZED VIEW v TO far AS SELECT id FROM part")
		rig.WantError(t, r.Problems(), fault.Setup, "behind another")
	})

	t.Run("a shard crashes", func(t *testing.T) {
		r, _ := c.SetUp(t, part)
		r.DB.Exec(rig.Distributed("t", "two", "id"))
		then := r.State().Dedup
		c.Second.Kill()
		testbed.Must(t, c.Second.Restart(t.Context()))
		rig.WantResendCheck(t, then, r.State().Dedup, "on shard 2 is not replicated and its server has restarted")
	})
}
