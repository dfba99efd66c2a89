package dryrun_test

import (
	"fmt"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/clickhouse/settings"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed/chtest"
)

const checked = `CREATE TABLE t (id UInt64, base UInt64 DEFAULT 100, n UInt64 DEFAULT id * 2 + base,
	m UInt64 MATERIALIZED n + 1, none Nullable(UInt8) DEFAULT if(id = 3, NULL, 1),
	CONSTRAINT odd CHECK id != 70001, CONSTRAINT derived CHECK m != 111,
	CONSTRAINT known CHECK none = 1, CONSTRAINT hint ASSUME id < 2)` + rig.Plain

func TestDryRunNamesEveryRefusedRow(t *testing.T) {
	t.Parallel()
	r := rig.SetUp(t, checked)
	r.WantRejected(rig.IDs(0, 200_000), "3 known", "5 derived", "70001 odd")
	r.WantRejected(rig.IDs(6, 9))
	r.Want("SELECT count() FROM t", "0")
	for id := range 7 {
		outcome, _ := r.Send(r.State(), fmt.Sprint(id), rig.IDs(id, id+1))
		if (outcome == clickhouse.Untouched) != (id == 3 || id == 5) {
			t.Errorf("the server disagrees on id %d: %v", id, outcome)
		}
	}

	// id 5 with n = 0, id 5 with the default n, and id 6 with n = 110.
	value := func(n byte) []byte { return []byte{0, n, 0, 0, 0, 0, 0, 0, 0} }
	header := []byte("\x02\x02id\x01n\x06UInt64\x06UInt64")
	body := column.Body{
		Format:  column.RowWise,
		Rows:    3,
		Columns: []column.Def{{Name: "id", Type: "UInt64"}, {Name: "n", Type: "UInt64"}},
		Parts:   [][]byte{header, value(5), value(0), value(5), {1}, value(6), value(110)},
	}
	r.WantRejected(body, "1 derived", "2 derived")
}

func TestDryRunOfMessagesThatTheServerParses(t *testing.T) {
	r := rig.SetUp(t, checked, "ALTER TABLE t ADD COLUMN q Int8 MATERIALIZED intDiv(1, id - 8), "+
		"ADD COLUMN lazy Int8 ALIAS intDiv(1, id - 9)")
	state := r.State()
	causes := map[string]string{
		`{"id":1}{"id":9}`: "", `{"id":1}{"id":5}`: "derived", `{"id":8}`: "Division by zero",
		`{"id":"x"}`: "Cannot parse", `{"id":`: "Code: ", `{"id":1,"a`: "Code: ",
	}
	for text, cause := range causes {
		body := column.Body{Format: "JSONEachRow", Columns: state.Table.Columns, Rows: 1, Parts: [][]byte{[]byte(text)}}
		rejected, err := r.DryRun(t.Context(), state, body)
		if rejected != nil || cause == "" && err != nil {
			t.Fatalf("%s: got %v, %v", text, rejected, err)
		}
		if cause != "" {
			rig.WantError(t, err, fault.BadRecord, cause)
			_ = r.Fails(state, body, clickhouse.Untouched, fault.BadRecord)
		}
	}
}

func TestDryRunBlamesNoRowForAFaultOfTheTable(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64)"+rig.Plain, "ALTER TABLE t ADD CONSTRAINT c CHECK dictHas('gone', id)")
	_, err := r.DryRun(t.Context(), r.State(), rig.IDs(0, 3))
	rig.WantError(t, err, fault.Setup, "gone")
	if _, err := r.Send(r.State(), "a", rig.IDs(0, 3)); fault.KindOf(err) != fault.Setup {
		t.Errorf("got %v", err)
	}
}

func TestDryRunOfEveryKindOfType(t *testing.T) {
	chtest.Shared(t).Needs(t, "25.3", "JSON")
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64, `items.n` Array(UInt8), j JSON, v Variant(String, UInt8), "+
		"s LowCardinality(String), "+
		"at DateTime64(3, 'Asia/Tokyo'), raw String EPHEMERAL, size UInt64 DEFAULT length(raw), "+
		"CONSTRAINT c CHECK size + length(items.n) < 4 AND s != 'x')"+rig.Plain)
	const rows = "SELECT number AS id, [1] AS `items.n`, '{\"a\":1}'::JSON AS j, 'a'::Variant(String, UInt8) AS v, " +
		"toLowCardinality(if(id = 0, 'x', 'y')) AS s, now64(3, 'Asia/Tokyo') AS at, " +
		"repeat('r', id) AS raw FROM numbers(4)"
	r.WantRejected(r.Encoded(column.Native, rows), "0 c", "3 c")
}

