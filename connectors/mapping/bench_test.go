package mapping_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/mapping"
	"millrace/connectors/record"
	"millrace/internal/testbed"
)

type workload struct {
	name    string
	catalog described
	options mapping.Options
	message func(g generator) string
}

func (g generator) event() string {
	return pick(g, "click", "view", "purchase", "signup", "login", "logout", "search", "add_to_cart")
}

func (g generator) recent(layout string) string {
	return time.UnixMilli(1700000000000 + g.Int64N(3e9)).UTC().Format(layout)
}

var narrowTable = describe("user_id UInt64", "event String", "time DateTime")

func narrowMessage(g generator) string {
	return fmt.Sprintf(`{"user_id":%d,"event":"%s","time":"%s"}`, g.IntN(1e6), g.event(), g.recent(time.DateTime))
}

func telemetry() workload {
	return workload{name: "telemetry", catalog: describe("id UUID", "tenant LowCardinality(String)",
		"name LowCardinality(String)",
		"payload String", "value Float32", "time DateTime64(3)"),
		message: func(g generator) string {
			payload := fmt.Sprintf(`{"path":"/products/%d","referrer":"%s","browser":"%s","country":"DE","session":%d}`,
				g.IntN(1e5), g.event(), pick(g, "firefox", "chrome", "safari"), g.IntN(1e9))
			return fmt.Sprintf(`{"id":"%s","tenant":"tenant-%d","name":"%s","payload":%q,"value":%.3f,"time":"%s"}`,
				uuid.NewMD5(uuid.Nil, []byte(payload)), g.IntN(200), g.event(), payload, g.Float64()*1000,
				g.recent("2006-01-02 15:04:05.000"))
		}}
}

// wide has fields in varying order, a fifth of them missing, and some that no column takes.
func wide(name string, fields int) workload {
	kinds := []struct {
		name  string
		value func(g generator) string
	}{
		{"UInt32", func(g generator) string { return fmt.Sprint(g.IntN(1e9)) }},
		{"String", func(g generator) string { return `"Grüße aus Köln, 東京 ` + g.event() + `"` }},
		{"LowCardinality(String)", func(g generator) string { return `"` + g.event() + `"` }},
		{"Nullable(Float64)", func(g generator) string { return fmt.Sprintf("%.4f", g.Float64()*1000) }},
		{"DateTime64(3)", func(g generator) string { return `"` + g.recent(time.RFC3339Nano) + `"` }},
		{"Decimal(18, 2)", func(g generator) string { return fmt.Sprintf("%.2f", g.Float64()*1000) }},
		{"Array(UInt16)", func(g generator) string {
			return "[" + g.list(8, func(int) string { return fmt.Sprint(g.IntN(1e4)) }) + "]"
		}},
		{"Tuple(city String, zip UInt32)", func(g generator) string {
			return fmt.Sprintf(`{"city":"%s","zip":%d}`, g.event(), g.IntN(1e5))
		}},
		{"Map(String, String)", func(g generator) string {
			return "{" + g.list(4, func(i int) string { return fmt.Sprintf(`"key%d":"%s"`, i, g.event()) }) + "}"
		}},
		{"Bool", func(g generator) string { return pick(g, "true", "false") }},
	}
	var columns []string
	for i := range fields {
		columns = append(columns, fmt.Sprintf("field_number_%d %s", i, kinds[i%len(kinds)].name))
	}
	return workload{name: name, catalog: describe(columns...), message: func(g generator) string {
		var parts []string
		for _, i := range g.Perm(fields + 3)[:fields*4/5] {
			parts = append(parts, fmt.Sprintf(`"field_number_%d":%s`, i, kinds[i%len(kinds)].value(g)))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}}
}

func (w workload) records(n int) []*record.Record {
	g := generator{rand.New(rand.NewPCG(1, 1))}
	records := make([]*record.Record, n)
	for i := range records {
		records[i] = message(w.message(g))
	}
	return records
}

func fill(t testing.TB, writer *mapping.RowWriter, records []*record.Record) {
	ctx := t.Context()
	writer.Reset()
	for _, rec := range records {
		if err := writer.Append(ctx, rec, 0); err != nil && fault.KindOf(err) != fault.BadRecord {
			t.Fatal(err)
		}
	}
}

func TestNoAllocationForEachRecord(t *testing.T) {
	narrow := workload{name: "narrow", catalog: narrowTable, message: narrowMessage}
	for _, w := range []workload{narrow, telemetry(), wide("wide", 50)} {
		writer, records := newMapper(t, w.options).NewRowWriter(w.catalog), w.records(1000)
		n := testing.AllocsPerRun(2, func() { fill(t, writer, records) })
		if n > 100 || writer.Rows()[0].Len() != len(records) {
			t.Errorf("%s: %v allocations for %d rows", w.name, n, writer.Rows()[0].Len())
		}
	}
}

// BenchmarkRow decodes and encodes a few MiB at a time, and reports the cost of one row.
func BenchmarkRow(b *testing.B) {
	for _, w := range []workload{
		{name: "narrow", catalog: narrowTable, message: narrowMessage},
		telemetry(),
		wide("wide", 50),
		wide("500 columns", 500),
		{name: "narrow, 1% bad", catalog: narrowTable, message: func(g generator) string {
			if g.IntN(100) == 0 {
				return `{"user_id":1,"event":"x","time":"yesterday"}`
			}
			return narrowMessage(g)
		}},
		{name: "narrow, epoch", catalog: narrowTable, message: func(g generator) string {
			return fmt.Sprintf(`{"user_id":%d,"event":"%s","time":%d}`, g.IntN(1e6), g.event(), 1700000000000+g.Int64N(3e9))
		}},
		{"narrow, offsets", describe("user_id UInt64", "event String", "time DateTime", "_partition UInt32",
			"_offset UInt64"), mapping.Options{}, narrowMessage},
		{"narrow, filtered", narrowTable, mapping.Options{Filter: `event != "view" && user_id > 10`}, narrowMessage},
		{"narrow, routed", narrowTable, mapping.Options{Table: "{field.event}"}, narrowMessage},
	} {
		b.Run(w.name, func(b *testing.B) {
			writer := newMapper(b, w.options).NewRowWriter(w.catalog)
			records := w.records(2 << 20 / len(w.records(1)[0].Value))
			for b.Loop() {
				fill(b, writer, records)
				for _, rows := range writer.Rows() {
					whole(rows)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(records)), "ns/row")
		})
	}
}

func BenchmarkSmall(b *testing.B) {
	b.Run("a new writer with one row of 500 columns", func(b *testing.B) {
		w := wide("", 500)
		m, rec := newMapper(b, w.options), w.records(1)[0]
		for b.Loop() {
			writer := m.NewRowWriter(w.catalog)
			testbed.Must(b, writer.Append(b.Context(), rec, 0))
			whole(writer.Rows()[0])
		}
	})
	b.Run("2,000 spans of one row", func(b *testing.B) {
		w := telemetry()
		writer := newMapper(b, w.options).NewRowWriter(w.catalog)
		fill(b, writer, w.records(2000))
		var spans []column.Span
		for _, row := range rand.Perm(2000) {
			spans = append(spans, column.Span{Rows: writer.Rows()[0], From: row, To: row + 1})
		}
		for b.Loop() {
			column.Encode(spans, batchTime)
		}
	})
}
