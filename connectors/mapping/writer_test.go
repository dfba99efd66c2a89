package mapping_test

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/mapping"
	"millrace/connectors/record"
	"millrace/internal/topic"
)

func TestDefaults(t *testing.T) {
	const columns = "id UInt32, z String, c Array(Nullable(String)) DEFAULT ['x', NULL], n UInt32 DEFAULT id * 2, " +
		"at DateTime64(3, 'UTC') DEFAULT now64(), day Date DEFAULT today(), o Nullable(Int8) DEFAULT -1"
	const absent = `['x',NULL] %d 2026-03-04 23:30:00.250 2026-03-04 %s`
	given := `{"id": 5, "z": "a", "c": [], "n": 0, "at": "2020-01-01", "day": "2020-01-01", "o": 3}`
	for _, c := range []struct {
		name, format string
		messages     []string
		want         []string
	}{
		{"no row has them", column.Native, []string{`{"id": 4}`}, []string{"4  " + fmt.Sprintf(absent, 8, "-1")}},
		{"every row has the computed one", column.Native,
			[]string{`{"id": 4, "n": 1}`, given, `{"id": 6, "n": 2, "c": null, "at": "", "o": null}`},
			[]string{"4  " + fmt.Sprintf(absent, 1, "-1"), "5 a [] 0 2020-01-01 00:00:00.000 2020-01-01 3",
				"6  " + fmt.Sprintf(absent, 2, `\N`)}},
		{"some rows lack the computed one", column.RowWise, []string{`{"id": 4}`, given, `{"id": 6, "n": null}`},
			[]string{"4  " + fmt.Sprintf(absent, 8, "-1"), "5 a [] 0 2020-01-01 00:00:00.000 2020-01-01 3",
				"6  " + fmt.Sprintf(absent, 12, "-1")}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newServer(t)
			s.table("t", columns)
			writer := s.newWriter(mapping.Options{})
			addText(t, writer, c.messages...)
			if got := whole(writer.Rows()[0]).Format; got != c.format {
				t.Errorf("the block is %s, want %s", got, c.format)
			}
			s.insert(writer)
			s.want("SELECT * FROM t", c.want...)
		})
	}
}

func TestLongRunsOfDefaults(t *testing.T) {
	s := newServer(t)
	s.table("t", "id UInt32, c LowCardinality(String) DEFAULT 'x', at DateTime('UTC') DEFAULT now()")
	writer := s.newWriter(mapping.Options{})
	run := strings.Repeat(`{"id": 1}`, 10_000)
	addText(t, writer, run, `{"c": "y", "at": 0}`, run)
	s.insert(writer)
	s.want("SELECT *, count() FROM t GROUP BY ALL ORDER BY id", "0 y 1970-01-01 00:00:00 1",
		"1 x 2026-03-04 23:30:00 20000")
}

func TestRowsOfNothingButDefaults(t *testing.T) {
	for _, columns := range []string{"a UInt8 DEFAULT 6", "a UInt8 DEFAULT 2 * 3"} {
		s := newServer(t)
		s.table("t", columns)
		writer := s.newWriter(mapping.Options{})
		addText(t, writer, `{"a": null}`, `{"a": ""}`)
		s.insert(writer)
		s.want("SELECT * FROM t", "6", "6")
	}
}

func TestDerivedAndEphemeralColumns(t *testing.T) {
	s := newServer(t)
	s.table("t", "raw UInt8 EPHEMERAL 1, twice UInt8 DEFAULT raw * 2, m UInt8 MATERIALIZED 9")
	writer := s.newWriter(mapping.Options{RejectUnknown: true})
	addText(t, writer, `{"raw": 4, "m": 1}`)
	s.insert(writer)
	s.want("SELECT twice, m FROM t", "8 9")
}

func TestTimeThatFilesTheRowIsRequired(t *testing.T) {
	s := newServer(t)
	s.table("t", "id UInt8, at DateTime COMMENT 'files'")
	writer := s.newWriter(mapping.Options{})
	for _, text := range []string{`{"id": 1}`, `{"id": 1, "at": null}`, `{"id": 1, "at": ""}`} {
		refuse(t, writer, message(text), `column "at"`, "1970")
	}
}

