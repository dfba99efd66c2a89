package avro_test

import (
	"fmt"
	"strings"
	"testing"

	ft "millrace/connectors/format/formattest"
)

// Records spread over dotted columns, at any depth and through the branches of unions. An underscore leads into none.
func TestNamesAsServer(t *testing.T) {
	item := recordOf("Item", "sku", `"string"`, "unit_price", `"long"`, "size",
		recordOf("Size", "w", `"int"`, "h", `"int"`))
	head := recordOf("Head", "no", `"string"`, "tags", `{"type":"array","items":"string"}`, "by",
		recordOf("By", "user_id", `["null","long"]`))
	schema := recordOf("Row", "id", `"int"`, "head", head, "items", `{"type":"array","items":`+item+`}`,
		"extra", `["null",`+recordOf("Extra", "note", `"string"`)+
			`]`, "first_name", `"string"`, "any", `["null","long","string"]`)
	choices := [][]string{
		{"`head.no` String", "head_no String"},
		{"`head.tags` Array(String)", "head_tags Array(String)"},
		{"`head.by.user_id` Nullable(Int64)", "`head.by` Tuple(user_id Nullable(Int64))", "head_by_user_id Int64"},
		{"items Array(Tuple(sku String, unit_price Int64, size Tuple(w Int32, h Int32)))", "items_sku Array(String)"},
		{"`extra.Extra.note` String", "`extra.Extra.note` Nullable(String)"},
		{"`any.long` Nullable(Int64), `any.string` Nullable(String)", "`any.string` String"},
		{"first_name String", "`first.name` String"},
	}
	for seed := range 12 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, columns := ft.NewRandom(seed), []string{"id Int32"}
			for _, choice := range choices {
				columns = append(columns, ft.Pick(r, choice...))
			}
			var rows []any
			for id := range 20 {
				items := make([]any, r.IntN(3))
				for i := range items {
					items[i] = map[string]any{"sku": r.Text(), "unit_price": r.Bits(), "size": map[string]any{"w": i, "h": id}}
				}
				rows = append(rows, map[string]any{"id": id, "items": items, "first_name": r.Text(),
					"any":   ft.Pick[any](r, nil, r.Bits(), r.Text()),
					"extra": ft.Pick[any](r, nil, map[string]any{"note": r.Text()}),
					"head": map[string]any{"no": r.Text(), "tags": []any{r.Text(), "t"},
						"by": map[string]any{"user_id": ft.Pick[any](r, nil, r.Bits())}}})
			}
			file := container(t, schema, nil, rows...)
			l := ft.NewLoader(t, strings.Join(columns, ", "), ft.Keys{"format": "avro", "format.framing": "container"})
			l.Add(ft.Record(file))
			l.WantAsServer("SETTINGS input_format_avro_allow_missing_fields = 1 FORMAT Avro", file)
		})
	}
}
