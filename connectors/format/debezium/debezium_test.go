package debezium_test

import (
	"fmt"
	"testing"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/debezium"
	ft "millrace/connectors/format/formattest"
	"millrace/connectors/format/json"
	"millrace/connectors/record"
	"millrace/internal/testbed"
)

const table = "id Int32, name String, _version UInt64, _deleted UInt8 " +
	"ENGINE ReplacingMergeTree(_version, _deleted) ORDER BY "

type row struct {
	ID   int32  `avro:"id"`
	Name string `avro:"name"`
}

type event struct {
	Before *row   `avro:"before"`
	After  *row   `avro:"after"`
	Op     string `avro:"op"`
	Millis int64  `avro:"ts_ms"`
}

// converter writes events and keys as one of Kafka Connect's converters does.
type converter struct {
	keys  ft.Keys
	value func(event) []byte
	key   func(id int32) []byte
}

func (c converter) record(id int32, e *event) *record.Record {
	rec := ft.Record([]byte(nil))
	if rec.Key = c.key(id); e != nil {
		rec.Value = c.value(*e)
	}
	return rec
}

func jsonRow(r *row) string {
	if r == nil {
		return "null"
	}
	return fmt.Sprintf(`{"id":%d,"name":%q}`, r.ID, r.Name)
}

func jsonConverter(name string, schemas bool) converter {
	wrap := func(fields, payload string) []byte {
		if !schemas {
			return []byte(payload)
		}
		return fmt.Appendf(nil, `{"schema":{"type":"struct","fields":[%s]},"payload":%s}`, fields, payload)
	}
	const id = `{"field":"id","type":"int32"}`
	return converter{ft.Keys{"format": name}, func(e event) []byte {
		return wrap(`{"field":"after","type":"struct","optional":true,"fields":[`+id+`,{"field":"name","type":"string"}]}`,
			fmt.Sprintf(`{"before":%s,"after":%s,"source":{"ts_ms":%[4]d},"op":%[3]q,"ts_ms":%[4]d}`, jsonRow(e.Before),
				jsonRow(e.After), e.Op, e.Millis))
	}, func(n int32) []byte { return wrap(id, fmt.Sprintf(`{"id":%d}`, n)) }}
}

func avroConverter(t *testing.T) converter {
	const envelope = `{"type":"record","name":"Envelope","namespace":"db.t","fields":[
		{"name":"before","type":["null",{"type":"record","name":"Value",
			"fields":[{"name":"id","type":"int"},{"name":"name","type":"string"}]}]},
		{"name":"after","type":["null","Value"]},{"name":"op","type":"string"},{"name":"ts_ms","type":"long"}]}`
	registry := ft.NewRegistry(t, sr.TypeAvro, envelope,
		`{"type":"record","name":"Key","fields":[{"name":"id","type":"int"}]}`)
	return converter{ft.Keys{"format": "avro", "schema.registry.url": registry.URL()}, func(e event) []byte {
		body, err := avro.MustParse(envelope).Encode(&e)
		testbed.Must(t, err)
		return ft.Framed(1, body)
	}, func(id int32) []byte { return ft.Framed(2, []byte{byte(2 * id)}) }}
}

func protobufConverter(t *testing.T) converter {
	registry := ft.NewRegistry(t, sr.TypeProtobuf,
		`syntax = "proto3"; message Envelope { Value before = 1; Value after = 2; string op = 4; `+
			`message Value { int32 id = 1; string name = 2; } }`,
		`syntax = "proto3"; message Key { int32 id = 1; }`)
	return converter{ft.Keys{"format": "protobuf", "schema.registry.url": registry.URL()}, func(e event) []byte {
		body := []byte{0}
		for i, r := range []*row{e.Before, e.After} {
			if r != nil {
				body = append(append(body, byte((i+1)<<3|2), byte(4+len(r.Name)), 0x08, byte(r.ID), 0x12, byte(len(r.Name))),
					r.Name...)
			}
		}
		return ft.Framed(1, append(body, 0x22, 1, e.Op[0]))
	}, func(id int32) []byte { return ft.Framed(2, []byte{0, 0x08, byte(id)}) }}
}

func (c converter) loader(t *testing.T, columns string) *ft.Loader {
	c.keys["envelope"] = "debezium"
	return ft.NewLoader(t, columns, c.keys)
}

func converters(t *testing.T) map[string]converter {
	return map[string]converter{
		"json": jsonConverter("json", false), "json with schemas": jsonConverter("json", true),
		"connect-json": jsonConverter("connect-json", true),
		"avro":         avroConverter(t), "protobuf": protobufConverter(t),
	}
}