func TestTimeThatFilesTheRowThroughADefault(t *testing.T) {
	s := newServer(t)
	table := s.table("t", "id UInt8, at DateTime('UTC'), day Date DEFAULT toDate(at) + 0 * id")
	table.Columns[1].KeyColumnsDerived = []string{"day"}
	writer := s.newWriter(mapping.Options{})
	refuse(t, writer, message(`{"id": 1}`), `column "at"`, "1970")
	refuse(t, writer, message(`{"id": 1, "at": "", "day": null}`), `column "at"`, "1970")
	addText(t, writer, `[{"id": 2, "at": "2024-01-15"}, {"id": 3, "day": "2024-01-16"}]`)
	s.insert(writer)
	s.want("SELECT id, day FROM t ORDER BY id", "2 2024-01-15", "3 2024-01-16")
}

func TestAnAbsentDate32DoesNotDependOnItsBlock(t *testing.T) {
	s := newServer(t)
	s.table("t", "id UInt8, a Date32, b Tuple(Date32, UInt8)")
	for _, text := range []string{`{"id": 1}`, `[{"id": 2}, {"id": 3, "a": "2024-01-15", "b": ["2024-01-15", 1]}]`} {
		writer := s.newWriter(mapping.Options{})
		addText(t, writer, text)
		s.insert(writer)
	}
	s.want("SELECT a, b.1 FROM t WHERE id < 3", "1970-01-01 1970-01-01", "1970-01-01 1970-01-01")
}

func TestNested(t *testing.T) {
	s := newServer(t)
	s.table("t", "id UInt8, items Nested(sku String, n UInt8), `geo.city` String")
	writer := s.newWriter(mapping.Options{})
	addText(t, writer, `{"id": 1, "items": [{"n": 2, "sku": "a"}, {"sku": "b", "x": 1}], "geo": {"city": "c", "zip": 1}}`,
		`{"id": 2, "items.sku": ["d"], "items.n": [3], "geo.city": "e"}`)
	refuse(t, writer, message(`{"items": [{"sku": "z", "n": 1}, {"sku": "z", "n": 300}]}`), `column "items"`, "300")
	refuse(t, writer, message(`{"items.sku": ["z"], "items.n": [1, 2]}`), "2 elements")
	refuse(t, writer, message(`{"id": 9, "items": 1}`), "not an array")
	refuse(t, writer, message(`{"geo.city": "a", "geo": {"city": "b"}}`), "twice")
	addText(t, writer, `{"id": 3}`, `{"id": 4, "items": {"n": [4, 5], "sku": null}}`, `{"id": 5, "items": null}`)
	s.insert(writer)
	s.want("SELECT * FROM t", "1 ['a','b'] [2,0] c", "2 ['d'] [3] e", "3 [] [] ", "4 ['',''] [4,5] ", "5 [] [] ")
	if got := writer.TakeStats().Ignored; !maps.Equal(got, map[string]int{"items.x": 1, "geo.zip": 1}) {
		t.Errorf("ignored %v", got)
	}
}

