package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
)

const (
	kills       = 10
	rowsPerKill = 4000
)

// loadUnderFaults loads while the worker is killed and replies are cut. It returns how many extra rows the table has,
// and by how much the view's sum is wrong.
func loadUnderFaults(t *testing.T, db *chtest.DB, table, sums string, strip ...string) (extra, sumOff int) {
	r := newRigOn(t, db, kafkatest.Shared(t), "(id UInt64) "+table)
	db.Exec("CREATE TABLE sums (id UInt64, total SimpleAggregateFunction(sum, UInt64)) "+sums,
		"CREATE MATERIALIZED VIEW v TO sums AS SELECT t.id % 7 AS id, sum(t.id) AS total FROM t GROUP BY id")
	r.proxy.Strip(strip...)
	r.store("batch.max.rows", "500")
	for kill := range kills {
		// The worker dies with an insert landed and unanswered, or recorded and not landed.
		gate := chtest.NewGate(t)
		fault := []chtest.Fault{gate.HoldReply, gate.Hold}[kill%2]
		message := func(i int) []byte { return fmt.Appendf(nil, `{"id": %d, "c%d": 1}`, i, kill) }
		r.holdNextInsert(gate, fault, func() {
			testbed.Must(t, r.kafka.Fill(t.Context(), r.topic, 4, kill*rowsPerKill, (kill+1)*rowsPerKill, message))
		})
		r.worker.Kill()
		gate.Open()
		// The new column gives the resend other bytes, so the server's own hash of a block cannot help.
		db.Exec(fmt.Sprintf("ALTER TABLE t ADD COLUMN c%d UInt8", kill))
		cut := r.proxy.Faulted()
		r.proxy.Inject(2, chtest.CutReply)
		r.restartWorker()
		testbed.Eventually(t, "replies are cut", func() bool { return r.proxy.Faulted() >= cut+2 })
		r.awaitDrained()
	}
	const n = kills * rowsPerKill
	if distinct := db.Int("SELECT uniqExact(id) FROM t"); distinct != n {
		t.Fatalf("%d of %d ids are in the table", distinct, n)
	}
	return db.Int("SELECT count() FROM t") - n, db.Int("SELECT sum(total) FROM sums") - n*(n-1)/2
}

const aggregating = "ENGINE AggregatingMergeTree ORDER BY id " + chtest.Window

func TestKillsAndCutRepliesOnMergeTree(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	if extra, off := loadUnderFaults(t, chtest.NewDB(t), mergeTree, aggregating); extra != 0 || off != 0 {
		t.Fatalf("%d rows too many, and the view's sum is off by %d", extra, off)
	}
}

func TestKillsAndCutRepliesOnReplicatedMergeTree(t *testing.T) {
	t.Parallel()
	table := "ENGINE " + chtest.Replicated + " ORDER BY id"
	sums := strings.Replace(table, "ReplicatedMergeTree", "ReplicatedAggregatingMergeTree", 1)
	if extra, off := loadUnderFaults(t, chtest.NewReplicatedDB(t), table, sums); extra != 0 || off != 0 {
		t.Fatalf("%d rows too many, and the view's sum is off by %d", extra, off)
	}
}

func TestKillsAndCutRepliesRepeatRowsWithoutTheToken(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	if extra, _ := loadUnderFaults(t, chtest.NewDB(t), mergeTree, aggregating, "insert_deduplication_token"); extra == 0 {
		t.Fatal("no row was repeated, so the other tests prove nothing")
	}
}

func TestRefusalsAndOddRepliesGiveEachRowOnce(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.store()
	exceptionIn200 := func(w http.ResponseWriter, req *http.Request, server http.Handler) {
		server.ServeHTTP(httptest.NewRecorder(), req)
		_, _ = fmt.Fprint(w, "\r\n__exception__\r\nCode: 159. DB::Exception: Timeout exceeded. (TIMEOUT_EXCEEDED)\n")
	}
	for i, fault := range []chtest.Fault{
		chtest.Refuse(http.StatusInternalServerError, 252,
			"Too many parts (3001) in table. Merges are processing significantly slower than inserts"),
		chtest.Refuse(http.StatusBadGateway, 0, "no upstream"), chtest.Swallow, chtest.CutReply, exceptionIn200,
	} {
		faulted := r.proxy.Faulted()
		r.proxy.Inject(3, fault)
		r.fill(i*100, (i+1)*100)
		r.checkEachOnce((i + 1) * 100)
		if n := r.proxy.Faulted() - faulted; n != 3 {
			t.Fatalf("fault %d met %d inserts", i, n)
		}
	}
}

func TestAPendingBatchKeepsItsMappingThroughAConfigChange(t *testing.T) {
	r := newRig(t, "(id UInt64, part UInt8) ENGINE MergeTree PARTITION BY part ORDER BY id "+chtest.Window)
	r.store("column.part.from", "$.a")
	r.proxy.Inject(chtest.Always, chtest.CutReply)
	r.send(0, `{"id": 1, "a": 1, "b": 2}`)
	r.awaitRows(allIDs, "[1]")
	r.store("column.part.from", "$.b")
	r.restartWorker()
	r.proxy.Heal()
	r.send(0, `{"id": 2, "a": 1, "b": 2}`)
	r.checkFinalRows("SELECT id, part FROM t ORDER BY id", "1\t1", "2\t2")
}

