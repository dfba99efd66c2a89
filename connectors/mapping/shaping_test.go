package mapping_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/mapping"
	"millrace/connectors/record"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/topic"
)

// full is a record with all its parts; headers are name=value.
func full(key, value string, headers ...string) *record.Record {
	rec := &record.Record{Partition: topic.Partition{Topic: "t", Number: 3}, Offset: 42, Millis: 1700000000123, Key: []byte(key), Value: []byte(value)}
	for _, header := range headers {
		name, text, _ := strings.Cut(header, "=")
		rec.Headers = append(rec.Headers, record.Header{Key: []byte(name), Value: []byte(text)})
	}
	return rec
}

func TestRecordColumns(t *testing.T) {
	s := newServer(t)
	s.table("t", "id UInt8, _topic LowCardinality(String), _partition UInt64, _offset UInt64, _key Nullable(String), "+
		"_timestamp Nullable(UInt32), _timestamp_ms Nullable(DateTime64(3, 'UTC')), _headers Map(String, String)")
	sheet := s.sheet(mapping.Options{})
	add(t, sheet, full("k", `{"id": 1, "_offset": 7}`, "a=1", "b=2"), message(`{"id": 2}`))
	s.insert(sheet)
	s.want("SELECT * FROM t", "1 t 3 42 k 1700000000 2023-11-14 22:13:20.123 {'a':'1','b':'2'}", `2 t 0 0 \N \N \N {}`)

	s.table("t", "id UInt8, _headers Nested(name String, value String)")
	sheet.Reset()
	add(t, sheet, full("k", `{"id": 1}`, "a=1", "a=2"))
	s.insert(sheet)
	s.want("SELECT * FROM t", "1 ['a','a'] ['1','2']")
}

func TestPaths(t *testing.T) {
	s := newServer(t)
	s.table("t", "a UInt8 DEFAULT 9, b String, dotted UInt8, k UInt8, kk String, h UInt8, ms UInt64, row String")
	sheet := s.sheet(mapping.Options{From: map[string]string{
		"a": "$.x.list[1].n", "b": "$.x", "dotted": "$['p.q']", "k": "key.id", "kk": "key", "h": "header.trace.id", "ms": "timestamp", "row": "$",
	}})
	add(t, sheet, full(`{"id":5}`, `{"x":{"list":[0,{"N":2}]},"p.q":3}`, "trace.id=1", "trace.id=7"), full("", `[{"a":1},{"x":4}]`))
	refuse(t, sheet, full("plain", `{"x": 1}`), `column "k"`, "in the key")
	refuse(t, sheet, full(`{"id":5}{"id":6}`, `{"x": 1}`), "more than one row")
	add(t, sheet, full("plain", ""))
	s.insert(sheet)
	s.want("SELECT * FROM t", `2 {"list":[0,{"N":2}]} 3 5 {"id":5} 7 1700000000123 {"x":{"list":[0,{"N":2}]},"p.q":3}`,
		`9  0 0  0 1700000000123 {"a":1}`, `9 4 0 0  0 1700000000123 {"x":4}`)
}

func TestRaw(t *testing.T) {
	s := newServer(t)
	s.table("t", "line String, note String DEFAULT 'n', _topic String")
	sheet := s.sheet(mapping.Options{Format: "raw"})
	addText(t, sheet, "not {json", "", "\xff ")
	s.insert(sheet)
	s.want("SELECT * FROM t", "not {json n t", "\xff  n t")

	table := s.table("t", "a String, b String")
	sheet.Reset()
	wantError(t, sheet.Append(t.Context(), message("x"), 0), fault.Setup, "two String columns", "from=value")
	if problems := newMapper(t, mapping.Options{Format: "raw"}).Check(table); len(problems) != 1 {
		t.Errorf("Check gives %v", problems)
	}
	sheet = s.sheet(mapping.Options{Format: "raw", From: map[string]string{"b": "value"}})
	addText(t, sheet, "x")
	s.insert(sheet)
	s.want("SELECT * FROM t", " x")
}

