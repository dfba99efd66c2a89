package clickhouse

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func TestDescribesColumns(t *testing.T) {
	r := setUp(t, `CREATE TABLE t (
		id UInt64 COMMENT 'DEFAULT 1, TTL' CODEC(Delta, LZ4), at DateTime('UTC'), expires DateTime, TTL Date,
		text LowCardinality(String) DEFAULT '\xff\n' CODEC(ZSTD(1)), n Nullable(Int8) DEFAULT -1, list Array(UInt8) DEFAULT [1, 2],
		twice UInt64 DEFAULT id * 2, seen DateTime DEFAULT now(), key UUID DEFAULT generateUUIDv4(), year UInt16 DEFAULT toUInt16(today()),
		raw String EPHEMERAL, flag UInt8 EPHEMERAL 3, day Date MATERIALIZED toDate(at), other UInt8 ALIAS 1,
		note String TTL TTL + INTERVAL 1 YEAR, items Nested(sku String), pair Tuple(a UInt8, b Enum8('x)' = -1)),
		INDEX i id TYPE minmax, CONSTRAINT c CHECK id < 9
	) ENGINE = MergeTree PARTITION BY day ORDER BY id TTL expires + INTERVAL 1 DAY `+chtest.Window+` COMMENT 'SETTINGS'`)
	table := r.look().Table
	constant := func(name, typ, value string) column.Def {
		return column.Def{Name: name, Type: typ, Default: column.DefaultConstant, Constant: []byte(value)}
	}
	computed := func(name, typ string) column.Def {
		return column.Def{Name: name, Type: typ, Default: column.DefaultComputed}
	}
	want := []column.Def{
		{Name: "id", Type: "UInt64"}, {Name: "at", Type: "DateTime('UTC')", InPartitionKeyOrTTL: true},
		{Name: "expires", Type: "DateTime", InPartitionKeyOrTTL: true}, {Name: "TTL", Type: "Date", InPartitionKeyOrTTL: true},
		constant("text", "LowCardinality(String)", "\x02\xff\n"), constant("n", "Nullable(Int8)", "\x00\xff"), constant("list", "Array(UInt8)", "\x02\x01\x02"),
		computed("twice", "UInt64"), computed("seen", "DateTime"), computed("key", "UUID"), computed("year", "UInt16"),
		{Name: "raw", Type: "String"}, constant("flag", "UInt8", "\x03"), {Name: "note", Type: "String"},
		{Name: "items.sku", Type: "Array(String)"}, {Name: "pair", Type: "Tuple(a UInt8, b Enum8('x)' = -1))"},
	}
	if !reflect.DeepEqual(table.Columns, want) || !slices.Equal(table.Derived, []string{"day", "other"}) {
		t.Errorf("got  %+v, %v\nwant %+v", table.Columns, table.Derived, want)
	}
	r.want("SELECT timezone()", table.Zone.String())
}

