package avro_test

import (
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/twmb/avro/ocf"

	ft "millrace/connectors/format/formattest"
)

// sample is an Avro type, and a source of its values as the library takes them.
type sample struct {
	schema string
	value  func() any
}

type generator struct {
	ft.Random
	names int
}

func (g *generator) name() string {
	g.names++
	return fmt.Sprint("n", g.names)
}

func (g *generator) scalar() sample {
	instant := func() any { return time.UnixMicro(g.Int64N(8e15) - 2e15) }
	return ft.Pick(g.Random,
		sample{`"boolean"`, func() any { return g.IntN(2) == 0 }},
		sample{`"int"`, func() any { return int32(g.Bits()) }},
		sample{`"long"`, func() any { return g.Bits() }},
		sample{`"float"`, func() any { return float32(g.NormFloat64()) }},
		sample{`"double"`, func() any { return g.NormFloat64() * float64(g.Bits()) }},
		sample{`"string"`, func() any { return g.Text() }},
		sample{`"bytes"`, func() any { return []byte(g.Text() + "\x00") }},
		sample{`{"type":"fixed","name":"` + g.name() + `","size":3}`, func() any {
			return []byte{0, 'a', byte(g.IntN(128))}
		}},
		sample{`{"type":"enum","name":"` + g.name() + `","symbols":["x","y","z"]}`, func() any {
			return ft.Pick(g.Random, "x", "y", "z")
		}},
		sample{logical("int", "date"), instant},
		sample{logical("long", "timestamp-millis"), instant},
		sample{logical("long", "timestamp-micros"), instant},
		sample{logical("string", "uuid"), func() any {
			return fmt.Sprintf("%08x-0000-4000-8000-%012x", g.Uint32(), g.Int64N(1<<48))
		}},
		sample{money, func() any { return big.NewRat(g.Bits()%1e9, 100) }},
		sample{`{"type":"bytes","logicalType":"decimal","precision":38,"scale":10}`, func() any {
			return big.NewRat(g.Bits(), 100)
		}},
	)
}

func (g *generator) sample(depth int) sample {
	switch choice := g.IntN(7); {
	case choice == 0:
		inner := g.scalar()
		return sample{ft.Pick(g.Random, `["null",`+inner.schema+`]`, `[`+inner.schema+`,"null"]`), func() any {
			return ft.Pick(g.Random, nil, inner.value())
		}}
	case depth == 0 || choice > 3:
		return g.scalar()
	case choice == 1:
		inner := g.sample(depth - 1)
		return sample{`{"type":"array","items":` + inner.schema + `}`, func() any {
			items := make([]any, g.IntN(4))
			for i := range items {
				items[i] = inner.value()
			}
			return items
		}}
	case choice == 2:
		inner := g.sample(depth - 1)
		return sample{`{"type":"map","values":` + inner.schema + `}`, func() any {
			items := map[string]any{}
			for range g.IntN(4) {
				items[g.Text()] = inner.value()
			}
			return items
		}}
	}
	return g.record(1+g.IntN(3), depth-1, nil)
}

func (g *generator) record(count, depth int, id *sample) sample {
	var names, declared []string
	var fields []sample
	for i := range count {
		name, field := g.name(), g.sample(depth)
		if i == 0 && id != nil {
			name, field = "id", *id
		}
		names, fields, declared = append(names, name), append(fields, field), append(declared, name, field.schema)
	}
	return sample{recordOf(g.name(), declared...), func() any {
		values := map[string]any{}
		for i, field := range fields {
			values[names[i]] = field.value()
		}
		return values
	}}
}

// The table is the one that table.create makes, so this also shows that it holds every value.
func TestSameAsServer(t *testing.T) {
	for seed := range 8 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g, id := &generator{Random: ft.NewRandom(seed)}, 0
			row := g.record(25, 3, &sample{`"int"`, func() any { id++; return id }})
			rows := make([]any, 40)
			for i := range rows {
				rows[i] = row.value()
			}
			file := container(t, row.schema, ocf.DeflateCodec(1), rows...)
			l := ft.NewLoader(t, "", ft.Keys{"format": "avro", "format.framing": "container", "table.create": "true"})
			l.Add(ft.Record(file))
			l.WantAsServer("FORMAT Avro", file)
		})
	}
}
