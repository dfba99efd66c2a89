package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

const sumByLastDigit = " AS SELECT id % 10 AS digit, count() AS n FROM t GROUP BY digit"

func TestViewsThatAreCreatedUnderLoadArePrepared(t *testing.T) {
	testbed.Slow(t)
	const summing = " ENGINE = SummingMergeTree ORDER BY digit"
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.store("table.prepare", "true")
	sent := 0
	for i := range 8 {
		r.fill(sent, sent+2000)
		sent += 2000
		name := fmt.Sprint("sums", i)
		if i%2 == 0 {
			r.db.Exec("CREATE MATERIALIZED VIEW " + name + summing + sumByLastDigit)
		} else {
			r.db.Exec("CREATE TABLE "+name+" (digit UInt8, n UInt64)"+summing,
				"CREATE MATERIALIZED VIEW to_"+name+" TO "+name+sumByLastDigit)
		}
	}
	r.checkEachOnce(sent)
	r.awaitPrepared(8, &sent)
}

// awaitPrepared loads rows until so many summing tables have a window, and checks that each then counts a block once.
func (r *rig) awaitPrepared(tables int, sent *int) {
	r.t.Helper()
	testbed.Eventually(r.t, "the views' tables have a window", func() bool {
		r.fill(*sent, *sent+4)
		*sent += 4
		return tables == r.db.Int("SELECT count() FROM system.tables WHERE database = currentDatabase() "+
			"AND engine = 'SummingMergeTree' AND engine_full LIKE '%deduplication_window = 10000%'")
	})
	r.checkEachOnce(*sent)
	before := r.db.Int("SELECT sum(n) FROM sums0")
	r.proxy.Inject(1, chtest.CutReply)
	r.fill(*sent, *sent+100)
	r.checkEachOnce(*sent + 100)
	r.checkFinalRows("SELECT sum(n) FROM sums0", fmt.Sprint(before+100))
}

func TestAViewThatIsCreatedDuringAnInsertIsPrepared(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, "(id UInt64) "+mergeTree)
	gate := chtest.NewGate(t)
	r.proxy.Inject(1, gate.Hold)
	r.store("table.prepare", "true")
	sent := 100
	r.fill(0, sent)
	testbed.Eventually(t, "an insert is under way", func() bool { return gate.Held() > 0 })
	r.db.Exec("CREATE MATERIALIZED VIEW sums0 ENGINE = SummingMergeTree ORDER BY digit" + sumByLastDigit)
	gate.Open()
	r.checkEachOnce(sent)
	r.awaitPrepared(1, &sent)
}

func TestARaisedLimitAppliesToABatchThatMayHaveLanded(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.db.Exec("CREATE MATERIALIZED VIEW v " + mergeTree +
		" AS SELECT id, length(groupArray(x)) AS n FROM t ARRAY JOIN range(50000) AS x GROUP BY id")
	r.fill(0, 200)
	r.store("clickhouse.settings.max_memory_usage", "20000000")
	testbed.Eventually(t, "the view runs out of memory", func() bool {
		status, err := r.worker.Status(t.Context(), r.name)
		return err == nil && strings.Contains(strings.ToLower(fmt.Sprint(status)), "memory limit")
	})
	r.store("clickhouse.settings.max_memory_usage", "2000000000")
	r.checkEachOnce(200)
	r.checkFinalRows("SELECT count() FROM v", "200")
}

func TestRecordsThatNameMissingTablesAreLogged(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, "(id UInt64) "+mergeTree)
	var messages []string
	for i := range 5000 {
		messages = append(messages, fmt.Sprintf(`{"id": 1, "kind": "secret%d"}`, i))
	}
	r.send(0, append(messages, `{"id": 0, "kind": "t"}`)...)
	r.store("clickhouse.table", "{field.kind}", "errors.tolerance", "all")
	r.checkEachOnce(1)
	r.awaitSummary("{5000 {0 0 0}}")
	log := fmt.Sprint(call[struct{ Events []struct{ Message string } }](r, http.MethodGet, "/log", ""))
	if strings.Count(log, "name tables that do not exist") != 1 || strings.Contains(log, "secret") {
		t.Errorf("the log is %s", log)
	}
}

// awaitSummary waits for the counts of dead letters: {waiting {loaded failed again remaining}}.
func (r *rig) awaitSummary(want string) {
	r.t.Helper()
	type summary struct {
		Waiting int
		Replay  struct {
			Loaded      int
			FailedAgain int `json:"failed_again"`
			Remaining   int
		}
	}
	testbed.EventuallyNil(r.t, "the dead letters are counted", func() error {
		if got := fmt.Sprint(call[summary](r, http.MethodGet, "/dead-letters/summary", "")); got != want {
			return fmt.Errorf("got %s, want %s", got, want)
		}
		return nil
	})
}

func TestDeadLettersAreCountedAcrossReplaysAndRestarts(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, "(id UInt64, n UInt8) "+mergeTree)
	r.store("errors.tolerance", "all")
	r.awaitSummary("{0 {0 0 0}}")
	r.send(0, `{"id": 1, "n": 300}`, `{"id": 2, "n": 300}`, `{"id": 3, "n": 70000}`)
	r.awaitDrained()
	deadLetterTopic := "millrace-dlq-" + r.name
	repeatDeadLetters := func() {
		for _, sent := range r.kafka.Read(t, deadLetterTopic, 3) {
			r.kafka.SendRecords(t, &kgo.Record{Topic: sent.Topic, Value: sent.Value, Headers: sent.Headers})
		}
	}
	repeatDeadLetters()
	r.awaitSummary("{3 {0 0 0}}")

	r.db.Exec("ALTER TABLE t MODIFY COLUMN n UInt16")
	r.command("pause", "PAUSED")
	r.post("/dead-letters/replay", "")
	r.awaitSummary("{3 {0 0 3}}")
	r.command("resume", "RUNNING")
	r.awaitSummary("{1 {2 1 0}}")
	// A worker that was frozen can repeat dead letters long after they were replayed.
	repeatDeadLetters()
	r.awaitSummary("{1 {2 1 0}}")
	r.restartWorker()
	r.awaitSummary("{1 {2 1 0}}")

	r.db.Exec("ALTER TABLE t MODIFY COLUMN n UInt32")
	for range 2 {
		r.post("/dead-letters/replay", "")
		r.awaitSummary("{0 {1 0 0}}")
		r.awaitDrained()
	}
	r.checkFinalRows(allIDs, "[1,2,3]")

	// A topic that is created again has other dead letters at the positions of the repeats.
	testbed.Must(t, r.kafka.DeleteTopic(t.Context(), deadLetterTopic))
	for id := 4; id < 10; id++ {
		r.send(0, fmt.Sprintf(`{"id": %d, "n": -1}`, id))
	}
	r.awaitSummary("{6 {0 0 0}}")
	r.db.Exec("ALTER TABLE t MODIFY COLUMN n Int64")
	r.post("/dead-letters/replay", "")
	r.awaitSummary("{0 {6 0 0}}")
	r.checkFinalRows(allIDs, "[1,2,3,4,5,6,7,8,9]")
}
