package mapping_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"millrace/connectors/column"
	"millrace/connectors/format"
	"millrace/connectors/mapping"
	"millrace/connectors/memory"
	"millrace/connectors/panics"
	"millrace/connectors/record"
	"millrace/internal/dbname"
	"millrace/internal/topic"
)

// fixedMemory is a source of up to limit bytes.
type fixedMemory struct{ limit, taken int64 }

func (m *fixedMemory) Take(_, n int64) error {
	if m.taken+n > m.limit {
		return &memory.ShortError{Need: m.taken + n}
	}
	m.taken += n
	return nil
}

func (m *fixedMemory) Give(n int64) { m.taken -= n }

// oneTable is a Catalog of a table with the columns c0, c1 and so on.
type oneTable struct {
	mapping.Catalog
	table column.Table
}

func (o *oneTable) Table(context.Context, dbname.Table) (*column.Table, error) {
	return &o.table, nil
}

func tableOf(types ...string) *oneTable {
	o := &oneTable{table: column.Table{Name: dbname.Table{Database: "default", Name: "t"}}}
	for i, name := range types {
		o.table.Columns = append(o.table.Columns, column.Def{Name: fmt.Sprint("c", i), Type: name})
	}
	return o
}

func TestAWriterAsksForMemoryBeforeItGrows(t *testing.T) {
	t.Parallel()
	const small, large = 2 << 20, 256 << 20
	digits := "[" + strings.Repeat("1,", 100_000) + "1]"
	text := strings.Repeat("x", 3<<20)
	var sparse strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&sparse, `{"c%d":1}`, i%50)
	}
	for name, c := range map[string]struct {
		options mapping.Options
		types   []string
		message string
	}{
		"a long array":     {types: []string{"Array(UInt8)"}, message: `{"c0":` + digits + `}`},
		"an ignored array": {types: []string{"UInt8"}, message: `{"c0":1,"other":` + digits + `}`},
		"an array in text": {types: []string{"Array(UInt8)"}, message: `{"c0":"` + digits + `"}`},
		"a long string":    {types: []string{"String"}, message: `{"c0":"` + text + `"}`},
		"ignored escapes":  {types: []string{"UInt8"}, message: `{"c0":1,"other":"\n` + text + `"}`},
		"sparse rows":      {types: strings.Fields(strings.Repeat("UInt64 ", 50)), message: sparse.String()},
		"late values": {types: []string{"UInt8", "FixedString(256)"},
			message: strings.Repeat(`{"c0":1}`, 20_000) + `{"c1":"a"}`},
		"wide elements": {types: []string{"Array(FixedString(4096))"},
			message: `{"c0":[` + strings.Repeat("1,", 1000) + `1]}`},
		"a variant":     {types: []string{"Variant(String, Array(UInt8))"}, message: `{"c0":"` + text + `"}`},
		"a dynamic":     {types: []string{"Dynamic"}, message: `{"c0":"` + text + `"}`},
		"a JSON column": {types: []string{"JSON"}, message: `{"c0":{"a":"` + text + `"}}`},
		"a dictionary":  {types: []string{"LowCardinality(String)"}, message: `{"c0":"` + text[:1200<<10] + `"}`},
		"raw":           {mapping.Options{Format: "raw"}, []string{"String"}, text},
		"parsed by a server": {mapping.Options{Format: "clickhouse:JSONEachRow"}, []string{"UInt8"},
			`{"c0":1,"other":` + digits + `}`},
		"Connect's envelope": {mapping.Options{Format: "connect-json"}, []string{"UInt8"},
			`{"schema":null,"payload":{"c0":1,"other":` + digits + `}}`},
		"Debezium's": {mapping.Options{Envelope: "debezium"}, []string{"UInt8"},
			`{"op":"c","after":{"c0":1},"source":` + digits + `}`},
	} {
		t.Run(name, func(t *testing.T) {
			mapper, err := mapping.New(c.options)
			if err != nil {
				t.Fatal(err)
			}
			catalog := tableOf(c.types...)
			if c.options.Envelope != "" {
				catalog.table.Columns = append(catalog.table.Columns, column.Def{Name: "_deleted", Type: "UInt8"})
			}
			writer, source := mapper.NewRowWriter(catalog), &fixedMemory{limit: small}
			writer.Limit(source, 0)
			rec := &record.Record{Partition: topic.Partition{Topic: "t"}, Value: []byte(c.message)}
			err = writer.Append(t.Context(), rec, 0)
			if _, short := errors.AsType[*memory.ShortError](err); !short || writer.Size() > 0 || writer.Cap() > small {
				t.Fatalf("with little memory: %d bytes of rows in %d, and %.200v", writer.Size(), writer.Cap(), err)
			}
			writer.Unlimit()
			writer, source.limit = mapper.NewRowWriter(catalog), large
			writer.Limit(source, 0)
			if err := writer.Append(t.Context(), rec, 0); err != nil || writer.Size() == 0 ||
				int64(writer.Cap()+writer.EncodingSize()) > source.taken+1<<10 {
				t.Fatalf("with enough: %d bytes held, %d taken, and %.200v", writer.Cap(), source.taken, err)
			}
			if writer.Unlimit(); source.taken != 0 {
				t.Errorf("%d bytes are not given back", source.taken)
			}
		})
	}
}

type brokenFormat struct{}

func (f brokenFormat) NewDecoder() format.Decoder { return f }

func (brokenFormat) Decode(_ context.Context, rec *record.Record, _ *format.Builder) error {
	if len(rec.Value) > 0 {
		panic(string(rec.Value))
	}
	return nil
}

func TestAWriterTakesNothingAfterAPanic(t *testing.T) {
	t.Parallel()
	mapper, err := mapping.New(mapping.Options{})
	if err != nil {
		t.Fatal(err)
	}
	mapper.UseFormat(brokenFormat{})
	writer := mapper.NewRowWriter(tableOf("UInt8"))
	for _, value := range []string{"secret", ""} {
		err := writer.Append(t.Context(), &record.Record{Offset: int64(len(value)), Value: []byte(value)}, 0)
		if !panics.Is(err) || !strings.Contains(err.Error(), "offset 6") || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v", err)
		}
	}
}
