package clickhouse_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func TestResendLandsOnceThroughViews(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64) ENGINE = Null",
		"CREATE TABLE latest (id UInt64) ENGINE = ReplacingMergeTree PARTITION BY id % 7 ORDER BY id "+chtest.Window,
		"CREATE TABLE sums (k UInt8, total AggregateFunction(sum, UInt64)) ENGINE = AggregatingMergeTree ORDER BY k "+
			chtest.Window,
		"CREATE TABLE many (id UInt64)"+rig.Plain,
		"CREATE MATERIALIZED VIEW a TO latest AS SELECT id FROM t",
		"CREATE MATERIALIZED VIEW b TO sums AS SELECT 0 AS k, sumState(id) AS total FROM latest",
		"CREATE MATERIALIZED VIEW c TO many AS SELECT n AS id FROM t ARRAY JOIN range(2500) AS n",
		"CREATE MATERIALIZED VIEW twin TO many AS SELECT id FROM t",
		"CREATE MATERIALIZED VIEW own"+rig.Plain+" AS SELECT id FROM t")
	testbed.Must(t, r.Problems())
	r.DB.Exec("SYSTEM STOP MERGES latest")
	r.Land("a", rig.IDs(0, 1000))
	r.Land("a", r.Encoded("CSV", "SELECT 999 - number AS id FROM numbers(1000)"))
	r.Land("b", rig.IDs(0, 1000))
	r.Want("SELECT (SELECT count() FROM latest), (SELECT sumMerge(total) FROM sums), (SELECT count() FROM many), "+
		"(SELECT count() FROM own)",
		"2000\t999000\t5002000\t2000")
}

func TestLargeBodiesStayOneBlock(t *testing.T) {
	for _, lz4 := range []bool{false, true} {
		r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain)
		text := r.Encoded("TSV", "SELECT number AS id FROM numbers(1200000)")
		r.Servers()[0].Compress = lz4
		// Parts of every size, so that some are gathered and some are cut.
		data := text.Parts[0]
		text.Parts = nil
		for size := 0; len(data) > 0; size = size*3 + 1 {
			n := min(size, len(data))
			text.Parts, data = append(text.Parts, data[:n]), data[n:]
		}
		r.Land("a", text)
		r.Land("a", rig.IDs(0, 1_200_000))
		r.Want("SELECT count(), sum(id) FROM t", "1200000\t719999400000")
	}
}

func TestAwkwardNames(t *testing.T) {
	t.Parallel()
	db := chtest.NewDB(t)
	names := []string{
		"a`b\"c'd", "x (y), z) FORMAT CSV", "a.b?$1 {p:String} @n", "таблица 表", `back\slash\`, "TO", "new\nline",
		"AS",
	}
	for _, name := range names {
		r := rig.New(t, db, clickhouse.Options{Prepare: true})
		r.Name.Name = name
		target := sqltext.Identifier(name + "2")
		quoted, view := sqltext.Identifier(name), sqltext.Identifier(name+"3")
		const source = "CREATE TABLE %s (%[1]s UInt8, c String DEFAULT %s) ENGINE = MergeTree PARTITION BY %[1]s ORDER BY c"
		db.Exec(fmt.Sprintf(source, quoted, sqltext.Literal(name)),
			fmt.Sprintf("CREATE TABLE %s (%s UInt8) ENGINE = MergeTree ORDER BY tuple()", target, quoted),
			fmt.Sprintf("CREATE MATERIALIZED VIEW %s TO %s AS SELECT %s FROM %[3]s", view, target, quoted))
		state := r.State()
		if c := state.Table.Columns; c[0].Name != name || !c[0].InPartitionKeyOrTTL || string(c[1].Constant[1:]) != name {
			t.Fatalf("%q: got %+v", name, c)
		}
		body := column.Body{Format: "RowBinary", Columns: state.Table.Columns[:1], Rows: 1, Parts: [][]byte{{7}}}
		r.Land("a", body)
		r.Land("a", body)
		r.Want("SELECT * FROM "+target, "7")
		if rejected, err := r.DryRun(t.Context(), state, body); rejected != nil || err != nil {
			t.Fatalf("%q: dry run: %v, %v", name, rejected, err)
		}
	}
}

func TestStatementTooLongForAURL(t *testing.T) {
	var names []string
	for i := range 300 {
		names = append(names, fmt.Sprintf("a_column_with_a_long_name_%d", i))
	}
	r := rig.SetUp(t, "CREATE TABLE t ("+strings.Join(names, " UInt8, ")+" UInt8)"+rig.Plain)
	// The data starts with bytes that the statement's parser might take for its own white space.
	r.Land("a", column.Body{Format: "RowBinary", Columns: r.State().Table.Columns,
		Parts: [][]byte{[]byte("\n \t" + strings.Repeat("\x01", 297))}})
	r.Want("SELECT "+strings.Join(names[:4], ", ")+" FROM t", "10\t32\t9\t1")
}

func TestFenceStopsTheBlock(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain)
	lost := errors.New("not ours")
	// Text is the hard case: without its last byte it is still a whole number of rows.
	bodies := []column.Body{
		rig.IDs(0, 1), rig.IDs(0, 200_000), r.Encoded("TSV", "SELECT number AS id FROM numbers(200000)"),
	}
	for i, body := range append(bodies, bodies...) {
		r.Servers()[0].Compress = i >= len(bodies)
		calls := 0
		fence := func(context.Context) error {
			calls++
			return lost
		}
		in := clickhouse.Insert{State: r.State(), Token: r.DB.Name + fmt.Sprint(i), Body: body, Fence: fence}
		outcome, err := r.Insert(t.Context(), in)
		rig.WantIs(t, err, lost)
		if outcome != clickhouse.Untouched || calls != 1 {
			t.Fatalf("got %v after %d calls of the fence", outcome, calls)
		}
	}
	r.Land("last", rig.IDs(7, 8))
	testbed.Eventually(t, "the server has ended the inserts", func() bool {
		return r.DB.Int("SELECT count() FROM system.processes WHERE query_id LIKE 'millrace-"+r.DB.Name+"%'") == 0
	})
	r.Want("SELECT groupArray(10)(id) FROM t", "[7]")
}

func TestCancelledAtTheFence(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain)
	ctx, cancel := context.WithCancel(t.Context())
	returned := false
	fence := func(ctx context.Context) error {
		cancel()
		r.Want("SELECT count() FROM t", "0")
		returned = true
		return nil
	}
	in := clickhouse.Insert{State: r.State(), Token: "a", Body: rig.IDs(0, 10), Fence: fence}
	outcome, _ := r.Insert(ctx, in)
	if outcome != clickhouse.Untouched || !returned {
		t.Fatalf("got %v; the fence had returned: %v", outcome, returned)
	}
}