func TestDryRunOfRowsThatTheTableTakes(t *testing.T) {
	chtest.Shared(t).Needs(t, "25.3", "JSON")
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64, `a.b` Array(UInt8), text LowCardinality(String) DEFAULT 'x', "+
		"j JSON(max_dynamic_paths = 3), "+
		"small LowCardinality(UInt8), sum SimpleAggregateFunction(sum, UInt64), p Point, at DateTime DEFAULT now(), "+
		"key UUID DEFAULT generateUUIDv4(), "+
		"n UInt64 DEFAULT length(`a.b`) + length(text) + small, "+
		"list Array(UInt64) MATERIALIZED arrayMap(id -> id + n, `a.b`), "+
		"CONSTRAINT c CHECK n = 1 AND id NOT IN (SELECT 77))"+rig.Plain+
		" SETTINGS allow_suspicious_low_cardinality_types = 1")
	state := r.State()
	r.WantRejected(rig.IDs(76, 79), "1 c")
	for _, def := range state.Table.Columns[1:] {
		header := fmt.Appendf(nil, "\x02\x02id%c%s\x06UInt64%c%s", len(def.Name), def.Name, len(def.Type), def.Type)
		body := column.Body{
			Format: column.RowWise, Rows: 1, Columns: []column.Def{state.Table.Columns[0], def},
			Parts: [][]byte{header, {1, 1}},
		}
		r.WantRejected(body)
		r.Land(def.Name, body)
	}
}

func TestDryRunBlamesNoRowForAFaultOfTheQuery(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64, small LowCardinality(UInt8))"+rig.Plain)
	state := r.State()
	// As if the type were behind a setting that Millrace does not know.
	state.Release = &settings.Release{Version: state.Release.Version, Insert: state.Release.Insert}
	header := []byte("\x01\x02id\x06UInt64")
	for _, body := range []column.Body{
		rig.IDs(0, 3),
		{Format: column.RowWise, Columns: rig.IDs(0, 0).Columns, Parts: [][]byte{header, {1}}},
		{Format: "CSV", Parts: [][]byte{[]byte("1,2\n")}},
	} {
		// Releases differ in which parts of a query they check.
		if _, err := r.DryRun(t.Context(), state, body); err != nil {
			rig.WantError(t, err, fault.Setup, "cannot try the rows", "allow_suspicious_low_cardinality_types")
		}
	}
	for _, format := range []string{"JSONAsString", "Regexp"} {
		_, err := r.DryRun(t.Context(), r.State(), column.Body{Format: format, Parts: [][]byte{[]byte("{}\n")}})
		rig.WantError(t, err, fault.Setup, "cannot try the rows")
	}
}

func TestADictionaryThatFailsMakesNoBadRecord(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE source (k String, v UInt8)"+rig.Plain, "INSERT INTO source VALUES ('not a number', 1)")
	r.DB.Exec("CREATE DICTIONARY d (k UInt64, v UInt8) PRIMARY KEY k LAYOUT(HASHED()) LIFETIME(0) "+
		"SOURCE(CLICKHOUSE(QUERY 'SELECT toUInt64(k), v FROM "+r.DB.Name+".source'))",
		"CREATE TABLE t (id UInt64, n UInt8 MATERIALIZED dictGet('"+r.DB.Name+".d', 'v', id), "+
			"q Int8 MATERIALIZED intDiv(1, id))"+rig.Plain)
	_ = r.Fails(r.State(), rig.IDs(1, 2), clickhouse.Failed, fault.Setup)
	r.DB.Exec("TRUNCATE TABLE source", "SYSTEM RELOAD DICTIONARY d")
	_ = r.Fails(r.State(), rig.IDs(0, 1), clickhouse.Untouched, fault.BadRecord, "Division by zero")
}
