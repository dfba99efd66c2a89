package mapping_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"millrace/connectors/fault"
	"millrace/connectors/mapping"
)

// columnTypes has one type of each family, by a short name.
var columnTypes = map[string]string{
	"uint8": "UInt8", "int": "Int64", "int128": "Int128", "float": "Float64", "decimal": "Decimal(38, 4)", "bool": "Bool",
	"string": "String", "fixed": "FixedString(200)", "nullable": "LowCardinality(Nullable(String))",
	"enum": "Enum8('b' = 7, 'c' = 1)",
	"uuid": "UUID", "ipv4": "IPv4", "ipv6": "IPv6",
	"date": "Date", "date32": "Date32", "datetime": "DateTime('UTC')", "datetime64": "DateTime64(6, 'UTC')",
	"time":  "Time64(6)",
	"array": "Array(String)", "map": "Map(String, String)", "tuple": "Tuple(seconds Int64, nanos Int32)", "point": "Point",
	"json": "JSON", "variant": "Variant(Array(UInt8), String)", "dynamic": "Dynamic",
}

// stored says what each column holds for a value, and for dynamic which type it takes.
// The value is bad for any other column.
type stored map[string]string

func (s stored) with(pairs ...string) stored {
	more := maps.Clone(s)
	for pair := range slices.Chunk(pairs, 2) {
		more[pair[0]] = pair[1]
	}
	return more
}

// asText is for a value that only columns of text take.
func asText(text, dynamicType string) stored {
	return stored{"string": text, "fixed": text, "nullable": text, "variant": text, "dynamic": dynamicType}
}

func (s stored) counting(n string) stored {
	return s.with("int", n, "int128", n, "float", n, "decimal", n)
}

func (s stored) onDay(day, clock string) stored {
	return s.with("date", day, "date32", day, "datetime", day+" "+clock[:len("00:00:00")], "datetime64", day+" "+clock)
}

// asObject is for a record, of which a map takes each field as text.
func asObject(json, asMap string) stored {
	return asText(json, "JSON").with("json", json, "map", asMap)
}

// The values that the cases below send, each in several formats.
var (
	seven = asText("7", "Int64").counting("7").with("uint8", "7", "enum", "b", "ipv4", "0.0.0.7",
		"date", "1970-01-08", "date32", "1970-01-08", "time", "00:00:07.000000")
	truth       = asText("true", "Bool").counting("1").with("uint8", "1", "bool", "true")
	oneAndAHalf = asText("1.5", "").with("float", "1.5", "decimal", "1.5", "time", "00:00:01.500000")
	price       = asText("19.99", "Decimal(76, 2)").with("float", "19.99", "decimal", "19.99", "time", "00:00:19.990000")
	digitsText  = asText("2024", "String").counting("2024").with("time", "00:33:44.000000")
	digitsBytes = asText("12", "String")
	fourBytes   = asText("::12", "String").with("ipv4", "58.58.49.50", "ipv6", "::ffff:58.58.49.50")
	bits        = digitsBytes.counting("12849")
	year        = asText("2024", "Int64").counting("2024")
	symbolB     = asText("b", "String").with("enum", "b")
	identifier  = asText(uuidText, "String").with("uuid", uuidText)
	day         = asText("2024-01-15", "Date32").counting("19737").onDay("2024-01-15", "00:00:00.000000")
	list        = asText(`["a"]`, "Array(Nullable(String))").with("array", "['a']")
	pairs       = asObject(`{"k":"a"}`, "{'k':'a'}")
)

const uuidText = "61f0c404-5cb3-11e7-907b-a6006ad3dba0"

// instant is 1700000000.5 seconds, in a unit with the given number of digits after the second.
func instant(digits int) stored {
	return asText("2023-11-14T22:13:20.5Z",
		fmt.Sprintf("DateTime64(%d)", digits)).counting("17000000005"+strings.Repeat("0", digits-1)).
		onDay("2023-11-14", "22:13:20.500000").with("tuple", "(1700000000,500000000)")
}

func localTime(digits int) stored {
	return instant(digits).with("string", "2023-11-14T22:13:20.5", "fixed", "2023-11-14T22:13:20.5",
		"nullable", "2023-11-14T22:13:20.5", "variant", "2023-11-14T22:13:20.5", "dynamic", "String")
}

