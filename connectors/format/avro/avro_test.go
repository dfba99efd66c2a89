package avro_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"runtime"
	"strings"
	"testing"

	library "github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
	"github.com/twmb/franz-go/pkg/sr"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/avro"
	ft "millrace/connectors/format/formattest"
	"millrace/connectors/record"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func recordOf(name string, fields ...string) string {
	var list []string
	for i := 0; i < len(fields); i += 2 {
		list = append(list, fmt.Sprintf(`{"name":%q,"type":%s}`, fields[i], fields[i+1]))
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(list, ","))
}

func logical(base, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, base, name)
}

func long(n int64) string { return string(binary.AppendVarint(nil, n)) }

func text(s string) string { return long(int64(len(s))) + s }

func raw(t testing.TB, schema string) format.Format {
	t.Helper()
	f, err := avro.Raw(schema, "")
	testbed.Must(t, err)
	return f
}

const money = `{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}`

func TestIntoColumns(t *testing.T) {
	chtest.NewDB(t).Needs(t, "25.3", "Variant")
	l := ft.NewLoader(t, "ts DateTime64(9, 'UTC'), price Decimal(9, 2), v Variant(Int32, String), _offset UInt64",
		ft.Keys{"format": "avro",
			"format.schema": recordOf("R", "ts", logical("long", "timestamp-millis"), "price", money, "v",
				`["null","string","int"]`)})
	start := long(1700000000123) + text("\xff\x6a")
	l.Add(ft.Record(start+long(0)), ft.Record(start+long(1)+text("7")), ft.Record(start+long(2)+long(7)))
	l.Refuse(ft.Record(long(0)+text("\x7f\xff\xff\xff")+long(0)), `column "price"`, "out of range")
	l.Want("SELECT DISTINCT ts, toDecimalString(price, 2) FROM t", "2023-11-14 22:13:20.123000000 -1.50")
	l.Want("SELECT v, variantType(v) FROM t ORDER BY _offset", `\N None`, "7 String", "7 Int32")
}

func TestTypes(t *testing.T) {
	for _, c := range []struct{ schema, bytes, json, column string }{
		{logical("int", "date"), long(-3186), `"1961-04-12"`, "Date32"},
		{logical("int", "time-millis"), long(3723004), `"01:02:03.004"`, "Int64"},
		{logical("long", "time-micros"), long(1), `"00:00:00.000001"`, "Int64"},
		{logical("long", "timestamp-micros"), long(-1), `"1969-12-31T23:59:59.999999Z"`, "DateTime64(6, 'UTC')"},
		{logical("long", "timestamp-nanos"), long(1), `"1970-01-01T00:00:00.000000001Z"`, "DateTime64(9, 'UTC')"},
		{logical("long", "local-timestamp-millis"), long(1), `"1970-01-01T00:00:00.001"`, "DateTime64(3, 'UTC')"},
		{logical("long", "unheard-of"), long(5), `5`, "Int64"},
		{`{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}`, long(1), `"1970-01-01T00:00:00.000001Z"`,
			"DateTime64(6, 'UTC')"},
		{logical("bytes", "big-decimal"), text(text("\x07\xcf") + long(3)), `1.999`, "String"},
		{`{"type":"fixed","name":"F","size":16,"logicalType":"uuid"}`, "0123456789abcdef",
			`"30313233-3435-3637-3839-616263646566"`, "UUID"},
		{`{"type":"fixed","name":"F","size":9,"logicalType":"decimal","precision":21,"scale":1}`,
			"\x01" + strings.Repeat("\x00", 8),
			`1844674407370955161.6`, "Decimal(21, 1)"},
		{`{"type":"fixed","name":"F","size":12,"logicalType":"duration"}`, "\x01\x00\x00\x00\x02\x00\x00\x00\x03\x00\x00\x00",
			`{"months":1,"days":2,"milliseconds":3}`, "Tuple(months UInt32, days UInt32, milliseconds UInt32)"},
		{recordOf("io.debezium.data.VariableScaleDecimal", "scale", `"int"`, "value", `"bytes"`),
			long(2) + text("\x07\xcf"), `19.99`, "String"},
		{`{"type":"array","items":"int"}`, long(-2) + long(2) + long(1) + long(2) + long(1) + long(3) + long(0), `[1,2,3]`,
			"Array(Int32)"},
		{`["null",{"type":"enum","name":"E","symbols":["a","b"]}]`, long(1) + long(1), `"b"`,
			"LowCardinality(Nullable(String))"},
		{`["string","null","long"]`, long(2) + long(1), `1`, "Variant(Int64, String)"},
		{`["int","long"]`, long(1) + long(1), `1`, "String"},
		{recordOf("a.List", "n", `"int"`, "next", `["null","List"]`), long(1) + long(1) + long(2) + long(0),
			`{"n":1,"next":{"n":2,"next":null}}`, "Tuple(n Int32, next Nullable(String))"},
	} {
		schema := recordOf("R", "v", c.schema)
		ft.WantRows(t, raw(t, schema).NewDecoder(), ft.Record(c.bytes), `{"v":`+c.json+`}`)
		l := ft.NewLoader(t, "", ft.Keys{"format": "avro", "format.schema": schema, "table.create": "true"})
		l.Add(ft.Record(c.bytes))
		if strings.HasPrefix(c.column, "Variant") && !l.AtLeast(t, "25.3") {
			c.column = "Nullable(String)"
		}
		l.WantColumns("v " + c.column)
	}
}

