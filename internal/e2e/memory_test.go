package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
)

const numbersTable = "(id UInt64, numbers Array(UInt64), text String, _topic String, _partition UInt32, " +
	"_offset UInt64) " + mergeTree

// newSmallRig returns a rig whose worker has the least memory allowed, and whose topic accepts large messages.
func newSmallRig(t *testing.T, table string) *rig {
	t.Parallel()
	r := newRigOn(t, chtest.NewDB(t), kafkatest.Shared(t), table, "--memory", "128MiB")
	r.topic = r.kafka.Topic(t, 4, "max.message.bytes=50000000")
	r.config["topics"] = r.topic
	return r
}

func (r *rig) sendLarge(partition int, codec kgo.CompressionCodec, messages ...string) {
	r.t.Helper()
	producer, err := r.kafka.With(kgo.ProducerBatchMaxBytes(40<<20), kgo.ProducerBatchCompression(codec))
	testbed.Must(r.t, err)
	defer producer.Close()
	for _, message := range messages {
		producer.Send(r.t, r.topic, partition, message)
	}
}

func (r *rig) restartWithMemory(size string) {
	r.t.Helper()
	testbed.Must(r.t, r.worker.Stop())
	r.worker.Args[slices.Index(r.worker.Args, "--memory")+1] = size
	r.restartWorker()
}

func numbersMessage(id, n int) string {
	return fmt.Sprintf(`{"id": %d, "numbers": [%s1]}`, id, strings.Repeat("1,", n-1))
}

func textMessage(id, n int) string {
	return fmt.Sprintf(`{"id": %d, "text": "%s"}`, id, strings.Repeat("x", n))
}

func TestARecordTooLargeForTheWorkerStopsItsPartition(t *testing.T) {
	r := newSmallRig(t, numbersTable)
	large := numbersMessage(2, 600_000)
	r.sendLarge(0, kgo.Lz4Compression(), `{"id": 1}`, large, `{"id": 3}`, numbersMessage(4, 600_000), `{"id": 5}`)
	r.store("errors.tolerance", "all")
	r.awaitTaskProblem("FAILED", "partition 0 offset 1", fmt.Sprint(len(large), " bytes"),
		"--memory of at least", "512MiB", "skip")
	r.sendIDs(1, 6)
	r.awaitRows(allIDs, "[1,6]")
	if n := r.counts().DeadLetters; n != 0 {
		t.Fatalf("%d dead letters without a command", n)
	}

	r.post(r.skipPath(0), "")
	r.awaitTaskProblem("FAILED", "partition 0 offset 3")
	r.awaitRows(allIDs, "[1,3,6]")
	r.restartWithMemory("512MiB")
	r.checkFinalRows(allIDs, "[1,3,4,5,6]")
	r.post("/dead-letters/replay", "")
	r.awaitRows("SELECT count(), sum(length(numbers)) FROM t", "6\t1200000")
}

func TestABatchTooLargeForTheWorkerStopsItsPartition(t *testing.T) {
	r := newSmallRig(t, numbersTable)
	r.sendIDs(0, 1)
	r.sendLarge(0, kgo.ZstdCompression(), textMessage(2, 32<<20-100))
	r.sendLarge(1, kgo.NoCompression(), textMessage(3, 12<<20))
	r.store()
	r.awaitTaskProblem("FAILED", "partition 0 offset 1", "raise --memory")
	r.checkRefused(http.MethodPost, r.skipPath(0), "", http.StatusConflict, "")
	r.awaitRows(allIDs, "[1,3]")
	r.restartWithMemory("512MiB")
	r.checkFinalRows(allIDs, "[1,2,3]")
}