func TestTypesAreSpelledAsInSystemColumns(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (a INT NULL, b TEXT, c Decimal64(2), d Enum('a', 'b'), e JSON(max_dynamic_paths = 3, a.b UInt8, SKIP z), "+
		"f Map(String, Tuple(`a b` Int8)), g SimpleAggregateFunction(sum, UInt64), h Variant(String, Int8), i Dynamic(max_types = 3), "+
		"j DateTime64, k Point, l BOOLEAN)"+plain, "ALTER TABLE t ADD COLUMN m BIGINT, ADD COLUMN n Nested(x DECIMAL(5, 1))")
	var got []string
	for _, c := range r.look().Table.Columns {
		got = append(got, c.Name+"\t"+c.Type)
	}
	if want := r.db.Lines("SELECT name, type FROM system.columns WHERE database = currentDatabase() ORDER BY position"); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestTableIsTheSamePointerUntilItChanges(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (id UInt64, n UInt8 DEFAULT 1)"+plain)
	first := r.look()
	r.land("a", ids(0, 1))
	r.db.Exec("ALTER TABLE t COMMENT COLUMN id 'x'")
	if now := r.look(); now.Table != first.Table || !first.Dedup.SameDefinition(now.Dedup) {
		t.Error("a comment changed the table")
	}
	r.db.Exec("ALTER TABLE t ADD CONSTRAINT c CHECK id < 9")
	if now := r.look(); now.Table != first.Table || first.Dedup.SameDefinition(now.Dedup) {
		t.Error("a constraint must change the definition, and not the columns")
	}
	r.db.Exec("ALTER TABLE t MODIFY COLUMN n DEFAULT 2")
	if cached, _ := r.Table(t.Context(), r.name); cached != first.Table {
		t.Error("Table looked again")
	}
	if now := r.look(); now.Table == first.Table || now.Table.Columns[1].Constant[0] != 2 {
		t.Error("a new default was not noticed")
	}
}

func TestALookIsOneQueryAndShared(t *testing.T) {
	db := chtest.NewDB(t)
	db.Exec("CREATE TABLE t (id UInt64, n UInt8 DEFAULT 1)"+plain, "CREATE MATERIALIZED VIEW v"+plain+" AS SELECT id FROM t")
	front := newFront(t, db.URL)
	r := newRig(t, db, Options{URLs: []string{front.URL}})
	r.look()
	before, since := front.requests.Load(), time.Now()
	var all sync.WaitGroup
	for range 20 {
		all.Go(func() {
			if _, err := r.Inspect(t.Context(), r.name, since); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if n := front.requests.Load() - before; n < 1 || n > 1+int64(time.Since(since)/lookLife) {
		t.Errorf("20 looks took %d queries", n)
	}
}

func TestKeysThatDependOnTheClock(t *testing.T) {
	const byDay = " ENGINE = MergeTree PARTITION BY toYYYYMMDD(day) ORDER BY tuple() " + chtest.Window
	const source = "t (id UInt64, at DateTime DEFAULT now(), seen DateTime DEFAULT now())" + plain
	for i, c := range []struct {
		table, target, query string
		pinned, problem      string
	}{
		{table: "t (day DateTime64(3) DEFAULT now64(3), seen DateTime DEFAULT now())" + byDay, pinned: "day"},
		{table: "t (day Date DEFAULT today())" + byDay, pinned: "day"},
		{table: "t (day DateTime DEFAULT CURRENT_TIMESTAMP)" + byDay, pinned: "day"},
		{table: "t (at DateTime DEFAULT now('UTC'), day Date MATERIALIZED toDate(at))" + byDay, pinned: "at"},
		{table: "t (id UInt8, day DateTime MATERIALIZED now())" + byDay, problem: "MODIFY COLUMN `day` DEFAULT now()"},
		{table: "t (day DateTime DEFAULT now() - 60)" + byDay, problem: "REMOVE DEFAULT"},
		{table: "t (id UInt64 DEFAULT rand64())" + byID, problem: "rand64()"},
		{table: source, target: "(day Date, seen DateTime)", query: "toDate(at) AS day, now() AS seen FROM t", pinned: "at"},
		{table: source, target: "(day Date)", query: "d + 1 AS day FROM (SELECT toDate(at) AS d FROM t)", pinned: "at"},
		{table: source, target: "(at DateTime, day Date DEFAULT toDate(at))", query: "at FROM t", pinned: "at"},
		{table: source, target: "(day Date)", query: "today() AS day FROM t", problem: "today() in view"},
		{table: source, target: "(id UInt64, day Date DEFAULT today())", query: "id FROM t", problem: "supply that column"},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			if strings.Contains(c.table, "CURRENT_TIMESTAMP") {
				chtest.Shared(t).Needs(t, "26.7", "a clock without brackets")
			}
			r := setUp(t, "CREATE TABLE "+c.table)
			if c.target != "" {
				r.db.Exec("CREATE TABLE u "+c.target+byDay, "CREATE MATERIALIZED VIEW v TO u AS SELECT "+c.query)
			}
			if c.problem != "" {
				wantError(t, r.problems(), fault.Setup, c.problem)
				return
			}
			testbed.Must(t, r.problems())
			for _, def := range r.look().Table.Columns {
				if (def.Default == column.DefaultBatchTime) != (def.Name == c.pinned) {
					t.Errorf("got %+v, want only %s pinned", def, c.pinned)
				}
			}
		})
	}
}

func TestATimeFilesRowsByWayOfADefault(t *testing.T) {
	r := setUp(t, "CREATE TABLE t (at DateTime, maybe DateTime, day Date DEFAULT toDate(at), other Date DEFAULT toDate(maybe), "+
		"guarded Date DEFAULT if(maybe = 0, toDate('2100-01-01'), toDate(maybe))) ENGINE = MergeTree PARTITION BY guarded ORDER BY at TTL day + 1 "+chtest.Window)
	if c := r.look().Table.Columns; !slices.Equal(c[0].KeyColumnsDerived, []string{"day"}) || c[1].KeyColumnsDerived != nil {
		t.Errorf("got %+v", c)
	}
}
