package clickhouse_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/clickhouse/settings"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func TestChangedColumnsAreRefused(t *testing.T) {
	rowWise := column.Body{Format: column.RowWise, Columns: rig.IDs(0, 0).Columns, Rows: 1,
		Parts: [][]byte{[]byte("\x01\x02id\x06UInt64"), {0, 44, 1, 0, 0, 0, 0, 0, 0}}}
	alters := []string{
		"MODIFY COLUMN id UInt8", "MODIFY COLUMN id Float64", "DROP COLUMN id", "RENAME COLUMN id TO n",
		"MODIFY COLUMN id MATERIALIZED 1",
	}
	for _, alter := range alters {
		r := rig.SetUp(t, "CREATE TABLE t (id UInt64, other UInt8)"+rig.Plain)
		state, untyped := r.State(), r.State()
		untyped.Release = &settings.Release{Insert: state.Release.Insert}
		r.DB.Exec("ALTER TABLE t " + alter)
		rig.WantIs(t, r.Fails(state, rig.IDs(300, 301), clickhouse.Untouched, fault.Transient), clickhouse.ErrChanged)
		rig.WantIs(t, r.Fails(state, rowWise, clickhouse.Untouched, fault.Transient), clickhouse.ErrChanged)
		rig.WantIs(t, r.Fails(untyped, rowWise, clickhouse.Untouched, fault.Transient), clickhouse.ErrChanged)
		if table, _ := r.Table(t.Context(), r.Name); table == state.Table {
			t.Fatalf("%s: the old table is still cached", alter)
		}
		r.Want("SELECT count() FROM t", "0")
	}

	r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain)
	untyped := r.State()
	untyped.Release = &settings.Release{Insert: untyped.Release.Insert}
	_, err := r.Send(untyped, "a", rowWise)
	testbed.Must(t, err)
	r.Want("SELECT id FROM t", "300")
}

func TestWhoRefusedTheBlock(t *testing.T) {
	t.Parallel()
	const view = "CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t"
	const crowded = ", parts_to_throw_insert = 1, parts_to_delay_insert = 1"
	const simple = "(id UInt64)" + rig.Plain
	const checked = "(id UInt64, CONSTRAINT small CHECK id < 5)" + rig.Plain
	nine := rig.IDs(0, 9)
	csv := func(text string) column.Body { return column.Body{Format: "CSV", Parts: [][]byte{[]byte(text)}} }
	for name, c := range map[string]struct {
		// source is the table t, and target is the table u of its view.
		source, target string
		body           column.Body
		outcome        clickhouse.Outcome
		kind           fault.Kind
		text           string
	}{
		"own check": {
			source: checked, target: simple, body: nine,
			outcome: clickhouse.Untouched, kind: fault.BadRecord, text: "small",
		},
		"own default": {
			source: "(id UInt64, q Int8 MATERIALIZED intDiv(1, id))" + rig.Plain, target: simple, body: nine,
			outcome: clickhouse.Untouched, kind: fault.BadRecord, text: "Division by zero",
		},
		"own key": {
			source: "(id UInt64) ENGINE = MergeTree PARTITION BY intDiv(1, id) ORDER BY id " + chtest.Window, target: simple,
			body:    nine,
			outcome: clickhouse.Untouched, kind: fault.BadRecord, text: "Division by zero",
		},
		"own parser": {
			source: simple, target: simple, body: csv("1\n" + strings.Repeat("x", 1<<20)),
			outcome: clickhouse.Untouched, kind: fault.BadRecord, text: "Code: ",
		},
		"own, disguised": {
			source: "(id UInt64, s String DEFAULT '1', CONSTRAINT c CHECK length(s) < 9)" + rig.Plain, target: simple,
			body:    csv("1,while pushing to view v\n"),
			outcome: clickhouse.Untouched, kind: fault.BadRecord, text: "pushing to view",
		},
		"own width": {
			source: "(id UInt64)" + rig.ByID, target: simple, body: rig.IDs(0, 1001),
			outcome: clickhouse.Untouched, kind: fault.Transient, text: clickhouse.ErrTooWide.Error(),
		},
		"own parts": {
			source: simple + crowded, target: simple, body: nine,
			outcome: clickhouse.Failed, kind: fault.Transient, text: "Too many parts",
		},
		"view's check": {
			source: simple, target: checked, body: nine,
			outcome: clickhouse.Failed, kind: fault.BadRecord, text: "small",
		},
		"view's column": {
			source: simple, target: "(id UInt64, q Int8 DEFAULT intDiv(1, id))" + rig.Plain, body: nine,
			outcome: clickhouse.Failed, kind: fault.BadRecord, text: "Division by zero",
		},
		"view's width": {
			source: simple, target: "(id UInt64)" + rig.ByID, body: rig.IDs(0, 2501),
			outcome: clickhouse.Failed, kind: fault.Setup, text: "raise the window",
		},
		"view's parts": {
			source: simple, target: simple + crowded, body: nine,
			outcome: clickhouse.Failed, kind: fault.Transient, text: "Too many parts",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.SetUp(t, "CREATE TABLE t "+c.source, "CREATE TABLE u "+c.target, view)
			r.Land("first", rig.IDs(1, 2))
			if err := r.Fails(r.State(), c.body, c.outcome, c.kind, c.text); len(err.Error()) > 1000 {
				t.Errorf("the error has %d bytes", len(err.Error()))
			}
			if c.outcome == clickhouse.Untouched {
				r.Want("SELECT (SELECT count() FROM t), (SELECT count() FROM u)", "1\t1")
			}
		})
	}
}