func TestSwappedTablesHoldABlockUntilItIsResolved(t *testing.T) {
	testbed.Slow(t)
	for action, want := range map[string]string{
		"resend": "[1,2,3]", "resend-as-new": "[1,2,3]", "assume-landed": "[2,3]",
	} {
		t.Run(action, func(t *testing.T) {
			r := newRig(t, "(id UInt64) "+mergeTree)
			r.db.Exec("CREATE TABLE other AS t")
			r.store()
			r.proxy.Inject(chtest.Always, chtest.Swallow)
			r.sendIDs(0, 1)
			testbed.Eventually(t, "the insert is lost", func() bool { return r.proxy.Faulted() > 0 })
			r.db.Exec("EXCHANGE TABLES t AND other")
			batch := r.awaitBatchInDoubt()
			r.proxy.Heal()
			r.awaitTaskProblem("FAILED", batch.ID, "in doubt")
			if len(batch.Choices) != 3 || batch.Blocks[0].Doubt == "" || len(batch.Blocks[0].SQL) == 0 {
				t.Fatalf("the operator gets too little: %+v", batch)
			}
			r.sendIDs(0, 2)
			r.sendIDs(1, 3)
			r.awaitRows(allIDs, "[3]")

			r.restartWorker()
			r.awaitBatchInDoubt()
			r.checkRefused(http.MethodPost, "/batches/"+batch.ID+"/resolve", `{"action": "retry"}`,
				http.StatusBadRequest, "assume-landed")
			r.resolve(batch, action)
			r.checkFinalRows(allIDs, want)
			r.checkRefused(http.MethodPost, "/batches/"+batch.ID+"/resolve", `{"action": "resend"}`,
				http.StatusNotFound, batch.ID)
		})
	}
}

func TestARestartOfAPlainTablesServerNeedsNoOperator(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	server := chtest.New(t, chtest.Options{})
	r := newRigOn(t, server.NewDB(t), kafkatest.Shared(t), "(id UInt64) "+mergeTree)
	r.store("errors.tolerance", "all", "clickhouse.url", server.URL)
	r.sendIDs(0, 1)
	r.awaitDrained()
	server.Kill()
	r.sendIDs(0, 2)
	r.awaitTaskProblem("RUNNING", "refused")
	testbed.Must(t, server.Restart(t.Context()))
	r.checkFinalRows(allIDs, "[1,2]")

	// A query log that is written before the crash would show that the insert finished.
	r.store("clickhouse.url", r.proxy.URL, "clickhouse.settings.log_queries", "0")
	r.restartWorker()
	r.proxy.Inject(chtest.Always, chtest.CutReply)
	r.sendIDs(0, 3)
	r.awaitRows(allIDs, "[1,2,3]")
	testbed.Must(t, server.Restart(t.Context()))
	r.checkFinalRows(allIDs, "[1,2,3]")
	if letters := r.deadLetters(); len(letters) > 0 {
		t.Fatalf("an outage made dead letters: %+v", letters)
	}
}

func TestAtLeastOnceTakesAnyTableAndNeverHolds(t *testing.T) {
	r := newRig(t, "(id UInt64) ENGINE MergeTree ORDER BY id")
	r.store("delivery", "at-least-once")
	r.proxy.Inject(2, chtest.Swallow)
	r.fill(0, 100)
	r.checkEachOnce(100)
}

func TestAViewThatFailsForEveryRowWaitsUntilItIsFixed(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.db.Exec("CREATE TABLE copy AS t",
		"CREATE MATERIALIZED VIEW v TO copy AS SELECT id + throwIf(id > 0, 'no rows') AS id FROM t")
	r.store("errors.tolerance", "all")
	r.sendIDs(0, 1, 2, 3)
	r.awaitTaskProblem("FAILED", "no rows")
	r.db.Exec("ALTER TABLE copy ADD COLUMN note String", "ALTER TABLE v MODIFY QUERY SELECT id FROM t")
	r.checkFinalRows(allIDs, "[1,2,3]")
	r.checkFinalRows("SELECT groupArray(id) FROM copy", "[1,2,3]")
}

func TestAConstraintOnTheClockProvesNothingOfAnEarlierAttempt(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, "(id UInt64, until DateTime, CONSTRAINT fresh CHECK until > now()) "+mergeTree)
	r.store("errors.tolerance", "all", "clickhouse.settings.log_queries", "0")
	r.awaitDrained()
	r.proxy.Inject(chtest.Always, chtest.CutReply)
	until := time.Now().Add(10 * time.Second).Unix()
	r.send(0, `{"id": 1, "until": 4000000000}`, fmt.Sprintf(`{"id": 2, "until": %d}`, until))
	r.awaitRows(allIDs, "[1,2]")
	r.awaitRows(fmt.Sprintf("SELECT now() > %d", until), "1")
	r.proxy.Heal()
	r.checkFinalRows(allIDs, "[1,2]")
	if counts := r.counts(); counts.DeadLetters != 0 {
		t.Errorf("a record that is in the table has become a dead letter: %+v", counts)
	}
}
