package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/worker/api"
)

const (
	withNumbers = mergeTree + ", enable_block_number_column = 1"
	sumsTable   = "CREATE TABLE sums (id UInt64, n UInt64) ENGINE SummingMergeTree ORDER BY id " + chtest.Window
	sumsView    = "CREATE MATERIALIZED VIEW to_sums TO sums AS SELECT 1 AS id, count() AS n FROM t"
)

// newRigWithServer returns a rig whose server the test may restart.
func newRigWithServer(t *testing.T, table string) (*rig, *chtest.Server) {
	testbed.Slow(t)
	t.Parallel()
	server := chtest.New(t, chtest.Options{})
	return newRigOn(t, server.NewDB(t), kafkatest.Shared(t), table), server
}

// emptyPartLog does what a crash does to the log's last entries. The server must be the test's own.
func (r *rig) emptyPartLog() { r.db.Exec("SYSTEM FLUSH LOGS", "TRUNCATE TABLE system.part_log") }

// crashAndLosePart kills the server, and removes a table's newest part while it is down. Its token stays.
func (r *rig) crashAndLosePart(server *chtest.Server, table string) {
	r.t.Helper()
	part := r.db.Text("SELECT path FROM system.parts WHERE database = currentDatabase() AND table = '" + table +
		"' ORDER BY max_block_number DESC LIMIT 1")
	server.Kill()
	testbed.Must(r.t, os.RemoveAll(part))
	testbed.Must(r.t, server.Restart(r.t.Context()))
}

func TestATokenWithoutItsPartLosesNoRowInAnyTable(t *testing.T) {
	for _, lost := range []string{"t", "u"} {
		t.Run(lost, func(t *testing.T) {
			r, server := newRigWithServer(t, "(id UInt64) "+withNumbers)
			r.db.Exec("CREATE TABLE u AS t", "CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t", "SYSTEM STOP MERGES")
			r.store()
			r.sendIDs(0, idsFrom(0, 50)...)
			r.awaitDrained()
			r.loseReply(func() { r.sendIDs(0, idsFrom(50, 100)...) })
			r.crashAndLosePart(server, lost)
			r.restartWorker()
			r.checkEachOnce(100)
			r.checkFinalRows("SELECT count(), uniqExact(id) FROM u", "100\t100")
			r.awaitReply("/connectors/"+r.name+"/log", "has none of the block")
		})
	}
}

func TestEqualRowsOfAnEarlierBlockAreNoProof(t *testing.T) {
	r, server := newRigWithServer(t, "(id UInt64) "+withNumbers)
	r.db.Exec("SYSTEM STOP MERGES")
	r.store()
	r.sendIDs(0, 0, 1)
	r.awaitDrained()
	r.loseReply(func() { r.sendIDs(0, 0, 1) })
	r.crashAndLosePart(server, "t")
	r.db.Exec("INSERT INTO t VALUES (2)")
	r.restartWorker()
	r.checkFinalRows(allIDs, "[0,0,1,1,2]")
}

func TestACrashBehindASummingViewShowsWhatWasFound(t *testing.T) {
	r, server := newRigWithServer(t, "(id UInt64) "+withNumbers)
	r.db.Exec(sumsTable, sumsView)
	r.store("clickhouse.settings.log_queries", "0")
	r.loseReply(func() { r.sendIDs(0, 0, 1, 2) })
	r.emptyPartLog()
	server.Kill()
	testbed.Must(t, server.Restart(t.Context()))
	r.restartWorker()
	batch := r.awaitBatchInDoubt()
	summary := call[[]api.BatchStatus](r, http.MethodGet, "/batches", "")[0].Blocks[0].Summary
	records := summary.Ranges[0]
	got := fmt.Sprintln(summary.Rows, records.First.Value, records.Last.Offset, summary.Tables[0].Has,
		summary.Tables[1].Has, summary.Action)
	if want := `3 "{\"id\": 0}" 2 all unknown assume-landed` + "\n"; got != want {
		t.Errorf("got %s from %+v", got, summary)
	}
	r.resolve(batch, string(summary.Action))
	r.checkEachOnce(3)
	r.checkFinalRows("SELECT sum(n) FROM sums", "3")
}

