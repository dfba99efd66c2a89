package clickhouse_test

import (
	"fmt"
	"net/http/httptest"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func rowsOn(replicas chtest.Replicas, table string) int {
	return replicas.Total("SELECT count() FROM " + table)
}

func TestFailoverToAnotherReplica(t *testing.T) {
	replicas := chtest.NewReplicas(t)
	replicas.Exec("CREATE TABLE t (id UInt64)"+rig.Replicated, "CREATE TABLE u (id UInt64)"+rig.Replicated)
	// Before 25.5 the view needs one UUID on both, as ON CLUSTER gives it.
	uuid := ""
	if !replicas[0].AtLeast(t, "25.5") {
		uuid = "UUID '" + replicas[0].Text("SELECT generateUUIDv4()") + "'"
	}
	replicas.Exec("CREATE MATERIALIZED VIEW v " + uuid + " TO u AS SELECT id FROM t")
	proxy := chtest.NewProxy(t, replicas[0].URL)
	first := httptest.NewServer(proxy)
	defer first.Close()
	r := rig.New(t, replicas[0], clickhouse.Options{URLs: []string{first.URL, replicas[1].URL}})
	testbed.Must(t, r.Problems())

	then := r.State()
	proxy.Inject(1, chtest.CutReply)
	_ = r.Fails(then, rig.IDs(0, 9), clickhouse.Unanswered, fault.Transient)
	first.Close()
	testbed.Must(t, r.Problems())
	now := r.State()
	rig.WantResendCheck(t, then.Dedup, now.Dedup, "")
	if now.Table != then.Table {
		t.Error("the table is new on the other replica")
	}
	r.Land("a", rig.IDs(0, 9))
	r.Land("b", rig.IDs(0, 1))
	if source, target := rowsOn(replicas, "t"), rowsOn(replicas, "u"); source != 10 || target != 10 {
		t.Errorf("got %d and %d rows", source, target)
	}
}

func TestReplicasBehindALoadBalancer(t *testing.T) {
	replicas := chtest.NewReplicas(t)
	replicas.Exec("CREATE TABLE t (id UInt64)" + rig.Replicated)
	balanced := rig.NewBalancer(t, replicas[0].URL, replicas[1].URL).URL
	r := rig.New(t, replicas[0], clickhouse.Options{URLs: []string{balanced}})
	then := r.State().Dedup
	for i := range 5 {
		for range i {
			rig.WantResendCheck(t, then, r.State().Dedup, "")
		}
		r.Land("a", rig.IDs(0, 9))
	}
	if rows := rowsOn(replicas, "t"); rows != 9 {
		t.Errorf("got %d rows", rows)
	}

	replicas.Exec("DROP TABLE t SYNC", "CREATE TABLE t (id UInt64)"+rig.Plain)
	rig.WantError(t, r.Problems(), fault.Setup, "leads to several servers")
	_, err := rig.New(t, replicas[0], clickhouse.Options{URLs: []string{balanced}}).InspectNow(t.Context(), r.Name)
	rig.WantError(t, err, fault.Setup, "leads to several servers")
}

func TestSeveralAddressesMustBeReplicas(t *testing.T) {
	replicas := chtest.NewReplicas(t)
	r := rig.New(t, replicas[0], clickhouse.Options{URLs: []string{replicas[0].URL, replicas[1].URL}})
	rig.WantError(t, r.Create(t.Context(), r.Name, rig.IDs(0, 0).Columns), fault.Setup, "only one of the servers")
	replicas.Exec("CREATE TABLE t (id UInt64)" + rig.Plain)
	rig.WantError(t, r.Problems(), fault.Setup, "is not replicated")
	replicas.Exec("DROP TABLE t SYNC", "CREATE TABLE t (id UInt64) "+
		"ENGINE = ReplicatedMergeTree('/millrace/{database}/{replica}', 'r') ORDER BY id")
	rig.WantError(t, r.Problems(), fault.Setup, "not replicas of the same")
}

func TestReplicaThatLacksANewColumn(t *testing.T) {
	replicas := chtest.NewReplicas(t)
	replicas.Exec("CREATE TABLE t (id UInt64)" + rig.Replicated)
	ahead, behind := rig.New(t, replicas[0], clickhouse.Options{}), rig.New(t, replicas[1], clickhouse.Options{})
	stale := behind.State()
	behind.DB.Exec("SYSTEM STOP REPLICATION QUEUES " + sqltext.TableName(behind.Name))
	ahead.DB.Exec("ALTER TABLE t ADD COLUMN n UInt8 FIRST")
	testbed.Eventually(t, "the ALTER is queued", func() bool {
		return behind.DB.Int("SELECT count() FROM system.replication_queue WHERE database = currentDatabase()") > 0
	})

	body := ahead.Encoded(column.Native, "SELECT 7 AS n, toUInt64(1) AS id")
	rig.WantIs(t, behind.Fails(stale, body, clickhouse.Untouched, fault.Transient), clickhouse.ErrChanged)
	_, err := behind.InspectNow(t.Context(), behind.Name)
	rig.WantError(t, err, fault.Transient, "yet to apply an ALTER")
	both := rig.New(t, replicas[0], clickhouse.Options{URLs: []string{replicas[1].URL, replicas[0].URL}})
	both.Land("a", body)
	ahead.Want("SELECT id, n FROM t", "1\t7")
}

func TestDedupStateOfAReplicatedTable(t *testing.T) {
	r := rig.New(t, chtest.NewReplicatedDB(t), clickhouse.Options{Prepare: true})
	r.DB.Exec("CREATE TABLE t (id UInt64) ENGINE = " + chtest.Replicated + " PARTITION BY id ORDER BY id " +
		"SETTINGS replicated_deduplication_window = 1000, replicated_deduplication_window_seconds = 60")
	rig.WantError(t, rig.New(t, r.DB, clickhouse.Options{}).Problems(), fault.Setup,
		"MODIFY SETTING replicated_deduplication_window_seconds = 3600")
	then := r.State().Dedup
	r.Land("a", rig.IDs(0, 9))
	r.Land("b", rig.IDs(0, 1))
	for _, change := range []string{"ALTER TABLE t ADD COLUMN n UInt8", "OPTIMIZE TABLE t", "SYSTEM RESTART REPLICA t"} {
		r.DB.Exec(change)
		testbed.EventuallyNil(t, "the replica is back", func() error { return r.Problems() })
		rig.WantResendCheck(t, then, r.State().Dedup, "")
		r.Land("a", rig.IDs(0, 9))
		r.Want("SELECT count() FROM t", "10")
	}

	for seconds, reason := range map[int]string{1500: "", 1800: "have passed"} {
		address := rig.Rewriting(t, r.DB.URL, "now64(3)", fmt.Sprint("now64(3) + ", seconds))
		later := rig.New(t, r.DB, clickhouse.Options{URLs: []string{address}})
		rig.WantResendCheck(t, then, later.State().Dedup, reason)
	}
	r.DB.Exec("INSERT INTO t (id) SELECT number FROM numbers(500) SETTINGS max_partitions_per_insert_block = 0")
	rig.WantResendCheck(t, then, r.State().Dedup, "window")
}

// No SharedMergeTree runs outside ClickHouse Cloud, but a Replicated table numbers its blocks alike.
func TestDedupStateOfATableThatSaysItIsShared(t *testing.T) {
	db := chtest.NewReplicatedDB(t)
	db.Exec("CREATE TABLE t (id UInt64) ENGINE = " + chtest.Replicated + " PARTITION BY id ORDER BY id")
	r := rig.New(t, db, clickhouse.Options{URLs: []string{rig.Rewriting(t, db.URL, "[engine,", "['SharedMergeTree',")}})
	then := r.State().Dedup
	r.Land("a", rig.IDs(0, 3))
	r.Land("b", rig.IDs(0, 2))
	db.Exec("OPTIMIZE TABLE t")
	if now := r.State().Dedup; now.Tables[0].Count != 5 || then.CheckResendSafe(now) != nil {
		t.Errorf("got %+v", now)
	}
}

func TestInsertQuorum(t *testing.T) {
	db := chtest.NewReplicatedDB(t)
	db.Exec("CREATE TABLE t (id UInt64)" + rig.Replicated)
	two := rig.New(t, db, clickhouse.Options{Settings: map[string]string{"insert_quorum": "2"}})
	then := two.State()
	_ = two.Fails(then, rig.IDs(0, 9), clickhouse.Failed, fault.Transient, "quorum")
	one := rig.New(t, db, clickhouse.Options{Settings: map[string]string{"insert_quorum": "1"}})
	rig.WantResendCheck(t, then.Dedup, one.State().Dedup, "")
	one.Land("a", rig.IDs(0, 9))
	one.Want("SELECT count() FROM t", "9")
}
