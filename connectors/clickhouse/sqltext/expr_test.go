package sqltext

import (
	"fmt"
	"slices"
	"testing"
)

func TestStringGivesWhatTheServerPrinted(t *testing.T) {
	items := []string{
		"`a b` Enum8('x\\'y' = -1, ')' = 2)",
		"`f` Float64 DEFAULT (a - -1.5e-7) / 2.",
		"`s` String MATERIALIZED concat('-- ', '/*', '$$', t.1, m['k'])",
	}
	sql := "(" + Join(items, func(item string) string { return item }) + ")"
	e := Parse(sql)
	var got []string
	for _, item := range e.At(0).Inside.Split() {
		got = append(got, item.String())
	}
	if e.String() != sql || !slices.Equal(got, items) {
		t.Errorf("got %s with the items %q", e, got)
	}
}

func TestClauses(t *testing.T) {
	for sql, want := range map[string]string{
		"Float64 DEFAULT 1. TTL d":    "map[:Float64 DEFAULT:1. TTL:d]",
		"UInt8 DEFAULT TTL + TTL":     "map[:UInt8 DEFAULT:TTL + TTL]",
		"UInt8 DEFAULT f(TTL) TTL d":  "map[:UInt8 DEFAULT:f(TTL) TTL:d]",
		"UInt8 EPHEMERAL TTL `TTL`":   "map[:UInt8 EPHEMERAL: TTL:`TTL`]",
		"UInt8 TTL a DEFAULT b TTL c": "map[:UInt8 DEFAULT:b TTL c TTL:a]",
	} {
		if got := fmt.Sprint(Parse(sql).Clauses("DEFAULT", "EPHEMERAL", "TTL")); got != want {
			t.Errorf("%s gives %s, want %s", sql, got, want)
		}
	}
}

func TestNamesAndCalls(t *testing.T) {
	e := Parse("f(a.b, g(`c d`), 'e', 1) /* h(i) */ + current_date")
	if got, want := e.Names(), []string{"current_date", "a", "a.b", "b", "c d"}; !slices.Equal(got, want) {
		t.Errorf("the names are %q, want %q", got, want)
	}
	if got, want := e.Calls(), []string{"f", "current_date", "g"}; !slices.Equal(got, want) {
		t.Errorf("the calls are %q, want %q", got, want)
	}
}

func TestUnbalancedBrackets(t *testing.T) {
	for sql, want := range map[string]string{"f(a, (b": "f(a, (b", "a) b": "a"} {
		if got := Parse(sql).String(); got != want {
			t.Errorf("%s gives %s, want %s", sql, got, want)
		}
	}
}
