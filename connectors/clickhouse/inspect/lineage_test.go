package inspect_test

import (
	"fmt"
	"strings"
	"testing"

	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func TestAKeyFromAJoinedTableIsNeverSafeToResend(t *testing.T) {
	for query, reason := range map[string]string{
		"SELECT id, day FROM t LEFT JOIN side ON id = k":                                            "depends on a table",
		"SELECT id, toUInt8(s.n + 1) AS day FROM t LEFT JOIN side AS s ON id = k":                   "depends on a table",
		"SELECT id, toUInt8(id IN (SELECT k FROM side)) AS day FROM t":                              "depends on a table",
		"SELECT id, toUInt8(t.id % 2) AS day FROM t LEFT JOIN side ON id = k":                       "",
		"SELECT id, toUInt8(if(id > 0 AND id IS NOT NULL, 1, 0)) AS day FROM t JOIN side ON id = k": "",
		"SELECT id, toUInt8(x) AS day FROM t ARRAY JOIN [1, 2] AS x":                                "",
	} {
		t.Run(query, func(t *testing.T) {
			r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain,
				"CREATE TABLE side (k UInt64, day UInt8, n UInt8)"+rig.Plain,
				"CREATE TABLE u (id UInt64, day UInt8) ENGINE = MergeTree PARTITION BY day ORDER BY id "+chtest.Window,
				"CREATE MATERIALIZED VIEW v TO u AS "+query)
			rig.WantResendCheck(t, r.State().Dedup, r.State().Dedup, reason)
		})
	}
}

func TestClocksWithoutBrackets(t *testing.T) {
	chtest.Shared(t).Needs(t, "26.7", "a clock without brackets")
	const byDay = " ENGINE = MergeTree PARTITION BY d ORDER BY tuple() SETTINGS non_replicated_deduplication_window = 1000"
	for _, clock := range []string{"now", "today", "curdate", "LOCALTIMESTAMP"} {
		rig.WantError(t, rig.SetUp(t, "CREATE TABLE t (d UInt32 DEFAULT toYYYYMM("+clock+"))"+byDay).Problems(),
			fault.Setup, clock)
	}
	for columns, want := range map[string]column.Default{
		"d DateTime DEFAULT LOCALTIMESTAMP": column.DefaultBatchTime,
		"d Date DEFAULT today":              column.DefaultBatchTime,
		"d Date DEFAULT today, today Date":  column.DefaultComputed,
	} {
		if got := rig.SetUp(t, "CREATE TABLE t ("+columns+")"+byDay).State().Table.Columns[0].Default; got != want {
			t.Errorf("%s: got %v, want %v", columns, got, want)
		}
	}
}

func TestKeysThatDependOnTheClock(t *testing.T) {
	const byDay = " ENGINE = MergeTree PARTITION BY toYYYYMMDD(day) ORDER BY tuple() " + chtest.Window
	const source = "t (id UInt64, at DateTime DEFAULT now(), seen DateTime DEFAULT now())" + rig.Plain
	for i, c := range []struct {
		table, target, query string
		batchTime, problem   string
	}{
		{table: "t (day DateTime64(3) DEFAULT now64(3), seen DateTime DEFAULT now())" + byDay, batchTime: "day"},
		{table: "t (day Date DEFAULT today())" + byDay, batchTime: "day"},
		{table: "t (day DateTime DEFAULT CURRENT_TIMESTAMP)" + byDay, batchTime: "day"},
		{table: "t (at DateTime DEFAULT now('UTC'), day Date MATERIALIZED toDate(at))" + byDay, batchTime: "at"},
		{table: "t (id UInt8, day DateTime MATERIALIZED now())" + byDay, problem: "MODIFY COLUMN `day` DEFAULT now()"},
		{table: "t (day DateTime DEFAULT now() - 60)" + byDay, problem: "REMOVE DEFAULT"},
		{table: "t (id UInt64 DEFAULT rand64())" + rig.ByID, problem: "rand64()"},
		{
			table: source, target: "(day Date, seen DateTime)", query: "toDate(at) AS day, now() AS seen FROM t",
			batchTime: "at",
		},
		{table: source, target: "(day Date)", query: "d + 1 AS day FROM (SELECT toDate(at) AS d FROM t)", batchTime: "at"},
		{table: source, target: "(at DateTime, day Date DEFAULT toDate(at))", query: "at FROM t", batchTime: "at"},
		{table: source, target: "(day Date)", query: "today() AS day FROM t", problem: "today() in view"},
		{table: source, target: "(id UInt64, day Date DEFAULT today())", query: "id FROM t", problem: "supply that column"},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			if strings.Contains(c.table, "CURRENT_TIMESTAMP") {
				chtest.Shared(t).Needs(t, "26.7", "a clock without brackets")
			}
			r := rig.SetUp(t, "CREATE TABLE "+c.table)
			if c.target != "" {
				r.DB.Exec("CREATE TABLE u "+c.target+byDay, "CREATE MATERIALIZED VIEW v TO u AS SELECT "+c.query)
			}
			if c.problem != "" {
				rig.WantError(t, r.Problems(), fault.Setup, c.problem)
				return
			}
			testbed.Must(t, r.Problems())
			for _, def := range r.State().Table.Columns {
				if (def.Default == column.DefaultBatchTime) != (def.Name == c.batchTime) {
					t.Errorf("got %+v, want only %s with the batch time", def, c.batchTime)
				}
			}
		})
	}
}
