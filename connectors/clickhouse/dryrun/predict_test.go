package dryrun_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

// wantPredicted checks that one dry run names exactly the ids below 100 that end in 3, and that the server agrees.
func wantPredicted(t *testing.T, r *rig.Rig) {
	t.Helper()
	state := r.State()
	r.Land("control", rig.IDs(1, 2))
	rejected, err := r.DryRun(t.Context(), state, rig.IDs(0, 100))
	testbed.Must(t, err)
	var got []int
	for _, row := range rejected {
		rig.WantError(t, row.Err, fault.BadRecord)
		got = append(got, row.Row)
	}
	if want := []int{3, 13, 23, 33, 43, 53, 63, 73, 83, 93}; !slices.Equal(got, want) {
		t.Fatalf("got rows %v, want %v", got, want)
	}
	r.Land("good", rig.IDs(4, 13))
	in := clickhouse.Insert{State: state, Token: r.DB.Name, Body: rig.IDs(93, 94), Tried: true}
	if outcome, _ := r.Insert(t.Context(), in); outcome == clickhouse.Landed {
		t.Error("the server takes a row that was predicted")
	}
}

// textSource has text that is no number if the id ends in 3 or 5. Each case must leave out the latter.
const textSource = "CREATE TABLE t (id UInt64, k UInt8 DEFAULT id % 10, " +
	"s String DEFAULT if(k IN (3, 5), 'x', toString(id + 1))"

func TestOneDryRunNamesTheRowsOfAView(t *testing.T) {
	testbed.Slow(t)
	const notFive = " FROM t WHERE k != 5"
	view := func(query string) []string { return []string{plainTarget, createView + query} }
	table := func(definition string) []string {
		return []string{"CREATE TABLE u " + definition, createView + "SELECT s, k" + notFive}
	}
	for name, layout := range map[string][]string{
		"WHERE": view("SELECT toInt64(s) AS n" + notFive),
		"if":    view("SELECT if(k = 5, 0, toInt64(s)) AS n FROM t"),
		"CASE":  view("SELECT CASE WHEN k = 5 THEN 0 WHEN k < 9 THEN toInt64(s) ELSE 1 END AS n FROM t"),
		"AND":   view("SELECT id AS n FROM t WHERE k != 5 AND toInt64(s) > 0"),
		"OR":    view("SELECT id AS n FROM t WHERE k = 5 OR toInt64(s) > 0"),
		"its own alias": {
			"CREATE TABLE u (s Int64, n Int64)" + rig.Plain, createView + "SELECT toInt64(s) AS s, s + 1 AS n" + notFive,
		},
		"WITH":         view("WITH k - 3 AS d SELECT intDiv(1, d) AS n FROM t"),
		"modulo":       view("SELECT id % (k - 3) AS n FROM t"),
		"a float":      view("SELECT isNaN(id % (k - 5.)) + throwIf(k = 3) AS n FROM t"),
		"nested":       view("SELECT intDiv(1, toInt64(if(id = 3, s, toString(k))) - 3) AS n FROM t"),
		"a lambda":     view("SELECT arraySum(arrayMap(s -> toInt64(s), [s, '1'])) AS n" + notFive),
		"an aggregate": view("SELECT intDiv(sum(toInt64(s)), count()) AS n" + notFive + " GROUP BY id % 2"),
		"ARRAY JOIN":   view("SELECT toInt64(x) AS n FROM t ARRAY JOIN [s, s] AS x WHERE k != 5"),
		"a join":       view("SELECT toInt64(t.s) AS n FROM t JOIN (SELECT 3 AS j UNION ALL SELECT 1) AS o ON t.k = o.j"),
		"a cast":       view("SELECT s AS n" + notFive),
		"a NULL":       view("SELECT nullIf(k, 3) AS n FROM t"),
		"a star":       {"CREATE TABLE u (id UInt64, k UInt8, s Int8)" + rig.Plain, createView + "SELECT *" + notFive},
		"a default":    table("(s String, k UInt8, n Int64 MATERIALIZED toInt64(s))" + rig.Plain),
		"a branch":     table("(s String, k UInt8, n Int64 DEFAULT if(k = 3, 0, toInt64(s)))" + rig.Plain),
		"a constraint": table("(s String, k UInt8, CONSTRAINT c CHECK s != 'x')" + rig.Plain),
		"a key":        table("(s String, k UInt8) ENGINE = MergeTree ORDER BY toInt64(s) " + chtest.Window),
		"a chain": {
			plainTarget, "CREATE TABLE middle (text String) ENGINE = Null",
			"CREATE MATERIALIZED VIEW first TO middle AS SELECT s AS text" + notFive,
			createView + "SELECT toInt64(text) AS n FROM middle",
		},
	} {
		t.Run(name, func(t *testing.T) {
			db := chtest.NewDB(t)
			db.Exec(textSource + ") ENGINE = Null")
			db.Exec(layout...)
			wantPredicted(t, rig.New(t, db, clickhouse.Options{}))
		})
	}
}

func TestOneDryRunNamesTheRowsOfADefaultOrAKey(t *testing.T) {
	t.Parallel()
	for _, rest := range []string{
		", n Int64 DEFAULT toInt64(if(k = 5, '0', s)))" + rig.Plain,
		// An insert evaluates every branch of a default.
		", n Int64 DEFAULT if(k = 3, 0, intDiv(1, k - 3)))" + rig.Plain,
		", n UInt8 MATERIALIZED k = 3 OR intDiv(1, k - 3) > 0)" + rig.Plain,
		", n Int64 DEFAULT if(k = 5, '0', s))" + rig.Plain,
		") ENGINE = MergeTree PARTITION BY intDiv(1, k - 3) ORDER BY id " + chtest.Window,
	} {
		wantPredicted(t, rig.SetUp(t, textSource+rest))
	}
}

func TestADefaultIsPredictedOnlyForRowsThatOmitItsColumn(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64, n UInt8 DEFAULT intDiv(1, id % 2))"+rig.Plain)
	// Every third row has n = 0, and the others omit it.
	defs := []column.Def{{Name: "id", Type: "UInt64"}, {Name: "n", Type: "UInt8"}}
	encode := func(from, to int) column.Body {
		var data []byte
		for id := from; id < to; id++ {
			data = binary.LittleEndian.AppendUint64(append(data, 0), uint64(id))
			if id%3 == 0 {
				data = append(data, 0, 0)
			} else {
				data = append(data, 1)
			}
		}
		header := []byte("\x02\x02id\x01n\x06UInt64\x05UInt8")
		return column.Body{Format: column.RowWise, Columns: defs, Rows: to - from, Parts: [][]byte{header, data}}
	}
	body := encode(0, 60)
	body.Row = func(id int) column.Body {
		if id%3 == 0 {
			return encode(id, id+1)
		}
		return rig.IDs(id, id+1)
	}
	rejected, err := r.DryRun(t.Context(), r.State(), body)
	testbed.Must(t, err)
	isGood := func(row clickhouse.RejectedRow) bool { return row.Row%3 == 0 || row.Row%2 == 1 }
	if len(rejected) != 20 || slices.ContainsFunc(rejected, isGood) {
		t.Errorf("got %v", rejected)
	}
}
