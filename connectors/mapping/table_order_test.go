package mapping_test

import (
	"testing"

	"millrace/connectors/format/formats"
	"millrace/connectors/mapping"
)

func inTableOrder(format string) mapping.Options {
	return mapping.Options{Format: format, FormatOptions: mapping.FormatOptions{Columns: []string{formats.TableOrder}}}
}

func TestCellsInTheTablesOrderReadAsTheServerWritesThem(t *testing.T) {
	const columns = "id UInt8, s String, n Nullable(Int32), m UInt8 MATERIALIZED 1, a Array(Nullable(String)), " +
		"f Array(Float64), " +
		"t Tuple(x Int8, `y, z` Tuple(Date, Array(Enum8('a)' = 1)))), kv Map(UInt8, Tuple(String, Bool)), " +
		"p Point, d DateTime('UTC'), " +
		"g Nested(k String, v Decimal(9, 2))"
	s := newServer(t)
	s.table("source", columns)
	s.run(`INSERT INTO source VALUES (1, 'a,"b"\t\\ \'', NULL, ['it\'s', 'a\',\'b', NULL, '\\b\n"', '(:'], [1.5, ` +
		`-inf, nan, 1e30], ` +
		`(-1, ('2024-05-06', ['a)'])), {7: ('x', true)}, (1.5, 2), '2024-05-06 07:08:09', ['k'], [1.25]), ` +
		`(2, '', 5, [], [], (0, ('2024-01-01', [])), {}, (0, 0), '2024-01-01 00:00:00', [], [])`)
	for format, name := range map[string]string{"csv": "CSV", "tsv": "TSV"} {
		s.table("t", columns)
		writer := s.newWriter(inTableOrder(format))
		addText(t, writer, s.run("SELECT * FROM source FORMAT "+name), "")
		s.insert(writer)
		if got, want := s.run("SELECT * FROM t"), s.run("SELECT * FROM source"); got != want {
			t.Errorf("%s gives\n%s\nwant\n%s", format, got, want)
		}
	}
}

func TestCellsInTheTablesOrderAreChecked(t *testing.T) {
	s := newServer(t)
	s.table("t", "id UInt8, _offset UInt64, a Array(UInt8)")
	writer := s.newWriter(inTableOrder("csv"))
	refuse(t, writer, message("300,[]"), "id", "300")
	refuse(t, writer, message("1,[300]"), "300")
	refuse(t, writer, message(`1,"[1,"`))
	refuse(t, writer, message("1"), "1 cells for the 2 columns id, a")
	addText(t, writer, "id,a\n1,\"[2, 3]\"", "4,")
	s.insert(writer)
	s.want("SELECT id, a FROM t", "1 [2,3]", "4 []")
}
