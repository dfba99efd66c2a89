package mapping_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"millrace/connectors/column"
	"millrace/connectors/format/formattest"
	"millrace/connectors/mapping"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

// keyTypes give JSON for the n-th value of a type. Values differ in their high bits, their low
// bits and their signs.
var keyTypes = []struct {
	name  string
	value func(n int64) string
}{
	{"Int8", func(n int64) string { return fmt.Sprint(int8(n)) }},
	{"UInt16", func(n int64) string { return fmt.Sprint(uint16(n)) }},
	{"Int32", func(n int64) string { return fmt.Sprint(int32(n)) }},
	{"Int64", func(n int64) string { return fmt.Sprint(n) }},
	{"UInt64", func(n int64) string { return fmt.Sprint(uint64(n)) }},
	{"Int128", func(n int64) string { return fmt.Sprintf(`"%d%018d"`, n%3+n%2*7, uint64(n)%1e18) }},
	{"UInt256", func(n int64) string { return fmt.Sprintf(`"1%d%030d"`, uint8(n)%3, uint64(n)) }},
	{"LowCardinality(Int16)", func(n int64) string { return fmt.Sprint(int16(n)) }},
	{"Decimal(9, 2)", func(n int64) string { return fmt.Sprintf("%d.25", n%1e6) }},
	{"Decimal(38, 3)", func(n int64) string { return fmt.Sprintf("%d.125", n) }},
	{"Bool", func(n int64) string { return fmt.Sprint(n&1 == 0) }},
	{"Enum8('a' = 5, 'b' = -3, 'c' = 0)", func(n int64) string { return fmt.Sprintf(`"%c"`, 'a'+uint64(n)%3) }},
	{"Date", func(n int64) string { return fmt.Sprintf(`"%d-03-04"`, 1971+uint64(n)%170) }},
	{"Date32", func(n int64) string { return fmt.Sprintf(`"%d-03-04"`, 1901+uint64(n)%390) }},
	{"DateTime", func(n int64) string { return time.Unix(int64(uint32(n)), 0).UTC().Format(`"2006-01-02 15:04:05"`) }},
	{"DateTime64(3)", func(n int64) string {
		return fmt.Sprintf(`"%d-03-04 00:00:00.%03d"`, 1901+uint64(n)%390, uint64(n)%1000)
	}},
	{"UUID", func(n int64) string { return fmt.Sprintf(`"%016x%016x"`, uint64(n), uint64(n%3)) }},
	{"IPv4", func(n int64) string { return fmt.Sprintf(`"%d.0.0.%d"`, uint8(n), uint8(n>>8)) }},
	{"IPv6", func(n int64) string { return fmt.Sprintf(`"%x::%x"`, uint16(n), uint16(n>>16)) }},
	{"FixedString(3)", func(n int64) string { return fmt.Sprintf(`"%.3s"`, fmt.Sprint(n%1000)) }},
	{"String", func(n int64) string { return fmt.Sprintf(`"%s%d"`, strings.Repeat("é", int(uint8(n))), n%2) }},
	{"LowCardinality(String)", func(n int64) string { return fmt.Sprintf(`"%x"`, n%5000) }},
}

