package clickhouse_test

import (
	"context"
	"errors"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/column"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func TestABlockGoesToOneTableAlone(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain, "CREATE TABLE empty (id UInt64)"+rig.Plain,
		"CREATE TABLE u (id UInt64, none UInt64) ENGINE = MergeTree PARTITION BY id % 2 ORDER BY id "+chtest.Window,
		"CREATE TABLE total (n UInt64)"+rig.Plain,
		"CREATE MATERIALIZED VIEW a TO u AS SELECT id, (SELECT count() FROM empty) + 1 AS none FROM t",
		"CREATE MATERIALIZED VIEW b TO total AS SELECT count() AS n FROM u")
	const contents = "SELECT (SELECT count() FROM t), (SELECT sum(none) FROM u), (SELECT groupArray(n) FROM total)"
	routes := r.State().Dedup.Routes()
	for i, want := range []string{"6\t0\t[]", "6\t3\t[]", "6\t3\t[6]"} {
		insert := clickhouse.Insert{State: r.State().LimitedTo(routes[i]), Token: "a", Body: rig.IDs(0, 6), Except: []string{"1"}}
		for range 2 {
			if outcome, err := r.Insert(t.Context(), insert); outcome != clickhouse.Landed {
				t.Fatal(routes[i], outcome, err)
			}
			r.Want(contents, want)
		}
	}
}

func TestTheFenceHoldsBackABlockForOneTable(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain)
	state := r.State().LimitedTo(r.State().Dedup.Routes()[0])
	errFenced := errors.New("fenced")
	// Without its last byte, this is still valid.
	body := column.Body{Format: "CSV", Columns: rig.IDs(0, 0).Columns, Rows: 1, Parts: [][]byte{[]byte("12")}}
	insert := clickhouse.Insert{State: state, Token: "a", Body: body, Fence: func(context.Context) error { return errFenced }}
	if outcome, err := r.Insert(t.Context(), insert); outcome != clickhouse.Untouched || !errors.Is(err, errFenced) {
		t.Fatal(outcome, err)
	}
	insert.Fence = nil
	testbed.Eventually(t, "the insert lands", func() bool {
		outcome, _ := r.Insert(t.Context(), insert)
		return outcome == clickhouse.Landed
	})
	r.Want("SELECT groupArray(id) FROM t", "[12]")
}