func TestVersionsAndReferences(t *testing.T) {
	registry := ft.NewRegistry(t, sr.TypeAvro, recordOf("R", "id", `"int"`))
	registry.SeedSchema("place", 1, 10, sr.Schema{Schema: recordOf("geo.Place", "city", `"string"`)})
	place := []sr.SchemaReference{{Name: "geo.Place", Subject: "place", Version: 1}}
	registry.SeedSchema("trip", 1, 11, sr.Schema{Schema: recordOf("Trip", "id", `"long"`, "to", `"geo.Place"`),
		References: place})
	registry.SeedSchema("t-value", 2, 2, sr.Schema{Schema: recordOf("R", "note", `["null","string"]`, "id", `"long"`)})
	registry.SeedSchema("t-value", 3, 3, sr.Schema{Schema: `["geo.Place","Trip"]`,
		References: append(place, sr.SchemaReference{Name: "Trip", Subject: "trip", Version: 1})})
	l := ft.NewLoader(t, "id Int64", ft.Keys{"format": "avro", "schema.registry.url": registry.URL(),
		"table.evolve": "true"})
	for _, message := range [][]byte{
		ft.Framed(1, long(1)), ft.Framed(2, long(1)+text("x")+long(2)), ft.Framed(1, long(3)),
		ft.Framed(3, long(1)+long(4)+text("Oslo")),
	} {
		l.Add(ft.Record(message))
		l.Flush()
	}
	l.WantColumns("id Int64", "note Nullable(String)", "to Tuple(city String)")
	l.Want("SELECT id, note, to.city FROM t ORDER BY id", `1 \N `, "2 x ", `3 \N `, `4 \N Oslo`)
	l.Refuse(ft.Record(long(5)), "format.framing=raw")
	l.Refuse(ft.Record(container(t, `"int"`, nil, 1)), "format.framing=container")
}

func container(t testing.TB, schema string, codec ocf.Codec, rows ...any) []byte {
	t.Helper()
	options := []ocf.WriterOpt{ocf.WithBlockCount(2), ocf.WithSchema(schema)}
	if codec != nil {
		options = append(options, ocf.WithCodec(codec))
	}
	var file bytes.Buffer
	w, err := ocf.NewWriter(&file, library.MustParse(schema), options...)
	testbed.Must(t, err)
	for _, row := range rows {
		testbed.Must(t, w.Encode(row))
	}
	testbed.Must(t, w.Close())
	return file.Bytes()
}

func codecs() map[string]ocf.Codec {
	return map[string]ocf.Codec{"deflate": ocf.DeflateCodec(1), "snappy": ocf.SnappyCodec(),
		"zstandard": ocf.MustZstdCodec(nil, nil)}
}

// file lays out a container file by hand, with the same block over and over.
func file(schema, codec string, count int64, block string, blocks int) string {
	const sync = "0123456789abcdef"
	return "Obj\x01" + long(2) + text("avro.schema") + text(schema) + text("avro.codec") + text(codec) + long(0) + sync +
		strings.Repeat(long(count)+text(block)+sync, blocks)
}

