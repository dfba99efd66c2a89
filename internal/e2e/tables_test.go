package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
)

func TestPreflightGivesTheAlterAndPrepareRunsIt(t *testing.T) {
	r := newRig(t, "(id UInt64) ENGINE MergeTree ORDER BY id")
	r.db.Exec("CREATE TABLE copy AS t", "CREATE MATERIALIZED VIEW v TO copy AS SELECT id FROM t")
	config, _ := json.Marshal(r.config)
	status, reply, err := r.worker.Raw(t.Context(), http.MethodPut, "/connectors/"+r.name+"/config", config)
	var refusal struct{ Message string }
	testbed.Must(t, errors.Join(err, json.Unmarshal(reply, &refusal)))
	alters := regexp.MustCompile(`ALTER TABLE \S+ MODIFY SETTING \w+ = \d+`).FindAllString(refusal.Message, -1)
	if status != http.StatusBadRequest || len(alters) != 2 {
		t.Fatalf("got %d %s", status, reply)
	}
	r.db.Exec(alters[0])
	r.store("table.prepare", "true")
	r.proxy.Inject(2, chtest.CutReply)
	r.sendIDs(0, 1)
	r.checkFinalRows("SELECT (SELECT count() FROM t), (SELECT count() FROM copy)", "1\t1")
}

func TestADroppedTableLosesNothing(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.store("errors.tolerance", "all")
	r.sendIDs(0, 0)
	r.awaitDrained()
	r.db.Exec("DROP TABLE t SYNC")
	r.sendIDs(0, 1, 2)
	r.awaitTaskProblem("FAILED", r.db.Name+".t")
	r.db.Exec("CREATE TABLE t (id UInt64) " + mergeTree)
	r.sendIDs(0, 3)
	r.checkFinalRows(allIDs, "[1,2,3]")
}

func TestARecordIsCheckedAgainstTheAlteredTable(t *testing.T) {
	r := newRig(t, "(id UInt64, n UInt8, m UInt32, d UInt8 DEFAULT 1) "+mergeTree)
	r.store("errors.tolerance", "all")
	r.send(0, `{"id": 1, "extra": "ignored"}`)
	r.awaitDrained()
	for i, step := range [][2]string{
		{"ADD COLUMN extra String", `"extra": "kept"`},
		{"MODIFY COLUMN n UInt16", `"n": 300`},
		{"MODIFY COLUMN m Float32", `"m": 7`},
		{"MODIFY COLUMN d UInt8 DEFAULT 2", `"m": 0.5`},
		{"MODIFY COLUMN n Int8", `"n": 200`},
	} {
		r.db.Exec("ALTER TABLE t " + step[0] + " SETTINGS mutations_sync = 1")
		r.send(0, fmt.Sprintf(`{"id": %d, %s}`, i+2, step[1]))
		if i == 1 {
			r.checkFinalRows("SELECT n FROM t WHERE id = 3", "300")
		}
		r.awaitDrained()
	}
	r.checkFinalRows("SELECT id, extra, m, d FROM t ORDER BY id", "1\t\t0\t1", "2\tkept\t0\t1", "3\t\t0\t1",
		"4\t\t7\t1", "5\t\t0.5\t2")
	letters, counts := r.deadLetters(), r.counts()
	if len(letters) != 1 || letters[0].Column != "n" || counts.Ignored["extra"] != 1 {
		t.Fatalf("dead letters %+v, counts %+v", letters, counts)
	}
}

func TestDefaultsApplyRowByRow(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, "(id UInt32, n UInt32 DEFAULT id * 2, at DateTime DEFAULT now()) ENGINE MergeTree PARTITION BY at "+
		"ORDER BY id "+chtest.Window)
	r.send(0, `{"id": 4}`, `{"id": 5, "n": 0}`)
	// The resends go on into a later second, which would be another partition of the table.
	r.proxy.Inject(6, chtest.CutReply)
	r.store()
	r.checkFinalRows("SELECT id, n, at > now() - 600 FROM t ORDER BY id", "4\t8\t1", "5\t0\t1")
}

func TestADefaultThatThrowsOnlyForRowsThatDoNotNeedIt(t *testing.T) {
	r := newRig(t, "(id UInt32, s String, n UInt32 DEFAULT toUInt32(s)) "+mergeTree)
	r.send(0, `{"id": 1, "s": "1"}`, `{"id": 2, "s": "x", "n": 2}`, `{"id": 3, "s": "3"}`)
	r.store()
	r.checkFinalRows("SELECT id, n FROM t ORDER BY id", "1\t1", "2\t2", "3\t3")
}

func TestRawMessagesWithTheirOrigin(t *testing.T) {
	r := newRig(t,
		"(body String, _topic String, _partition UInt32, _offset UInt64, _key String, _timestamp_ms DateTime64(3, 'UTC')) "+
			"ENGINE MergeTree ORDER BY _offset "+chtest.Window)
	other := r.kafka.Topic(t, 1)
	at := time.Now().Truncate(time.Millisecond)
	r.kafka.SendRecords(t,
		&kgo.Record{Topic: r.topic, Key: []byte("k"), Value: []byte("not { json"), Timestamp: at},
		&kgo.Record{Topic: other, Value: []byte("second"), Timestamp: at})
	r.store("format", "raw", "topics", r.topic+", "+other)
	r.checkFinalRows("SELECT body, _topic, _partition, _offset, _key, toUnixTimestamp64Milli(_timestamp_ms) "+
		"FROM t ORDER BY body",
		fmt.Sprintf("not { json\t%s\t0\t0\tk\t%d", r.topic, at.UnixMilli()), fmt.Sprintf("second\t%s\t0\t0\t\t%d",
			other, at.UnixMilli()))
}

