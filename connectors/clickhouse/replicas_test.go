package clickhouse

import (
	"fmt"
	"net/http/httptest"
	"testing"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

const replicated = " ENGINE = " + chtest.Replicated + " ORDER BY tuple()"

func rowsOn(replicas chtest.Replicas, table string) int {
	return replicas.Total("SELECT count() FROM " + table)
}

func TestFailoverToAnotherReplica(t *testing.T) {
	replicas := chtest.NewReplicas(t)
	replicas.Exec("CREATE TABLE t (id UInt64)"+replicated, "CREATE TABLE u (id UInt64)"+replicated)
	// Before 25.5 the view needs one UUID on both, as ON CLUSTER gives it.
	uuid := ""
	if !replicas[0].AtLeast(t, "25.5") {
		uuid = "UUID '" + replicas[0].Text("SELECT generateUUIDv4()") + "'"
	}
	replicas.Exec("CREATE MATERIALIZED VIEW v " + uuid + " TO u AS SELECT id FROM t")
	proxy := chtest.NewProxy(t, replicas[0].URL)
	first := httptest.NewServer(proxy)
	defer first.Close()
	r := newRig(t, replicas[0], Options{URLs: []string{first.URL, replicas[1].URL}})
	testbed.Must(t, r.problems())

	then := r.look()
	proxy.Inject(1, chtest.CutReply)
	_ = r.fails(then, ids(0, 9), Unanswered, fault.Transient)
	first.Close()
	testbed.Must(t, r.problems())
	now := r.look()
	if wantVerdict(t, then.Dedup, now.Dedup, ""); now.Table != then.Table {
		t.Error("the table is new on the other replica")
	}
	r.land("a", ids(0, 9))
	r.land("b", ids(0, 1))
	if source, target := rowsOn(replicas, "t"), rowsOn(replicas, "u"); source != 10 || target != 10 {
		t.Errorf("got %d and %d rows", source, target)
	}
}

func TestReplicasBehindALoadBalancer(t *testing.T) {
	replicas := chtest.NewReplicas(t)
	replicas.Exec("CREATE TABLE t (id UInt64)" + replicated)
	balanced := newFront(t, replicas[0].URL, replicas[1].URL).URL
	r := newRig(t, replicas[0], Options{URLs: []string{balanced}})
	then := r.look().Dedup
	for i := range 5 {
		for range i {
			wantVerdict(t, then, r.look().Dedup, "")
		}
		r.land("a", ids(0, 9))
	}
	if rows := rowsOn(replicas, "t"); rows != 9 {
		t.Errorf("got %d rows", rows)
	}

	replicas.Exec("DROP TABLE t SYNC", "CREATE TABLE t (id UInt64)"+plain)
	wantError(t, r.problems(), fault.Setup, "leads to several servers")
	_, err := newRig(t, replicas[0], Options{URLs: []string{balanced}}).InspectNow(t.Context(), r.name)
	wantError(t, err, fault.Setup, "leads to several servers")
}

func TestSeveralAddressesMustBeReplicas(t *testing.T) {
	replicas := chtest.NewReplicas(t)
	r := newRig(t, replicas[0], Options{URLs: []string{replicas[0].URL, replicas[1].URL}})
	wantError(t, r.Create(t.Context(), r.name, ids(0, 0).Columns), fault.Setup, "only one of the servers")
	replicas.Exec("CREATE TABLE t (id UInt64)" + plain)
	wantError(t, r.problems(), fault.Setup, "is not replicated")
	replicas.Exec("DROP TABLE t SYNC", "CREATE TABLE t (id UInt64) ENGINE = ReplicatedMergeTree('/millrace/{database}/{replica}', 'r') ORDER BY id")
	wantError(t, r.problems(), fault.Setup, "not replicas of the same")
}

func TestReplicaThatLacksANewColumn(t *testing.T) {
	replicas := chtest.NewReplicas(t)
	replicas.Exec("CREATE TABLE t (id UInt64)" + replicated)
	ahead, behind := newRig(t, replicas[0], Options{}), newRig(t, replicas[1], Options{})
	stale := behind.look()
	behind.db.Exec("SYSTEM STOP REPLICATION QUEUES " + sqltext.TableSQL(behind.name))
	ahead.db.Exec("ALTER TABLE t ADD COLUMN n UInt8 FIRST")
	testbed.Eventually(t, "the ALTER is queued", func() bool {
		return behind.db.Int("SELECT count() FROM system.replication_queue WHERE database = currentDatabase()") > 0
	})

	body := ahead.encoded(column.Native, "SELECT 7 AS n, toUInt64(1) AS id")
	wantIs(t, behind.fails(stale, body, Untouched, fault.Transient), ErrChanged)
	_, err := behind.InspectNow(t.Context(), behind.name)
	wantError(t, err, fault.Transient, "yet to apply an ALTER")
	both := newRig(t, replicas[0], Options{URLs: []string{replicas[1].URL, replicas[0].URL}})
	both.land("a", body)
	ahead.want("SELECT id, n FROM t", "1\t7")
}

func TestWitnessOfAReplicatedTable(t *testing.T) {
	r := newRig(t, chtest.NewReplicatedDB(t), Options{Prepare: true})
	r.db.Exec("CREATE TABLE t (id UInt64) ENGINE = " + chtest.Replicated + " PARTITION BY id ORDER BY id " +
		"SETTINGS replicated_deduplication_window = 1000, replicated_deduplication_window_seconds = 60")
	wantError(t, newRig(t, r.db, Options{}).problems(), fault.Setup, "MODIFY SETTING replicated_deduplication_window_seconds = 3600")
	then := r.look().Dedup
	r.land("a", ids(0, 9))
	r.land("b", ids(0, 1))
	for _, change := range []string{"ALTER TABLE t ADD COLUMN n UInt8", "OPTIMIZE TABLE t", "SYSTEM RESTART REPLICA t"} {
		r.db.Exec(change)
		testbed.EventuallyNil(t, "the replica is back", func() error { return r.problems() })
		wantVerdict(t, then, r.look().Dedup, "")
		r.land("a", ids(0, 9))
		r.want("SELECT count() FROM t", "10")
	}

	for seconds, reason := range map[int]string{1500: "", 1800: "have passed"} {
		later := newRig(t, r.db, Options{URLs: []string{rewriting(t, r.db.URL, "now64(3)", fmt.Sprint("now64(3) + ", seconds))}})
		wantVerdict(t, then, later.look().Dedup, reason)
	}
	r.db.Exec("INSERT INTO t (id) SELECT number FROM numbers(500) SETTINGS max_partitions_per_insert_block = 0")
	wantVerdict(t, then, r.look().Dedup, "window")
}

// No SharedMergeTree runs outside ClickHouse Cloud, but a Replicated table numbers its blocks alike.
func TestWitnessOfATableThatSaysItIsShared(t *testing.T) {
	db := chtest.NewReplicatedDB(t)
	db.Exec("CREATE TABLE t (id UInt64) ENGINE = " + chtest.Replicated + " PARTITION BY id ORDER BY id")
	r := newRig(t, db, Options{URLs: []string{rewriting(t, db.URL, "[engine,", "['SharedMergeTree',")}})
	then := r.look().Dedup
	r.land("a", ids(0, 3))
	r.land("b", ids(0, 2))
	db.Exec("OPTIMIZE TABLE t")
	if now := r.look().Dedup; now.Tables[0].Count != 5 || then.CheckResendSafe(now) != nil {
		t.Errorf("got %+v", now)
	}
}

func TestInsertQuorum(t *testing.T) {
	db := chtest.NewReplicatedDB(t)
	db.Exec("CREATE TABLE t (id UInt64)" + replicated)
	two := newRig(t, db, Options{Settings: map[string]string{"insert_quorum": "2"}})
	then := two.look()
	_ = two.fails(then, ids(0, 9), Failed, fault.Transient, "quorum")
	one := newRig(t, db, Options{Settings: map[string]string{"insert_quorum": "1"}})
	wantVerdict(t, then.Dedup, one.look().Dedup, "")
	one.land("a", ids(0, 9))
	one.want("SELECT count() FROM t", "9")
}
