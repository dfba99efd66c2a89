package logical

import "testing"

func TestTypesAreOnesThatClickHouseAccepts(t *testing.T) {
	long := Scalar("Int64")
	for _, c := range []struct {
		got  Type
		want string
	}{
		{Nullable(long), "Nullable(Int64)"},
		{Nullable(Array(long)), "Array(Int64)"},
		{Nullable(Symbol()), "LowCardinality(Nullable(String))"},
		{Map(Nullable(long), Text()), "Array(Tuple(Nullable(Int64), String))"},
		{Union([]Type{Text(), long, long}), "Variant(Int64, String)"},
		{Union([]Type{long, Scalar("Float64")}), "String"},
		{Decimal(0, 2), "Decimal(76, 2)"},
		{Decimal(77, 2), "String"},
	} {
		if c.got.name != c.want {
			t.Errorf("got %s, want %s", c.got.name, c.want)
		}
	}
}
