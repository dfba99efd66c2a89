package workload

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// A field is a top-level field of a wide message. One without a type feeds no column.
type field struct {
	name, columnType, fallback string
	value                      func(*rand.Rand) string
}

// Wide is about 1.6 KB of JSON: 50 fields in any order, a fifth of them missing, with nested objects,
// arrays, a map, text beyond ASCII, and fields that feed no column.
func Wide() Workload {
	fields := wideFields()
	const always = "id UInt64, ts DateTime64(3, 'UTC')"
	columns, peerColumns, selected := always, always, "id, ts"
	for _, f := range fields {
		switch {
		case f.columnType == "":
		case f.fallback == "":
			columns += fmt.Sprintf(", %s %s", f.name, f.columnType)
			peerColumns += fmt.Sprintf(", %s %s", f.name, f.columnType)
			selected += ", " + f.name
		default: // a Kafka table can have no DEFAULT, so its view supplies it
			columns += fmt.Sprintf(", %s %s DEFAULT %s", f.name, f.columnType, f.fallback)
			peerColumns += fmt.Sprintf(", %s Nullable(%s)", f.name, f.columnType)
			selected += fmt.Sprintf(", ifNull(%[1]s, %[2]s) AS %[1]s", f.name, f.fallback)
		}
	}
	return Workload{
		Name: "wide", Rows: 1_000_000,
		Columns: columns,
		Layout:  "PARTITION BY toYYYYMM(ts) ORDER BY (country, ts, id)",
		Peer:    Peer{Format: "JSONEachRow", Columns: peerColumns, Select: selected},
		Proof:   "id + toUnixTimestamp64Milli(ts)",
		generate: func(i int, r *rand.Rand) ([]byte, uint64) {
			at := eventTime(i, r)
			members := []string{`"id":` + strconv.Itoa(i), `"ts":"` + at.Format(dateTimeMilli) + `"`}
			for _, f := range fields {
				if r.IntN(5) > 0 {
					members = append(members, `"`+f.name+`":`+f.value(r))
				}
			}
			r.Shuffle(len(members), func(a, b int) { members[a], members[b] = members[b], members[a] })
			return []byte("{" + strings.Join(members, ",") + "}"), uint64(i) + uint64(at.UnixMilli())
		},
	}
}

func wideFields() []field {
	type generator = func(*rand.Rand) string
	words := strings.Fields("order basket delivery payment discount Größe café 東京 доставка envío 配送 📦 window " +
		"garden summer travel")
	integer := func(below int) generator {
		return func(r *rand.Rand) string { return strconv.Itoa(r.IntN(below)) }
	}
	oneOf := func(choices ...string) generator {
		return func(r *rand.Rand) string { return `"` + pick(r, choices) + `"` }
	}
	repeat := func(left, separator, right string, mean int, item generator) generator {
		return func(r *rand.Rand) string {
			items := make([]string, 1+r.IntN(2*mean-1))
			for i := range items {
				items[i] = item(r)
			}
			return left + strings.Join(items, separator) + right
		}
	}
	text := func(mean int) generator {
		return repeat(`"`, " ", `"`, mean, func(r *rand.Rand) string { return pick(r, words) })
	}
	money := func(r *rand.Rand) string { return fmt.Sprintf("%d.%02d", r.IntN(1000), r.IntN(100)) }
	boolean := func(r *rand.Rand) string { return strconv.FormatBool(r.IntN(2) == 0) }
	uuid := func(r *rand.Rand) string { return `"` + randomUUID(r) + `"` }
	link := func(r *rand.Rand) string {
		return fmt.Sprintf(`"https://shop.example/%s/items/%d?session=%x"`, pick(r, eventNames), r.IntN(1e6), r.Uint64())
	}
	object := func(layout string, members ...generator) generator {
		return func(r *rand.Rand) string {
			values := make([]any, len(members))
			for i, member := range members {
				values[i] = member(r)
			}
			return fmt.Sprintf(layout, values...)
		}
	}
	word, countries := oneOf(words...), oneOf("DE", "FR", "JP", "US", "BR", "IN", "NG", "AU")

	fields := []field{
		{"event", "LowCardinality(String)", "", oneOf(eventNames...)},
		{"country", "LowCardinality(String)", "", countries},
		{"currency", "String", "'EUR'", oneOf("USD", "JPY", "BRL")},
		{"channel", "Enum8('web' = 1, 'app' = 2, 'store' = 3)", "", oneOf("web", "app", "store")},
		{"quantity", "UInt16", "1", integer(100)},
		{"priority", "Int8", "-1", integer(10)},
		{"session_id", "UUID", "", uuid},
		{"trace_id", "Nullable(UUID)", "", uuid},
		{"price", "Decimal(12, 2)", "", money},
		{"discount", "Nullable(Decimal(12, 2))", "", money},
		{"page", "String", "", link},
		{"referrer", "Nullable(String)", "", link},
		{"description", "String", "", text(30)},
		{"tags", "Array(String)", "", repeat("[", ",", "]", 6, word)},
		{"item_ids", "Array(UInt32)", "", repeat("[", ",", "]", 8, integer(1e6))},
		{"labels", "Map(String, String)", "", object(`{"team":%s,"campaign":%s,"variant":%s}`, word, text(2), word)},
		{"device", "Tuple(os String, width UInt16, touch Bool)", "",
			object(`{"os":%s,"width":%s,"touch":%s}`, oneOf("linux", "android", "ios"), integer(4000), boolean)},
		{"address", "Tuple(city String, country String, position Tuple(x UInt32, y UInt32))", "",
			object(`{"city":%s,"country":%s,"position":{"x":%s,"y":%s}}`, word, countries, integer(1e6), integer(1e6))},
		{"debug", "", "", object(`{"build":%s,"flags":[%s,%s],"note":%s}`, uuid, word, word, text(6))},
		{"client_version", "", "", oneOf("4.12.0", "4.13.1", "5.0.0")},
	}
	for n := range 4 {
		suffix := "_" + strconv.Itoa(n)
		fields = append(fields,
			field{"counter" + suffix, "UInt32", "", integer(1e6)},
			field{"account" + suffix, "Nullable(Int64)", "", integer(1e9)},
			field{"measure" + suffix, "Float64", "", money},
			field{"enabled" + suffix, "Bool", "", boolean},
			field{"category" + suffix, "LowCardinality(String)", "", word},
			field{"title" + suffix, "String", "", text(6)},
			field{"comment" + suffix, "Nullable(String)", "", text(4)},
		)
	}
	return fields
}
