package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/workertest"
)

type deadLetter struct {
	Partition, Offset, Replays int
	Column, Error              string
	Value                      struct{ Text string }
}

func (r *rig) deadLetters() []deadLetter {
	r.t.Helper()
	return call[[]deadLetter](r, http.MethodGet, "/dead-letters?limit=1000", "")
}

func (r *rig) skipPath(partition int) string {
	return fmt.Sprintf("/partitions/%s/%d/skip", r.topic, partition)
}

func TestABadRecordStopsOnlyItsPartition(t *testing.T) {
	r := newRig(t, "(id UInt64, n UInt8) "+mergeTree)
	r.store()
	r.send(2, `{"id": 1}`, `{"id": 2, "n": 300}`, `{"id": 3}`, `{"id": 4,`, `{"id": 5}`)
	r.awaitTaskProblem("FAILED", r.topic, "partition 2", "offset 1", `"n"`, "300")
	r.sendIDs(1, 6)
	r.awaitRows(allIDs, "[1,6]")
	r.checkRefused(http.MethodPost, r.skipPath(1), "", http.StatusConflict, "blocks")

	r.db.Exec("ALTER TABLE t MODIFY COLUMN n UInt16")
	r.awaitTaskProblem("FAILED", "partition 2", "offset 3")
	r.awaitRows(allIDs, "[1,2,3,6]")
	r.post(r.skipPath(2), "")
	r.checkFinalRows(allIDs, "[1,2,3,5,6]")
	if letters := r.deadLetters(); len(letters) != 1 || letters[0].Value.Text != `{"id": 4,` {
		t.Fatalf("%+v", letters)
	}
}

