package protobuf_test

import (
	"encoding/binary"
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protowire"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	ft "millrace/connectors/format/formattest"
	"millrace/connectors/format/protobuf"
	"millrace/connectors/format/registry"
	"millrace/internal/testbed"
)

const proto3 = `syntax = "proto3"; package shop; `

func number(field int, n int64) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, protowire.Number(field), protowire.VarintType),
		uint64(n)))
}

func nested(field int, parts ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, protowire.Number(field), protowire.BytesType),
		strings.Join(parts, "")))
}

func compile(t testing.TB, text string) protobuf.Schema {
	t.Helper()
	schema, err := protobuf.Compile(text, protobuf.Options{})
	testbed.Must(t, err)
	return schema
}

func framings(t testing.TB, text string) (raw, prefixed, registered format.Format) {
	t.Helper()
	schema := compile(t, text)
	raw, err := schema.Raw("M")
	testbed.Must(t, err)
	prefixed, err = schema.LengthPrefixed("M")
	testbed.Must(t, err)
	return raw, prefixed, schema.Registered(registry.Framing{})
}

func TestFramings(t *testing.T) {
	const schema = proto3 + `message First { string s = 1; } message M { int32 id = 1; }`
	registry := ft.NewRegistry(t, sr.TypeProtobuf, schema)
	messages := map[string]string{"raw": "\x08\x07", "length-prefixed": "\x02\x08\x07",
		"registry": string(ft.Framed(1, "\x02\x02\x08\x07"))}
	for framing, message := range messages {
		keys := ft.Keys{"format": "protobuf", "format.framing": framing, "format.schema": schema, "format.message": "M"}
		if framing == "registry" {
			keys = ft.Keys{"format": "protobuf", "schema.registry.url": registry.URL()}
		}
		l := ft.NewLoader(t, "id Int32", keys)
		l.Add(ft.Record(message))
		for other, message := range messages {
			if other != framing {
				l.Refuse(ft.Record(message), "format.framing="+other)
			}
		}
		l.Want("SELECT id FROM t", "7")
	}
}

func TestMessageIndexes(t *testing.T) {
	_, _, f := framings(t, proto3+`message M { map<string, int32> m = 1; message Inner { int32 deep = 1; } }`)
	ft.WantRows(t, f.NewDecoder(), ft.Record(ft.Framed(9, "\x00")), `{"m":{}}`)
	ft.WantRows(t, f.NewDecoder(), ft.Record(ft.Framed(9, "\x04\x00\x00\x08\x07")), `{"deep":7}`)
	ft.WantFault(t, f.NewDecoder(), ft.Record(ft.Framed(9, "\x02\x02")), fault.BadRecord, "names no message")
	ft.WantFault(t, f.NewDecoder(), ft.Record(ft.Framed(9, binary.AppendVarint(nil, 1<<60))), fault.BadRecord,
		"names no message")
}

func TestPresence(t *testing.T) {
	l := ft.NewLoader(t, "big UInt64, plain Int32 DEFAULT -1, maybe Int32 DEFAULT -1, _offset UInt64",
		ft.Keys{"format": "protobuf",
			"format.schema": proto3 + `message M { uint64 big = 1; int32 plain = 2; optional int32 maybe = 3; }`})
	l.Add(ft.Record(number(1, -1)), ft.Record(number(3, 0)), ft.Record([]byte{}), ft.Record([]byte(nil)))
	l.Refuse(ft.Record(number(2, 1<<40)), `column "plain"`, "out of range")
	l.Want("SELECT big, plain, maybe FROM t ORDER BY _offset", "18446744073709551615 0 -1", "0 0 0", "0 0 -1")

	l = ft.NewLoader(t, "n Int32 DEFAULT -1",
		ft.Keys{"format": "protobuf", "format.schema": proto3 + `message M { optional int32 n = 1; }`})
	l.Add(ft.Record([]byte{}))
	l.Want("SELECT n FROM t", "-1")
}

