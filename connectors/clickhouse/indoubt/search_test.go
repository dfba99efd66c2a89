package indoubt_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/column"
	"millrace/internal/testbed"
	"millrace/internal/topic"
)

func TestASearchFindsRowsOfManyTypes(t *testing.T) {
	const query = "SELECT number AS _offset, toUInt32(0) AS _partition, toLowCardinality(toString(number)) AS s, " +
		"[NULL, number] AS a, " +
		"map('k', 0 / number) AS m, (number, toDateTime64(number, 3, 'UTC')) AS tup, toDecimal64(number, 2) AS d FROM numbers"
	r := rig.SetUp(t, "CREATE TABLE t"+rig.Plain+" EMPTY AS "+query+"(0)")
	search := clickhouse.Search{
		Since: r.State().Dedup, Origin: column.Origin{Partition: "_partition", Offset: "_offset"}, ProveAbsence: true,
		Ranges: []topic.Range{
			{Partition: topic.Partition{Topic: "a"}, From: 0, To: 3},
			{Partition: topic.Partition{Topic: "a", Number: 1}, From: 0, To: 3},
		},
		Body: r.Encoded(column.Native, query+"(3)"),
	}
	r.Land("a", r.Encoded(column.Native, query+"(2)"))
	search.State = r.State()
	if found, err := r.FindRows(t.Context(), search); err != nil || len(found) != 3 || !found[0] || !found[1] || found[2] {
		t.Fatalf("got %v, %v", found, err)
	}
	r.DB.Exec("DELETE FROM t WHERE _offset = 1")
	_, err := r.FindRows(t.Context(), search)
	rig.WantIs(t, err, column.ErrCannotTell)
}

func TestOtherInsertsDoNotMakeUpForHiddenRows(t *testing.T) {
	const query = "SELECT number AS _offset, toUInt32(0) AS _partition FROM numbers"
	db := rig.SetUp(t, "CREATE TABLE t"+rig.Plain+" EMPTY AS "+query+"(0)").DB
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
	r := rig.New(t, db, clickhouse.Options{URLs: []string{busy.URL}})
	search := clickhouse.Search{
		Since: r.State().Dedup, Origin: column.Origin{Partition: "_partition", Offset: "_offset"}, ProveAbsence: true,
		Ranges: []topic.Range{{Partition: topic.Partition{Topic: "a"}, From: 0, To: 3}},
		Body:   r.Encoded(column.Native, query+"(3)"),
	}
	r.Land("a", search.Body)
	db.Exec("DELETE FROM t WHERE _offset = 1", "SYSTEM STOP MERGES t")
	search.State = r.State()
	_, err = r.FindRows(t.Context(), search)
	rig.WantIs(t, err, column.ErrCannotTell)
}
