package mapping_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"millrace/connectors/column"
	"millrace/connectors/mapping"
	"millrace/internal/testbed"
)

// sample is a type, and a source of JSON for it that docs/values.md says the server reads as we do.
type sample struct {
	name  string
	value func() string
	// key and dictionary say whether it may be a Map's key and LowCardinality.
	key, dictionary bool
}

type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) list(maxLen int, item func(i int) string) string {
	items := make([]string, g.IntN(maxLen+1))
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ",")
}

func (g generator) text() string {
	var text strings.Builder
	for range pick(g, 0, 1, 1, 3, 8, 20, 150) {
		text.WriteString(pick(g, "k", "q", " ", `"`, `\`, "\n", "é", "😀", "\x00", "<", "/"))
	}
	quoted, _ := json.Marshal(text.String())
	return string(quoted)
}

func (g generator) integer(bits int, signed bool) string {
	n := new(big.Int)
	for range pick(g, 3, bits/2, bits, bits) {
		n.Lsh(n, 1).Add(n, big.NewInt(g.Int64N(2)))
	}
	if signed && n.Bit(bits-1) == 1 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(bits)))
	}
	return n.String()
}

func (g generator) digits(maxLen int) string {
	return strings.ReplaceAll(g.list(maxLen, func(int) string { return fmt.Sprint(g.IntN(10)) }), ",", "")
}

func (g generator) time(layouts ...string) string {
	at := time.Unix(1e9+g.Int64N(1e9), g.Int64N(1e9)).In(time.FixedZone("", (g.IntN(49)-24)*1800))
	if at.Hour() == 2 { // which the clocks may skip
		at = at.Add(time.Hour)
	}
	return `"` + at.Format(pick(g, layouts...)) + `"`
}

func (g generator) scalar() sample {
	bits, signed := 8<<g.IntN(6), g.IntN(2) == 0
	precision := pick(g, 1, 9, 10, 18, 19, 38, 39, 76)
	scale := g.IntN(precision)
	maybeQuoted := func(s string) string { return pick(g, s, s, `"`+s+`"`) }
	instant := func() string { return g.time(time.RFC3339, time.RFC3339Nano, time.DateTime, "2006-01-02 15:04:05.000") }
	day := func() string { return g.time(time.DateOnly) }
	return pick(g,
		sample{fmt.Sprint(map[bool]string{true: "Int", false: "UInt"}[signed], bits), func() string {
			return maybeQuoted(g.integer(bits, signed))
		}, true, true},
		sample{pick(g, "Float32", "Float64"), func() string {
			return maybeQuoted(fmt.Sprint(float64(g.IntN(1<<16)-1<<15) / 8))
		}, false, true},
		sample{fmt.Sprintf("Decimal(%d, %d)", precision, scale), func() string {
			return maybeQuoted(strings.TrimSuffix(pick(g, "", "-")+"9"+g.digits(precision-scale-1)+"."+g.digits(scale), "."))
		}, false, false},
		sample{"Bool", func() string { return pick(g, "true", "false", "0", "1") }, false, false},
		sample{"String", g.text, true, true},
		sample{"String", func() string { return pick(g, g.text(), "1.50", "true", `{"a":[1,"b"]}`, "[]") }, false, true},
		sample{"FixedString(20)", func() string { return `"x` + g.digits(19) + `"` }, true, true},
		sample{"UUID", func() string { return `"` + uuid.NewMD5(uuid.Nil, []byte(g.digits(3))).String() + `"` }, true, true},
		sample{"IPv4", func() string { return fmt.Sprintf(`"10.%d.0.%d"`, g.IntN(256), g.IntN(256)) }, true, true},
		sample{"IPv6", func() string { return fmt.Sprintf(`"2001:db8::%x"`, g.IntN(1<<16)) }, true, true},
		sample{pick(g, "Enum8", "Enum16") + "('a' = 0, 'b,c' = 3)", func() string {
			return pick(g, `"a"`, `"b,c"`)
		}, true, false},
		sample{pick(g, "Date", "Date32"), day, true, true},
		sample{pick(g, "DateTime", "DateTime('Europe/Berlin')"), instant, false, true},
		sample{fmt.Sprintf("DateTime64(%d, 'Europe/Berlin')", g.IntN(10)), instant, false, false},
		sample{pick(g, "Time", "Time64(3)"), func() string { return g.time(time.TimeOnly) }, false, false},
	)
}

func (g generator) orNull(s sample) func() string {
	return func() string {
		if g.IntN(6) == 0 {
			return "null"
		}
		return s.value()
	}
}

func (g generator) sample(depth int) sample {
	switch choice := g.IntN(12); {
	case depth == 0 || choice < 3:
		s := g.scalar()
		if g.IntN(3) == 0 {
			s.name, s.value = "Nullable("+s.name+")", g.orNull(s)
		}
		if s.dictionary && g.IntN(2) == 0 {
			s.name = "LowCardinality(" + s.name + ")"
		}
		return s
	case choice < 5:
		element := g.sample(depth - 1)
		return sample{name: "Array(" + element.name + ")", value: func() string {
			return "[" + g.list(3, func(int) string { return element.value() }) + "]"
		}}
	case choice < 7:
		key, value := g.scalar(), g.sample(depth-1)
		for !key.key {
			key = g.scalar()
		}
		return sample{name: "Map(" + key.name + ", " + value.name + ")", value: func() string {
			return "{" + g.list(3, func(int) string {
				name := key.value()
				if name[0] != '"' {
					name = `"` + name + `"`
				}
				return name + ":" + value.value()
			}) + "}"
		}}
	case choice < 8:
		a, b := g.sample(depth-1), g.sample(depth-1)
		return sample{name: "Tuple(" + a.name + ", " + b.name + ")", value: func() string {
			return "[" + a.value() + "," + b.value() + "]"
		}}
	case choice < 10:
		a, b := g.sample(depth-1), g.sample(depth-1)
		return sample{name: "Tuple(a " + a.name + ", `b c` " + b.name + ")", value: func() string {
			first, second := `"a":`+a.value(), `"b c":`+b.value()
			return "{" + pick(g, first+","+second, second+`,"z":[1],`+first, first, second) + "}"
		}}
	case choice < 11:
		element := sample{name: "LowCardinality(Nullable(String))", value: g.orNull(sample{value: g.text})}
		return sample{name: "Variant(Array(" + element.name + "), Int64, LowCardinality(String))", value: func() string {
			return pick(g, "null", `"k`+g.text()[1:], g.integer(64, true), "["+element.value()+"]")
		}}
	}
	return pick(g,
		sample{name: "JSON", value: func() string {
			return `{"a":` + g.text() + `,"b":{"c":[` + g.integer(32, true) + `]}}`
		}},
		sample{name: "Dynamic", value: func() string {
			return pick(g, "null", "true", "1.5", g.text(), g.integer(64, true), "[1,null]")
		}},
		sample{name: "Ring", value: func() string {
			return "[" + g.list(3, func(i int) string { return fmt.Sprintf("[%d,-0.5]", i) }) + "]"
		}},
	)
}

