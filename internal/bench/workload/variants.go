package workload

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Variants returns Telemetry under the name "plain", and then copies of it with one thing changed. Each is compared
// with the first, and not with the Kafka engine.
func Variants() []Workload {
	codec := func(c kgo.CompressionCodec) func(*Workload) {
		return func(w *Workload) { w.Producer = []kgo.Opt{kgo.ProducerBatchCompression(c)} }
	}
	return []Workload{
		variant("plain", func(*Workload) {}),
		variant("bad-records", func(w *Workload) { w.BadEvery, w.Config["errors.tolerance"] = 100, "all" }),
		variant("view", withView),
		variant("view-rejects", rejecting(withView)),
		variant("default", withDefault),
		variant("default-rejects", rejecting(withDefault)),
		variant("128MiB", func(w *Workload) { w.Flags = []string{"--memory", "128MiB"} }),
		variant("1-partition", func(w *Workload) { w.Partitions = 1 }),
		variant("2000-partitions", func(w *Workload) { w.Partitions = 2000 }),
		variant("100-connectors", func(w *Workload) { w.Connectors, w.Partitions = 100, 1 }),
		variant("50-tables", routed),
		variant("1MiB-messages", func(w *Workload) {
			w.Pack = 3700
			w.Producer = []kgo.Opt{kgo.ProducerBatchMaxBytes(2 << 20)}
		}),
		variant("single-records", func(w *Workload) { w.Producer = []kgo.Opt{kgo.ProducerBatchMaxBytes(512)} }),
		variant("uncompressed", codec(kgo.NoCompression())),
		variant("gzip", codec(kgo.GzipCompression())),
		variant("snappy", codec(kgo.SnappyCompression())),
		variant("zstd", codec(kgo.ZstdCompression())),
		variant("filter", func(w *Workload) { w.Config["filter"] = `value >= 0 && name != "none"` }),
		variant("paths", paths),
		variant("debezium", changes),
		variant("500-columns", manyColumns),
		variant("shuffled", shuffled),
		variant("nested", nested),
		// The proxies take CPU too, so the next two variants should be compared with this one.
		variant("proxied", func(w *Workload) { w.Network = &Network{} }),
		variant("tls", func(w *Workload) { w.Network = &Network{TLS: true} }),
		variant("20ms", func(w *Workload) { w.Network = &Network{RoundTrip: 20 * time.Millisecond} }),
	}
}

func variant(name string, change func(*Workload)) Workload {
	w := Telemetry()
	w.Name, w.Rows, w.Peer, w.Config = name, 3_000_000, Peer{}, map[string]string{}
	change(&w)
	return w
}

// wrap puts text around each message.
func (w *Workload) wrap(before func(i int) string, after string) {
	generate := w.generate
	w.generate = func(i int, r *rand.Rand) ([]byte, uint64) {
		message, proof := generate(i, r)
		return slices.Concat([]byte(before(i)), message, []byte(after)), proof
	}
}

func routed(w *Workload) {
	w.Tables, w.Config["clickhouse.table"] = 50, "t{field.to}"
	generate := w.generate
	w.generate = func(i int, r *rand.Rand) ([]byte, uint64) {
		message, proof := generate(i, r)
		return fmt.Appendf(message[:len(message)-1], `,"to":%d}`, r.IntN(50)), proof
	}
}

func paths(w *Workload) {
	w.wrap(func(int) string { return `{"data":{"events":[` }, `]}}`)
	for _, name := range []string{"event_id", "tenant", "name", "properties", "value", "ts"} {
		w.Config["column."+name+".from"] = "$.data.events[0]." + name
	}
}

func changes(w *Workload) {
	w.Columns, w.Config["envelope"] = w.Columns+", _deleted UInt8", "debezium"
	w.wrap(func(i int) string {
		return fmt.Sprintf(`{"op":"c","ts_ms":%d,"source":{"db":"app","table":"events","lsn":%d},"before":null,"after":`,
			1_775_000_000_000+i, 8*i)
	}, "}")
}

func manyColumns(w *Workload) {
	const n = 500
	columns := make([]string, n)
	for c := range columns {
		columns[c] = fmt.Sprintf("c%d UInt32", c)
	}
	w.Rows, w.Columns, w.Layout, w.Proof = 200_000, strings.Join(columns, ", "), "ORDER BY c0", "c499"
	w.generate = func(_ int, r *rand.Rand) (message []byte, proof uint64) {
		for c := range n {
			proof = r.Uint64N(100_000)
			message = fmt.Appendf(message, `,"c%d":%d`, c, proof)
		}
		message[0] = '{'
		return append(message, '}'), proof
	}
}

// shuffled gives the fields in any order, and leaves out each of the first three one time in five.
func shuffled(w *Workload) {
	generate := w.generate
	w.generate = func(i int, r *rand.Rand) ([]byte, uint64) {
		message, proof := generate(i, r)
		var fields [][]byte
		// Within a string, a quote follows a backslash and never a comma.
		for n, field := range bytes.Split(message[2:len(message)-1], []byte(`,"`)) {
			if n >= 3 || r.IntN(5) > 0 {
				fields = append(fields, field)
			}
		}
		r.Shuffle(len(fields), func(a, b int) { fields[a], fields[b] = fields[b], fields[a] })
		return fmt.Appendf(nil, `{"%s}`, bytes.Join(fields, []byte(`,"`))), proof
	}
}

// nested has an array, a map and a tuple, of about the same length, in place of the string of JSON.
func nested(w *Workload) {
	w.Columns = strings.Replace(w.Columns, "properties String",
		"items Array(UInt32), labels Map(String, String), request Tuple(path String, status UInt16, hops Array(String))", 1)
	w.Proof = "arraySum(items) + length(labels['session']) + request.status + length(request.hops)"
	generate := w.generate
	w.generate = func(i int, r *rand.Rand) ([]byte, uint64) {
		message, _ := generate(i, r)
		a, b, status, session := r.IntN(1000), r.IntN(1000), 200+100*r.IntN(4), fmt.Sprintf("%x", r.Uint64())
		return fmt.Appendf(nil,
			`%s"items":[%d,%d],"labels":{"from":"%s","session":"%s"},"request":{"path":"/v2/%06d","status":%d,`+
				`"hops":["edge","api"]}%s`,
			message[:bytes.Index(message, []byte(`"properties"`))], a, b, pick(r, eventNames), session, r.IntN(1e6), status,
			message[bytes.Index(message, []byte(`,"value"`)):]), uint64(a + b + len(session) + status + 2)
	}
}
