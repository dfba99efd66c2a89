package clickhouse

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

const checked = `CREATE TABLE t (id UInt64, base UInt64 DEFAULT 100, n UInt64 DEFAULT id * 2 + base, m UInt64 MATERIALIZED n + 1, none Nullable(UInt8) DEFAULT if(id = 3, NULL, 1),
	CONSTRAINT odd CHECK id != 70001, CONSTRAINT derived CHECK m != 111, CONSTRAINT known CHECK none = 1, CONSTRAINT hint ASSUME id < 2)` + plain

func (r *rig) wantRefused(body column.Body, want ...string) {
	r.t.Helper()
	refusals, err := r.DryRun(r.t.Context(), r.look(), body)
	testbed.Must(r.t, err)
	var got []string
	for _, refusal := range refusals {
		wantError(r.t, refusal.Err, fault.BadRecord)
		got = append(got, fmt.Sprint(refusal.Row, " ", strings.Split(refusal.Err.Error(), "`")[1]))
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("got %q, want %q", got, want)
	}
}

func TestDryRunNamesEveryRefusedRow(t *testing.T) {
	r := setUp(t, checked)
	r.wantRefused(ids(0, 200_000), "3 known", "5 derived", "70001 odd")
	r.wantRefused(ids(6, 9))
	r.want("SELECT count() FROM t", "0")
	for id := range 7 {
		if outcome, _ := r.send(r.look(), fmt.Sprint(id), ids(id, id+1)); (outcome == Untouched) != (id == 3 || id == 5) {
			t.Errorf("the server disagrees on id %d: %v", id, outcome)
		}
	}

	// id 5 with n = 0, id 5 with the default n, and id 6 with n = 110.
	value := func(n byte) []byte { return []byte{0, n, 0, 0, 0, 0, 0, 0, 0} }
	r.wantRefused(column.Body{Format: column.RowWise, Rows: 3, Columns: []column.Def{{Name: "id", Type: "UInt64"}, {Name: "n", Type: "UInt64"}},
		Parts: [][]byte{[]byte("\x02\x02id\x01n\x06UInt64\x06UInt64"), value(5), value(0), value(5), {1}, value(6), value(110)}}, "1 derived", "2 derived")
}

func TestDryRunOfWhatOnlyTheServerCanJudge(t *testing.T) {
	r := setUp(t, checked, "ALTER TABLE t ADD COLUMN q Int8 MATERIALIZED intDiv(1, id - 8), ADD COLUMN lazy Int8 ALIAS intDiv(1, id - 9)")
	look := r.look()
	for text, cause := range map[string]string{`{"id":1}{"id":9}`: "", `{"id":1}{"id":5}`: "derived", `{"id":8}`: "Division by zero", `{"id":"x"}`: "Cannot parse", `{"id":`: "Code: ", `{"id":1,"a`: "Code: "} {
		body := column.Body{Format: "JSONEachRow", Columns: look.Table.Columns, Rows: 1, Parts: [][]byte{[]byte(text)}}
		refusals, err := r.DryRun(t.Context(), look, body)
		if refusals != nil || cause == "" && err != nil {
			t.Fatalf("%s: got %v, %v", text, refusals, err)
		}
		if cause != "" {
			wantError(t, err, fault.BadRecord, cause)
			_ = r.fails(look, body, Untouched, fault.BadRecord)
		}
	}
}

func TestDryRunBlamesNoRowForAFaultOfTheTable(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64)"+plain, "ALTER TABLE t ADD CONSTRAINT c CHECK dictHas('gone', id)")
	_, err := r.DryRun(t.Context(), r.look(), ids(0, 3))
	wantError(t, err, fault.Setup, "gone")
	if _, err := r.send(r.look(), "a", ids(0, 3)); fault.KindOf(err) != fault.Setup {
		t.Errorf("got %v", err)
	}
}

func TestDryRunOfEveryKindOfType(t *testing.T) {
	chtest.Shared(t).Needs(t, "25.3", "JSON")
	r := setUp(t, "CREATE TABLE t (id UInt64, `items.n` Array(UInt8), j JSON, v Variant(String, UInt8), s LowCardinality(String), "+
		"at DateTime64(3, 'Asia/Tokyo'), raw String EPHEMERAL, size UInt64 DEFAULT length(raw), CONSTRAINT c CHECK size + length(items.n) < 4 AND s != 'x')"+plain)
	r.wantRefused(r.encoded(column.Native, "SELECT number AS id, [1] AS `items.n`, '{\"a\":1}'::JSON AS j, 'a'::Variant(String, UInt8) AS v, "+
		"toLowCardinality(if(id = 0, 'x', 'y')) AS s, now64(3, 'Asia/Tokyo') AS at, repeat('r', id) AS raw FROM numbers(4)"), "0 c", "3 c")
}

