package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/kafkatest"
)

// expect makes a request, and ends the test unless the reply has the status and contains all the given texts.
func (r *rig) expect(method, path, body string, want int, words ...string) string {
	r.t.Helper()
	status, reply, err := r.worker.Raw(r.t.Context(), method, path, []byte(body))
	if err != nil || status != want ||
		slices.ContainsFunc(words, func(w string) bool { return !bytes.Contains(reply, []byte(w)) }) {
		r.t.Fatalf("%s %.100s: got %d %.600s (%v), want %d with %q", method, path, status, reply, err, want, words)
	}
	return string(reply)
}

// withHeader returns a rig whose requests carry a header.
func (r *rig) withHeader(name, value string) *rig {
	other, worker := *r, *r.worker
	other.worker, worker.Header = &worker, http.Header{name: {value}}
	return &other
}

func (r *rig) events(query, body string, want int, words ...string) {
	r.t.Helper()
	r.expect(http.MethodPost, "/v0/events?name="+r.name+query, body, want, words...)
}

func packed(text string) string {
	var out strings.Builder
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func TestEventsLandOrAreQuarantined(t *testing.T) {
	r := newRig(t, "(id UInt32, s String, _partition UInt64, _offset UInt64) "+mergeTree)
	r.store("topics", r.kafka.Topic(t, 2, "max.message.bytes=20000"))
	r.events("", "", 202, `{"successful_rows":0,"quarantined_rows":0}`)
	r.events("", "\uFEFF{\"id\": 0}\r\n\r\n  \n{\"id\": 1, \"x\": NaN}", 202, `{"successful_rows":2,"quarantined_rows":0}`)
	r.withHeader("Content-Encoding", "gzip").events("", packed("{\"id\": 2}\n")+packed("{\"id\": 3}\n"), 202,
		`"successful_rows":2`)

	// The topic takes these only in several batches, and one of them not at all.
	var many strings.Builder
	for id := 4; id < 5000; id++ {
		fmt.Fprintf(&many, "{\"id\": %d, \"s\": %q}\n", id, rand.Text())
		if id == 4 {
			fmt.Fprintf(&many, "{\"id\": 5000, \"s\": %q}\n", strings.Repeat("x", 2<<20))
		}
	}
	r.events("&wait=true", many.String()+"\n42\n", 202, `"successful_rows":4996,"quarantined_rows":2`,
		`[{"line":2,"error":"its 2097173 bytes`, `{"line":4999,`)
	if got := r.db.Int("SELECT count() FROM t WHERE id >= 4"); got != 4996 {
		t.Errorf("%d rows are there after the wait", got)
	}
	for range 2 {
		r.events("&wait=true", "{\"id\":\n{\"id\":\n", 202, `"successful_rows":0,"quarantined_rows":2`, "cut off")
	}
	r.checkEachOnce(5000)

	letters := func() (sizes []int) {
		for _, l := range call[[]struct{ Value struct{ Size int } }](r, http.MethodGet, "/dead-letters", "") {
			sizes = append(sizes, l.Value.Size)
		}
		return sizes
	}
	if got := letters(); !slices.Equal(got, []int{2, 2097173, 6, 6, 6, 6}) {
		t.Fatalf("the dead letters have the sizes %v", got)
	}
	r.expect(http.MethodGet, "/metrics", "", 200, fmt.Sprintf("millrace_dead_letters_total{connector=%q} 6\n", r.name))
	r.expect(http.MethodGet, "/connectors/"+r.name+"/log", "", 200, `"dead_letters":6,`)
	r.post("/dead-letters/replay", "")
	r.awaitRows("SELECT count(), max(id) FROM t", "5001\t5000")
	testbed.Eventually(t, "the others are dead letters again", func() bool {
		return slices.Equal(letters(), []int{2, 6, 6, 6, 6})
	})
	if got := call[audited](r, http.MethodPost, "/audit", ""); !got.OK || got.Rows != 5000 {
		t.Errorf("after the replay, the audit gives %+v", got)
	}
	r.events("", "id=1\n"+"{\n", 202, `"quarantined_rows":2`, `{"line":1,"error":"not a JSON object;`)
}

func TestRefusedEventsStoreNothing(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	r := newRigOn(t, chtest.NewDB(t), kafkatest.Shared(t), "(id UInt32) "+mergeTree, "--memory", "128MiB")
	const one = "{\"id\": 1}\n"
	r.events("", one, 404)
	r.store()
	zipped := r.withHeader("Content-Encoding", "gzip")
	zipped.events("", packed(one)+strings.Repeat(packed(strings.Repeat("\n", 1<<20)), 1000), 413, "decompressed")
	zipped.events("", packed(one+strings.Repeat("x", 8<<20)), 413, "line 2 ")
	zipped.events("", packed(one)[:25], 400, "cannot be read")
	r.events("", one+strings.Repeat("\n", 20<<20), 413, "limit of 11 MiB")
	zipped.events("", one, 400, "cannot be read")
	r.events("", packed(one), 400, "Content-Encoding: gzip")
	r.withHeader("Content-Encoding", "br").events("", one, 415)
	r.events("", one+strings.Repeat("x\n", 10_001), 400, "the first is line 2")
	const pretty = "{\n  \"items\": [\n    {\"id\": 1}\n  ]\n}\n"
	for _, body := range []string{
		pretty, "\uFEFF\n" + pretty + pretty, "[\n" + strings.Repeat("{\"id\": 1},\n", 20_000) + one + "]",
	} {
		r.events("", body, 400, "runs over several lines")
	}
	r.withHeader("Content-Type", "multipart/form-data; boundary=x").events("", "--x\n\n"+one+"--x--\n",
		415, "--data-binary")
	r.events("&wiat=true", one, 400, "did you mean wait")
	r.events("&topic=other", one, 400, r.topic)

	// An upload that stalls holds the memory for events, until it breaks off.
	body, upload := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if response, err := testbed.HTTP.Post(r.worker.URL+"/v0/events?name="+r.name, "", body); err == nil {
			t.Errorf("an upload that broke off gives %s", response.Status)
			_ = response.Body.Close()
		}
	}()
	_, _ = io.WriteString(upload, one+strings.Repeat(" ", 11<<20))
	testbed.Eventually(t, "a request is turned away", func() bool {
		response, err := testbed.HTTP.Post(r.worker.URL+"/v0/events?name="+r.name, "", strings.NewReader("\n"))
		return err == nil && response.Body.Close() == nil && response.StatusCode == 429 &&
			response.Header.Get("Retry-After") == "1"
	})
	r.sendIDs(0, 0)
	r.awaitRows(allIDs, "[0]")
	_ = upload.CloseWithError(io.ErrUnexpectedEOF)
	<-ended
	testbed.Eventually(t, "the memory is free again", func() bool {
		status, _, _ := r.worker.Raw(t.Context(), http.MethodPost, "/v0/events?name="+r.name, []byte("\n"))
		return status == 202
	})

	second := r.kafka.Topic(t, 1)
	r.store("topics", r.topic+","+second)
	r.events("", one, 400, "topic=NAME", second)
	r.events("&topic="+second+"&wait=true", "{\"id\": 2}", 202)
	r.checkFinalRows(allIDs, "[0,2]")
	r.store("topics", "", "topics.regex", r.topic+".*|"+second)
	r.events("&topic="+r.topic+"-missing", one, 400, "does not exist")
	r.command("pause", "PAUSED")
	r.events("&topic="+second+"&wait=true", one, 409, "PAUSED")
	r.store("format", "csv", "format.columns", "id")
	r.events("&topic="+second, one, 400, "format=csv")
}
