package e2e

import (
	"net/http"
	"strings"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

const (
	strictView = "CREATE MATERIALIZED VIEW to_u TO u AS SELECT id, toInt64(n) AS n FROM t"
	allTables  = "SELECT (" + allIDs + "), (SELECT arraySort(groupArray(id)) FROM u), (SELECT sum(n) FROM sums)"
)

// newRigWithViews loads one good record through two views. The next block then goes without a dry run, so that a row
// which the view to_u rejects reaches the other tables.
func newRigWithViews(t *testing.T, tolerance string) *rig {
	r := newRig(t, "(id UInt64, n String, "+originColumns+") "+mergeTree)
	r.db.Exec("CREATE TABLE u (id UInt64, n Int64) "+mergeTree, strictView, sumsTable, sumsView)
	r.store("errors.tolerance", tolerance)
	r.send(0, `{"id": 0, "n": "0"}`)
	r.awaitDrained()
	return r
}

func (r *rig) sendOneBadRecord() {
	r.send(0, `{"id": 1, "n": "1"}`, `{"id": 2, "n": ""}`, `{"id": 3, "n": "3"}`)
}

func (r *rig) checkReplayDoublesNothing(want string) {
	r.t.Helper()
	if report := call[audited](r, http.MethodPost, "/audit", ""); !report.OK {
		r.t.Errorf("the audit fails: %+v", report)
	}
	// A new task has no row that the view is known to take.
	r.restartWorker()
	r.post("/dead-letters/replay", "")
	r.awaitSummary("{1 {0 1 0}}")
	r.db.Exec("DROP VIEW to_u", strings.NewReplacer("toInt64", "toInt64OrZero", "to_u", "fixed").Replace(strictView))
	r.post("/dead-letters/replay", "")
	r.awaitSummary("{0 {1 0 0}}")
	r.checkFinalRows(allTables, want)
}

func TestARowThatAViewRejectsBecomesADeadLetter(t *testing.T) {
	r := newRigWithViews(t, "all")
	r.sendOneBadRecord()
	r.checkFinalRows("SELECT (SELECT arraySort(groupArray(id)) FROM u), count() FROM t", "[0,1,3]\t4")
	r.awaitReply("/connectors/"+r.name+"/dead-letters", `"loaded_into":["`+r.db.Name+`.t"`)
	r.checkReplayDoublesNothing("[0,1,2,3]\t[0,1,2,3]\t4")
}

func TestARowThatAViewRejectsStopsOnlyItsPartitionUntilItIsSkipped(t *testing.T) {
	testbed.Slow(t)
	r := newRigWithViews(t, "none")
	r.sendOneBadRecord()
	r.awaitTaskProblem("FAILED", "partition 0 offset 2", "to_u")
	r.send(1, `{"id": 4, "n": "4"}`)
	r.awaitRows("SELECT arraySort(groupArray(id)) FROM u", "[0,1,4]")
	r.restartWorker()
	r.awaitTaskProblem("FAILED", "partition 0 offset 2", "to_u")
	testbed.EventuallyNil(t, "the skip", func() error {
		return r.worker.Call(t.Context(), http.MethodPost, "/connectors/"+r.name+"/partitions/"+r.topic+"/0/skip", nil, nil)
	})
	r.checkFinalRows("SELECT arraySort(groupArray(id)) FROM u", "[0,1,3,4]")
	r.checkReplayDoublesNothing("[0,1,2,3,4]\t[0,1,2,3,4]\t5")
}

func TestAlteringOrDroppingTheViewThatRejectsARowLetsItsPartitionGoOn(t *testing.T) {
	for statement, inU := range map[string]string{
		"ALTER TABLE to_u MODIFY QUERY SELECT id, toInt64OrZero(n) AS n FROM t": "[0,1,2,3]",
		"DROP VIEW to_u": "[0,1]",
	} {
		t.Run(statement, func(t *testing.T) {
			testbed.Slow(t)
			r := newRigWithViews(t, "none")
			r.sendOneBadRecord()
			r.awaitTaskProblem("FAILED", "partition 0 offset 2")
			r.awaitRows("SELECT count() FROM u", "2")
			r.db.Exec(statement)
			r.checkFinalRows(allTables, "[0,1,2,3]\t"+inU+"\t4")
		})
	}
}

func TestLayoutsThatMustNotGetAPartOfABlock(t *testing.T) {
	for name, c := range map[string]struct{ table, query string }{
		"a random default": {"(id UInt64, n Int64, key UUID) " + mergeTree, "id, toInt64(n) AS n, key"},
		"a check while parts are written": {
			"(id UInt64, n String, key UUID, INDEX i toInt64(n) TYPE minmax) ENGINE MergeTree PARTITION BY id ORDER BY id " +
				chtest.Window,
			"id, n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Slow(t)
			r := newRig(t, "(id UInt64, n String, key UUID DEFAULT generateUUIDv4()) "+mergeTree)
			r.db.Exec("CREATE TABLE u "+c.table, "CREATE MATERIALIZED VIEW v TO u AS SELECT "+c.query+" FROM t")
			r.store("errors.tolerance", "all")
			r.send(0, `{"id": 0, "n": "0"}`)
			r.awaitDrained()
			r.sendOneBadRecord()
			r.checkFinalRows("SELECT ("+allIDs+"), arraySort(groupArray(id)) FROM u "+
				"WHERE empty(key) OR key IN (SELECT key FROM t)", "[0,1,3]\t[0,1,3]")
		})
	}
}