func TestFilter(t *testing.T) {
	rec := full(`{"id": 5}`, `{"n": 7, "type": "click", "count": 2, "price": 1.5, "user": {"tags": ["a", "b"]}, "a b": true, "at": "2024-01-15"}`, "env=prod")
	for text, want := range map[string]bool{
		`n > 5 && type == "click"`: true,
		`count == 3`:               false,
		`price * 2 == 3`:           true,
		`user.tags[1] == "b" && user.tags[-1] == "b"`:    true,
		`"c" in user.tags`:                               false,
		`any(user.tags, # startsWith "a")`:               true,
		`user.address.city == nil && user?.x?.y == nil`:  true,
		`(absent ?? 0) > 5`:                              false,
		`$["a b"] && $.n == 7`:                           true,
		`let m = {a: n}; m.a == 7`:                       true,
		`_headers.env == "prod" && "env" in _headers`:    true,
		`_key.id == 5 && _key contains "id"`:             true,
		`_topic == "t" && _partition + _offset == 45`:    true,
		`_timestamp < date(at) && type matches "^cl.*$"`: true,
	} {
		sheet := newMapper(t, mapping.Options{Filter: text}).NewRowWriter(describe("n UInt8"))
		add(t, sheet, rec)
		if kept, dropped := len(sheet.Rows()) == 1, sheet.TakeStats().Filtered == 1; kept != want || dropped == want {
			t.Errorf("%s: kept %v, counted as dropped %v", text, kept, dropped)
		}
	}
	for text, cause := range map[string]string{`absent > 5`: "??", `n`: "not true or false", `len(1..n*1000000) > 0`: "budget"} {
		refuse(t, newMapper(t, mapping.Options{Filter: text}).NewRowWriter(describe("n UInt8")), rec, cause)
	}
}

func TestRouting(t *testing.T) {
	s := newServer(t)
	for _, name := range []string{"e_t_a", "e_t_b.c", "mapped"} {
		s.table(name, "id UInt8")
	}
	o := mapping.Options{Table: "e_{topic}_{field.to.name}", TableMap: map[string]dbname.Table{"m": {Database: s.Name, Name: "mapped"}}}
	sheet := s.sheet(o)
	mapped := message(`{"id": 3}`)
	mapped.Partition.Topic = "m"
	add(t, sheet, mapped, message(`[{"id": 1, "to": {"name": "a"}}, {"id": 2, "to": {"name": "b.c"}}]`), mapped)
	refuse(t, sheet, message(`[{"id": 9, "to": {"name": "a"}}, {"id": 9, "to": {"name": "b.c"}}, {"id": 9, "to": {"name": "z"}}]`), `"e_t_z"`)
	refuse(t, sheet, message(`{"id": 9}`), "{field.to.name}")
	refuse(t, sheet, message(`{"id": 9, "to": {"name": []}}`), "cannot be part")
	s.insert(sheet)
	s.want("SELECT _table, id FROM merge('.') ORDER BY id", "e_t_a 1", "e_t_b.c 2", "mapped 3", "mapped 3")

	sheet = s.sheet(mapping.Options{Table: "{header.to}"})
	add(t, sheet, full("", `{"id": 1}`, "to=mapped"))
	for _, name := range []string{"system.one", s.Name + ".mapped", "mapped`; --", "a\nb", "", ".inner.view"} {
		refuse(t, sheet, full("", `{"id": 1}`, "to="+name), "asks for table")
	}

	wantError(t, s.sheet(mapping.Options{}).Append(t.Context(), message(`{"id": 1}`), 0), fault.Setup, "a topic's missing table")
	if name, ok := newMapper(t, mapping.Options{Database: "d", Table: "x_{topic}"}).Target("a.b"); !ok || name.Database != "d" || name.Name != "x_a.b" {
		t.Errorf("Target gives %v, %v", name, ok)
	}
	if _, ok := newMapper(t, o).Target("t"); ok {
		t.Error("Target knows the table that a field names")
	}
}

func TestTableLimit(t *testing.T) {
	m, catalog := newMapper(t, mapping.Options{Table: "t{field.id}"}), describe("id UInt16")
	for id := range 1000 {
		addText(t, m.NewRowWriter(catalog), fmt.Sprintf(`{"id": %d}`, id))
	}
	sheet := m.NewRowWriter(catalog)
	wantError(t, sheet.Append(t.Context(), message(`{"id": 1000}`), 0), fault.Setup, "table 1,001", "1000")
	addText(t, sheet, `{"id": 5}`)
}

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
		{mapping.Options{Format: "clickhouse:CSV", Filter: "a", From: one("key"), Table: "{field.a}"}, []string{"filter: ", "column.a.from: ", "clickhouse.table: "}},
	} {
		_, err := mapping.New(c.options)
		wantError(t, err, fault.Transient, fmt.Sprintf("%+v", c.options), c.want...)
	}
}

