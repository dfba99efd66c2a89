package infer_test

import (
	"strings"
	"testing"

	"millrace/connectors/column"
	"millrace/connectors/format"
	"millrace/connectors/format/json"
	"millrace/connectors/mapping/infer"
	"millrace/connectors/transform"
	"millrace/internal/testbed"
)

// scopeOf returns a scope whose row is a JSON object.
func scopeOf(t *testing.T, row string) *transform.Scope {
	t.Helper()
	in := &transform.Scope{}
	testbed.Must(t, json.Parse("", row, &in.Decoded))
	in.Row = in.Decoded.Root()
	return in
}

func wantColumns(t *testing.T, defs []column.Def, want string) {
	t.Helper()
	var columns []string
	for _, def := range defs {
		columns = append(columns, def.Name+" "+def.Type)
	}
	if got := strings.Join(columns, ", "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestASampleWidensATypeToHoldAllValues(t *testing.T) {
	for _, c := range []struct{ first, second, want string }{
		{`1`, `1.5`, "Float64"},
		{`1`, `18446744073709551615`, "UInt64"},
		{`-1`, `18446744073709551615`, "Int128"},
		{`1`, `null`, "Nullable(Int64)"},
		{`"2024-01-15"`, `"2024-01-15T10:00:00Z"`, "DateTime64(6, 'UTC')"},
		{`[]`, `[true]`, "Array(Bool)"},
		{`[1]`, `1`, "String"},
	} {
		sample := infer.NewSample(infer.Config{})
		testbed.Must(t, sample.Add(scopeOf(t, `{"v": `+c.first+`}`)))
		testbed.Must(t, sample.Add(scopeOf(t, `{"v": `+c.second+`}`)))
		wantColumns(t, sample.Columns(), "v "+c.want)
	}
}

func TestASchemaWinsOverValues(t *testing.T) {
	in := scopeOf(t, `{"id": 1, "other": 2}`)
	in.Decoded.Schema = []format.Column{{Name: "id", Type: "UInt8"}}
	sample := infer.NewSample(infer.Config{})
	testbed.Must(t, sample.Add(in))
	wantColumns(t, sample.NullableColumns(), "id UInt8")
}

func TestAdditionsSkipTakenNamesAndValuesWithoutAType(t *testing.T) {
	in := scopeOf(t, `{"ID": 1, "none": null, "empty": [], "_part": 1, "day": "2024-01-15", "n": 1, "N": 2}`)
	additions := infer.Additions{Table: &column.Table{Columns: []column.Def{{Name: "id"}}}, Scope: in}
	for field := range in.Row.Children {
		additions.AddField(field.Name, field)
	}
	wantColumns(t, additions.Columns, "day Nullable(String), n Nullable(Int64)")
}
