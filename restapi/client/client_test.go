package client

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"millrace/internal/topic"
	"millrace/worker/api"
	"millrace/worker/audit"
)

// replying returns a client of a server that always gives the same reply.
func replying(t *testing.T, code int, body string) *Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(code)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return New(Options{URL: server.URL})
}

func wantErrorType[E error](t *testing.T, err error) {
	t.Helper()
	if want, ok := errors.AsType[E](err); !ok {
		t.Errorf("the error is %#v, want a %T", err, want)
	}
}

func TestErrorsSayWhoAnswered(t *testing.T) {
	ctx := t.Context()
	if err := replying(t, 404, `{"error_code": 404, "message": "no"}`).Pause(ctx, "c"); !HasStatus(err, 404) {
		t.Errorf("a worker's 404 gives %v", err)
	}
	wantErrorType[*NotWorkerError](t, replying(t, 502, "<html>").Pause(ctx, "c"))
	wantErrorType[*NotWorkerError](t, replying(t, 302, "").Pause(ctx, "c"))
	wantErrorType[*BadBodyError](t, replying(t, 200, "<html>").Pause(ctx, "c"))
	_, err := replying(t, 200, `{"c": {}}`).Connectors(ctx)
	wantErrorType[*BadBodyError](t, err)
}

func TestAuditNeedsItsFinalReport(t *testing.T) {
	var checked int64
	progress := func(interim audit.Report) { checked = interim.Checked }
	_, err := replying(t, 200, `{"checked": 5}`).Audit(t.Context(), "c", progress)
	wantErrorType[*InterruptedError](t, err)
	_, err = replying(t, 200, `{"checked": 6} {"error_code": 503}`).Audit(t.Context(), "c", progress)
	if !HasStatus(err, 503) || checked != 6 {
		t.Errorf("an error after the first line gives %v, with %d offsets checked", err, checked)
	}
}

// Workers of two releases call each other during a rolling upgrade, so this request must not change.
func TestWireFormatOfACommand(t *testing.T) {
	requests := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- fmt.Sprintf("%s %s %s %s %s",
			r.Method, r.URL, r.Header.Get("X-Millrace-Key"), r.Header.Get("X-Millrace-Worker"), body)
		fmt.Fprint(w, "null")
	}))
	defer server.Close()
	to := api.Peer{ID: "a:1", Address: server.Listener.Addr().String(), Key: "key"}
	command := api.Command{Kind: api.CommandSkip, Connector: "c", Task: 2, Partition: topic.Partition{Topic: "t"}}
	if _, err := NewPeers(nil).Execute(t.Context(), to, command); err != nil {
		t.Fatal(err)
	}
	const want = `POST /internal/order key a%3A1 ` +
		`{"kind":"skip","connector":"c","task":2,"partition":{"Topic":"t","Number":0}}`
	if got := <-requests; got != want {
		t.Errorf("the request is\n%s\nwant\n%s", got, want)
	}
}
