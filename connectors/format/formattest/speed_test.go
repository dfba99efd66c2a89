package formattest_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protowire"

	"millrace/connectors/column"
	ft "millrace/connectors/format/formattest"
	"millrace/connectors/mapping"
	"millrace/connectors/record"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
)

// event is a row of telemetry.
type event struct {
	id, tenant, name, properties string
	value                        float32
	at                           time.Time
}

func (e event) texts() []string { return []string{e.id, e.tenant, e.name, e.properties} }

func (e event) json(at string) string {
	return fmt.Sprintf(`{"id":%q,"tenant":%q,"name":%q,"properties":%q,"value":%.2f,"at":%s}`, e.id, e.tenant, e.name,
		e.properties, e.value, at)
}

func (e event) time() string { return e.at.Format(time.DateTime + ".000") }

func (e event) avro() []byte {
	var b []byte
	for _, text := range e.texts() {
		b = append(binary.AppendVarint(b, int64(len(text))), text...)
	}
	return binary.AppendVarint(binary.LittleEndian.AppendUint32(b, math.Float32bits(e.value)), e.at.UnixMilli())
}

func (e event) protobuf() []byte {
	var b []byte
	for i, text := range e.texts() {
		b = protowire.AppendString(append(b, byte(i+1)<<3|2), text)
	}
	at := binary.AppendUvarint(append(binary.AppendUvarint([]byte{1 << 3}, uint64(e.at.Unix())), 2<<3),
		uint64(e.at.Nanosecond()))
	return protowire.AppendBytes(append(protowire.AppendFixed32(append(b, 5<<3|5), math.Float32bits(e.value)), 6<<3|2), at)
}

const (
	avroEvent = `{"type":"record","name":"Event","fields":[{"name":"id","type":"string"},{"name":"tenant","type":"string"},
{"name":"name","type":"string"},{"name":"properties","type":"string"},{"name":"value","type":"float"},
{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}}%s]}`
	protoEvent = `syntax = "proto3"; import "google/protobuf/timestamp.proto";
message Event { string id = 1; string tenant = 2; string name = 3; string properties = 4;
  float value = 5; google.protobuf.Timestamp at = 6; }`
	connectEvent = `{"type":"struct","fields":[{"type":"string","optional":false,"field":"id"},` +
		`{"type":"string","optional":false,"field":"tenant"},` +
		`{"type":"string","optional":false,"field":"name"},{"type":"string","optional":false,"field":"properties"},` +
		`{"type":"float","optional":false,"field":"value"},` +
		`{"type":"int64","name":"org.apache.kafka.connect.data.Timestamp","field":"at"}]}`
)

type workload struct {
	name   string
	keys   ft.Keys
	encode func(event) []byte
}

func workloads(t testing.TB) []workload {
	const registry, columns = "schema.registry.url", "id,tenant,name,properties,value,at"
	avro := ft.Keys{"format": "avro", registry: ft.NewRegistry(t, sr.TypeAvro,
		fmt.Sprintf(avroEvent, ""), fmt.Sprintf(avroEvent, `,{"name":"_deleted","type":"boolean"}`)).URL()}
	return []workload{
		{"json", ft.Keys{}, func(e event) []byte { return []byte(e.json(`"` + e.time() + `"`)) }},
		{"avro", avro, func(e event) []byte { return ft.Framed(1, e.avro()) }},
		{"avro in two versions", avro, func(e event) []byte {
			if e.id[0]%2 == 0 {
				return ft.Framed(1, e.avro())
			}
			return ft.Framed(2, append(e.avro(), 0))
		}},
		{"protobuf", ft.Keys{"format": "protobuf", registry: ft.NewRegistry(t, sr.TypeProtobuf, protoEvent).URL()},
			func(e event) []byte { return append(ft.Framed(1, "\x00"), e.protobuf()...) }},
		{"csv", ft.Keys{"format": "csv", "format.columns": columns}, func(e event) []byte {
			return fmt.Appendf(nil, `%s,%s,%s,"%s",%.2f,%s`, e.id, e.tenant, e.name,
				strings.ReplaceAll(e.properties, `"`, `""`), e.value, e.time())
		}},
		{"tsv", ft.Keys{"format": "tsv", "format.columns": columns}, func(e event) []byte {
			return fmt.Appendf(nil, "%s\t%.2f\t%s", strings.Join(e.texts(), "\t"), e.value, e.time())
		}},
		{"connect-json", ft.Keys{"format": "connect-json"}, func(e event) []byte {
			return fmt.Appendf(nil, `{"schema":%s,"payload":%s}`, connectEvent, e.json(fmt.Sprint(e.at.UnixMilli())))
		}},
		{"debezium", ft.Keys{"envelope": "debezium"}, func(e event) []byte {
			return fmt.Appendf(nil, `{"before":null,"after":%s,"op":"c"}`, e.json(`"`+e.time()+`"`))
		}},
	}
}

// telemetry is a Catalog of one table.
type telemetry struct {
	mapping.Catalog
	table *column.Table
}

func (c telemetry) Table(context.Context, dbname.Table) (*column.Table, error) {
	return c.table, nil
}

// filler returns a function that fills a writer with the given number of rows.
func (w workload) filler(t testing.TB, rows int) func() {
	config, err := ft.Parse(w.keys)
	testbed.Must(t, err)
	writer := config.Mapper.NewRowWriter(telemetry{table: &column.Table{Zone: time.UTC, Columns: []column.Def{
		{Name: "id", Type: "UUID"}, {Name: "tenant", Type: "LowCardinality(String)"},
		{Name: "name", Type: "LowCardinality(String)"},
		{Name: "properties", Type: "String"}, {Name: "value", Type: "Float32"}, {Name: "at", Type: "DateTime64(3)"},
		{Name: "_deleted", Type: "UInt8"},
	}}})
	r, records := ft.NewRandom(1), make([]*record.Record, rows)
	for i := range records {
		properties := fmt.Sprintf(`{"path":"/api/v2/invoices/%06d","status":200,"region":"eu-west-1",`+
			`"session":"%016x","latency_ms":%d}`,
			r.IntN(1e6), r.Uint64(), r.IntN(1000))
		records[i] = ft.Record(w.encode(event{
			id:         uuid.NewMD5(uuid.Nil, []byte(properties)).String(),
			tenant:     fmt.Sprint("tenant-", r.IntN(200)),
			name:       ft.Pick(r, "view", "click", "checkout"),
			properties: properties,
			value:      float32(r.IntN(1e5)) / 100,
			at:         time.UnixMilli(1700000000000 + r.Int64N(3e9)).UTC(),
		}))
	}
	ctx := t.Context()
	return func() {
		writer.Reset()
		for _, rec := range records {
			if err := writer.Append(ctx, rec, 0); err != nil {
				t.Fatal(err)
			}
		}
		if got := writer.Rows()[0].Len(); got != rows {
			t.Fatalf("%d rows of %d", got, rows)
		}
	}
}

func TestNoAllocationForEachRecord(t *testing.T) {
	for _, w := range workloads(t) {
		if n := testing.AllocsPerRun(2, w.filler(t, 1000)); n > 50 {
			t.Errorf("%s: %v allocations for 1,000 rows", w.name, n)
		}
	}
}

// BenchmarkRow decodes the same rows from each format into column buffers.
func BenchmarkRow(b *testing.B) {
	const rows = 5000
	for _, w := range workloads(b) {
		b.Run(w.name, func(b *testing.B) {
			fill := w.filler(b, rows)
			fill()
			for b.Loop() {
				fill()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
		})
	}
}