func TestLargeRowsAreResentAuditedAndPreviewedByASmallWorker(t *testing.T) {
	testbed.Slow(t)
	r := newSmallRig(t, numbersTable)
	for partition := range 4 {
		r.sendLarge(partition, kgo.Lz4Compression(), numbersMessage(2*partition, 200_000), numbersMessage(2*partition+1, 1))
	}
	r.proxy.Inject(3, chtest.CutReply)
	r.store()
	r.checkEachOnce(8)
	if report := call[struct{ OK bool }](r, http.MethodPost, "/audit", ""); !report.OK {
		t.Error("the audit fails")
	}
	var preview struct{ Sampled int }
	testbed.Must(t, r.worker.Call(t.Context(), http.MethodPost, "/preview", map[string]any{"config": r.config}, &preview))
	if preview.Sampled == 0 {
		t.Error("the preview has no record")
	}
}

func TestAResendTooLargeForTheWorkerWaits(t *testing.T) {
	testbed.Slow(t)
	r := newSmallRig(t, numbersTable)
	r.restartWithMemory("512MiB")
	r.store("clickhouse.settings.log_queries", "0") // or the query log would show that no resend is needed
	gate := chtest.NewGate(t)
	r.holdNextInsert(gate, gate.HoldReply, func() { r.sendLarge(0, kgo.Lz4Compression(), numbersMessage(0, 600_000)) })
	r.worker.Kill()
	gate.Open()
	r.worker.Args[slices.Index(r.worker.Args, "--memory")+1] = "128MiB"
	r.restartWorker()
	r.awaitTaskProblem("FAILED", "may have landed", "raise --memory")
	r.restartWithMemory("512MiB")
	r.checkEachOnce(1)
}

func TestSmallMessagesThatGrowLoadInOrder(t *testing.T) {
	r := newSmallRig(t, "(id UInt64, codes Array(FixedString(256))) "+mergeTree)
	codes := strings.Repeat("1,", 199) + "1"
	testbed.Must(t, r.kafka.Fill(t.Context(), r.topic, 4, 0, 2000, func(i int) []byte {
		return fmt.Appendf(nil, `{"id": %d, "codes": [%s]}`, i, codes)
	}))
	r.store()
	r.checkEachOnce(2000)
}

func TestADictionaryOfVeryManyValues(t *testing.T) {
	r := newRig(t, "(id UInt64, names Array(LowCardinality(Nullable(String)))) "+mergeTree)
	var names []string
	for i := range 90_000 {
		names = append(names, fmt.Sprintf(`"%d"`, i%45_000))
	}
	r.send(0, `{"id": 1, "names": [`+strings.Join(names, ",")+`,null]}`)
	r.store()
	r.checkFinalRows("SELECT names = arrayPushBack(arrayMap(i -> toString(i % 45000), range(90000)), NULL), "+
		"(SELECT count() FROM (SELECT arrayJoin(names) AS name FROM t GROUP BY name)) FROM t", "1\t45001")
}

func TestStalledUploadsMakeWayForOtherRequests(t *testing.T) {
	r := newSmallRig(t, numbersTable)
	const uploads = 40
	var closed atomic.Int64
	padding := strings.Repeat(" ", 999_000)
	request := "POST /connectors HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n\r\n" + padding
	for range uploads {
		conn, err := net.Dial("tcp", r.worker.Addr)
		testbed.Must(t, err)
		defer conn.Close()
		go func() {
			_, _ = io.WriteString(conn, request)
			_, _ = io.Copy(io.Discard, conn)
			closed.Add(1)
		}()
	}
	// Until then the uploads still compete for memory, and any caller that is held up for 100 ms can be closed.
	testbed.Eventually(t, "the uploads that do not fit are closed", func() bool { return closed.Load() >= uploads-1 })
	r.store()
	r.sendIDs(0, 0)
	r.checkEachOnce(1)

	// A request of the same size needs the memory of the upload that is left.
	config, err := json.Marshal(r.config)
	testbed.Must(t, err)
	status, reply, err := r.worker.Raw(t.Context(), http.MethodPut, "/connectors/"+r.name+"/config",
		append([]byte(padding), config...))
	if err != nil || status != http.StatusOK {
		t.Fatalf("a large request got %d %s: %v", status, reply, err)
	}
	testbed.Eventually(t, "the last upload is closed", func() bool { return closed.Load() == uploads })
}
