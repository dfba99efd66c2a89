package inspect_test

import (
	"reflect"
	"slices"
	"testing"

	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/column"
	"millrace/internal/testbed/chtest"
)

func TestDescribesColumns(t *testing.T) {
	r := rig.SetUp(t, `CREATE TABLE t (
		id UInt64 COMMENT 'DEFAULT 1, TTL' CODEC(Delta, LZ4), at DateTime('UTC'), expires DateTime, TTL Date,
		text LowCardinality(String) DEFAULT '\xff\n' CODEC(ZSTD(1)), n Nullable(Int8) DEFAULT -1,
		list Array(UInt8) DEFAULT [1, 2],
		twice UInt64 DEFAULT id * 2, seen DateTime DEFAULT now(), key UUID DEFAULT generateUUIDv4(),
		year UInt16 DEFAULT toUInt16(today()),
		raw String EPHEMERAL, flag UInt8 EPHEMERAL 3, day Date MATERIALIZED toDate(at), other UInt8 ALIAS 1,
		note String TTL TTL + INTERVAL 1 YEAR, items Nested(sku String), pair Tuple(a UInt8, b Enum8('x)' = -1)),
		INDEX i id TYPE minmax, CONSTRAINT c CHECK id < 9
	) ENGINE = MergeTree PARTITION BY day ORDER BY id TTL expires + INTERVAL 1 DAY `+chtest.Window+` COMMENT 'SETTINGS'`)
	table := r.State().Table
	constant := func(name, typ, value string) column.Def {
		return column.Def{Name: name, Type: typ, Default: column.DefaultConstant, Constant: []byte(value)}
	}
	computed := func(name, typ string) column.Def {
		return column.Def{Name: name, Type: typ, Default: column.DefaultComputed}
	}
	want := []column.Def{
		{Name: "id", Type: "UInt64"}, {Name: "at", Type: "DateTime('UTC')", InPartitionKeyOrTTL: true},
		{Name: "expires", Type: "DateTime", InPartitionKeyOrTTL: true},
		{Name: "TTL", Type: "Date", InPartitionKeyOrTTL: true},
		constant("text", "LowCardinality(String)", "\x02\xff\n"), constant("n", "Nullable(Int8)", "\x00\xff"),
		constant("list", "Array(UInt8)", "\x02\x01\x02"),
		computed("twice", "UInt64"), computed("seen", "DateTime"), computed("key", "UUID"), computed("year", "UInt16"),
		{Name: "raw", Type: "String"}, constant("flag", "UInt8", "\x03"), {Name: "note", Type: "String"},
		{Name: "items.sku", Type: "Array(String)"}, {Name: "pair", Type: "Tuple(a UInt8, b Enum8('x)' = -1))"},
	}
	if !reflect.DeepEqual(table.Columns, want) || !slices.Equal(table.Derived, []string{"day", "other"}) {
		t.Errorf("got  %+v, %v\nwant %+v", table.Columns, table.Derived, want)
	}
	r.Want("SELECT timezone()", table.Zone.String())
}

func TestTypesAreSpelledAsInSystemColumns(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (a INT NULL, b TEXT, c Decimal64(2), d Enum('a', 'b'), "+
		"e JSON(max_dynamic_paths = 3, a.b UInt8, SKIP z), "+
		"f Map(String, Tuple(`a b` Int8)), g SimpleAggregateFunction(sum, UInt64), h Variant(String, Int8), "+
		"i Dynamic(max_types = 3), "+
		"j DateTime64, k Point, l BOOLEAN)"+rig.Plain,
		"ALTER TABLE t ADD COLUMN m BIGINT, ADD COLUMN n Nested(x DECIMAL(5, 1))")
	var got []string
	for _, c := range r.State().Table.Columns {
		got = append(got, c.Name+"\t"+c.Type)
	}
	want := r.DB.Lines("SELECT name, type FROM system.columns WHERE database = currentDatabase() ORDER BY position")
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestTableIsTheSamePointerUntilItChanges(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (id UInt64, n UInt8 DEFAULT 1)"+rig.Plain)
	first := r.State()
	r.Land("a", rig.IDs(0, 1))
	r.DB.Exec("ALTER TABLE t COMMENT COLUMN id 'x'")
	if now := r.State(); now.Table != first.Table || !first.Dedup.SameDefinition(now.Dedup) {
		t.Error("a comment changed the table")
	}
	r.DB.Exec("ALTER TABLE t ADD CONSTRAINT c CHECK id < 9")
	if now := r.State(); now.Table != first.Table || first.Dedup.SameDefinition(now.Dedup) {
		t.Error("a constraint must change the definition, and not the columns")
	}
	r.DB.Exec("ALTER TABLE t MODIFY COLUMN n DEFAULT 2")
	if cached, _ := r.Table(t.Context(), r.Name); cached != first.Table {
		t.Error("Table queried the server again")
	}
	if now := r.State(); now.Table == first.Table || now.Table.Columns[1].Constant[0] != 2 {
		t.Error("a new default was not noticed")
	}
}

func TestAKeyColumnDerivedByADefault(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (at DateTime, maybe DateTime, day Date DEFAULT toDate(at), "+
		"other Date DEFAULT toDate(maybe), "+
		"guarded Date DEFAULT if(maybe = 0, toDate('2100-01-01'), toDate(maybe))) "+
		"ENGINE = MergeTree PARTITION BY guarded ORDER BY at TTL day + 1 "+chtest.Window)
	c := r.State().Table.Columns
	if !slices.Equal(c[0].KeyColumnsDerived, []string{"day"}) || c[1].KeyColumnsDerived != nil {
		t.Errorf("got %+v", c)
	}
}