func TestCheck(t *testing.T) {
	catalog := describe("name String", "n UInt8", "u AggregateFunction(uniq, String)")
	catalog.table.Derived = []string{"m"}
	m := newMapper(t, mapping.Options{From: map[string]string{"names": "$.x", "m": "$.y"}, Layout: map[string]string{"n": "epoch-s"}})
	wantError(t, errors.Join(m.Check(catalog.table)...), fault.Transient, "Check",
		`column "u"`, `column.names.from: default.t has no such column; did you mean "name"?`, "column.m.from: ", "column.n.format: ")
	sheet := m.NewRowWriter(catalog)
	addText(t, sheet, `{"n": 1}`)
	wantError(t, sheet.Append(t.Context(), message(`{"u": 1}`), 0), fault.Setup, "a value for u", `column "u"`)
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
		c.options.Envelope = mapping.EnvelopeDebezium
		if got := newMapper(t, c.options).Check(describe("id UInt8", c.column).table); len(got) != c.problems {
			t.Errorf("%+v: %v", c, got)
		}
	}
}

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
	s.want("SELECT name, type FROM system.columns WHERE database = currentDatabase() AND position > 2", "n Nullable(Int64)",
		"s Nullable(String)", "list Array(Float64)", "o Nullable(String)", "env Nullable(String)", "later Nullable(Bool)")
	s.want("SELECT * FROM t ORDER BY id", `1 \N \N [] \N \N \N`, `2 \N \N [] \N \N \N`, `3 1 2024-01-15 [1.5,2] {"a": 1} \N \N`, `4 2 \N [] \N x true`)
}

func TestEvolveMeetsNamesThatMeanMoreToTheServer(t *testing.T) {
	s := newServer(t)
	s.table("t", "id UInt8")
	sheet := s.sheet(mapping.Options{Evolve: true})
	addText(t, sheet, `{"id": 1, "a.b": [1], "a.c": [1,2], "_row_exists": 0, "_block_number": 1}`)
	s.insert(sheet)
	s.want("SELECT * FROM t", "1 [1] [1,2]")
}

func TestCreate(t *testing.T) {
	s := newServer(t)
	wantError(t, s.sheet(mapping.Options{Create: true}).Append(t.Context(), message(`{"id": 1}`), 0), fault.Setup, "JSON", "preview")
	sheet := s.sheet(mapping.Options{Create: true, Format: "raw", From: map[string]string{"at": "timestamp"}})
	add(t, sheet, full("", "x"))
	s.insert(sheet)
	s.want("SELECT message, at FROM t", "x 2023-11-14 22:13:20.123000")
}

func TestSuggestedTableTakesItsMessages(t *testing.T) {
	texts := []string{
		`{"id": 1, "at": "2024-01-15", "n": 1, "tags": [], "mixed": 1, "big": 18446744073709551615, "o": {"a": 1}}`,
		`{"id": -9223372036854775808, "at": "2024-01-15T10:00:00Z", "n": 1.5, "tags": ["a", null], "mixed": [1], "big": -1, "ok": true, "none": null}`,
	}
	m := newMapper(t, mapping.Options{})
	defs, err := m.Suggest(t.Context(), []record.Record{*message(texts[0]), *message(`{"broken`), *message(texts[1])})
	testbed.Must(t, err)
	const want = "`id` Int64, `at` DateTime64(6, 'UTC'), `n` Float64, `tags` Array(Nullable(String)), `mixed` String, " +
		"`big` Int128, `o` Nullable(String), `ok` Nullable(Bool), `none` Nullable(String)"
	if got := declare(defs, ""); got != want {
		t.Errorf("got %s", got)
	}
	s := newServer(t)
	s.table("t", declare(defs, ""))
	sheet := s.sheet(mapping.Options{RejectUnknown: true})
	addText(t, sheet, texts...)
	s.insert(sheet)

	_, err = m.Suggest(t.Context(), []record.Record{*message(`{"broken`)})
	wantError(t, err, fault.BadRecord, "only bad records", "cut off")
}