// clock is 3661.5 seconds.
func clock(digits int) stored {
	return asText("01:01:01.5", "String").counting("36615"+strings.Repeat("0", digits-1)).with("time", "01:01:01.500000",
		"tuple", "(3661,500000000)")
}

// typed is a message whose field v has a type that its schema gives.
type typed struct {
	name    string
	options mapping.Options
	message string
	stored
}

func connect(schema, payload string, want stored) typed {
	kind, name, _ := strings.Cut(schema, " ")
	if name != "" && !strings.HasPrefix(name, `"`) {
		name = `"name": "` + name + `"`
	}
	field := strings.TrimSuffix(`"field": "v", "type": "`+kind+`", `+name, ", ")
	return typed{"connect " + schema, mapping.Options{Format: "connect-json"},
		`{"schema": {"type": "struct", "fields": [{` + field + `}]}, "payload": {"v": ` + payload + `}}`, want}
}

func avro(schema, value string, want stored) typed {
	options := mapping.Options{Format: "avro"}
	options.Schema = `{"type": "record", "name": "T", "fields": [{"name": "v", "type": ` + schema + `}]}`
	return typed{"avro " + schema, options, value, want}
}

func avroLogical(kind, logical string) string {
	return `{"type": "` + kind + `", "logicalType": "` + logical + `"}`
}

func long(n int64) string   { return string(binary.AppendVarint(nil, n)) }
func sized(s string) string { return long(int64(len(s))) + s }

func proto(kind, field string, want stored) typed {
	options := mapping.Options{Format: "protobuf"}
	options.Message = "T"
	options.Schema = `syntax = "proto3"; enum E { a = 0; b = 1; } message R { string k = 1; } ` +
		`message T { ` + kind + ` v = 1; }`
	for _, file := range strings.Fields("google/protobuf/timestamp google/protobuf/duration " +
		"google/protobuf/wrappers google/protobuf/struct " +
		"google/protobuf/field_mask google/type/date google/type/timeofday google/type/decimal confluent/type/decimal") {
		options.Schema += ` import "` + file + `.proto";`
	}
	return typed{"protobuf " + kind, options, field, want}
}

func varint(field protowire.Number, n uint64) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), n))
}

func delimited(field protowire.Number, s string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, field, protowire.BytesType), s))
}

var (
	float32Bytes = string(binary.LittleEndian.AppendUint32(nil, math.Float32bits(1.5)))
	float64Bytes = string(binary.LittleEndian.AppendUint64(nil, math.Float64bits(1.5)))
	asFloat32    = oneAndAHalf.with("dynamic", "Float32")
	asFloat64    = oneAndAHalf.with("dynamic", "Float64")
)

