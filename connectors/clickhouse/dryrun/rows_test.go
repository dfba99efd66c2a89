package dryrun_test

import (
	"slices"
	"strings"
	"testing"

	"millrace/connectors/clickhouse/dryrun"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/internal/testbed"
)

const sortedRows = "SELECT arraySort(groupArray(toString((k, v, d)))) FROM "

// wantRows compares what RowsAt gives for the table u with what an insert has put there.
func wantRows(t *testing.T, r *rig.Rig, holders ...*rig.Rig) {
	t.Helper()
	state, body := r.State(), rig.IDs(0, 20)
	r.Land("a", body)
	for _, n := range state.Graph.StorageNodes() {
		if n.Name.Name != "u" {
			continue
		}
		rows, err := dryrun.RowsAt(t.Context(), state, body, n)
		testbed.Must(t, err)
		got, err := rows.Select(t.Context(), func(source string) string { return sortedRows + source })
		testbed.Must(t, err)
		want := holders[0].DB.Lines("SELECT arrayJoin((" + sortedRows + "u))")
		if len(want) == 0 || !slices.Equal(got[0], want) {
			t.Errorf("%s: got %q, want %q", n, got, want)
		}
		holders = holders[1:]
	}
	if len(holders) > 0 {
		t.Error("a table was not compared")
	}
}

const viewTable = "CREATE TABLE u (k Int32, v String, d UInt64 DEFAULT k + 100)" + rig.Plain

func TestRowsBehindViewsAreThoseOfAnInsert(t *testing.T) {
	t.Parallel()
	for name, views := range map[string][]string{
		"a star":       {"v TO u AS SELECT * EXCEPT id, id AS k FROM t"},
		"an aggregate": {"v TO u AS SELECT id % 3 AS k, sum(d) AS v FROM t WHERE id > 2 GROUP BY k"},
		"qualifiers":   {"v TO u AS SELECT t.id AS k, {db}.t.v AS v FROM t"},
		"a join":       {"v TO u AS SELECT x.id AS k, name AS v FROM t AS x INNER JOIN names ON x.id = names.id"},
		"a subquery":   {"v TO u AS SELECT k FROM (SELECT arrayJoin([id, id + 1]) AS k FROM t)"},
		"a chain":      {"v TO middle AS SELECT id * 2 AS id FROM t", "w TO u AS SELECT id AS k, note AS v FROM middle"},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.SetUp(t, "CREATE TABLE t (id UInt64, v String DEFAULT 'from t', d UInt64 MATERIALIZED id * 7)"+rig.Plain,
				"CREATE TABLE middle (id UInt8, note String DEFAULT 'middle') ENGINE Null", viewTable,
				"CREATE TABLE names (id UInt64, name String)"+rig.Plain, "INSERT INTO names VALUES (3, 'three')")
			for _, view := range views {
				r.DB.Exec("CREATE MATERIALIZED VIEW " + strings.ReplaceAll(view, "{db}", r.DB.Name))
			}
			wantRows(t, r, r)
		})
	}
}

func TestRowsOfShardsAreThoseOfAnInsert(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	first, second := rig.NewCluster(t).SetUp(t, "CREATE TABLE part (id UInt64)"+rig.Plain, viewTable,
		"CREATE MATERIALIZED VIEW v TO u AS SELECT id AS k FROM part")
	first.DB.Exec(rig.Distributed("t", "two", "toInt8(id - 10)"))
	wantRows(t, first, first, second)
}
