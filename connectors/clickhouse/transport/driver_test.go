package transport_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"sync/atomic"
	"testing"

	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func open(t *testing.T, address string, login transport.Login) *transport.Endpoint {
	client := transport.Open([]string{address}, login, nil)
	t.Cleanup(client.Close)
	return client.Endpoints[0]
}

func TestEachCallIsOneRequest(t *testing.T) {
	db := chtest.NewDB(t)
	db.Exec("CREATE TABLE t (id UInt64)" + rig.Plain)
	counter := rig.NewBalancer(t, db.URL)
	e := open(t, counter.URL, transport.Login{})
	insert := transport.Insert{
		Table: dbname.Table{Database: db.Name, Name: "t"}, Body: rig.IDs(0, 3), Fence: transport.NoFence,
	}
	_, err := e.Insert(t.Context(), insert)
	testbed.Must(t, err)
	// The driver discards its connection after an error, and opens a new one for the next call.
	if _, err := e.Query(t.Context(), "SELECT nonsense("); !transport.HasCode(err, transport.CodeSyntax) {
		t.Fatalf("got %v", err)
	}
	_, err = e.Insert(t.Context(), insert)
	testbed.Must(t, err)
	if n := counter.Requests.Load(); n != 3 {
		t.Errorf("three calls took %d requests", n)
	}
}

func TestADeadlineDoesNotChangeTheTimeLimit(t *testing.T) {
	e := open(t, chtest.Shared(t).URL, transport.Login{})
	params := url.Values{"max_execution_time": {"90"}}
	if got, err := e.QueryValue(t.Context(), "SELECT getSetting('max_execution_time')", params); got != "90" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestResultsKeepEveryByte(t *testing.T) {
	e := open(t, chtest.Shared(t).URL, transport.Login{})
	texts := []string{"", "\xff\x00\n", "? $1 @a {b:String}", "__exception__\r\nCode: 60. DB::Exception: no"}
	params := url.Values{"max_block_size": {"1"}, "output_format_native_encode_types_in_binary_format": {"1"}}
	rows, err := e.QueryWith(t.Context(), "SELECT ["+sqltext.Literals(texts)+"] FROM numbers(3)", params)
	if err != nil || !reflect.DeepEqual(rows, [][]string{texts, texts, texts}) {
		t.Errorf("got %q, %v", rows, err)
	}
}

func TestAQueryMayEndInAColumnNamedFormat(t *testing.T) {
	e := open(t, chtest.Shared(t).URL, transport.Login{})
	const sql = "WITH 'csv' AS format SELECT CASE WHEN 0 THEN '' ELSE format END"
	if got, err := e.QueryValue(t.Context(), sql, nil); got != "csv" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnInsertMayNameWhatLooksLikeSQL(t *testing.T) {
	db := chtest.NewDB(t)
	e := open(t, db.URL, transport.Login{})
	for _, name := range []string{"a SETTINGS b = 1", "((a", "a)", "a VALUES -- b", `a\(`} {
		quoted := sqltext.Identifier(name)
		db.Exec("CREATE TABLE " + quoted + " (" + quoted + " UInt8) ENGINE = Memory")
		body := column.Body{Format: "RowBinary", Columns: []column.Def{{Name: name}}, Parts: [][]byte{{7}}}
		insert := transport.Insert{
			Table: dbname.Table{Database: db.Name, Name: name}, Body: body, Fence: transport.NoFence,
			Settings: url.Values{"async_insert": {"0"}},
		}
		if _, err := e.Insert(t.Context(), insert); err != nil || db.Text("SELECT * FROM "+quoted) != "7" {
			t.Errorf("%q: the row has not landed: %v", name, err)
		}
	}
}

func TestAResultInAnotherFormatIsNotDecoded(t *testing.T) {
	proxy := chtest.NewProxy(t, chtest.Shared(t).URL)
	dropping := rig.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		r.URL.RawQuery = "default_format=RowBinary"
		proxy.ServeHTTP(w, r)
	})
	_, err := open(t, dropping.URL, transport.Login{}).Query(t.Context(), "SELECT ['a']")
	rig.WantError(t, err, fault.Setup, "drops the settings")
}

func TestAReplyThatIsCutInsideABlockIsNotAShorterResult(t *testing.T) {
	const query = "SELECT [toString(number), 'x'] AS row FROM numbers(3)"
	whole, err := chtest.Shared(t).Query(t.Context(), query+" FORMAT Native")
	testbed.Must(t, err)
	var length atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-ClickHouse-Query-Id", "id")
		w.Header().Set("X-ClickHouse-Summary", "{}")
		_, _ = io.WriteString(w, whole[:length.Load()])
	}))
	defer proxy.Close()
	e := open(t, proxy.URL, transport.Login{})
	// The first two bytes count the block's columns and rows.
	for n := 2; n <= len(whole); n++ {
		length.Store(int64(n))
		rows, err := e.Query(t.Context(), query)
		if isWhole := n == len(whole); isWhole != (err == nil) || isWhole && len(rows) != 3 {
			t.Errorf("%d of %d bytes gave %v and %v", n, len(whole), rows, err)
		}
	}
}