func TestContainerFiles(t *testing.T) {
	d := avro.Container("").NewDecoder()
	for _, codec := range codecs() {
		whole := container(t, `"string"`, codec, "a", "b", "c")
		ft.WantRows(t, d, ft.Record(whole), `"a" "b" "c"`)
		ft.WantFault(t, d, ft.Record(whole[:len(whole)-1]), fault.BadRecord, "malformed Avro")
	}
	const bzipped = "\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\xf7\xde\xde\xad\x00\x00\x00\x41" +
		"\x00\x10\x00\x20\x00\x20\x00\x21\x00\x82\xb1\x77\x24\x53\x85\x09\x0f\x7d\xed\xea\xd0"
	ft.WantRows(t, d, ft.Record(file(`"string"`, "bzip2", 1, bzipped, 2)), `"a" "a"`)
	ft.WantFault(t, d, ft.Record(file(`"int"`, "xz", 1, "x", 1)), fault.BadRecord, `"xz"`, "deflate")
	ft.WantFault(t, d, ft.Record(file(`"int"`, "null", 1, long(1)+long(2), 1)), fault.BadRecord, "left over")
	ft.WantFault(t, d, ft.Record(ft.Framed(1, "x")), fault.BadRecord, "format.framing=registry")
}

func TestCompressionBombs(t *testing.T) {
	for name, codec := range codecs() {
		megabyte, err := codec.Compress([]byte(text(strings.Repeat("a", 1<<20))))
		testbed.Must(t, err)
		var rows int
		out := format.Builder{Row: func(*format.Value) error { rows++; return nil }}
		err = avro.Container("").NewDecoder().Decode(t.Context(),
			ft.Record(file(`"string"`, name, 1, string(megabyte), 100)), &out)
		if fault.KindOf(err) != fault.BadRecord || !strings.Contains(err.Error(), "32 MiB") || rows != 31 {
			t.Errorf("%s: %v after %d rows", name, err, rows)
		}
	}
	block, err := ocf.DeflateCodec(1).Compress(make([]byte, record.MaxMessageBytes+1))
	testbed.Must(t, err)
	ft.WantFault(t, avro.Container("").NewDecoder(), ft.Record(file(`"int"`, "deflate", 1, string(block), 1)),
		fault.BadRecord, "32 MiB")
}

func TestFalseClaimsCostLittle(t *testing.T) {
	doubling := recordOf("R0")
	for i := range 60 {
		doubling = recordOf(fmt.Sprint("R", i+1), "a", doubling, "b", fmt.Sprintf(`"R%d"`, i))
	}
	for _, c := range []struct {
		format         format.Format
		message, cause string
	}{
		{raw(t, `"string"`), long(1 << 40), "claims 1099511627776 bytes"},
		{raw(t, `"bytes"`), long(-1), "claims -1 bytes"},
		{raw(t, `{"type":"array","items":"null"}`), long(1 << 60), "items"},
		{raw(t, `{"type":"array","items":"null"}`), strings.Repeat(long(60000), 100), "items"},
		{raw(t, `{"type":"map","values":"int"}`), long(-1<<63) + long(0), "items"},
		{raw(t, doubling), "x", "more values than it has bytes"},
		{raw(t, recordOf("R", "next", `["null","R"]`)), strings.Repeat(long(1), 200), "128 levels"},
		{raw(t, recordOf("R", "on", `"boolean"`)), "\x02", `field "on"`},
		{raw(t, `["null","int"]`), long(2), "no member 2"},
		{raw(t, recordOf("R", "id", `"int"`)), string(ft.Framed(1, long(7))), "format.framing=registry"},
		{avro.Container(""), file(`"null"`, "null", 1<<60, "", 1), "more values than it has bytes"},
		{avro.Container(""), file(`"int"`, "snappy", 1, "\x80\x80\x80\x0fxxxx", 1), "damaged"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		ft.WantFault(t, c.format.NewDecoder(), ft.Record(c.message), fault.BadRecord, c.cause)
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 32<<20 {
			t.Errorf("%s: %d bytes were allocated", c.cause, after.TotalAlloc-before.TotalAlloc)
		}
	}
}

func FuzzDecode(f *testing.F) {
	schema := recordOf("R", "id", `"long"`, "price", money, "tags",
		`{"type":"map","values":{"type":"array","items":["null","float","string"]}}`,
		"big", logical("bytes", "big-decimal"), "next", `["null","R",{"type":"enum","name":"E","symbols":["a"]}]`)
	row := long(1) + text("\x07") + long(1) + text("k") + long(1) + long(2) + text("v") + long(0) + long(0) +
		text(text("\x01")+long(1)) + long(0)
	seeds := [][]byte{[]byte(row), []byte(file(schema, "null", 1, row, 2))}
	for _, codec := range codecs() {
		seeds = append(seeds, container(f, `"string"`, codec, "a", "b", "c"))
	}
	ft.Fuzz(f, []format.Format{raw(f, schema), avro.Container("")}, seeds...)
}
