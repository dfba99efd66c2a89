package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testbed"
)

type previewed struct {
	Sampled, Filtered int
	Rows              []struct {
		Offset int
		Row    json.RawMessage
	}
	Errors []struct {
		Offset        int
		Column, Error string
	}
	Ignored     map[string]int `json:"ignored_fields"`
	CreateTable string         `json:"create_table"`
	Problems    []string
}

func (r *rig) preview(limit int, pairs ...string) (result previewed) {
	r.t.Helper()
	body := struct {
		Config map[string]string `json:"config"`
		Limit  int               `json:"limit"`
	}{r.with(pairs...), limit}
	testbed.Must(r.t, r.worker.Call(r.t.Context(), http.MethodPost, "/preview", body, &result))
	return result
}

func TestPreviewShowsRowsAndErrorsAndWritesNothing(t *testing.T) {
	r := newRig(t,
		"(id UInt64, n UInt8 DEFAULT id * 2, s Nullable(String), big UInt64 MATERIALIZED id + 18446744073709551000, "+
			"CONSTRAINT c CHECK id != 4) ENGINE MergeTree ORDER BY id")
	before := r.db.Text("SHOW CREATE t")
	r.send(0, `{"id": 0}`, `{"id": 1, "extra": 1}`, `{"id": 2, "n": 300}`,
		`[{"id": 3, "n": 0, "s": "<\"é"}, {"id": 7}]`, `{"id": 4}`, `{"id": 9}`)
	got := r.preview(5, "filter", "id != 9", "table.evolve", "true", "table.prepare", "true")
	var rows []string
	for _, row := range got.Rows {
		rows = append(rows, fmt.Sprint(row.Offset, " ", string(row.Row)))
	}
	want := `1 {"id":1,"n":2,"s":null,"big":18446744073709551001}
3 {"id":3,"n":0,"s":"\u003c\"é","big":18446744073709551003}
3 {"id":7,"n":14,"s":null,"big":18446744073709551007}`
	if strings.Join(rows, "\n") != want || got.Sampled != 5 || got.Filtered != 1 || got.Ignored["extra"] != 1 {
		t.Fatalf("%s\n%+v", strings.Join(rows, "\n"), got)
	}
	if len(got.Errors) != 2 || got.Errors[0].Column != "n" || got.Errors[1].Offset != 4 ||
		!strings.Contains(got.Errors[1].Error, "constraint") {
		t.Fatalf("%+v", got.Errors)
	}
	if problems := r.preview(1).Problems; len(problems) != 1 || !strings.Contains(problems[0], "ALTER TABLE") {
		t.Fatalf("%q", problems)
	}
	if r.db.Text("SHOW CREATE t") != before || r.db.Int("SELECT count() FROM t") != 0 {
		t.Fatal("the preview changed the table")
	}
}

func TestPreviewSuggestsATableThatLoads(t *testing.T) {
	r := newRig(t, "")
	r.send(0, `{"id": 1, "at": "2026-01-31T12:00:00Z", "tags": ["a"]}`)
	r.send(3, `{"id": 2, "at": "2026-01-31T12:00:01Z", "tags": [], "score": 0.5}`)
	r.db.Exec(r.preview(10).CreateTable)
	r.store()
	r.checkFinalRows("SELECT id, toUnixTimestamp(at), tags, score FROM t ORDER BY id", "1\t1769860800\t['a']\t\\N",
		"2\t1769860801\t[]\t0.5")
}

type audited struct {
	OK, Truncated                bool
	Records, Rows, Filtered      int
	DeadLetters                  int `json:"dead_letters"`
	Missing, Doubled, Unexpected []struct{ Partition, From, To, Rows int }
}

func TestAuditFindsDeletedAndDoubledRows(t *testing.T) {
	testbed.Slow(t)
	r := newRig(t, "(id UInt64, n UInt8, _partition UInt32, _offset UInt64) "+mergeTree)
	r.sendIDs(3, 0, 0)
	r.store("errors.tolerance", "all", "filter", "id != 7", "start.from", "latest")
	producer := r.kafka.NewClient(t, kgo.TransactionalID(r.name))
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		testbed.Must(t, producer.BeginTransaction())
		testbed.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: r.topic, Value: idMessage(1)}).FirstErr())
		testbed.Must(t, producer.EndTransaction(t.Context(), end))
	}
	// Kafka writes a transaction's marker after it has answered, and the offsets below count on it.
	r.awaitRows(allIDs, "[1]")
	r.send(0, `[{"id": 2}, {"id": 3}]`, `{"id": 7}`, `{"id": 4, "n": 300}`, `{"id": 5}`)
	r.fill(100, 160_100)
	r.awaitDrained()
	r.db.Exec("ALTER TABLE t MODIFY COLUMN n UInt16")
	if got := call[audited](r, http.MethodPost, "/audit", ""); !got.OK ||
		got.Records != 160_005 || got.Rows != 160_004 || got.Filtered != 1 || got.DeadLetters != 1 {
		t.Fatalf("%+v", got)
	}

	r.db.Exec(
		"ALTER TABLE t DELETE WHERE id IN (1, 2) OR _partition = 1 AND _offset BETWEEN 16000 AND 33000 OR _partition = 2 "+
			"AND _offset = 9 SETTINGS mutations_sync = 1",
		"INSERT INTO t SELECT * FROM t WHERE _partition = 2 AND _offset = 10",
		"INSERT INTO t VALUES (1, 0, 0, 0)")
	got := call[audited](r, http.MethodPost, "/audit", "")
	const want = "false [{0 2 5 2} {1 16000 33001 17001} {2 9 10 1}] [{2 10 11 1}] [{0 0 1 1}]"
	if text := fmt.Sprint(got.OK, got.Missing, got.Doubled, got.Unexpected); text != want || got.Truncated {
		t.Fatalf("got %s, want %s", text, want)
	}
}

func TestAuditNeedsTheOriginColumns(t *testing.T) {
	r := newRig(t, "(id UInt64) "+mergeTree)
	r.store()
	r.sendIDs(0, 1)
	r.awaitDrained()
	r.checkRefused(http.MethodPost, "/audit", "", http.StatusBadRequest, "_offset")
}
