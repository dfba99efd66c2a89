package workload

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Large returns the variants whose messages need far more memory than their own size. They measure the worker's peak
// memory.
func Large() []Workload {
	small := func(change func(*Workload)) func(*Workload) {
		return func(w *Workload) {
			change(w)
			w.Flags = []string{"--memory", "128MiB"}
		}
	}
	many := func(change func(*Workload)) func(*Workload) {
		return func(w *Workload) {
			change(w)
			w.Connectors, w.Partitions = 20, 2
		}
	}
	return []Workload{
		variant("long-arrays", longArrays(2_000_000, 32)),
		variant("sparse-rows", sparseRows),
		variant("32MiB-messages", longStrings(32<<20-64, 32, kgo.Lz4Compression())),
		variant("32MiB-uncompressed", longStrings(32<<20-64, 16, kgo.NoCompression())),
		variant("32MiB-zstd", longStrings(32<<20-64, 32, kgo.ZstdCompression())),
		variant("32MiB-dead-letters", func(w *Workload) {
			longStrings(32<<20-64, 16, kgo.Lz4Compression())(w)
			w.BadEvery, w.Config["errors.tolerance"] = 1, "all"
		}),
		variant("padded", padded),
		variant("long-arrays-20-connectors", many(longArrays(500_000, 160))),
		variant("padded-20-connectors", many(padded)),
		variant("8MiB-messages-128MiB", small(longStrings(8<<20, 64, kgo.Lz4Compression()))),
		variant("long-arrays-128MiB", small(longArrays(200_000, 160))),
		variant("padded-128MiB", small(padded)),
		variant("padded-20-connectors-128MiB", small(many(padded))),
	}
}

// longArrays has the given number of messages. Each is one row with an array of digits.
func longArrays(length, messages int) func(*Workload) {
	return func(w *Workload) {
		w.Rows, w.Columns, w.Layout, w.Proof = messages, "id UInt32, numbers Array(UInt64)", "ORDER BY id", "length(numbers)"
		w.Producer = []kgo.Opt{
			kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerBatchMaxBytes(int32(3 * length)),
		}
		w.generate = func(i int, _ *rand.Rand) ([]byte, uint64) {
			return fmt.Appendf(nil, `{"id":%d,"numbers":[%s1]}`, i, strings.Repeat("7,", length-1)), uint64(length)
		}
	}
}

// sparseRows has messages of under 1 MB, whose 105,000 rows each feed one of 200 columns.
func sparseRows(w *Workload) {
	const n = 200
	name := func(c int) string { return string([]byte{byte('a' + c/20), byte('a' + c%20)}) }
	columns := make([]string, n)
	for c := range columns {
		columns[c] = "`" + name(c) + "` UInt64"
	}
	w.Rows = 16 * 105_000
	w.Pack = 105_000
	w.Columns = strings.Join(columns, ", ")
	w.Layout = "ORDER BY tuple()"
	w.Proof = "aa"
	w.Producer = []kgo.Opt{kgo.ProducerBatchMaxBytes(1 << 20)}
	w.generate = func(i int, _ *rand.Rand) (message []byte, proof uint64) {
		if i%n == 0 {
			proof = 1
		}
		return fmt.Appendf(nil, `{"%s":1}`, name(i%n)), proof
	}
}

// longStrings has the given number of messages. Each is one row with a text of the given size that has escapes.
func longStrings(size, messages int, codec kgo.CompressionCodec) func(*Workload) {
	return func(w *Workload) {
		const line = `0123456789abcd\n`
		w.Rows, w.Columns, w.Layout, w.Proof = messages, "id UInt32, text String", "ORDER BY id", "length(text)"
		w.Producer = []kgo.Opt{kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(int32(size + 1024))}
		w.generate = func(i int, _ *rand.Rand) ([]byte, uint64) {
			lines := size / len(line)
			return fmt.Appendf(nil, `{"id":%d,"text":"%s"}`, i,
				bytes.Repeat([]byte(line), lines)), uint64(lines * (len(line) - 1))
		}
	}
}

// padded has small messages, which FixedString makes 100 times as large.
func padded(w *Workload) {
	w.Rows, w.Columns, w.Layout, w.Proof = 100_000, "id UInt32, codes Array(FixedString(256))", "ORDER BY id", "id"
	w.generate = func(i int, _ *rand.Rand) ([]byte, uint64) {
		return fmt.Appendf(nil, `{"id":%d,"codes":[%s1]}`, i, strings.Repeat("7,", 49)), uint64(i)
	}
}