func TestChanges(t *testing.T) {
	const live = "SELECT id, name FROM t FINAL ORDER BY id"
	for name, c := range converters(t) {
		t.Run(name, func(t *testing.T) {
			c.keys["fields.unknown"] = "reject"
			l := c.loader(t, table+"id")
			l.Add(c.record(1, &event{nil, &row{1, "created"}, "c", 2000}))
			l.Want(live, "1 created")
			l.Add(c.record(1, &event{&row{1, "created"}, &row{1, "updated"}, "u", 1000}))
			l.Want(live, "1 updated")
			l.Add(c.record(1, &event{&row{1, ""}, nil, "d", 500}))
			l.Want(live)
			l.Add(c.record(1, nil))
			l.Want(live)

			l.Add(c.record(1, &event{nil, &row{1, "again"}, "c", 0}), c.record(2, &event{nil, &row{2, "snapshot"}, "r", 0}))
			l.Want(live, "1 again", "2 snapshot")
			l.Add(c.record(3, &event{&row{2, "snapshot"}, &row{3, "new key"}, "u", 0}))
			l.Want(live, "1 again", "3 new key")
			l.Add(c.record(1, nil)) // all that compaction left of a delete
			l.Want(live, "3 new key")
			l.Add(c.record(3, &event{nil, nil, "d", 0}))
			l.Want(live)
		})
	}
}

func TestOrderedByAColumnThatChanges(t *testing.T) {
	c := jsonConverter("json", false)
	l := c.loader(t, table+"(name, id)")
	l.Add(c.record(1, &event{nil, &row{1, "a"}, "c", 0}), c.record(1, &event{&row{1, "a"}, &row{1, "b"}, "u", 0}))
	l.Want("SELECT id, name FROM t FINAL", "1 b")
}

func TestEvolveAddsTheRowsColumns(t *testing.T) {
	for _, c := range []converter{jsonConverter("connect-json", true), avroConverter(t), protobufConverter(t)} {
		c.keys["table.evolve"] = "true"
		l := c.loader(t, "id Int32, _version UInt64, _deleted UInt8")
		l.Add(c.record(1, &event{nil, &row{1, "a"}, "c", 0}))
		l.WantColumns("id Int32", "_version UInt64", "_deleted UInt8", "name String")
	}
}

var plain = debezium.Format{Value: json.Format{}, Key: json.Format{}}

func TestPlaceholders(t *testing.T) {
	keeping := plain
	keeping.KeepPlaceholders = true
	for _, placeholder := range []string{
		`"__debezium_unavailable_value"`, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`, `["__debezium_unavailable_value"]`,
		`["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`, `{"__debezium_unavailable_value":"__debezium_unavailable_value"}`,
		`[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]`,
	} {
		held := `{"id":1,"body":` + placeholder + `}`
		update := func(before string) *record.Record {
			return ft.Record(`{"op":"u","before":` + before + `,"after":` + held + `}`)
		}
		for _, before := range []string{`null`, `{"id":1,"body":""}`, `{"id":1,"body":null}`, held} {
			ft.WantFault(t, plain.NewDecoder(), update(before), fault.BadRecord, `field "body"`, "REPLICA IDENTITY FULL")
		}
		ft.WantRows(t, plain.NewDecoder(), update(`{"id":1,"body":"long"}`),
			`{"id":1,"body":"long","_version":1,"_deleted":true} {"id":1,"body":"long","_version":2,"_deleted":false}`)
		ft.WantRows(t, plain.NewDecoder(), ft.Record(`{"op":"d","before":`+held+`}`), `{"id":1,"_version":1,"_deleted":true}`)
		ft.WantRows(t, keeping.NewDecoder(), update(`null`), `{"id":1,"body":`+placeholder+`,"_version":2,"_deleted":false}`)
	}
}

func TestOtherEvents(t *testing.T) {
	d := plain.NewDecoder()
	for message, cause := range map[string]string{
		`{"id":1}`:                        "drop the envelope key",
		`{"op":"t"}`:                      "truncated",
		`{"op":"x"}`:                      "none of",
		`{"op":"c","after":"{}"}`:         "no object",
		`{"op":"d"}`:                      "primary key",
		`[{"op":"m"},{"op":"m"}]`:         "several changes",
		`{"op":"c","after":{"id":1}} ???`: "malformed JSON",
	} {
		ft.WantFault(t, d, ft.Record(message), fault.BadRecord, cause)
	}
	ft.WantRows(t, d, ft.Record(`{"op":"m"}`), "")
	tombstone := ft.Record([]byte(nil))
	tombstone.Key = []byte("Struct{id=1}")
	ft.WantRows(t, d, tombstone, "")
}

func FuzzDecode(f *testing.F) {
	ft.Fuzz(f, []format.Format{plain},
		[]byte(`{"op":"u","before":{"a":[1]},"after":{"a":["__debezium_unavailable_value"]}}`))
}
