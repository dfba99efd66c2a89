package clickhouse

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"millrace/connectors/column"
	"millrace/internal/testbed"
	"millrace/internal/topic"
)

func TestOtherInsertsDoNotMakeUpForHiddenRows(t *testing.T) {
	const query = "SELECT number AS _offset, toUInt32(0) AS _partition FROM numbers"
	db := setUp(t, "CREATE TABLE t"+plain+" EMPTY AS "+query+"(0)").db
	target, err := url.Parse(db.URL)
	testbed.Must(t, err)
	busy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if bytes.HasPrefix(body, []byte("SELECT [toString(_part), toString(count())]")) {
			_ = db.Run(req.Context(), "INSERT INTO t SELECT number, 1 FROM numbers(10)")
		}
		req.Body = io.NopCloser(bytes.NewReader(body))
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, req)
	}))
	t.Cleanup(busy.Close)
	r := newRig(t, db, Options{URLs: []string{busy.URL}})
	search := Search{
		Since: r.look().Dedup, Origin: column.Origin{Partition: "_partition", Offset: "_offset"}, ProveAbsence: true,
		Ranges: []topic.Range{{Partition: topic.Partition{Topic: "a"}, From: 0, To: 3}}, Body: r.encoded(column.Native, query+"(3)"),
	}
	r.land("a", search.Body)
	db.Exec("DELETE FROM t WHERE _offset = 1", "SYSTEM STOP MERGES t")
	search.State = r.look()
	_, err = r.FindRows(t.Context(), search)
	wantIs(t, err, column.ErrCannotTell)
}