func TestMessages(t *testing.T) {
	s := newServer(t)
	s.table("t", "id UInt8, userName String")
	writer := s.newWriter(mapping.Options{})
	addText(t, writer,
		"\xef\xbb\xbf{\r\n\t\"userName\" : {\r\n\t\t\"a b\": [ 1 ]\r\n\t},\r\n\t\"id\": 1\r\n}\r\n",
		"{\"id\": 2}\r\n\r\n{\"\\u0069d\": 3}\n", `[{"ID": 4, "USERNAME": "u"}, {"ID": 9, "id": 5}]`,
		"", " \n", "null", "[]")
	add(t, writer, &record.Record{Partition: topic.Partition{Topic: "t"}})
	for text, cause := range map[string]string{
		`{"id": 1, "id": 1}`:                   "twice",
		`{"id": null, "id": 1}`:                "twice",
		`{"ID": 1, "Id": 1}`:                   "twice",
		`{"id": 1, "x": 1, "x": 2}`:            "twice",
		`[{"id": 7}, {"id": 300}]`:             "300",
		"{\"id\": 7}\n{\"id\":":                "cut off",
		`{"id": 7} x`:                          "byte 11",
		`{'id': 7}`:                            "double quotes",
		`{"id": 7, }`:                          "drop the comma",
		"// note\n{}":                          "no comments",
		`id,name`:                              "set format",
		`{}`:                                   "empty",
		`{"name": "x"}`:                        "wrong table",
		`{"data": {"id": 1}}`:                  "column.id.from=$.data.id",
		`{"schema": {}, "payload": {"id": 1}}`: "connect-json",
		`{"before": null, "after": {}, "op": "c"}`: "envelope=debezium",
		`"{\"id\": 1}"`:                   "twice",
		`7`:                               "format=raw",
		"\x00\x00\x00\x00\x01\x02\x06abc": "registry",
		"{\x00\"\x00i\x00":                "UTF-16",
		`{"id": 1, "x": ` + strings.Repeat("[", 1<<20): "128 levels",
	} {
		refuse(t, writer, message(text), cause)
	}
	s.insert(writer)
	s.want("SELECT * FROM t", `1 {"a b":[1]}`, "2 ", "3 ", "4 u", "5 ")
	if stats := writer.TakeStats(); stats.Blank != 5 || !maps.Equal(stats.Ignored, map[string]int{"ID": 1}) {
		t.Errorf("stats %+v", stats)
	}
}

// Rows that repeat their fields take a shorter way, which must lead to the same place.
func TestRepeatedRowsGiveWhatTheFirstDoes(t *testing.T) {
	s := newServer(t)
	s.table("t", "a UInt8 DEFAULT 7, b String, `o.c` UInt8")
	writer := s.newWriter(mapping.Options{})
	texts := []string{`{"a":1,"b":"x"}`, `{"b":[1],"a":null}`, `{"x":{"a":9},"o":{"c":3,"y":0},"a":2}`, `{"A":4}`}
	for _, text := range texts {
		for range 600 {
			addText(t, writer, text)
			refuse(t, writer, message(text[:len(text)-1]), "cut off")
		}
	}
	for range 600 {
		refuse(t, writer, message(`{"a":1,"a":2}`), "twice")
	}
	for range 600 {
		refuse(t, writer, message(`{"z":1}`), "none of its fields")
	}
	s.insert(writer)
	s.want("SELECT *, count() FROM t GROUP BY ALL ORDER BY a", "1 x 0 600", "2  3 600", "4  0 600", "7 [1] 0 600")
	if got := writer.TakeStats().Ignored; !maps.Equal(got, map[string]int{"x": 600, "o.y": 600}) {
		t.Errorf("ignored %v", got)
	}
}

func TestBadRecordNamesTableAndColumn(t *testing.T) {
	writer := newMapper(t, mapping.Options{}).NewRowWriter(describe("n UInt8"))
	for text, name := range map[string]string{`{"n": 300}`: "n", `{"n"`: ""} {
		e, ok := errors.AsType[*fault.Error](writer.Append(t.Context(), message(text), 0))
		if !ok || e.Table != "default.t" || e.Column != name {
			t.Errorf("%s: got %#v", text, e)
		}
	}
}