func TestWire(t *testing.T) {
	const point = `message P { int32 x = 1; int32 y = 2; } `
	for _, c := range []struct{ schema, message, want string }{
		{proto3 + `message M { int32 a = 1; }`, number(1, 1) + number(1, 2), `{"a":2}`},
		{proto3 + `message M { int32 a = 1; }`, number(1, math.MaxUint32), `{"a":-1}`},
		{proto3 + `message M { int32 a = 1; }`, number(5, 1) + nested(6, "x") + number(1, 2), `{"a":2,"#5":null}`},
		{proto3 + `message M { sint64 a = 500000; }`, number(500000, 3), `{"a":-2}`},
		{proto3 + `message M { repeated int32 a = 1; int32 b = 2; }`,
			number(1, 1) + number(2, 9) + nested(1, "\x02\x03") + number(1, 4), `{"a":[1,2,3,4],"b":9}`},
		{proto3 + point + `message M { P p = 1; P unset = 2; }`, nested(1, number(1, 1)) + nested(1, number(2, 2)),
			`{"p":{"x":1,"y":2}}`},
		{proto3 + point + `message M { oneof o { P p = 1; string s = 2; } }`,
			nested(1, number(1, 1)) + nested(2, "s") + nested(1, number(2, 2)), `{"p":{"x":0,"y":2}}`},
		{proto3 + point + `message M { map<int32, P> m = 1; }`,
			nested(1, nested(2, number(1, 1)), number(1, -5)) + nested(1), `{"m":{"-5":{"x":1,"y":0},"0":{"x":0,"y":0}}}`},
		{proto3 + `enum E { A = 0; B = 1; } message M { E zero = 1; repeated E e = 2; }`, nested(2, "\x01\x09"),
			`{"zero":"A","e":["B",9]}`},
		{`syntax = "proto2"; message M { optional int32 a = 1 [default = 5]; optional int32 b = 2; ` +
			`repeated group G = 3 { optional int32 x = 4; } }`,
			"\x1b" + number(4, 1) + "\x1c", `{"a":5,"g":[{"x":1}]}`},
		{`edition = "2023"; message M { int32 a = 1; int32 b = 2 [features.field_presence = IMPLICIT]; }`, "", `{"b":0}`},
		{proto3 + `import "validate/validate.proto"; option (x.y) = 1; ` +
			`message M { int32 a = 1 [(validate.rules).int32.gt = 0]; }`, number(1, 1), `{"a":1}`},
	} {
		raw, _, _ := framings(t, c.schema)
		ft.WantRows(t, raw.NewDecoder(), ft.Record([]byte(c.message)), c.want)
	}
}

const wellKnown = proto3 + `
import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
import "google/protobuf/wrappers.proto";
import "google/protobuf/struct.proto"; import "google/type/date.proto"; import "google/type/timeofday.proto";
import "confluent/type/decimal.proto"; import "confluent/meta.proto";
message M {
  google.protobuf.Timestamp at = 1; google.protobuf.Duration took = 2; google.protobuf.Int32Value zero = 3;
  google.protobuf.StringValue unset = 4; google.protobuf.Struct extra = 5;
  google.type.Date day = 6; google.type.TimeOfDay opens = 7;
  confluent.type.Decimal price = 8 [(confluent.field_meta) = { params: [{ key: "scale", value: "2" }] }];
  repeated M more = 9; map<string, sint32> counts = 10; oneof choice { bytes blob = 11; float ratio = 12; }
}`

var wellKnownMessage = nested(1, number(1, 1700000000), number(2, 5)) + nested(2, number(1, -1), number(2, -5e8)) +
	nested(3) +
	nested(5, nested(1, nested(1, "k"),
		nested(2, nested(6, nested(1, nested(3, "v")), nested(1, number(1, 0)), nested(1, number(4, 1)))))) +
	nested(6, number(1, 1961), number(2, 4), number(3, 12)) + nested(7, number(1, 9)) +
	nested(8, nested(1, "\x07\xcf"), number(3, 2))