func connectTypes() []typed {
	const data, debezium, times = "org.apache.kafka.connect.data.", "io.debezium.data.", "io.debezium.time."
	const isoTime = "2023-11-14T22:13:20.5Z"
	isoInstant := asText(isoTime, "String").onDay("2023-11-14", "22:13:20.500000")
	return []typed{
		connect("int8", "7", seven), connect("int16", "7", seven), connect("int32", "7", seven), connect("int64", "7", seven),
		connect("float", "1.5", asFloat64), connect("double", "1.5", asFloat64), connect("boolean", "true", truth),
		connect("string", `"2024"`, digitsText), connect("bytes", `"MTI="`, digitsBytes),
		connect("bytes", `"OjoxMg=="`, fourBytes),
		connect(`array "items": {"type": "string"}`, `["a"]`, list),
		connect(`map "keys": {"type": "string"}, "values": {"type": "string"}`, `{"k":"a"}`, pairs),
		connect(`struct "fields": [{"field": "k", "type": "string"}]`, `{"k":"a"}`, pairs),
		connect(`bytes "name": "`+data+`Decimal", "parameters": {"scale": "2"}`, `"B88="`, price),
		connect("int32 "+data+"Date", "19737", day), connect("int32 "+data+"Time", "3661500", clock(3)),
		connect("int64 "+data+"Timestamp", "1700000000500", instant(3)),

		connect("bytes "+debezium+"Bits", `"MTI="`, bits),
		connect("struct "+debezium+"VariableScaleDecimal", `{"scale": 2, "value": "B88="}`, price),
		connect("string "+debezium+"Uuid", `"`+uuidText+`"`, identifier), connect("string "+debezium+"Enum", `"b"`, symbolB),
		connect("string "+debezium+"EnumSet", `"a,b"`, asText("a,b", "String")),
		connect("string "+debezium+"Xml", `"<a/>"`, asText("<a/>", "String")),
		connect("string "+debezium+"Ltree", `"a.b"`, asText("a.b", "String")),
		connect("string "+debezium+"Json", `"{\"k\":\"a\"}"`, pairs.with("dynamic", "String")),
		connect("struct "+debezium+"geometry.Point", `{"x":1.5,"y":2.5}`,
			asObject(`{"x":1.5,"y":2.5}`, "{'x':'1.5','y':'2.5'}").with("point", "(1.5,2.5)")),
		connect(`struct "name": "`+debezium+`geometry.Geometry", "fields": [{"field": "wkb", "type": "bytes"}]`,
			`{"wkb": "MTI="}`,
			asObject(`{"wkb":"MTI="}`, "{'wkb':'12'}")),
		connect(`array "name": "`+debezium+`FloatVector", "items": {"type": "float"}`, "[1.5]",
			asText("[1.5]", "Array(Nullable(Float64))").with("array", "['1.5']")),
		connect("int32 "+times+"Year", "2024", year), connect("int32 "+times+"Date", "19737", day),
		connect("int32 "+times+"Time", "3661500", clock(3)), connect("int64 "+times+"MicroTime", "3661500000", clock(6)),
		connect("int64 "+times+"NanoTime", "3661500000000", clock(9)),
		connect("int64 "+times+"MicroDuration", "3661500000", clock(6)),
		connect("int64 "+times+"NanoDuration", "3661500000000", clock(9)),
		connect("int64 "+times+"Timestamp", "1700000000500", instant(3)),
		connect("int64 "+times+"MicroTimestamp", "1700000000500000", instant(6)),
		connect("int64 "+times+"NanoTimestamp", "1700000000500000000", instant(9)),
		connect("string "+times+"ZonedTimestamp", `"`+isoTime+`"`, isoInstant),
		connect("string "+times+"IsoTimestamp", `"`+isoTime+`"`, isoInstant),
		connect("string "+times+"IsoDate", `"2024-01-15Z"`,
			asText("2024-01-15Z", "String").onDay("2024-01-15", "00:00:00.000000")),
		connect("string "+times+"ZonedTime", `"01:01:01.5Z"`,
			asText("01:01:01.5Z", "String").with("time", "01:01:01.500000")),
		connect("string "+times+"IsoTime", `"01:01:01.5Z"`, asText("01:01:01.5Z", "String").with("time", "01:01:01.500000")),
		connect("string "+times+"Interval", `"P1Y2M"`, asText("P1Y2M", "String")),
	}
}

