package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
)

const (
	originColumns = "_partition UInt32, _offset UInt64"
	byParity      = " PARTITION BY id % 2 ORDER BY id " + chtest.Window
)

func idsFrom(from, to int) (ids []int) {
	for id := from; id < to; id++ {
		ids = append(ids, id)
	}
	return ids
}

// loseReply has the worker die while the reply to the next insert is held, and the block has landed.
func (r *rig) loseReply(produce func()) {
	r.t.Helper()
	gate := chtest.NewGate(r.t)
	r.holdNextInsert(gate, gate.HoldReply, produce)
	r.worker.Kill()
	gate.Open()
}

// loseInsert has the worker die after an insert that never reaches the server.
func (r *rig) loseInsert(produce func()) {
	r.t.Helper()
	gate := chtest.NewGate(r.t)
	r.holdNextInsert(gate, func(w http.ResponseWriter, req *http.Request, _ http.Handler) {
		gate.Hold(w, req, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	}, produce)
	r.worker.Kill()
	gate.Open()
}

// Each of these makes the table forget tokens, and leaves it with all its rows.
var tokenLosses = map[string][]string{
	"attach":  {"ALTER TABLE t DETACH PARTITION 0", "alter table t /* back */ attach partition 0"},
	"move":    {"ALTER TABLE t MOVE PARTITION 0 TO TABLE other", "ALTER TABLE other MOVE PARTITION 0 TO TABLE t"},
	"replace": {"ALTER TABLE other ATTACH PARTITION 0 FROM t", "ALTER TABLE t REPLACE PARTITION 0 FROM other"},
	"window": {
		"ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 0",
		"ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 10000",
	},
}

func TestALostReplyAndThenLostTokensRepeatNoRow(t *testing.T) {
	testbed.Slow(t)
	for name, statements := range tokenLosses {
		for _, columns := range []string{"id UInt64", "id UInt64, " + originColumns} {
			t.Run(name+" "+columns, func(t *testing.T) {
				r := newRig(t, "("+columns+") ENGINE MergeTree"+byParity)
				r.db.Exec("CREATE TABLE other AS t")
				// The query log does not have the insert, so it cannot show that the block landed.
				r.store("clickhouse.settings.log_queries", "0")
				r.sendIDs(0, idsFrom(0, 60)...)
				r.awaitDrained()
				r.loseReply(func() { r.sendIDs(0, idsFrom(60, 110)...) })
				r.db.Exec(statements...)
				r.restartWorker()
				r.checkEachOnce(110)
			})
		}
	}
}

func TestABlockWaitsWhileItsRowsAreDetached(t *testing.T) {
	r, _ := newRigWithServer(t, "(id UInt64, "+originColumns+") ENGINE MergeTree"+byParity)
	r.store("clickhouse.settings.log_queries", "0")
	r.loseReply(func() { r.sendIDs(0, idsFrom(0, 50)...) })
	r.db.Exec("ALTER TABLE t DETACH PARTITION 0")
	r.emptyPartLog()
	r.restartWorker()
	r.awaitTaskProblem("FAILED", "in doubt", "parts were detached")
	r.db.Exec("ALTER TABLE t ATTACH PARTITION 0")
	r.checkEachOnce(50)
}

func TestOnlyTheRowsThatATableLacksAreSentAgain(t *testing.T) {
	r := newRig(t, "(id UInt64, "+originColumns+") ENGINE MergeTree"+byParity)
	// There are no tokens, so only the search for the block's rows keeps the odd ids from landing twice.
	r.proxy.Strip("insert_deduplication_token")
	r.store()
	r.loseReply(func() { r.sendIDs(0, idsFrom(0, 50)...) })
	r.db.Exec("ALTER TABLE t DROP PARTITION 0", "ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 0",
		"ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 10000")
	r.restartWorker()
	r.checkEachOnce(50)
	if rows := r.counts().Rows; rows != 50 {
		t.Errorf("%d rows were counted", rows)
	}
}

func TestRowsWhoseTokenOutlivedACrashAreSentAgain(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	server := chtest.New(t, chtest.Options{})
	r := newRigOn(t, server.NewDB(t), kafkatest.Shared(t), "(id UInt64, "+originColumns+") ENGINE MergeTree"+byParity)
	r.store()
	r.loseReply(func() { r.sendIDs(0, idsFrom(0, 50)...) })
	part := r.db.Text("SELECT path FROM system.parts WHERE database = currentDatabase() AND table = 't' " +
		"ORDER BY max_block_number DESC LIMIT 1")
	r.db.Exec("SYSTEM FLUSH LOGS")
	server.Kill()
	if _, err := os.Stat(filepath.Join(part, "count.txt")); err != nil {
		t.Fatal(err)
	}
	testbed.Must(t, os.RemoveAll(part))
	testbed.Must(t, server.Restart(t.Context()))
	r.restartWorker()
	r.checkEachOnce(50)
}

func TestRowsOfAnotherLoadAreNotTakenForTheBlocks(t *testing.T) {
	r := newRig(t, "(id UInt64, "+originColumns+") "+mergeTree)
	r.db.Exec("INSERT INTO t VALUES (2, 0, 0), (3, 0, 1)")
	r.store()
	r.loseInsert(func() { r.sendIDs(0, 0, 1) })
	r.restartWorker()
	r.checkEachOnce(4)
}

func TestRowsThatARowPolicyHidesAreNotSentAgain(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	server := chtest.New(t, chtest.Options{Users: "<loader><password/><profile>default</profile><databases><hidden><t>" +
		"<filter>id > 1000</filter></t></hidden></databases></loader>"})
	r := newRigOn(t, server.NewDB(t), kafkatest.Shared(t), "")
	r.db.Exec("CREATE DATABASE hidden", "CREATE TABLE hidden.t (id UInt64, "+originColumns+") "+mergeTree)
	r.store("clickhouse.user", "loader", "clickhouse.database", "hidden", "clickhouse.settings.log_queries", "0")
	r.loseReply(func() { r.sendIDs(0, 0, 1) })
	r.emptyPartLog()
	testbed.Must(t, server.Restart(t.Context()))
	r.restartWorker()
	r.awaitTaskProblem("FAILED", "in doubt", "row policy")
}

func TestAdviceCountsRowsByOffsetOnlyWhereThatFindsTheBlocks(t *testing.T) {
	testbed.Slow(t)
	for name, prepare := range map[string]func(*rig) (produce func()){
		"a replay": func(r *rig) func() {
			r.store("errors.tolerance", "all")
			r.send(0, `{"id": 0}`, `{"id": 300}`)
			r.awaitDrained()
			r.db.Exec("ALTER TABLE t MODIFY COLUMN id UInt64")
			return func() { r.post("/dead-letters/replay", "") }
		},
		"two topics": func(r *rig) func() {
			second := r.kafka.Topic(r.t, 1)
			r.store("topics", r.topic+","+second)
			r.kafka.Send(r.t, second, 0, `{"id": 0}`)
			r.awaitRows(allIDs, "[0]")
			return func() { r.sendIDs(0, 1) }
		},
		"plain columns": func(r *rig) func() {
			r.store("record.columns", "plain")
			r.sendIDs(1, 0)
			r.awaitDrained()
			r.checkRefused(http.MethodPost, "/audit", "", http.StatusBadRequest, "cannot show")
			return func() { r.sendIDs(0, 1) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "(id UInt8, "+originColumns+", s String) ENGINE MergeTree ORDER BY s "+chtest.Window)
			r.loseInsert(prepare(r))
			r.db.Exec("CREATE TABLE other AS t", "INSERT INTO other SELECT * FROM t", "EXCHANGE TABLES t AND other")
			r.restartWorker()
			batch := r.awaitBatchInDoubt()
			if slices.ContainsFunc(batch.Blocks[0].SQL, func(sql string) bool { return strings.Contains(sql, "_offset") }) {
				t.Errorf("the advice counts another record's row: %q", batch.Blocks[0].SQL)
			}
			r.resolve(batch, "resend-as-new")
			r.awaitRows("SELECT count() FROM t", "2")
		})
	}
}