func TestWellKnownTypes(t *testing.T) {
	l := ft.NewLoader(t, "", ft.Keys{"format": "protobuf", "format.schema": wellKnown, "table.create": "true"})
	l.Add(ft.Record(wellKnownMessage))
	l.Refuse(ft.Record(nested(1, number(1, 1700000000123))), `field "at"`, "units")
	l.Refuse(ft.Record(nested(6, number(1, 2023), number(2, 2), number(3, 29))), `field "day"`)
	l.WantColumns("at Nullable(DateTime64(9, 'UTC'))", "took Nullable(Int64)", "zero Nullable(Int32)",
		"unset Nullable(String)",
		"extra Nullable(String)", "day Nullable(Date32)", "opens Nullable(Int64)", "price Nullable(String)",
		"more Array(String)",
		"counts Map(String, Int32)", "blob Nullable(String)", "ratio Nullable(Float32)")
	l.Want("SELECT at, took, zero, unset, extra, day, opens, price FROM t",
		`2023-11-14 22:13:20.000000005 -1500000000 0 \N {"k":["v",null,true]} 1961-04-12 32400000000000 19.99`)
}

func TestReferences(t *testing.T) {
	registry := ft.NewRegistry(t, sr.TypeProtobuf)
	registry.SeedSchema("geo/place.proto", 1, 5,
		sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; package geo; message Place { string city = 1; }`})
	registry.SeedSchema("t-value", 1, 1,
		sr.Schema{Type: sr.TypeProtobuf, Schema: proto3 + `import "geo/place.proto"; message M { geo.Place to = 1; }`,
			References: []sr.SchemaReference{{Name: "geo/place.proto", Subject: "geo/place.proto", Version: 1}}})
	l := ft.NewLoader(t, "city String, keyed String", ft.Keys{"format": "protobuf", "schema.registry.url": registry.URL(),
		"column.city.from": "$.to.city", "column.keyed.from": "key.city"})
	rec := ft.Record(ft.Framed(1, "\x00"+nested(1, nested(1, "Oslo"))))
	rec.Key = ft.Framed(5, "\x00"+nested(1, "Bern"))
	l.Add(rec)
	l.Want("SELECT * FROM t", "Oslo Bern")
}

func TestBadMessages(t *testing.T) {
	raw, prefixed, _ := framings(t, proto3+`message M { string s = 2; M next = 3; repeated fixed32 list = 4; }`)
	deep := ""
	for range 200 {
		deep = nested(3, deep)
	}
	for message, cause := range map[string]string{
		"\x12\xff\xff\xff\xff\xff\xff\xff\xff\x7f": "cut off",
		number(2, 1):                    "another schema",
		nested(4, "abcde"):              "last element",
		deep:                            "128 levels",
		strings.Repeat("\x2b", 100_000): "cut off",
		`{"s":"x"}`:                     "format=json",
		// Its length reads as the tag of an unknown field 1, and the rest as its bytes.
		"\x09" + nested(2, "abcde\x28\x01"): "format.framing=length-prefixed",
	} {
		ft.WantFault(t, raw.NewDecoder(), ft.Record(message), fault.BadRecord, cause)
	}
	ft.WantRows(t, prefixed.NewDecoder(), ft.Record("\x03"+nested(2, "a")+"\x00"),
		`{"s":"a","list":[]} {"s":"","list":[]}`)
	ft.WantFault(t, prefixed.NewDecoder(), ft.Record(make([]byte, 1<<20)), fault.BadRecord, "rows without a byte")
}

func FuzzDecode(f *testing.F) {
	raw, prefixed, registered := framings(f, wellKnown)
	message := wellKnownMessage + nested(9, nested(10, nested(1, "k"), number(2, 1))) + nested(11, "b")
	ft.Fuzz(f, []format.Format{raw, prefixed, registered},
		[]byte(message), protowire.AppendString(nil, message), ft.Framed(1, "\x02\x00"+message))
}