func TestResendAfterAViewIsFixed(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain,
		"CREATE TABLE u (id UInt64, CONSTRAINT c CHECK id != 3)"+rig.Plain,
		"CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t")
	r.Land("first", rig.IDs(9, 10))
	before := r.State()
	_ = r.Fails(before, rig.IDs(0, 9), clickhouse.Failed, fault.BadRecord)
	r.DB.Exec("ALTER TABLE u DROP CONSTRAINT c")
	testbed.Must(t, before.Dedup.CheckResendSafe(r.State().Dedup))
	r.Land("a", rig.IDs(0, 9))
	r.Want("SELECT (SELECT count() FROM t), (SELECT count() FROM u)", "10\t10")
}

func TestDroppedTableLeavesTheBlockUntouched(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain)
	state := r.State()
	r.DB.Exec("DROP TABLE t")
	_ = r.Fails(state, rig.IDs(0, 9), clickhouse.Untouched, fault.Setup, "does not exist")
	_, err := r.Table(t.Context(), r.Name)
	rig.WantIs(t, err, column.ErrNoTable)
}

func TestRepliesThatAreNoAcknowledgement(t *testing.T) {
	db := chtest.NewDB(t)
	db.Exec("CREATE TABLE t (id UInt64)" + rig.Plain)
	proxy := chtest.NewProxy(t, db.URL)
	r := rig.New(t, db, clickhouse.Options{URLs: []string{proxy.URL}})
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("a redirect was followed")
	}))
	defer elsewhere.Close()
	reply := func(status int, header, value, body string) chtest.Fault {
		return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set(header, value)
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
	}
	for name, c := range map[string]struct {
		fault   chtest.Fault
		outcome clickhouse.Outcome
		kind    fault.Kind
	}{
		"cut":            {chtest.Swallow, clickhouse.Unanswered, fault.Transient},
		"gateway":        {chtest.Refuse(502, 0, "bad gateway"), clickhouse.Unanswered, fault.Transient},
		"too large":      {chtest.Refuse(413, 0, "too large"), clickhouse.Untouched, fault.Transient},
		"unknown status": {chtest.Refuse(500, 319, "Unknown status of part"), clickhouse.Unanswered, fault.Transient},
		"foreign 200":    {reply(200, "Server", "other", ""), clickhouse.Unanswered, fault.Setup},
		"redirect":       {reply(302, "Location", elsewhere.URL, ""), clickhouse.Unanswered, fault.Setup},
		"late exception": {
			reply(200, "X-ClickHouse-Query-Id", "q", "Code: 241. DB::Exception: Memory limit exceeded"),
			clickhouse.Failed, fault.Transient,
		},
		"late noise": {
			reply(200, "X-ClickHouse-Query-Id", "q", "__exception__\r\n"), clickhouse.Unanswered, fault.Transient,
		},
	} {
		t.Log(name)
		before := proxy.Inserts()
		proxy.Inject(1, c.fault)
		_ = r.Fails(r.State(), rig.IDs(0, 9), c.outcome, c.kind)
		if proxy.Inserts() != before+1 {
			t.Fatalf("%s: the insert was sent %d times", name, proxy.Inserts()-before)
		}
	}
	proxy.Inject(1, chtest.CutReply)
	_ = r.Fails(r.State(), rig.IDs(0, 9), clickhouse.Unanswered, fault.Transient)
	r.Land("a", rig.IDs(0, 9))
	r.Want("SELECT count() FROM t", "9")
}

func TestRefusedConnectionLeavesTheBlockUntouched(t *testing.T) {
	db := chtest.NewDB(t)
	db.Exec("CREATE TABLE t (id UInt64)" + rig.Plain)
	front := httptest.NewServer(chtest.NewProxy(t, db.URL))
	r := rig.New(t, db, clickhouse.Options{URLs: []string{front.URL}})
	r.Land("first", rig.IDs(0, 1))
	state := r.State()
	front.Close()
	r.Servers()[0].CloseIdleConnections()
	_ = r.Fails(state, rig.IDs(0, 9), clickhouse.Untouched, fault.Transient, "refused")
}