func TestChangesOfViewsAroundALostInsertNeedNoOperator(t *testing.T) {
	testbed.Slow(t)
	const inner = "CREATE MATERIALIZED VIEW extra " + mergeTree + " AS SELECT id FROM t"
	for name, statements := range map[string][]string{
		"alter":  {"ALTER TABLE to_sums MODIFY QUERY SELECT 2 AS id, count() AS n FROM t"},
		"rename": {"RENAME TABLE to_sums TO renamed"},
		"again":  {"DROP VIEW to_sums", sumsView},
		"drop":   {"DROP VIEW extra"},
		"create": {strings.Replace(inner, "extra", "another", 1)},
	} {
		for loss, lose := range map[string]func(*rig, func()){"reply": (*rig).loseReply, "insert": (*rig).loseInsert} {
			t.Run(name+" after a lost "+loss, func(t *testing.T) {
				if name != "alter" {
					testbed.Slow(t)
				}
				r := newRig(t, "(id UInt64) "+mergeTree)
				r.db.Exec(sumsTable, sumsView, inner)
				r.store()
				lose(r, func() { r.sendIDs(0, idsFrom(0, 50)...) })
				r.db.Exec("INSERT INTO t VALUES (50)")
				r.db.Exec(statements...)
				r.restartWorker()
				r.checkEachOnce(51)
				r.checkFinalRows("SELECT sum(n) FROM sums", "51")
			})
		}
	}
}

func TestALostReplyDoesNotHoldBackATableWithManyPartitions(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, "(id UInt64) ENGINE MergeTree PARTITION BY id % 50 ORDER BY id "+
		"SETTINGS non_replicated_deduplication_window = 1000")
	r.proxy.Inject(1, chtest.CutReply)
	r.store("batch.max.rows", "50")
	r.sendIDs(0, idsFrom(0, 750)...)
	r.checkEachOnce(750)
	_, log, err := r.worker.Raw(t.Context(), http.MethodGet, "/connectors/"+r.name+"/log", nil)
	if err != nil || r.proxy.Faulted() != 1 || strings.Contains(string(log), "may still land") {
		t.Errorf("%v, %d faults, and the log %s", err, r.proxy.Faulted(), log)
	}
}

func TestACrashAfterAViewWasAlteredNeedsNoOperatorOnReplicatedTables(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	server := chtest.NewReplica(t, chtest.Options{})
	r := newRigOn(t, server.NewDB(t), kafkatest.Shared(t), "(id UInt64) ENGINE "+chtest.Replicated+" ORDER BY id")
	summing := strings.Replace(chtest.Replicated, "MergeTree", "SummingMergeTree", 1)
	// ClickHouse gives both times in whole seconds, so an earlier ALTER could not be shown to follow the start.
	r.awaitRows("SELECT uptime() >= 2", "1")
	r.db.Exec("CREATE TABLE sums (id UInt64, n UInt64) ENGINE "+summing+" ORDER BY id", sumsView,
		"ALTER TABLE to_sums MODIFY COMMENT 'it''s kept'",
		"ALTER TABLE to_sums MODIFY QUERY SELECT 2 AS id, count() AS n FROM t")
	r.store("table.prepare", "true", "clickhouse.settings.log_queries", "0")
	r.loseReply(func() { r.sendIDs(0, 0, 1, 2) })
	r.emptyPartLog()
	server.Kill()
	testbed.Must(t, server.Restart(t.Context()))
	r.restartWorker()
	r.checkEachOnce(3)
	r.checkFinalRows("SELECT (SELECT sum(n) FROM sums), comment FROM system.tables WHERE name = 'to_sums'",
		"3\tit's kept")
	if r.db.AtLeast(t, "25.5") {
		r.awaitReply("/connectors/"+r.name+"/log", "restores the block's token")
	}
}