func TestRoutingByFieldStaysInTheDatabase(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.db.Exec("CREATE TABLE `u'; --` AS t")
	r.store("clickhouse.table", "{field.to}", "errors.tolerance", "all", "filter", "id != 9")
	r.proxy.Inject(1, chtest.CutReply)
	r.send(0, `{"id": 1, "to": "t"}`, `{"id": 2, "to": "u'; --"}`, `{"id": 3, "to": "system.one"}`,
		`{"id": 9, "to": "t"}`, ``, `{"id": 4, "to": "t"}`)
	r.checkFinalRows(allIDs, "[1,4]")
	r.checkFinalRows("SELECT id FROM `u'; --`", "2")
	letters, counts := r.deadLetters(), r.counts()
	if len(letters) != 1 || letters[0].Offset != 2 || counts.Filtered != 1 || counts.Blank != 1 {
		t.Fatalf("dead letters %+v, counts %+v", letters, counts)
	}
}

func TestTheBlocksOfABatchGoSideBySide(t *testing.T) {
	const tables = 12
	r := newRig(t, "(id UInt64) "+mergeTree)
	var message string
	for i := range tables {
		r.db.Exec(fmt.Sprintf("CREATE TABLE t%d AS t", i))
		message += fmt.Sprintf(`{"id": %d, "to": "t%[1]d"}`+"\n", i)
	}
	r.store("clickhouse.table", "{field.to}")
	gate := chtest.NewGate(t)
	r.proxy.Inject(tables, gate.Hold)
	r.send(0, message)
	// An insert whose fence times out never reaches the gate, and is not retried before the others have ended.
	testbed.Eventually(t, "all inserts have begun", func() bool { return r.proxy.Inserts() >= tables })
	gate.Open()
	r.checkFinalRows("SELECT count(), uniqExact(id) FROM merge('^t[0-9]')", "12\t12")
}

func TestOneTablesFailureHoldsUpNoOther(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	other := r.kafka.Topic(t, 1)
	r.db.Exec("CREATE TABLE u AS t")
	r.store("topics", r.topic+","+other, "clickhouse.table.map", other+"=u")
	r.db.Exec("DROP TABLE u SYNC")
	r.kafka.Send(t, other, 0, `{"id": 7}`)
	r.awaitTaskProblem("FAILED", r.db.Name+".u")
	r.sendIDs(0, 1, 2)
	r.awaitRows(allIDs, "[1,2]")
}

func TestATableEvolves(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.store("table.evolve", "true")
	r.send(0, `{"id": 1}`, `{"id": 2, "city": "Oslo"}`)
	r.send(1, `{"id": 3, "city": "Lima", "hot": true}`)
	r.checkFinalRows("SELECT id, ifNull(city, ''), ifNull(hot, false) FROM t ORDER BY id", "1\t\tfalse",
		"2\tOslo\tfalse", "3\tLima\ttrue")
}

func TestABackfillOverThousandsOfTablePartitions(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, "(id UInt64) ENGINE MergeTree PARTITION BY intDiv(id, 2) ORDER BY id "+chtest.Window)
	r.fill(0, 4200)
	r.store()
	r.checkEachOnce(4200)
}

func TestRateMaxRowsBoundsEachBlock(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.db.Exec("SYSTEM STOP MERGES t")
	r.fill(0, 3000)
	started := time.Now()
	r.store("rate.max.rows", "1000")
	r.checkEachOnce(3000)
	// Only a lower bound on the time is checked, because a slow machine cannot break that.
	largest := r.db.Int("SELECT max(n) FROM (SELECT count() AS n FROM t GROUP BY _part)")
	if largest > 1000 || time.Since(started) < 2*time.Second {
		t.Fatalf("a block of %d rows, and all in %s", largest, time.Since(started))
	}
}

func TestATrickleOverManyPartitionsSharesItsInserts(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	testbed.Must(t, r.kafka.Grow(t.Context(), r.topic, 48))
	r.store("batch.max.ms", "")
	r.awaitDrained()
	started := time.Now()
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for round := range 30 {
		testbed.Must(t, r.kafka.Fill(t.Context(), r.topic, 48, round*48, (round+1)*48, idMessage))
		<-tick.C
	}
	r.checkEachOnce(30 * 48)
	if inserts, seconds := r.proxy.Inserts(), int(time.Since(started).Seconds()); inserts > seconds+2 {
		t.Fatalf("%d inserts in %d seconds", inserts, seconds)
	}
}

func TestAStalledClickHouseKeepsTheBudgetAndTheLease(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	r := newRigOn(t, chtest.NewDB(t), kafkatest.Shared(t), "(id UInt64, text String) "+mergeTree, "--memory", "128MiB",
		"--lease-ttl", "10s")
	const n = 4000
	text := strings.Repeat("x", 32<<10)
	testbed.Must(t, r.kafka.Fill(t.Context(), r.topic, 4, 0, n, func(i int) []byte {
		return fmt.Appendf(nil, `{"id": %d, "text": "%s"}`, i, text)
	}))
	gate := chtest.NewGate(t)
	r.proxy.Inject(chtest.Always, gate.Hold)
	r.store()
	testbed.Eventually(t, "an insert hangs", func() bool { return gate.Held() > 0 })
	gate.Open()
	r.checkEachOnce(n)
	if counts := r.counts(); counts.Blocks < 8 || strings.Contains(r.worker.Log(), "lease has ended") {
		t.Fatalf("125 MiB went through a budget of a third of that in %d blocks, or the lease was lost", counts.Blocks)
	}
}
