package throws_test

import (
	"strings"
	"testing"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/throws"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func TestExpand(t *testing.T) {
	list := sqltext.Parse("toInt64(n) AS n, (n + 1 AS m) * 2, arrayMap(m -> (n + m), t.n), n IN (SELECT n)")
	scope := throws.Scope{}
	scope.AddAliases(list)
	got, _ := scope.Expand(list)
	const want = "toInt64(n), ((toInt64(n)) + 1) * 2, arrayMap(m -> ((toInt64(n)) + m), t.n), (toInt64(n)) IN (SELECT n)"
	if got.String() != want {
		t.Errorf("got %s", got)
	}
}

var (
	numbers = []string{
		"", " ", "x", "-", "+", ".", "-1", "+1", "+-1", "--1", " 1", "1 ", "1\n", "1x", "300", "1.5", "1.", ".5", "1e3",
		"1e", "e", "1e999", "0x10", "007", "1,5", "nan", "inf", "-inf", "NULL", "true",
		"99999999999999999999999", "1.23456789",
	}
	times = []string{
		"", "x", "not a date", "2024-01-02", "2024-1-2", "20240102", "2024/01/02", "2024-13-45", "2024-02-30", "0000-00-00",
		"1900-01-01", "9999-12-31", "2024-01-02 03:04:05", "2024-01-02T03:04:05", "2024-01-02T03:04:05Z", "2024-01-02 03:04",
		"2024-01-02 03:04:05.678", "2024-01-02 25:61:61", "2024-01-02x", "2024-01-02 ", "2024-01", "2024", "123", "19000",
		"1700000000", "1700000000.5", "1700000000123", "-1", "02/01/2024", "abcd-ef-gh", "abcd-ef-gh ij:kl:mn", "2 Jan 2024",
		"0000-00-00 00:00:00", "1900-01-01 00:00:00", "2024-01-02 03:04:05+01:00", "2024-01-02 xx:yy:zz", "2024-0x-02",
	}
	others = []string{
		"", "x", "a", "1", "abc", "1.2.3.4", "1.2.3", "256.1.1.1", "::1", "1.2.3.4 ", "61f0c404-5cb3-11e7-907b-a6006ad3dba0",
		"61f0c4045cb311e7907ba6006ad3dba0", "zzzzzzzz-zzzz-zzzz-zzzz-zzzzzzzzzzzz", "61f0c404x5cb3x11e7x907bxa6006ad3dba0",
		strings.Repeat("z", 32),
	}
)

// A condition may miss a text, but must never be true for one that the server takes.
func TestConditionsAgreeWithTheServer(t *testing.T) {
	testbed.Slow(t)
	db := chtest.NewDB(t)
	for expression, texts := range map[string][]string{
		"toInt64(s)": numbers, "toUInt8(s)": numbers, "CAST(s, 'Int8')": numbers, "CAST(s, 'UInt64')": numbers,
		"toFloat64(s)": numbers, "CAST(s, 'Float32')": numbers, "toDecimal32(s, 2)": numbers,
		"CAST(s, 'Decimal(9, 2)')": numbers,
		"toDate(s)":                times, "toDate32(s)": times, "toDateTime(s)": times, "toDateTime64(s, 3, 'UTC')": times,
		"CAST(s, 'Date')": times, "CAST(s, 'DateTime')": times, "CAST(s, 'DateTime64(3)')": times,
		"parseDateTimeBestEffort(s)": times, "parseDateTime64BestEffort(s, 3)": times, "parseDateTime(s, '%Y-%m-%d')": times,
		"toUUID(s)": others, "toIPv4(s)": others, "toIPv6(s)": others, "CAST(s, 'UUID')": others, "CAST(s, 'IPv4')": others,
		"CAST(s, 'FixedString(2)')": others, `CAST(s, 'Enum8(\'a\' = 1)')`: others,
	} {
		causes := throws.Causes(sqltext.Parse(expression))
		condition := sqltext.Join(causes, func(c throws.Cause) string { return c.Condition })
		predicted := db.Lines("SELECT hex(s) FROM (SELECT arrayJoin([" + sqltext.Literals(texts) + "]) AS s) " +
			"WHERE has([" + condition + "], 1)")
		if len(predicted) < 2 {
			t.Errorf("%s: only %q are predicted", expression, predicted)
		}
		for _, text := range predicted {
			source := " FROM (SELECT materialize(unhex('" + text + "')) AS s)"
			if taken, err := db.Query(t.Context(), "SELECT s, "+expression+source); err == nil {
				t.Errorf("%s: the server takes %q", expression, taken)
			}
		}
	}
}
