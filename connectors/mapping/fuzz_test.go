package mapping_test

import (
	"bytes"
	"strings"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/mapping"
)

// checkUndo appends a message between two good ones. If it is bad, the block must be as if it had never come.
func checkUndo(t *testing.T, m *mapping.Mapper, catalog described, good, text string) {
	with, without := m.NewRowWriter(catalog), m.NewRowWriter(catalog)
	addText(t, with, good)
	err := with.Append(t.Context(), message(text), 0)
	addText(t, with, good)
	got := bytes.Join(whole(with.Rows()[0]).Parts, nil)
	if err == nil {
		return
	}
	wantError(t, err, fault.BadRecord, text)
	addText(t, without, good, good)
	if !bytes.Equal(got, bytes.Join(whole(without.Rows()[0]).Parts, nil)) {
		t.Errorf("the bad record %q left a trace", text)
	}
}

func FuzzValues(f *testing.F) {
	var mappers []*mapping.Mapper
	var catalogs []described
	for i, section := range strings.Split(values, "\n# ")[1:] {
		lines := strings.Split(strings.TrimSpace(section), "\n")
		typeName, o := parseHeading(lines[0])
		mappers, catalogs = append(mappers, newMapper(f, o)), append(catalogs, describe("id UInt8", "v "+typeName))
		for _, line := range lines[1:] {
			input, _, _ := strings.Cut(line, " =>")
			f.Add(uint8(i), input)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		i := int(which) % len(mappers)
		checkUndo(t, mappers[i], catalogs[i], `{"id": 1}`, `{"v": `+value+`}`)
	})
}

func FuzzRows(f *testing.F) {
	const good = `{"a":1,"n":[{"x":1,"y":"s"}],"t":{"v":[1,"a"],"m":{"k":null}},"o":{"p":[0,{"q":2}]}}`
	m := newMapper(f, mapping.Options{From: map[string]string{"q": "$.o.p[1].q"}, Filter: "a != 2"})
	catalog := describe("a Nullable(UInt8)", "n.x Array(UInt8)", "n.y Array(LowCardinality(String))", "q Int8",
		"o.r String",
		"t Tuple(v Array(Variant(String, Tuple(UInt8, UInt8), UInt8)), m Map(String, Nullable(Date)))")
	f.Add(good)
	f.Add(`[` + good + `,{"N":{"x":[1,2]},"o.r":1,"t":{"v":[[1,2],[1,"x"]],"m":{"k":"x"}}}]`)
	f.Fuzz(func(t *testing.T, text string) { checkUndo(t, m, catalog, good, text) })
}

func FuzzJoined(f *testing.F) {
	formats := [][2]string{
		{"JSONEachRow", `{"n":1}`}, {"JSONCompactEachRow", `[1,"a"]`}, {"CSV", `1,"a""b"`}, {"TSV", "1\ta\\x41"},
		{"TSKV", "n=1"},
		{"RowBinary", "\x01\x00\x01a"}, {"MsgPack", "\x01\x92\xd9\x01a\xc0"}, {"BSONEachRow", "\x05\x00\x00\x00\x00"},
	}
	for i, format := range formats {
		f.Add(uint8(i), format[1])
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		format := formats[int(which)%len(formats)]
		catalog := describe("n UInt8", "s Nullable(String)")
		checkUndo(t, newMapper(t, mapping.Options{Format: "clickhouse:" + format[0]}), catalog, format[1], text)
	})
}

func FuzzOptions(f *testing.F) {
	f.Add("$.a['b'][0]", "%d/%m/%Y", "x_{field.a}", `a.b[0] == _key.c`)
	f.Fuzz(func(t *testing.T, from, layout, table, filter string) {
		for _, o := range []mapping.Options{
			{From: map[string]string{"a": from}},
			{Layout: map[string]string{"a": layout}},
			{Table: table},
			{Filter: filter},
		} {
			if m, err := mapping.New(o); err == nil {
				if err := m.NewRowWriter(describe("a Date")).Append(t.Context(), full("{}", `{"a": "1"}`, "h=1"), 0); err != nil {
					wantError(t, err, fault.BadRecord, "a record")
				}
			}
		}
	})
}