func TestACheckStopsItsPartitionUntilItIsDropped(t *testing.T) {
	r := newRig(t, "(id UInt64, CONSTRAINT no_five CHECK id != 5) "+mergeTree)
	r.sendIDs(0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
	r.sendIDs(1, 10)
	r.store()
	r.awaitTaskProblem("FAILED", "offset 5", "no_five")
	r.sendIDs(1, 11)
	r.awaitRows(allIDs, "[0,1,2,3,4,10,11]")
	r.db.Exec("ALTER TABLE t DROP CONSTRAINT no_five")
	r.checkEachOnce(12)
}

func TestExactlyTheBadRecordsBecomeDeadLetters(t *testing.T) {
	r := newRig(t,
		"(id UInt64, n UInt8, half UInt64 MATERIALIZED intDiv(100, id - 700), CONSTRAINT c CHECK id != 600) "+mergeTree)
	var records []*kgo.Record
	for i := range 1000 {
		records = append(records, &kgo.Record{Topic: r.topic, Value: idMessage(i)})
	}
	bad := records[500]
	bad.Key = []byte("k")
	bad.Value = []byte(`{"id": 500, "n": 300}`)
	bad.Headers = []kgo.RecordHeader{{Key: "h", Value: []byte{0xff}}}
	r.kafka.SendRecords(t, records...)
	r.store("errors.tolerance", "all")
	r.checkFinalRows("SELECT count(), uniqExact(id), countIf(id IN (500, 600, 700)) FROM t", "997\t997\t0")

	letters := r.deadLetters()
	slices.SortFunc(letters, func(a, b deadLetter) int { return a.Offset - b.Offset })
	if len(letters) != 3 || letters[0].Column != "n" || letters[1].Offset != 600 ||
		!strings.Contains(letters[2].Error, "zero") {
		t.Fatalf("%+v", letters)
	}
	dead, headers := r.kafka.Read(t, "millrace-dlq-"+r.name, 1)[0], map[string]string{}
	for _, h := range dead.Headers {
		headers[strings.TrimPrefix(h.Key, "__connect.errors.")] = string(h.Value)
	}
	if string(dead.Key) != "k" || string(dead.Value) != string(bad.Value) || headers["h"] != "\xff" ||
		headers["topic"] != r.topic || headers["offset"] != "500" || !strings.Contains(headers["exception.message"], "300") {
		t.Fatalf("key %q, value %q, headers %q", dead.Key, dead.Value, headers)
	}
}

func TestReplayLoadsEachDeadLetterOnce(t *testing.T) {
	r := newRig(t, "(id UInt64, n UInt8, _offset UInt64) "+mergeTree)
	r.store("errors.tolerance", "all")
	r.send(0, `{"id": 1}`, `{"id": 2, "n": 300}`, `{"id": 3, "n": 70000}`)
	r.awaitDrained()
	// If a worker dies before its commit, the next one sends the same dead letters again.
	for _, sent := range r.kafka.Read(t, "millrace-dlq-"+r.name, 2) {
		r.kafka.SendRecords(t, &kgo.Record{Topic: sent.Topic, Value: sent.Value, Headers: sent.Headers})
	}
	if letters := r.deadLetters(); len(letters) != 2 {
		t.Fatalf("%+v", letters)
	}

	replay := func(left int) {
		t.Helper()
		for range 3 {
			r.post("/dead-letters/replay", "")
		}
		testbed.Eventually(t, "the replay ends", func() bool {
			letters := r.deadLetters()
			return len(letters) == left && !slices.ContainsFunc(letters, func(l deadLetter) bool { return l.Replays == 0 })
		})
	}
	r.db.Exec("ALTER TABLE t MODIFY COLUMN n UInt16")
	r.proxy.Inject(1, chtest.CutReply)
	replay(1)
	r.checkFinalRows("SELECT id, n, _offset FROM t ORDER BY id", "1\t0\t0", "2\t300\t1")
	r.db.Exec("ALTER TABLE t MODIFY COLUMN n UInt32")
	r.restartWorker()
	replay(0)
	replay(0)
	r.checkFinalRows("SELECT id, n, _offset FROM t ORDER BY id", "1\t0\t0", "2\t300\t1", "3\t70000\t2")

	// A worker with another etcd learns from the group what has been replayed.
	r.command("stop", "STOPPED")
	call[json.RawMessage](r, http.MethodPut, "/stop?seal=true", "")
	r.worker = workertest.New(t, "--kafka", r.kafka.Brokers())
	r.store()
	got := call[struct{ From, To int }](r, http.MethodPost, "/dead-letters/replay", "")
	if got.From != got.To || got.To == 0 {
		t.Fatalf("the new cluster replays %+v", got)
	}
	r.checkFinalRows(allIDs, "[1,2,3]")
}

func TestTheServerParsesOtherFormats(t *testing.T) {
	r := newRig(t, "(id UInt64, name String) "+mergeTree)
	r.send(0, `[1, "a"]`, `["x", "b"]`, `[3, "c"]`)
	r.proxy.Inject(1, chtest.CutReply)
	r.store("format", "clickhouse:JSONCompactEachRow", "errors.tolerance", "all")
	r.checkFinalRows("SELECT id, name FROM t ORDER BY id", "1\ta", "3\tc")
	if letters := r.deadLetters(); len(letters) != 1 || letters[0].Offset != 1 {
		t.Fatalf("%+v", letters)
	}
}

func TestARewindVoidsTheDeadLettersThatItReadsAgain(t *testing.T) {
	r := newRig(t, "(id UInt64, n UInt8) "+mergeTree)
	r.send(0, `{"id": 1, "n": 300}`, `{"id": 2, "n": 300}`, `{"id": 3, "n": 70000}`)
	r.store("errors.tolerance", "all")
	r.awaitDrained()
	r.db.Exec("ALTER TABLE t MODIFY COLUMN n UInt16")
	r.command("stop", "STOPPED")
	call[json.RawMessage](r, http.MethodPatch, "/offsets", r.offsetsBody(`{"kafka_offset": 1}`))
	r.command("resume", "RUNNING")
	r.checkFinalRows(allIDs, "[2]")
	if letters := r.deadLetters(); len(letters) != 2 || letters[0].Offset != 0 || letters[1].Offset != 2 {
		t.Fatalf("%+v", letters)
	}
	r.db.Exec("ALTER TABLE t MODIFY COLUMN n UInt32")
	r.post("/dead-letters/replay", "")
	testbed.Eventually(t, "the replay ends", func() bool { return len(r.deadLetters()) == 0 })
	r.checkFinalRows(allIDs, "[1,2,3]")
}