var timeType = regexp.MustCompile(`\bTime`)

// Each round loads the same rows into two tables, through us and through the server's JSONEachRow.
// Ours go into several writers, between bad records, and leave in shuffled spans.
func TestSameAsTheServersJSON(t *testing.T) {
	testbed.Slow(t)
	s := newServer(t)
	formats := map[string]int{}
	for seed := range uint64(80) {
		g := generator{rand.New(rand.NewPCG(seed, 1))}
		samples, columns := make([]sample, 6), "id UInt32, n UInt64 DEFAULT id * 2, last UInt8"
		for i := range samples {
			samples[i] = g.sample(3)
			// The server's own parser of Time is faulty in 25.8, so there it is no measure.
			for !s.has(samples[i].name) || timeType.MatchString(samples[i].name) && !s.AtLeast(t, "26.7") {
				samples[i] = g.sample(3)
			}
			columns += fmt.Sprintf(", c%d %s", i, samples[i].name)
		}
		s.table("theirs", columns)
		s.table("t", columns)
		writers := []*mapping.RowWriter{s.newWriter(mapping.Options{}), s.newWriter(mapping.Options{})}
		var lines []string
		for id := range pick(g, 4, 40, 400) {
			fields := []string{fmt.Sprintf(`"id":%d`, id)}
			if seed%2 == 0 || id%3 == 0 {
				fields = append(fields, `"n":1`)
			}
			for i, c := range samples {
				if g.IntN(5) > 0 {
					fields = append(fields, fmt.Sprintf(`"c%d":%s`, i, c.value()))
				}
			}
			g.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
			row, writer := "{"+strings.Join(fields, ","), writers[id%2]
			if g.IntN(4) == 0 {
				refuse(t, writer, message(pick(g, "", row+"}")+row+`,"last":300}`), "300")
			}
			addText(t, writer, row+"}")
			lines = append(lines, row+"}")
		}
		var spans []column.Span
		for _, writer := range writers {
			for rows, from := writer.Rows()[0], 0; from < rows.Len(); from = spans[len(spans)-1].To {
				spans = append(spans, column.Span{Rows: rows, From: from, To: min(rows.Len(), from+pick(g, 0, 1, 3, 150))})
			}
		}
		g.Shuffle(len(spans), func(i, j int) { spans[i], spans[j] = spans[j], spans[i] })
		body := column.Encode(spans, batchTime)
		formats[body.Format]++
		testbed.Must(t, s.send("t", body))
		s.run("INSERT INTO theirs SETTINGS date_time_input_format = 'best_effort' FORMAT JSONEachRow\n" +
			strings.Join(lines, "\n"))
		ours := s.Lines("SELECT * FROM t ORDER BY id FORMAT TSV")
		theirs := s.Lines("SELECT * FROM theirs ORDER BY id FORMAT TSV")
		if len(ours) != len(lines) {
			t.Fatalf("seed %d: %d rows of %d", seed, len(ours), len(lines))
		}
		for id := range lines {
			if a, b := strings.Split(ours[id], "\t"), strings.Split(theirs[id], "\t"); !slices.Equal(a, b) {
				t.Fatalf("seed %d, %s\n(%s)\n%s\nours   %q\ntheirs %q", seed, body.Format, columns, lines[id], a, b)
			}
		}
	}
	if formats[column.Native] < 20 || formats[column.RowWise] < 20 {
		t.Errorf("the rounds took the encodings %v", formats)
	}
}

func TestDictionariesOfEachIndexWidth(t *testing.T) {
	s := newServer(t)
	for _, distinct := range []int{254, 255, 256, 65_534, 65_535, 65_536} {
		s.table("t", "id UInt32, v LowCardinality(Nullable(String))")
		writer := s.newWriter(mapping.Options{})
		for id := range distinct + 10 {
			addText(t, writer, fmt.Sprintf(`{"id": %d, "v": "%s%d"}`, id, strings.Repeat("-", id%distinct%20), id%distinct))
		}
		s.insert(writer)
		s.want(fmt.Sprintf("SELECT countIf(v = repeat('-', id %% %[1]d %% 20) || toString(id %% %[1]d)) FROM t", distinct),
			fmt.Sprint(distinct+10))
	}
}