// withView makes t, u and a view between them on each replica by itself, so that the views' UUIDs differ.
func withView(replicas chtest.Replicas) {
	table := " (id UInt64) ENGINE " + chtest.Replicated + " ORDER BY id"
	replicas.Exec("CREATE TABLE t"+table, "CREATE TABLE u"+table, "CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t")
}

func TestALostReplyBehindAViewOnTwoReplicas(t *testing.T) {
	for name, fault := range map[string]chtest.Fault{"landed": chtest.CutReply, "did not land": chtest.Swallow} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			replicas := chtest.NewReplicas(t)
			withView(replicas)
			r := newRigOn(t, replicas[0], kafkatest.Shared(t), "")
			r.store("clickhouse.url", r.proxy.URL+","+replicas[1].URL)
			r.proxy.Inject(1, fault)
			r.sendIDs(0, idsFrom(0, 50)...)
			r.awaitDrained()
			got := fmt.Sprint(r.proxy.Faulted(), replicas.Total("SELECT count() FROM t"),
				replicas.Total("SELECT count() FROM u"))
			if got != "1 50 50" {
				t.Errorf("faults, and the rows of t and u: %s", got)
			}
		})
	}
}

func TestALostReplyAndAViewThatIsMadeAgain(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	const view = "CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t"
	r.db.Exec("CREATE TABLE u AS t", view)
	r.store()
	r.loseReply(func() { r.sendIDs(0, idsFrom(0, 50)...) })
	r.db.Exec("DROP VIEW v", view)
	r.restartWorker()
	r.checkEachOnce(50)
	r.checkFinalRows("SELECT count() FROM u", "50")
}

