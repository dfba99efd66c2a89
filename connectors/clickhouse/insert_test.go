package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func TestResendLandsOnceThroughViews(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64) ENGINE = Null",
		"CREATE TABLE latest (id UInt64) ENGINE = ReplacingMergeTree PARTITION BY id % 7 ORDER BY id "+chtest.Window,
		"CREATE TABLE sums (k UInt8, total AggregateFunction(sum, UInt64)) ENGINE = AggregatingMergeTree ORDER BY k "+chtest.Window,
		"CREATE TABLE many (id UInt64)"+plain,
		"CREATE MATERIALIZED VIEW a TO latest AS SELECT id FROM t",
		"CREATE MATERIALIZED VIEW b TO sums AS SELECT 0 AS k, sumState(id) AS total FROM latest",
		"CREATE MATERIALIZED VIEW c TO many AS SELECT n AS id FROM t ARRAY JOIN range(2500) AS n",
		"CREATE MATERIALIZED VIEW twin TO many AS SELECT id FROM t",
		"CREATE MATERIALIZED VIEW own"+plain+" AS SELECT id FROM t")
	testbed.Must(t, r.problems())
	r.db.Exec("SYSTEM STOP MERGES latest")
	r.land("a", ids(0, 1000))
	r.land("a", r.encoded("CSV", "SELECT 999 - number AS id FROM numbers(1000)"))
	r.land("b", ids(0, 1000))
	r.want("SELECT (SELECT count() FROM latest), (SELECT sumMerge(total) FROM sums), (SELECT count() FROM many), (SELECT count() FROM own)",
		"2000\t999000\t5002000\t2000")
}

func TestLargeBodiesStayOneBlock(t *testing.T) {
	for _, lz4 := range []bool{false, true} {
		r := setUp(t, "CREATE TABLE t (id UInt64)"+plain)
		text := r.encoded("TSV", "SELECT number AS id FROM numbers(1200000)")
		r.endpoints[0].compress = lz4
		// Parts of every size, so that some are gathered and some are cut.
		data := text.Parts[0]
		text.Parts = nil
		for size := 0; len(data) > 0; size = size*3 + 1 {
			n := min(size, len(data))
			text.Parts, data = append(text.Parts, data[:n]), data[n:]
		}
		r.land("a", text)
		r.land("a", ids(0, 1_200_000))
		r.want("SELECT count(), sum(id) FROM t", "1200000\t719999400000")
	}
}

