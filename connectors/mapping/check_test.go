package mapping_test

import (
	"errors"
	"fmt"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/format/formats"
	"millrace/connectors/mapping"
)

func TestNewNamesEachProblem(t *testing.T) {
	one := func(value string) map[string]string { return map[string]string{"a": value} }
	for _, c := range []struct {
		options mapping.Options
		want    []string
	}{
		{mapping.Options{Table: "{partition}", Format: "jsn", From: one("a.b"), Layout: one("YYYY-MM-DD"), Filter: "a >"},
			[]string{"clickhouse.table: ", "\nformat: ", "\ncolumn.a.from: ", "\ncolumn.a.format: ", "\nfilter: "}},
		{mapping.Options{Table: "{topic"}, []string{"braces"}},
		{mapping.Options{From: one("$.a[x]")}, []string{"not a path"}},
		{mapping.Options{Layout: one("%d/%m")}, []string{"a year"}},
		{mapping.Options{Filter: `now() > date(at)`}, []string{"resent"}},
		{mapping.Options{Filter: `keys($)[0] == "a"`}, []string{"resent"}},
		{mapping.Options{Filter: `launch(1)`}, []string{"not a function"}},
		{mapping.Options{Filter: `1 + 2`}, []string{"not true or false"}},
		{mapping.Options{Format: "clickhouse:Parquet"}, []string{"format: ", "joined"}},
		{mapping.Options{Format: "clickhouse:CSVWithNames"}, []string{"format=csv"}},
		{mapping.Options{Format: "clickhouse:CSV", Filter: "a", From: one("key"), Table: "{field.a}"},
			[]string{"filter: ", "column.a.from: ", "clickhouse.table: "}},
	} {
		_, err := mapping.New(c.options)
		wantError(t, err, fault.Transient, fmt.Sprintf("%+v", c.options), c.want...)
	}
}

func TestCheck(t *testing.T) {
	catalog := describe("name String", "n UInt8", "u AggregateFunction(uniq, String)")
	catalog.table.Derived = []string{"m"}
	m := newMapper(t, mapping.Options{From: map[string]string{"names": "$.x", "m": "$.y"},
		Layout: map[string]string{"n": "epoch-s"}})
	wantError(t, errors.Join(m.Check(catalog.table)...), fault.Transient, "Check",
		`column "u"`, `column.names.from: default.t has no such column; did you mean "name"?`,
		"column.m.from: ", "column.n.format: ")
	writer := m.NewRowWriter(catalog)
	addText(t, writer, `{"n": 1}`)
	wantError(t, writer.Append(t.Context(), message(`{"u": 1}`), 0), fault.Setup, "a value for u", `column "u"`)
}

func TestDeletesNeedAColumnOrAFilter(t *testing.T) {
	for _, c := range []struct {
		options  mapping.Options
		column   string
		problems int
	}{
		{mapping.Options{}, "gone UInt8", 1},
		{mapping.Options{Filter: "id > 0"}, "gone UInt8", 1},
		{mapping.Options{}, "_deleted UInt8", 0},
		{mapping.Options{From: map[string]string{"gone": "$._deleted"}}, "gone UInt8", 0},
		{mapping.Options{Filter: "!_deleted"}, "gone UInt8", 0},
	} {
		c.options.Envelope = formats.EnvelopeDebezium
		if got := newMapper(t, c.options).Check(describe("id UInt8", c.column).table); len(got) != c.problems {
			t.Errorf("%+v: %v", c, got)
		}
	}
}
