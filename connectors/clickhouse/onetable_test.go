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
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain, "CREATE TABLE total (n UInt64)"+rig.Plain,
		"CREATE TABLE one (id UInt64)"+rig.Plain, "INSERT INTO one VALUES (100)",
		"CREATE TABLE u (id UInt64, one UInt64) ENGINE = MergeTree PARTITION BY id % 2 ORDER BY id "+chtest.Window,
		"CREATE MATERIALIZED VIEW a TO u AS SELECT id, (SELECT count() FROM one) AS one FROM t",
		// This view selects a row even if it reads none.
		"CREATE MATERIALIZED VIEW b TO total AS SELECT count() AS n FROM u FULL JOIN one ON u.id = one.id")
	const contents = "SELECT (SELECT count() FROM t), (SELECT sum(one) FROM u), (SELECT groupArray(n) FROM total)"
	routes := r.State().Dedup.Routes()
	for i, want := range []string{"6\t0\t[]", "6\t3\t[]", "6\t3\t[7]"} {
		state := r.State().LimitedTo(routes[i])
		insert := clickhouse.Insert{State: state, Token: "a", Body: rig.IDs(0, 6), Except: []string{"1"}}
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
	fence := func(context.Context) error { return errFenced }
	insert := clickhouse.Insert{State: state, Token: "a", Body: body, Fence: fence}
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