func TestAwkwardNames(t *testing.T) {
	db := chtest.NewDB(t)
	for _, name := range []string{"a`b\"c'd", "x (y), z) FORMAT CSV", "a.b?$1 {p:String} @n", "таблица 表", `back\slash\`, "TO", "new\nline", "AS"} {
		r := newRig(t, db, Options{Prepare: true})
		r.name.Name = name
		target := sqltext.Identifier(name + "2")
		db.Exec(fmt.Sprintf("CREATE TABLE %s (%[1]s UInt8, c String DEFAULT %s) ENGINE = MergeTree PARTITION BY %[1]s ORDER BY c", sqltext.Identifier(name), sqltext.Literal(name)),
			fmt.Sprintf("CREATE TABLE %s (%s UInt8) ENGINE = MergeTree ORDER BY tuple()", target, sqltext.Identifier(name)),
			fmt.Sprintf("CREATE MATERIALIZED VIEW %s TO %s AS SELECT %s FROM %[3]s", sqltext.Identifier(name+"3"), target, sqltext.Identifier(name)))
		look := r.look()
		if c := look.Table.Columns; c[0].Name != name || !c[0].InPartitionKeyOrTTL || string(c[1].Constant[1:]) != name {
			t.Fatalf("%q: got %+v", name, c)
		}
		body := column.Body{Format: "RowBinary", Columns: look.Table.Columns[:1], Rows: 1, Parts: [][]byte{{7}}}
		r.land("a", body)
		r.land("a", body)
		r.want("SELECT * FROM "+target, "7")
		if refusals, err := r.DryRun(t.Context(), look, body); refusals != nil || err != nil {
			t.Fatalf("%q: dry run: %v, %v", name, refusals, err)
		}
	}
}

func TestStatementTooLongForAURL(t *testing.T) {
	var names []string
	for i := range 300 {
		names = append(names, fmt.Sprintf("a_column_with_a_long_name_%d", i))
	}
	r := setUp(t, "CREATE TABLE t ("+strings.Join(names, " UInt8, ")+" UInt8)"+plain)
	// The data starts with bytes that the statement's parser might take for its own white space.
	r.land("a", column.Body{Format: "RowBinary", Columns: r.look().Table.Columns, Parts: [][]byte{[]byte("\n \t" + strings.Repeat("\x01", 297))}})
	r.want("SELECT "+strings.Join(names[:4], ", ")+" FROM t", "10\t32\t9\t1")
}

func TestFenceStopsTheBlock(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64)"+plain)
	lost := errors.New("not ours")
	// Text is the hard case: without its last byte it is still a whole number of rows.
	bodies := []column.Body{ids(0, 1), ids(0, 200_000), r.encoded("TSV", "SELECT number AS id FROM numbers(200000)")}
	for i, body := range append(bodies, bodies...) {
		r.endpoints[0].compress = i >= len(bodies)
		calls := 0
		outcome, err := r.Insert(t.Context(), Insert{State: r.look(), Token: r.db.Name + fmt.Sprint(i), Body: body, Fence: func(context.Context) error {
			calls++
			return lost
		}})
		if wantIs(t, err, lost); outcome != Untouched || calls != 1 {
			t.Fatalf("got %v after %d calls of the fence", outcome, calls)
		}
	}
	r.land("last", ids(7, 8))
	testbed.Eventually(t, "the server has ended the inserts", func() bool {
		return r.db.Int("SELECT count() FROM system.processes WHERE query_id LIKE 'millrace-"+r.db.Name+"%'") == 0
	})
	r.want("SELECT groupArray(10)(id) FROM t", "[7]")
}

func TestCancelledAtTheFence(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64)"+plain)
	ctx, cancel := context.WithCancel(t.Context())
	returned := false
	outcome, _ := r.Insert(ctx, Insert{State: r.look(), Token: "a", Body: ids(0, 10), Fence: func(ctx context.Context) error {
		cancel()
		r.want("SELECT count() FROM t", "0")
		returned = true
		return nil
	}})
	if outcome != Untouched || !returned {
		t.Fatalf("got %v; the fence had returned: %v", outcome, returned)
	}
}

func TestChangedColumnsAreRefused(t *testing.T) {
	rowWise := column.Body{Format: column.RowWise, Columns: ids(0, 0).Columns, Rows: 1,
		Parts: [][]byte{[]byte("\x01\x02id\x06UInt64"), {0, 44, 1, 0, 0, 0, 0, 0, 0}}}
	for _, alter := range []string{"MODIFY COLUMN id UInt8", "MODIFY COLUMN id Float64", "DROP COLUMN id", "RENAME COLUMN id TO n", "MODIFY COLUMN id MATERIALIZED 1"} {
		r := setUp(t, "CREATE TABLE t (id UInt64, other UInt8)"+plain)
		look, untyped := r.look(), r.look()
		untyped.release = &release{settings: look.release.settings}
		r.db.Exec("ALTER TABLE t " + alter)
		wantIs(t, r.fails(look, ids(300, 301), Untouched, fault.Transient), ErrChanged)
		wantIs(t, r.fails(look, rowWise, Untouched, fault.Transient), ErrChanged)
		wantIs(t, r.fails(untyped, rowWise, Untouched, fault.Transient), ErrChanged)
		if table, _ := r.Table(t.Context(), r.name); table == look.Table {
			t.Fatalf("%s: the old table is still cached", alter)
		}
		r.want("SELECT count() FROM t", "0")
	}

	r := setUp(t, "CREATE TABLE t (id UInt64)"+plain)
	untyped := r.look()
	untyped.release = &release{settings: untyped.release.settings}
	_, err := r.send(untyped, "a", rowWise)
	testbed.Must(t, err)
	r.want("SELECT id FROM t", "300")
}

func TestWhoRefusedTheBlock(t *testing.T) {
	const view = "CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t"
	const crowded = ", parts_to_throw_insert = 1, parts_to_delay_insert = 1"
	for name, c := range map[string]struct {
		tables  []string
		body    column.Body
		outcome Outcome
		kind    fault.Kind
		text    string
	}{
		"own check":      {[]string{"t (id UInt64, CONSTRAINT small CHECK id < 5)" + plain, "u (id UInt64)" + plain}, ids(0, 9), Untouched, fault.BadRecord, "small"},
		"own default":    {[]string{"t (id UInt64, q Int8 MATERIALIZED intDiv(1, id))" + plain, "u (id UInt64)" + plain}, ids(0, 9), Untouched, fault.BadRecord, "Division by zero"},
		"own key":        {[]string{"t (id UInt64) ENGINE = MergeTree PARTITION BY intDiv(1, id) ORDER BY id " + chtest.Window, "u (id UInt64)" + plain}, ids(0, 9), Untouched, fault.BadRecord, "Division by zero"},
		"own parser":     {[]string{"t (id UInt64)" + plain, "u (id UInt64)" + plain}, column.Body{Format: "CSV", Parts: [][]byte{[]byte("1\n" + strings.Repeat("x", 1<<20))}}, Untouched, fault.BadRecord, "Code: "},
		"own, disguised": {[]string{"t (id UInt64, s String DEFAULT '1', CONSTRAINT c CHECK length(s) < 9)" + plain, "u (id UInt64)" + plain}, column.Body{Format: "CSV", Parts: [][]byte{[]byte("1,while pushing to view v\n")}}, Untouched, fault.BadRecord, "pushing to view"},
		"own width":      {[]string{"t (id UInt64)" + byID, "u (id UInt64)" + plain}, ids(0, 1001), Untouched, fault.Transient, ErrTooWide.Error()},
		"own parts":      {[]string{"t (id UInt64)" + plain + crowded, "u (id UInt64)" + plain}, ids(0, 9), Failed, fault.Transient, "Too many parts"},
		"view's check":   {[]string{"t (id UInt64)" + plain, "u (id UInt64, CONSTRAINT small CHECK id < 5)" + plain}, ids(0, 9), Failed, fault.Setup, "small"},
		"view's column":  {[]string{"t (id UInt64)" + plain, "u (id UInt64, q Int8 DEFAULT intDiv(1, id))" + plain}, ids(0, 9), Failed, fault.Setup, "Division by zero"},
		"view's width":   {[]string{"t (id UInt64)" + plain, "u (id UInt64)" + byID}, ids(0, 2501), Failed, fault.Setup, "raise the window"},
		"view's parts":   {[]string{"t (id UInt64)" + plain, "u (id UInt64)" + plain + crowded}, ids(0, 9), Failed, fault.Transient, "Too many parts"},
	} {
		t.Run(name, func(t *testing.T) {
			r := setUp(t, "CREATE TABLE "+c.tables[0], "CREATE TABLE "+c.tables[1], view)
			r.land("first", ids(1, 2))
			if err := r.fails(r.look(), c.body, c.outcome, c.kind, c.text); len(err.Error()) > 1000 {
				t.Errorf("the error has %d bytes", len(err.Error()))
			}
			if c.outcome == Untouched {
				r.want("SELECT (SELECT count() FROM t), (SELECT count() FROM u)", "1\t1")
			}
		})
	}
}

func TestResendAfterAViewIsMended(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64)"+plain, "CREATE TABLE u (id UInt64, CONSTRAINT c CHECK id != 3)"+plain,
		"CREATE MATERIALIZED VIEW v TO u AS SELECT id FROM t")
	before := r.look()
	_ = r.fails(before, ids(0, 9), Failed, fault.Setup)
	r.db.Exec("ALTER TABLE u DROP CONSTRAINT c")
	testbed.Must(t, before.Dedup.CheckResendSafe(r.look().Dedup))
	r.land("a", ids(0, 9))
	r.want("SELECT (SELECT count() FROM t), (SELECT count() FROM u)", "9\t9")
}

func TestDroppedTableLeavesTheBlockUntouched(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64)"+plain)
	look := r.look()
	r.db.Exec("DROP TABLE t")
	_ = r.fails(look, ids(0, 9), Untouched, fault.Setup, "does not exist")
	_, err := r.Table(t.Context(), r.name)
	wantIs(t, err, column.ErrNoTable)
}

func TestRepliesThatAreNoAcknowledgement(t *testing.T) {
	db := chtest.NewDB(t)
	db.Exec("CREATE TABLE t (id UInt64)" + plain)
	proxy := chtest.NewProxy(t, db.URL)
	r := newRig(t, db, Options{URLs: []string{proxy.URL}})
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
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
		outcome Outcome
		kind    fault.Kind
	}{
		"cut":            {chtest.Swallow, Unanswered, fault.Transient},
		"gateway":        {chtest.Refuse(502, 0, "bad gateway"), Unanswered, fault.Transient},
		"too large":      {chtest.Refuse(413, 0, "too large"), Untouched, fault.Transient},
		"unknown status": {chtest.Refuse(500, 319, "Unknown status of part"), Unanswered, fault.Transient},
		"foreign 200":    {reply(200, "Server", "other", ""), Unanswered, fault.Setup},
		"redirect":       {reply(302, "Location", elsewhere.URL, ""), Unanswered, fault.Setup},
		"late exception": {reply(200, "X-ClickHouse-Query-Id", "q", "Code: 241. DB::Exception: Memory limit exceeded"), Failed, fault.Transient},
		"late noise":     {reply(200, "X-ClickHouse-Query-Id", "q", "__exception__\r\n"), Unanswered, fault.Transient},
	} {
		t.Log(name)
		before := proxy.Inserts()
		proxy.Inject(1, c.fault)
		if _ = r.fails(r.look(), ids(0, 9), c.outcome, c.kind); proxy.Inserts() != before+1 {
			t.Fatalf("%s: the insert was sent %d times", name, proxy.Inserts()-before)
		}
	}
	proxy.Inject(1, chtest.CutReply)
	_ = r.fails(r.look(), ids(0, 9), Unanswered, fault.Transient)
	r.land("a", ids(0, 9))
	r.want("SELECT count() FROM t", "9")
}

func TestRefusedConnectionLeavesTheBlockUntouched(t *testing.T) {
	db := chtest.NewDB(t)
	db.Exec("CREATE TABLE t (id UInt64)" + plain)
	front := httptest.NewServer(chtest.NewProxy(t, db.URL))
	r := newRig(t, db, Options{URLs: []string{front.URL}})
	r.land("first", ids(0, 1))
	look := r.look()
	front.Close()
	r.transport.CloseIdleConnections()
	_ = r.fails(look, ids(0, 9), Untouched, fault.Transient, "refused")
}
