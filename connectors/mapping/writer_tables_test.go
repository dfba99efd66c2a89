package mapping_test

import (
	"fmt"
	"strings"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/mapping"
)

func TestEvolve(t *testing.T) {
	s := newServer(t)
	s.table("t", "id UInt8, m UInt8 MATERIALIZED 1")
	m := newMapper(t, mapping.Options{Database: s.Name, Evolve: true, From: map[string]string{"env": "header.env"}})
	first, second := m.NewRowWriter(s), m.NewRowWriter(s)
	addText(t, second, `{"id": 1, "later": null, "list": [], "m": 2, "ID": 3, "_offset": 4}`)
	addText(t, first, `[{"id": 2}, {"id": 3, "n": 1, "s": "2024-01-15", "list": [1.5, 2], "o": {"a": 1}}]`)
	add(t, second, full("", `{"id": 4, "n": 2, "later": true}`, "env=x"))
	refuse(t, second, message(`{"id": 300, "never": 1}`), "300")
	refuse(t, second, message(`{"never": 1}`), "none of its fields")
	refuse(t, second, message(`{"id": 5, "n": 1.5}`), "fraction")
	var many strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&many, `"f%d": 1, `, i)
	}
	refuse(t, second, message("{"+many.String()+`"id": 5}`), "1000 columns")
	s.insert(first)
	s.insert(second)
	s.want("SELECT name, type FROM system.columns WHERE database = currentDatabase() AND position > 2",
		"n Nullable(Int64)",
		"s Nullable(String)", "list Array(Float64)", "o Nullable(String)", "env Nullable(String)", "later Nullable(Bool)")
	s.want("SELECT * FROM t ORDER BY id", `1 \N \N [] \N \N \N`, `2 \N \N [] \N \N \N`,
		`3 1 2024-01-15 [1.5,2] {"a": 1} \N \N`, `4 2 \N [] \N x true`)
}

func TestEvolveMeetsNamesThatMeanMoreToTheServer(t *testing.T) {
	s := newServer(t)
	s.table("t", "id UInt8")
	writer := s.newWriter(mapping.Options{Evolve: true})
	addText(t, writer, `{"id": 1, "a.b": [1], "a.c": [1,2], "_row_exists": 0, "_block_number": 1}`)
	s.insert(writer)
	s.want("SELECT * FROM t", "1 [1] [1,2]")
}

func TestCreate(t *testing.T) {
	s := newServer(t)
	wantError(t, s.newWriter(mapping.Options{Create: true}).Append(t.Context(), message(`{"id": 1}`), 0), fault.Setup,
		"JSON", "preview")
	writer := s.newWriter(mapping.Options{Create: true, Format: "raw", From: map[string]string{"at": "timestamp"}})
	add(t, writer, full("", "x"))
	s.insert(writer)
	s.want("SELECT message, at FROM t", "x 2023-11-14 22:13:20.123000")
}
