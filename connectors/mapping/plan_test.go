package mapping_test

import (
	"strings"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/mapping"
	"millrace/connectors/record"
	"millrace/internal/topic"
)

// full is a record with all its parts; headers are name=value.
func full(key, value string, headers ...string) *record.Record {
	rec := &record.Record{Partition: topic.Partition{Topic: "t", Number: 3}, Offset: 42, Millis: 1700000000123,
		Key: []byte(key), Value: []byte(value)}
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
	writer := s.newWriter(mapping.Options{})
	add(t, writer, full("k", `{"id": 1, "_offset": 7}`, "a=1", "b=2"), message(`{"id": 2}`))
	s.insert(writer)
	s.want("SELECT * FROM t", "1 t 3 42 k 1700000000 2023-11-14 22:13:20.123 {'a':'1','b':'2'}", `2 t 0 0 \N \N \N {}`)

	s.table("t", "id UInt8, _headers Nested(name String, value String)")
	writer.Reset()
	add(t, writer, full("k", `{"id": 1}`, "a=1", "a=2"))
	s.insert(writer)
	s.want("SELECT * FROM t", "1 ['a','a'] ['1','2']")
}

func TestPaths(t *testing.T) {
	s := newServer(t)
	s.table("t", "a UInt8 DEFAULT 9, b String, dotted UInt8, k UInt8, kk String, h UInt8, ms UInt64, row String")
	writer := s.newWriter(mapping.Options{From: map[string]string{
		"a": "$.x.list[1].n", "b": "$.x", "dotted": "$['p.q']", "k": "key.id", "kk": "key", "h": "header.trace.id",
		"ms": "timestamp", "row": "$",
	}})
	add(t, writer, full(`{"id":5}`, `{"x":{"list":[0,{"N":2}]},"p.q":3}`, "trace.id=1", "trace.id=7"),
		full("", `[{"a":1},{"x":4}]`))
	refuse(t, writer, full("plain", `{"x": 1}`), `column "k"`, "in the key")
	refuse(t, writer, full(`{"id":5}{"id":6}`, `{"x": 1}`), "more than one row")
	add(t, writer, full("plain", ""))
	s.insert(writer)
	s.want("SELECT * FROM t", `2 {"list":[0,{"N":2}]} 3 5 {"id":5} 7 1700000000123 {"x":{"list":[0,{"N":2}]},"p.q":3}`,
		`9  0 0  0 1700000000123 {"a":1}`, `9 4 0 0  0 1700000000123 {"x":4}`)
}

func TestRaw(t *testing.T) {
	s := newServer(t)
	s.table("t", "line String, note String DEFAULT 'n', _topic String")
	writer := s.newWriter(mapping.Options{Format: "raw"})
	addText(t, writer, "not {json", "", "\xff ")
	s.insert(writer)
	s.want("SELECT * FROM t", "not {json n t", "\xff  n t")

	table := s.table("t", "a String, b String")
	writer.Reset()
	wantError(t, writer.Append(t.Context(), message("x"), 0), fault.Setup, "two String columns", "from=value")
	if problems := newMapper(t, mapping.Options{Format: "raw"}).Check(table); len(problems) != 1 {
		t.Errorf("Check gives %v", problems)
	}
	writer = s.newWriter(mapping.Options{Format: "raw", From: map[string]string{"b": "value"}})
	addText(t, writer, "x")
	s.insert(writer)
	s.want("SELECT * FROM t", " x")
}