func TestLimits(t *testing.T) {
	writer := newMapper(t, mapping.Options{}).NewRowWriter(describe("s String", "_key String"))
	nested := func(depth int) string {
		return `{"s": ` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	addText(t, writer, nested(128))
	refuse(t, writer, message(nested(129)), "128 levels")
	refuse(t, writer, message(strings.Repeat(" ", record.MaxMessageBytes+1)), "32 MiB")
	refuse(t, writer, message(`{"s": [`+strings.Repeat("1,", 1<<21)+`1]}`), "2097152 values")
	if held := writer.Cap(); held > 1<<20 {
		t.Errorf("the writer holds on to %d bytes", held)
	}
	if n := writer.Rows()[0].Len(); n != 1 {
		t.Errorf("%d rows are left", n)
	}
}

func TestSmallMessagesCannotClaimMuchMemory(t *testing.T) {
	writer := newMapper(t, mapping.Options{}).NewRowWriter(describe("n UInt8", "f FixedString(100000)",
		"a Array(FixedString(100000))"))
	refuse(t, writer, message(strings.Repeat(`{"n": 1}`, 10_000)+`{"f": 1}`), "256 MiB")
	refuse(t, writer, message(`{"a": [`+strings.Repeat("1,", 10_000)+`1]}`), "256 MiB")
	if addText(t, writer, `{"n": 1}`); writer.Size() < 100_000 || writer.Cap() > 1<<20 {
		t.Errorf("the size is %d, and %d bytes are held", writer.Size(), writer.Cap())
	}
	rec := message(strings.Repeat(`{"n": 1}`, 1000))
	rec.Key = []byte(strings.Repeat(" ", 1<<20) + "1")
	refuse(t, newMapper(t, mapping.Options{}).NewRowWriter(describe("n UInt8", "_key UInt8")), rec, "256 MiB")
}

func TestStats(t *testing.T) {
	writer := newMapper(t, mapping.Options{}).NewRowWriter(describe("a UInt8", "b UInt8"))
	for _, c := range []struct {
		text   string
		unsure bool
	}{{`{"a": 1, "b": 1, "c": 1}`, true}, {`{"b": 1, "a": 1}`, false}, {`{"a": 1}`, true}, {`{"a": 1, "b": 1}`, false}} {
		if addText(t, writer, c.text); writer.TakeStats().SchemaSensitive != c.unsure {
			t.Errorf("%s: Unsure is not %v", c.text, c.unsure)
		}
	}
	const names = 30_000
	for i := range names {
		addText(t, writer, fmt.Sprintf(`{"a": 1, "same": 1, "f%d": 1}`, i))
	}
	ignored, sum := writer.TakeStats().Ignored, 0
	for _, n := range ignored {
		sum += n
	}
	if len(ignored) != 101 || ignored["same"] != names || sum != 2*names || writer.Cap() > 2<<20 {
		t.Errorf("%d names, same %d, sum %d, %d bytes held", len(ignored), ignored["same"], sum, writer.Cap())
	}
}

func TestRejectUnknown(t *testing.T) {
	writer := newMapper(t, mapping.Options{RejectUnknown: true}).NewRowWriter(describe("a UInt8",
		"p Array(Tuple(x UInt8))"))
	refuse(t, writer, message(`{"a": 1, "b": 2}`), `field "b"`, "fields.unknown")
	refuse(t, writer, message(`{"p": [{"x": 1, "y": 2}]}`), `field "p.y"`)
	addText(t, writer, `{"a": 1, "p": [{"x": 1}]}`)
	if n := writer.Rows()[0].Len(); n != 1 {
		t.Errorf("%d rows", n)
	}
}

func TestResetFollowsTheTable(t *testing.T) {
	s := newServer(t)
	s.table("t", "a UInt8")
	writer := s.newWriter(mapping.Options{})
	addText(t, writer, `{"a": 1, "b": 2}`)
	first := writer.Rows()[0]
	writer.Reset()
	if writer.Size() != 0 || len(writer.Rows()) != 0 {
		t.Fatal("Reset left rows")
	}
	rec := message(`{"a": 3}`)
	rec.Offset = 42
	if add(t, writer, rec); writer.Rows()[0] != first || first.Len() != 1 || first.Origin(0) != 42 {
		t.Error("the buffers do not serve again")
	}
	s.table("t", "a UInt16, b UInt8")
	writer.Reset()
	addText(t, writer, `{"a": 300, "b": 2}`)
	s.insert(writer)
	s.want("SELECT * FROM t", "300 2")
}
