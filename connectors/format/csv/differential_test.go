package csv_test

import (
	"fmt"
	"strings"
	"testing"

	ft "millrace/connectors/format/formattest"
	"millrace/internal/testbed/chtest"
)

// The server writes random rows, and then both read them.
func TestReadsWhatTheServerWrites(t *testing.T) {
	db := chtest.NewDB(t)
	const columns = "id UInt32, user_id Int64, `head.no` String, head_no Nullable(String), tags Array(String), " +
		"counts Array(Nullable(Int32)), " +
		"labels Map(String, Array(UInt8)), by_number Map(Int16, String), pairs Array(Tuple(Int8, String)), " +
		"days Array(Date), " +
		"ok Array(Bool), ratio Float64, price Decimal(9, 2), `items.sku` Array(String), `items.n` Array(UInt8)"
	for seed := range 6 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := ft.NewRandom(seed)
			text := func() string { return fmt.Sprintf("unhex('%x')", r.Text()) }
			var rows []string
			for id := range 15 {
				rows = append(rows, fmt.Sprintf("(%d, %d, %s, %s, [%s, %s], [%d, NULL], map(%s, [1, 2]), map(-3, %s), [(-1, %s)], "+
					"[toDate(%d)], [true, false], %g, '%d.25', [%s], [7])", id, r.Bits(), text(), ft.Pick(r, "NULL", text()), text(),
					text(),
					int32(r.Bits()), text(), text(), text(), r.IntN(30000), r.NormFloat64(), r.IntN(1000), text()))
			}
			db.Exec("CREATE OR REPLACE TABLE source ("+columns+") ENGINE Memory",
				"INSERT INTO source VALUES "+strings.Join(rows, ", "))
			data := db.Text("SELECT * FROM source FORMAT CSVWithNames") + "\n"
			l := ft.NewLoader(t, columns, ft.Keys{"format": "csv", "format.header": "true"})
			l.Add(ft.Record(data))
			l.WantAsServer("FORMAT CSVWithNames", []byte(data))
		})
	}
}

func TestZeroBytesAtTheEnd(t *testing.T) {
	l := ft.NewLoader(t, "id Int32, name String", ft.Keys{"format": "csv", "format.columns": "name, id"})
	if l.Add(ft.Record("a\x00b,1")); l.TakeStats().ChangedRule {
		t.Error("a plain message is read by a changed rule")
	}
	l.Add(ft.Record("c,2\x00"), ft.Record("d,3\n\x00"), ft.Record("e,\"4\"\x00\x00"))
	if !l.TakeStats().ChangedRule {
		t.Error("no changed rule was noted")
	}
	l.Refuse(ft.Record("f\x00,\x005\x00"), "UTF-16")
	l.Want("SELECT id, hex(name) FROM t ORDER BY id", "1 610062", "2 63", "3 64", "4 65")
}
