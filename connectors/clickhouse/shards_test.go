package clickhouse

import (
	"fmt"
	"strings"
	"testing"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

// cluster is two servers. The first is both a shard and the way in.
type cluster struct {
	first, second *chtest.Server
	// link leads from the first to the second.
	link *testbed.Proxy
}

func newCluster(t *testing.T) cluster {
	c := cluster{second: chtest.New(t, chtest.Options{})}
	c.link = testbed.NewProxy(t, testbed.Addr(c.second.TCPPort))
	_, port, _ := strings.Cut(c.link.Addr, ":")
	here, there := "<replica><host>127.0.0.1</host><port>{tcp_port}</port></replica>", "<replica><host>127.0.0.1</host><port>"+port+"</port></replica>"
	c.first = chtest.New(t, chtest.Options{
		Config: fmt.Sprintf("<remote_servers><two><shard>%s</shard><shard>%s</shard></two><mirror><shard>%[1]s%[2]s</shard></mirror>"+
			"<twice><shard>%[2]s</shard><shard>%[2]s</shard></twice></remote_servers>", here, there),
		Users: user("loader", append(documentedGrants("SELECT, INSERT ON *.*"), "SELECT ON system.clusters", "REMOTE ON *.*", "SELECT ON system.query_log")...),
	})
	return c
}

// setUp makes the same tables on both servers, and returns a rig for each.
func (c cluster) setUp(t *testing.T, statements ...string) (first, second *rig) {
	db := c.first.NewDB(t)
	other := c.second.NewDB(t)
	other.Exec("RENAME DATABASE " + other.Name + " TO " + db.Name)
	other.Name, other.Database = db.Name, db.Name
	db.Exec(statements...)
	other.Exec(statements...)
	return newRig(t, db, Options{User: "loader", Password: password}), newRig(t, other, Options{})
}

func distributed(name, cluster, key string) string {
	return fmt.Sprintf("CREATE TABLE %s AS part ENGINE = Distributed(%s, currentDatabase(), part, %s)", name, cluster, key)
}

func TestShards(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	const part = "CREATE TABLE part (id UInt64)" + plain
	const view = "CREATE MATERIALIZED VIEW copy" + plain + " AS SELECT id FROM part"

	for _, key := range []string{"id % 2", "rand()"} {
		t.Run("a shard is down, by "+key, func(t *testing.T) {
			r, second := c.setUp(t, part, view)
			r.db.Exec(distributed("t", "two", key))
			testbed.Must(t, r.problems())
			then := r.look()
			if views := then.Dedup.Views; len(views) != 2 || views[0].Altered || views[1].Altered {
				t.Errorf("got the views %+v", views)
			}
			c.link.Cut()
			defer c.link.Restore()
			failures := 0
			for i := range 8 {
				if outcome, err := r.Insert(t.Context(), Insert{State: then, Token: fmt.Sprint(i), Body: ids(i*100, i*100+100)}); outcome != Landed {
					if failures++; outcome == Untouched || fault.KindOf(err) != fault.Transient {
						t.Fatalf("got %v, %v", outcome, err)
					}
				}
			}
			_, err := r.InspectNow(t.Context(), r.name)
			wantError(t, err, fault.Transient)
			c.link.Restore()
			now := r.look()
			wantVerdict(t, then.Dedup, now.Dedup, "")
			for i := range 16 {
				_, err := r.Insert(t.Context(), Insert{State: now, Token: fmt.Sprint(i % 8), Body: ids(i%8*100, i%8*100+100)})
				testbed.Must(t, err)
			}
			r.want("SELECT count(), uniqExact(id) FROM t", "800\t800")
			here, there := r.db.Int("SELECT count() FROM copy"), second.db.Int("SELECT count() FROM copy")
			if failures == 0 || here == 0 || there == 0 || here+there != 800 {
				t.Errorf("%d failures; the views have %d and %d rows", failures, here, there)
			}
		})
	}

	t.Run("behind a view with a large output", func(t *testing.T) {
		r, _ := c.setUp(t, part)
		r.db.Exec("CREATE TABLE t (id UInt64) ENGINE = Null", distributed("spread", "two", "id"),
			"CREATE MATERIALIZED VIEW v TO spread AS SELECT n AS id FROM t ARRAY JOIN range(2500) AS n")
		r.land("a", ids(0, 1000))
		r.land("a", ids(0, 1000))
		r.land("b", ids(0, 1))
		r.want("SELECT count() FROM spread", "2502500")

		r.db.Exec("CREATE MATERIALIZED VIEW w TO spread AS SELECT id FROM t")
		wantError(t, r.problems(), fault.Setup, "the same token twice")
		r = newRig(t, r.db, Options{AtLeastOnce: true})
		r.land("c", ids(0, 2))
		r.land("d", ids(0, 2))
		r.want("SELECT count() FROM spread", "2512504")
	})

	t.Run("the witness and preflight reach the second shard", func(t *testing.T) {
		r, second := c.setUp(t, part)
		r.db.Exec(distributed("t", "two", "id"))
		then := r.look().Dedup
		second.db.Exec("CREATE TABLE new AS part", "EXCHANGE TABLES new AND part")
		wantVerdict(t, then, r.look().Dedup, "on shard 2 was replaced")
		second.db.Exec("CREATE MATERIALIZED VIEW v" + forgetful + " AS SELECT id FROM part")
		wantError(t, r.problems(), fault.Setup, "ON CLUSTER `two` MODIFY SETTING")
		second.db.Exec("DROP VIEW v", "ALTER TABLE part MODIFY COLUMN id UInt8")
		wantError(t, r.problems(), fault.Setup, "cast or drop")
		second.db.Exec("DROP TABLE part")
		wantError(t, r.problems(), fault.Setup, "on shard 2, which", "is missing")
	})

	t.Run("a shard's constraint", func(t *testing.T) {
		r, _ := c.setUp(t, "CREATE TABLE part (id UInt64, m UInt64 MATERIALIZED id + 1, CONSTRAINT c CHECK m != 4)"+plain)
		r.db.Exec("CREATE TABLE t (id UInt64) ENGINE = Distributed(two, currentDatabase(), part, id)")
		_ = r.fails(r.look(), ids(0, 9), Untouched, fault.BadRecord, "`c`")
		r.wantRefused(ids(0, 9), "3 c")
		r.want("SELECT count() FROM t", "0")
	})

	t.Run("keys from the clock", func(t *testing.T) {
		r, _ := c.setUp(t, "CREATE TABLE part (a DateTime DEFAULT now(), b DateTime DEFAULT now()) ENGINE = MergeTree PARTITION BY toDate(a) ORDER BY a "+chtest.Window)
		r.db.Exec(distributed("t", "two", "toUInt32(b)"))
		if c := r.look().Table.Columns; c[0].Default != column.DefaultBatchTime || !c[0].InPartitionKeyOrTTL || c[1].Default != column.DefaultBatchTime {
			t.Errorf("got %+v", c)
		}
	})

	t.Run("unsafe layouts", func(t *testing.T) {
		r, _ := c.setUp(t, part)
		for create, reason := range map[string]string{
			distributed("t", "mirror", "id"):       "its shard has several servers",
			distributed("t", "twice", "id"):        "the same token twice",
			distributed("t", "two", "rand() + id"): "the sharding key",
		} {
			r.db.Exec("DROP TABLE IF EXISTS t", create)
			wantError(t, r.problems(), fault.Setup, reason)
		}
		r.db.Exec("DROP TABLE t", distributed("t", "two", "id"), "CREATE TABLE far (id UInt64) ENGINE = Distributed(two, currentDatabase(), other, id)",
			"CREATE MATERIALIZED VIEW v TO far AS SELECT id FROM part")
		wantError(t, r.problems(), fault.Setup, "behind another")
	})

	t.Run("a shard crashes", func(t *testing.T) {
		r, _ := c.setUp(t, part)
		r.db.Exec(distributed("t", "two", "id"))
		then := r.look().Dedup
		c.second.Kill()
		testbed.Must(t, c.second.Restart(t.Context()))
		wantVerdict(t, then, r.look().Dedup, "on shard 2 is not replicated and its server has restarted")
	})
}
