package inspect_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

const tablesWithBlockNumbers = "SELECT arraySort(groupArray(name)) FROM system.tables " +
	"WHERE database = currentDatabase() AND engine_full LIKE '%enable_block_number_column = 1%'"

// wantBlockNumbersAfterMerge inserts two blocks, and checks that each row still shows its block after they are merged.
func wantBlockNumbersAfterMerge(r *rig.Rig) {
	r.T.Helper()
	r.Land("a", rig.IDs(0, 2))
	r.Land("b", rig.IDs(2, 5))
	r.DB.Exec("OPTIMIZE TABLE t FINAL")
	r.Want("SELECT uniqExact(_part) FROM t", "1")
	r.Want("SELECT count() FROM t GROUP BY _block_number ORDER BY _block_number", "2\n3")
}

func TestPrepareTurnsOnBlockNumbersWhereRowsAreKept(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain,
		"CREATE TABLE copy (id UInt64)"+rig.NoWindow,
		"CREATE TABLE sums (id UInt64) ENGINE = SummingMergeTree ORDER BY id "+chtest.Window,
		"CREATE MATERIALIZED VIEW v TO copy AS SELECT id FROM t", "CREATE MATERIALIZED VIEW w TO sums AS SELECT id FROM t")
	preparing := rig.New(t, r.DB, clickhouse.Options{Prepare: true})
	testbed.Must(t, preparing.Problems())
	r.Want(tablesWithBlockNumbers, "[]")
	wantBlockNumbersAfterMerge(preparing)
	r.Want(tablesWithBlockNumbers, "['copy','t']")
}

func TestPrepareTurnsOnBlockNumbersOnEachReplica(t *testing.T) {
	replicas := chtest.NewFetchingReplicas(t)
	replicas.Exec("CREATE TABLE t (id UInt64)" + rig.Replicated)
	urls := []string{replicas[0].URL, replicas[1].URL}
	wantBlockNumbersAfterMerge(rig.New(t, replicas[0], clickhouse.Options{Prepare: true, URLs: urls}))
	for _, db := range replicas {
		rig.New(t, db, clickhouse.Options{}).Want(tablesWithBlockNumbers, "['t']")
	}
}

func TestLoadingGoesOnIfBlockNumbersAreRefused(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain)
	then := r.State().Dedup
	var log []string
	refusing := rig.New(t, r.DB, clickhouse.Options{
		Prepare: true, Log: func(message string) { log = append(log, message) },
		URLs: []string{rig.Rewriting(t, r.DB.URL, "enable_block_number_column", "index_granularity")},
	})
	for _, token := range []string{"a", "b", "a"} {
		refusing.Land(token, rig.IDs(0, 3))
	}
	r.Want("SELECT count() FROM t", "6")
	rig.WantResendCheck(t, then, refusing.State().Dedup, "")
	if len(log) != 1 || !strings.Contains(log[0], "cannot turn on block numbers") {
		t.Errorf("want one attempt, got %q", log)
	}

	// A block that was pending before the ALTER can still be sent again.
	rig.WantResendCheck(t, then, rig.New(t, r.DB, clickhouse.Options{Prepare: true}).State().Dedup, "")
	r.Want(tablesWithBlockNumbers, "['t']")
	r.Land("a", rig.IDs(0, 3))
	r.Want("SELECT count() FROM t", "6")
}

func TestACreatedTableKeepsBlockNumbers(t *testing.T) {
	r := rig.SetUp(t)
	testbed.Must(t, r.Create(t.Context(), r.Name, []column.Def{{Name: "id", Type: "UInt64"}}))
	wantBlockNumbersAfterMerge(r)
}

// beforeFirstAlter returns an address of the database's server, which runs a statement before the first ALTER.
func beforeFirstAlter(t *testing.T, db *chtest.DB, statement string) string {
	address, err := url.Parse(db.URL)
	testbed.Must(t, err)
	var once sync.Once
	return rig.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if bytes.Contains(body, []byte("ALTER TABLE")) {
			once.Do(func() { db.Exec(statement) })
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		httputil.NewSingleHostReverseProxy(address).ServeHTTP(w, r)
	}).URL
}

func TestViewsMayChangeWhileTablesArePrepared(t *testing.T) {
	const summing = " ENGINE = SummingMergeTree ORDER BY tuple() AS SELECT count() AS n FROM t"
	for _, change := range []string{"CREATE MATERIALIZED VIEW late" + summing, "DROP VIEW early SYNC"} {
		r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain,
			"CREATE MATERIALIZED VIEW early"+summing, "CREATE MATERIALIZED VIEW kept"+summing)
		r = rig.New(t, r.DB, clickhouse.Options{Prepare: true, URLs: []string{beforeFirstAlter(t, r.DB, change)}})
		r.Land("a", rig.IDs(0, 3))
		r.Land("a", rig.IDs(0, 3))
		r.Want("SELECT sum(n) FROM kept", "3")
	}
}

func TestAWindowThatCannotBeSetStopsLoading(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.NoWindow)
	address := rig.Rewriting(t, r.DB.URL, "MODIFY SETTING non_replicated_deduplication_window", "MODIFY SETTING absent")
	_, err := rig.New(t, r.DB, clickhouse.Options{Prepare: true, URLs: []string{address}}).InspectNow(t.Context(), r.Name)
	rig.WantError(t, err, fault.Setup, "table.prepare cannot run ALTER TABLE")
}

func TestAnInnerTableInAReplicatedDatabaseIsPrepared(t *testing.T) {
	testbed.Slow(t)
	// The embedded engine cannot run a Replicated database either.
	db := chtest.NewFetchingReplicas(t)[0]
	name := db.Name + "_replicated"
	db.Exec("CREATE DATABASE " + name + " ENGINE = Replicated('/databases/" + name + "', 'shard', 'replica')")
	t.Cleanup(func() { db.Exec("DROP DATABASE " + name + " SYNC") })
	db.Exec("CREATE TABLE "+name+".t (id UInt64) ENGINE = ReplicatedMergeTree ORDER BY id",
		"CREATE MATERIALIZED VIEW "+name+".v ENGINE = ReplicatedSummingMergeTree ORDER BY tuple() "+
			"SETTINGS replicated_deduplication_window = 10 AS SELECT count() AS n FROM "+name+".t")
	r := rig.New(t, db, clickhouse.Options{Prepare: true})
	r.Name.Database = name
	r.Land("a", rig.IDs(0, 3))
	r.Land("a", rig.IDs(0, 3))
	r.Want("SELECT sum(n) FROM "+name+".v", "3")
}