func TestSortedBlocksAreInTheServersOrder(t *testing.T) {
	testbed.Slow(t)
	s := newServer(t)
	const others = ", seq UInt32, f Nullable(Float32), long String DEFAULT 'none', " +
		"few LowCardinality(Nullable(String)), pair Tuple(Int8, String)"
	for seed := range 3 * len(keyTypes) {
		r := rand.New(rand.NewPCG(uint64(seed), 0))
		rows := 300 + r.IntN(3000)
		var declared, key []string
		var pools [][]string
		for i := range 1 + r.IntN(3) {
			typ := keyTypes[(seed+i*r.IntN(len(keyTypes)))%len(keyTypes)]
			pool := make([]string, 8+r.IntN(rows/8-9)>>r.IntN(8))
			for j := range pool {
				pool[j] = typ.value(int64(r.Uint64()) >> (r.IntN(3) * 25))
			}
			key, declared, pools = append(key, fmt.Sprint("k", i)), append(declared,
				fmt.Sprint("k", i, " ", typ.name)), append(pools, pool)
		}
		columns := strings.Join(declared, ", ") + others
		s.table("sorted", columns)
		s.table("t", columns)

		var spans []column.Span
		for seq := 0; seq < rows; {
			writer := s.newWriter(mapping.Options{})
			for end := min(seq+2+r.IntN(rows), rows); seq < end; seq++ {
				text := fmt.Sprintf(`{"seq":%d,"pair":[%d,"%d"]`, seq, int8(seq), seq)
				for i, pool := range pools {
					text += fmt.Sprintf(`,"k%d":%s`, i, pool[r.IntN(len(pool))])
				}
				if r.IntN(3) > 0 {
					text += fmt.Sprintf(`,"f":%d.5,"few":"%d","long":"%s"`, seq, seq%300, strings.Repeat("x", 3000>>r.IntN(13)))
				}
				addText(t, writer, text+"}")
			}
			spans = append(spans, column.Span{Rows: writer.Rows()[0], From: r.IntN(2), To: writer.Rows()[0].Len()})
		}
		body := column.Encode(spans, batchTime)
		testbed.Must(t, s.send("t", body))
		var payload []byte
		for part := range body.Sorted(key) {
			payload = append(payload, part...)
		}
		if len(payload) != body.Size() {
			t.Fatalf("seed %d: %d bytes became %d", seed, body.Size(), len(payload))
		}
		body.Parts = [][]byte{payload}
		testbed.Must(t, s.send("sorted", body))
		if s.run("SELECT * FROM sorted") != s.run("SELECT * FROM t ORDER BY "+strings.Join(key, ", ")+", seq") {
			t.Errorf("seed %d: the rows differ for the key %s", seed, declared)
		}
	}
}

func TestBlocksThatAreLeftToTheServer(t *testing.T) {
	table := describe("id UInt32", "name String", "f Float64", "n Nullable(Int8)", "absent Int8", "list Array(Int8)")
	extraFields := map[string]string{"name": "", "f": "", "n": "", "absent": "", "unknown": "", "id": `,"list":[1]`}
	for key, extra := range extraFields {
		writer := newMapper(t, mapping.Options{}).NewRowWriter(table)
		for i := 1000; i > 0; i-- {
			addText(t, writer, fmt.Sprintf(`{"id":%[1]d,"name":"%[1]d","f":%[1]d,"n":%d%s}`, i, i%100, extra))
		}
		body := whole(writer.Rows()[0])
		var payload []byte
		for part := range body.Sorted([]string{key}) {
			payload = append(payload, part...)
		}
		if !bytes.Equal(payload, bytes.Join(body.Parts, nil)) {
			t.Errorf("the block was changed for the key %s", key)
		}
	}
}

// Rows that are sorted by the worker must end as those that the server sorts.
func TestSortingShowsNowhere(t *testing.T) {
	const rows, engine = 1000, " ENGINE ReplacingMergeTree ORDER BY (`the key`, half)"
	load := func(columns string, statements ...string) (l *formattest.Loader, sorted bool) {
		l = formattest.NewLoader(t, "`the key` UInt8, half UInt8, seq UInt32"+columns+engine, formattest.Keys{})
		l.Exec(statements...)
		for seq := range rows {
			l.Add(message(fmt.Sprintf(`{"the key":%d,"half":%d,"seq":%d,"%s":1}`, seq*7%50, seq%2, seq, longName)))
		}
		l.Want("SELECT count(), min(seq) FROM t FINAL", "50 950")
		l.Exec("SYSTEM FLUSH LOGS")
		return l, l.Int("SELECT sum(ProfileEvents['MergeTreeDataWriterBlocksAlreadySorted']) FROM system.query_log "+
			"WHERE has(tables, currentDatabase() || '.t')") > 0
	}
	for _, columns := range []string{"", ", at DateTime DEFAULT now()", ", " + longName + " UInt8"} {
		if _, sorted := load(columns); !sorted {
			t.Errorf("with %.30q, the server had to sort", columns)
		}
	}
	l, _ := load(", number UInt64 MATERIALIZED rowNumberInAllBlocks()")
	l.Want("SELECT countIf(number != seq) FROM t", "0")
	l, _ = load("", "CREATE TABLE latest (seq UInt32) ENGINE MergeTree ORDER BY seq "+chtest.Window,
		"CREATE MATERIALIZED VIEW feed TO latest AS SELECT anyLast(seq) AS seq FROM t WHERE half = 0")
	l.Want("SELECT seq FROM latest", "998")
}

// longName makes a statement too long for a URL, so that it precedes the block.
var longName = strings.Repeat("n", 5000)