func TestDryRunOfRowsThatTheTableTakes(t *testing.T) {
	chtest.Shared(t).Needs(t, "25.3", "JSON")
	r := setUp(t, "CREATE TABLE t (id UInt64, `a.b` Array(UInt8), text LowCardinality(String) DEFAULT 'x', j JSON(max_dynamic_paths = 3), "+
		"small LowCardinality(UInt8), sum SimpleAggregateFunction(sum, UInt64), p Point, at DateTime DEFAULT now(), key UUID DEFAULT generateUUIDv4(), "+
		"n UInt64 DEFAULT length(`a.b`) + length(text) + small, list Array(UInt64) MATERIALIZED arrayMap(id -> id + n, `a.b`), "+
		"CONSTRAINT c CHECK n = 1 AND id NOT IN (SELECT 77))"+plain+" SETTINGS allow_suspicious_low_cardinality_types = 1")
	look := r.look()
	r.wantRefused(ids(76, 79), "1 c")
	for _, def := range look.Table.Columns[1:] {
		header := fmt.Appendf(nil, "\x02\x02id%c%s\x06UInt64%c%s", len(def.Name), def.Name, len(def.Type), def.Type)
		body := column.Body{Format: column.RowWise, Rows: 1, Columns: []column.Def{look.Table.Columns[0], def}, Parts: [][]byte{header, {1, 1}}}
		r.wantRefused(body)
		r.land(def.Name, body)
	}
}

func TestRowsThatOnlyWritingAPartWouldRefuse(t *testing.T) {
	const text = "id UInt64, s String DEFAULT if(id = 7, 'x', '20300101')"
	for name, c := range map[string]struct{ columns, engine, rest string }{
		"sorting key": {text, "MergeTree", "ORDER BY (id, toUInt32(s))"},
		"index":       {text + ", INDEX i toUInt32(s) TYPE minmax", "MergeTree", "ORDER BY id"},
		"projection":  {text + ", PROJECTION p (SELECT id, sum(toUInt32(s)), toUInt8OrZero(max(s)) GROUP BY id)", "MergeTree", "ORDER BY id"},
		"TTL":         {text, "MergeTree", "ORDER BY id TTL toDate(s) + INTERVAL 50 YEAR"},
		"column TTL":  {text + ", z UInt8 TTL toDate(s) + INTERVAL 50 YEAR", "MergeTree", "ORDER BY id"},
		"sign":        {"id UInt64, sign Int8 DEFAULT id != 7", "CollapsingMergeTree(sign)", "ORDER BY id"},
		"is_deleted":  {"id UInt64, v UInt8, d UInt8 DEFAULT 2 * (id = 7)", "ReplacingMergeTree(v, d)", "ORDER BY id"},
		"vector":      {"id UInt64, v Array(Float32) DEFAULT if(id = 7, [1], [1, 2]), INDEX i v TYPE vector_similarity('hnsw', 'L2Distance', 2)", "MergeTree", "ORDER BY id"},
		"Nested":      {"id UInt64, `n.a` Array(UInt8) DEFAULT if(id = 7, [1, 2], [1]), `n.b` Array(UInt8) DEFAULT [1]", "MergeTree", "ORDER BY id"},
	} {
		for _, partitions := range []string{"", "PARTITION BY intDiv(id, 3)"} {
			t.Run(name+" "+partitions, func(t *testing.T) {
				if name == "vector" {
					chtest.Shared(t).Needs(t, "26.7", "chDB's vector index")
				}
				r := setUp(t, fmt.Sprintf("CREATE TABLE t (%s) ENGINE = %s %s %s SETTINGS non_replicated_deduplication_window = 1000",
					c.columns, c.engine, partitions, c.rest))
				_ = r.fails(r.look(), ids(0, 9), Untouched, fault.BadRecord)
				r.want("SELECT count() FROM t", "0")
				r.land("good", ids(0, 7))
				r.want("SELECT count() FROM t", "7")
			})
		}
	}
}

func TestAGuardedConversionRefusesNoRow(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64, s String, INDEX i if(s = '', 0, toUInt32(s)) TYPE minmax, INDEX j (s != '' AND toUInt32(s) > 1) TYPE minmax) "+
		"ENGINE = MergeTree PARTITION BY id ORDER BY toUInt32OrZero(s) SETTINGS non_replicated_deduplication_window = 1000")
	r.wantRefused(ids(0, 2))
}

func TestANewIndexIsANewDefinition(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64, s String)"+plain)
	before := r.look().Dedup
	r.db.Exec("ALTER TABLE t ADD INDEX i toUInt32(s) TYPE minmax")
	if before.SameDefinition(r.look().Dedup) {
		t.Error("a refusal by the index would be taken for one of earlier attempts too")
	}
}

func TestDryRunBlamesNoRowForAFaultOfTheQuery(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64, small LowCardinality(UInt8))"+plain)
	look := r.look()
	// As if the type were behind a setting that Millrace does not know.
	look.release = &release{version: look.release.version, settings: look.release.settings}
	header := []byte("\x01\x02id\x06UInt64")
	for _, body := range []column.Body{
		ids(0, 3),
		{Format: column.RowWise, Columns: ids(0, 0).Columns, Parts: [][]byte{header, {1}}},
		{Format: "CSV", Parts: [][]byte{[]byte("1,2\n")}},
	} {
		// Releases differ in which parts of a query they check.
		if _, err := r.DryRun(t.Context(), look, body); err != nil {
			wantError(t, err, fault.Setup, "cannot try the rows", "allow_suspicious_low_cardinality_types")
		}
	}
	for _, format := range []string{"JSONAsString", "Regexp"} {
		_, err := r.DryRun(t.Context(), r.look(), column.Body{Format: format, Parts: [][]byte{[]byte("{}\n")}})
		wantError(t, err, fault.Setup, "cannot try the rows")
	}
}