func avroTypes() []typed {
	const id = "\x61\xf0\xc4\x04\x5c\xb3\x11\xe7\x90\x7b\xa6\x00\x6a\xd3\xdb\xa0"
	return []typed{
		avro(`"int"`, long(7), seven), avro(`["null", "long"]`, long(1)+long(7), seven), avro(`"boolean"`, "\x01", truth),
		avro(`"float"`, float32Bytes, asFloat32), avro(`"double"`, float64Bytes, asFloat64),
		avro(`"string"`, sized("2024"), digitsText), avro(`"bytes"`, sized("12"), digitsBytes),
		avro(`"bytes"`, sized(uuidText), asText(uuidText, "String")),
		avro(`"bytes"`, sized(`{"k":"a"}`), asText(`{"k":"a"}`, "String")),
		avro(`"bytes"`, sized("b"), asText("b", "String")),
		avro(`"bytes"`, sized("2024-01-15"), asText("2024-01-15", "String")),
		avro(`{"type": "fixed", "name": "F", "size": 4}`, "::12", fourBytes),
		avro(`{"type": "fixed", "name": "F", "size": 16}`, "0000000000000000",
			asText("0000000000000000", "String").with("uuid", "30303030-3030-3030-3030-303030303030",
				"ipv6", "3030:3030:3030:3030:3030:3030:3030:3030", "int128", "64053151420411946063694043751862251568")),
		avro(`{"type": "enum", "name": "E", "symbols": ["a", "b"]}`, long(1),
			symbolB.with("uint8", "1", "int", "1", "int128", "1")),
		avro(`{"type": "array", "items": "string"}`, long(1)+sized("a")+long(0), list),
		avro(`{"type": "map", "values": "string"}`, long(1)+sized("k")+sized("a")+long(0), pairs),
		avro(`{"type": "record", "name": "R", "fields": [{"name": "k", "type": "string"}]}`, sized("a"), pairs),
		avro(`{"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}`, sized("\x07\xcf"), price),
		avro(`{"type": "fixed", "name": "F", "size": 2, "logicalType": "decimal", "precision": 4, "scale": 2}`, "\x07\xcf",
			price),
		avro(avroLogical("bytes", "big-decimal"), sized(sized("\x07\xcf")+long(2)), price),
		avro(avroLogical("string", "uuid"), sized(uuidText), identifier),
		avro(`{"type": "fixed", "name": "F", "size": 16, "logicalType": "uuid"}`, id, identifier),
		avro(avroLogical("int", "date"), long(19737), day),
		avro(avroLogical("int", "time-millis"), long(3661500), clock(3)),
		avro(avroLogical("long", "time-micros"), long(3661500e3), clock(6)),
		avro(avroLogical("long", "timestamp-millis"), long(1700000000500), instant(3)),
		avro(avroLogical("long", "timestamp-micros"), long(1700000000500e3), instant(6)),
		avro(avroLogical("long", "timestamp-nanos"), long(1700000000500e6), instant(9)),
		avro(avroLogical("long", "local-timestamp-millis"), long(1700000000500), localTime(3)),
		avro(avroLogical("long", "local-timestamp-micros"), long(1700000000500e3), localTime(6)),
		avro(avroLogical("long", "local-timestamp-nanos"), long(1700000000500e6), localTime(9)),
		avro(`{"type": "fixed", "name": "F", "size": 12, "logicalType": "duration"}`,
			"\x01\x00\x00\x00\x02\x00\x00\x00\x03\x00\x00\x00",
			asText(`{"months":1,"days":2,"milliseconds":3}`, "JSON").with("json", `{"days":2,"milliseconds":3,"months":1}`,
				"map", "{'months':'1','days':'2','milliseconds':'3'}")),
		avro(`{"type": "bytes", "connect.name": "io.debezium.data.Bits"}`, sized("12"), bits),
		avro(`{"type": "int", "connect.name": "io.debezium.time.Year"}`, long(2024), year),
		avro(`{"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}`, long(1700000000500e3), instant(6)),
	}
}