func TestAViewsErrorInOtherWordsRepeatsNoRow(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.db.Exec("CREATE TABLE u AS t", "CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t")
	r.store("errors.tolerance", "all")
	for i, code := range []int{16, 60, 202, 252, 469, 497, 516} {
		r.proxy.Inject(1,
			chtest.FailAfterInsert(code, "No such column. Too many partitions. Something went wrong further on"))
		r.sendIDs(0, i)
		r.checkEachOnce(i + 1)
	}
	r.checkFinalRows("SELECT count() FROM u", "7")
}

func TestSkipIsRefusedWhileTheTableIsMissing(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.store()
	r.sendIDs(0, 0)
	r.awaitDrained()
	r.db.Exec("RENAME TABLE t TO away")
	r.restartWorker()
	r.sendIDs(0, 1)
	r.awaitTaskProblem("FAILED", "does not exist")
	r.checkRefused(http.MethodPost, "/partitions/"+r.topic+"/0/skip", "", http.StatusConflict, "no record is at fault")
	r.db.Exec("RENAME TABLE away TO t")
	r.checkEachOnce(2)
}

func TestAnAuditWaitsForAReplicaThatLags(t *testing.T) {
	t.Parallel()
	replicas := chtest.NewFetchingReplicas(t)
	replicas.Exec("CREATE TABLE t (id UInt64, " + originColumns + ") ENGINE " + chtest.Replicated + " ORDER BY id")
	replicas[1].Exec("SYSTEM STOP FETCHES t")
	r := newRigOn(t, replicas[0], kafkatest.Shared(t), "")
	r.store()
	r.fill(0, 100)
	r.checkEachOnce(100)
	r.store("clickhouse.url", replicas[1].URL+","+replicas[0].URL)
	if report := call[audited](r, http.MethodPost, "/audit", ""); !report.OK || report.Rows != 100 {
		t.Errorf("%+v", report)
	}
}

// The table has a row of another load, such as one from an earlier topic of the same name.
func TestARowAtTheSameOffsetDiffersInAnyKindOfColumn(t *testing.T) {
	testbed.Slow(t)
	for name, c := range map[string]struct{ columns, earlier, message string }{
		"computed default": {
			"v UUID DEFAULT generateUUIDv4()", "generateUUIDv4()", `{"v": "00000000-0000-0000-0000-000000000001"}`,
		},
		"variant":   {"v Variant(String, UInt64)", "'old'", `{"v": "new"}`},
		"json":      {"v JSON", `'{"a": "old"}'`, `{"v": {"a": "new"}}`},
		"ephemeral": {"v String EPHEMERAL, w String MATERIALIZED upper(v)", "'old'", `{"v": "new"}`},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "")
			if name == "json" {
				r.db.Needs(t, "24.10", "JSON columns")
			}
			r.db.AnyType().Exec("CREATE TABLE t ("+originColumns+", "+c.columns+
				") ENGINE MergeTree ORDER BY tuple() "+chtest.Window,
				"INSERT INTO t (_partition, _offset, v) VALUES (0, 0, "+c.earlier+")")
			r.store()
			r.proxy.Inject(1, chtest.Swallow)
			r.send(0, c.message)
			r.checkFinalRows("SELECT count() FROM t", "2")
		})
	}
}

func TestABadRowMeetsANewColumnInATableWithAView(t *testing.T) {
	r := newRig(t, "(id UInt64, CONSTRAINT small CHECK id < 100) "+mergeTree)
	r.db.Exec("CREATE TABLE u (id UInt64) "+mergeTree, "CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t")
	r.store("errors.tolerance", "all")
	gate := chtest.NewGate(t)
	r.holdNextInsert(gate, gate.Hold, func() { r.sendIDs(0, 0, 100, 1) })
	r.db.Exec("ALTER TABLE t ADD COLUMN n UInt8")
	gate.Open()
	r.checkFinalRows("SELECT count() FROM u", "2")
}