func protobufTypes() []typed {
	const known, types = "google.protobuf.", "google.type."
	message := func(fields string) string { return delimited(1, fields) }
	return []typed{
		proto("int32", varint(1, 7), seven), proto("uint64", varint(1, 7), seven), proto("sint64", varint(1, 14), seven),
		proto("fixed32", "\x0d\x07\x00\x00\x00", seven), proto("sfixed64", "\x09\x07\x00\x00\x00\x00\x00\x00\x00", seven),
		proto("float", "\x0d"+float32Bytes, asFloat32), proto("double", "\x09"+float64Bytes, asFloat64),
		proto("bool", varint(1, 1), truth),
		proto("string", delimited(1, "2024"), digitsText), proto("bytes", delimited(1, "12"), digitsBytes),
		proto("bytes", delimited(1, "::12"), fourBytes),
		proto("E", varint(1, 1), symbolB.with("uint8", "1", "int", "1", "int128", "1")),
		proto("repeated string", delimited(1, "a"), list), proto("R", message(delimited(1, "a")), pairs),
		proto("map<string, string>", message(delimited(1, "k")+delimited(2, "a")), pairs),
		proto(known+"Timestamp", message(varint(1, 1700000000)+varint(2, 5e8)), instant(9)),
		proto(known+"Duration", message(varint(1, 3661)+varint(2, 5e8)), clock(9)),
		proto(known+"Duration", message(varint(1, math.MaxUint64)+varint(2, math.MaxUint64-5e8+1)),
			asText("-00:00:01.5", "String").counting("-1500000000").with("time", "-00:00:01.500000", "tuple",
				"(-1,-500000000)")),
		proto(known+"Int64Value", message(varint(1, 7)), seven), proto(known+"BoolValue", message(varint(1, 1)), truth),
		proto(known+"DoubleValue", message("\x09"+float64Bytes), asFloat64),
		proto(known+"StringValue", message(delimited(1, "2024")), digitsText),
		proto(known+"BytesValue", message(delimited(1, "12")), digitsBytes),
		proto(known+"Struct", message(delimited(1, delimited(1, "k")+delimited(2, delimited(3, "a")))), pairs),
		proto(known+"Value", message(varint(4, 1)), truth),
		proto(known+"ListValue", message(delimited(1, delimited(3, "a"))), list),
		proto(known+"FieldMask", message(delimited(1, "a")), list),
		proto(types+"Date", message(varint(1, 2024)+varint(2, 1)+varint(3, 15)), day),
		proto(types+"TimeOfDay", message(varint(1, 1)+varint(2, 1)+varint(3, 1)+varint(4, 5e8)), clock(9)),
		proto(types+"Decimal", message(delimited(1, "19.99")), price.with("dynamic", "String")),
		proto("confluent.type.Decimal", message(delimited(1, "\x07\xcf")+varint(3, 2)), price),
	}
}

func TestEveryLogicalTypeIntoEveryColumnType(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	for _, c := range slices.Concat(connectTypes(), avroTypes(), protobufTypes()) {
		t.Run(c.name, func(t *testing.T) {
			s.t = t
			var columns, selected, want []string
			from := map[string]string{}
			for _, name := range slices.Sorted(maps.Keys(columnTypes)) {
				value, isGood := c.stored[name]
				if !isGood {
					writer := newMapper(t, c.options).NewRowWriter(describe("v " + columnTypes[name]))
					wantError(t, writer.Append(t.Context(), message(c.message), 0), fault.BadRecord, "into "+columnTypes[name],
						`column "v"`)
					continue
				}
				if !s.has(columnTypes[name]) {
					continue
				}
				function := map[string]string{"dynamic": "dynamicType", "fixed": "toStringCutToZero"}[name]
				from["c_"+name] = "$.v"
				columns = append(columns, "c_"+name+" "+columnTypes[name])
				selected = append(selected, fmt.Sprintf("'%s', %s(c_%[1]s)", name, function))
				want = append(want, name+" "+value)
			}
			s.table("t", strings.Join(columns, ", "))
			c.options.From = from
			writer := s.newWriter(c.options)
			addText(t, writer, c.message)
			s.insert(writer)
			s.want("SELECT "+strings.Join(selected, ", ")+" FROM t SETTINGS output_format_json_quote_64bit_integers = 0",
				strings.Join(want, " "))
		})
	}
}

func TestBytesThatAreEmptyOrBits(t *testing.T) {
	s := newServer(t)
	for _, c := range []struct {
		typed
		column, want string
	}{
		{proto("bytes", "", nil), "Nullable(IPv4)", `\N`},
		{proto("bytes", "", nil), "Nullable(String)", ""},
		{connect("bytes io.debezium.data.Bits", `"BQE="`, nil), "UInt16", "261"},
		{connect("bytes io.debezium.data.Bits", `""`, nil), "Nullable(UInt8)", "0"},
		{connect("bytes io.debezium.data.Bits", `"AQ=="`, nil), "Bool", "true"},
	} {
		s.table("t", "v "+c.column)
		writer := s.newWriter(c.options)
		addText(t, writer, c.message)
		s.insert(writer)
		s.want("SELECT v FROM t", c.want)
	}
	text := proto("bytes", delimited(1, "12"), nil)
	text.options.Reshape = numbered("cast v text")
	s.table("t", "v UInt8")
	writer := s.newWriter(text.options)
	addText(t, writer, text.message)
	s.insert(writer)
	s.want("SELECT v FROM t", "12")
}
