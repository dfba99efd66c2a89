package mapping_test

import (
	"strings"
	"testing"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/mapping"
)

// A message is cut at every byte, and followed by the rest of itself: the neighbour that is most
// likely to be swallowed. The server must refuse the pair, or give the rows that each gives alone.
func TestJoinedMessagesStayApart(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.table("t", "n UInt16, s String, d Date")
	load := func(bodies ...column.Body) (string, bool) {
		s.run("TRUNCATE t")
		for _, body := range bodies {
			if s.send("t", body) != nil {
				return "", false
			}
		}
		return s.run("SELECT * FROM t ORDER BY ALL FORMAT TSV"), true
	}
	names := []string{
		"JSONEachRow", "JSONCompactEachRow", "CSV", "TSV", "TSKV", "RowBinary", "MsgPack", "BSONEachRow",
	}
	for _, name := range names {
		text := s.run(`SELECT 300::UInt16 AS n, 'a"\n\\,' AS s, '2024-01-15'::Date AS d FORMAT ` + name)
		writer := s.newWriter(mapping.Options{Format: "clickhouse:" + name})
		addText(t, writer, text, "", text)
		const row = "300\ta\"\\n\\\\,\t2024-01-15"
		if got, _ := load(whole(writer.Rows()[0])); got != row+"\n"+row {
			t.Errorf("%s: two whole messages give %q", name, got)
		}
		for cut := 1; cut < len(text); cut++ {
			for skip := range 2 { // the line break between them may stand in for a byte
				writer.Reset()
				if err := writer.Append(t.Context(), message(text[:cut]), 0); err != nil {
					wantError(t, err, fault.BadRecord, name)
					continue
				}
				if writer.Append(t.Context(), message(text[cut+skip:]), 1) != nil || writer.Rows()[0].Len() < 2 {
					continue
				}
				rows := writer.Rows()[0]
				together, taken := load(whole(rows))
				if !taken {
					continue
				}
				one := func(i int) column.Body {
					return column.Encode([]column.Span{{Rows: rows, From: i, To: i + 1}}, batchTime)
				}
				if apart, _ := load(one(0), one(1)); apart != together {
					t.Errorf("%s: %q and %q give %q together, but %q apart", name, text[:cut], text[cut+skip:], together, apart)
				}
			}
		}
	}
}

func TestJoinedCSV(t *testing.T) {
	s := newServer(t)
	s.table("t", "n UInt8, s String")
	writer := s.newWriter(mapping.Options{Format: "clickhouse:csv"})
	addText(t, writer, "1,a")
	refuse(t, writer, message(`2,"open`), "never closed")
	refuse(t, writer, message(`2,a"b,"c`), "inside a field")
	addText(t, writer, `3,"x,y"`, "\xef\xbb\xbf4, \"\"\"q\"\"\"\r\n5,\"\"\r\n")
	s.insert(writer)
	s.want("SELECT * FROM t", "1 a", "3 x,y", `4 "q"`, "5 ")
}

func TestJoinedRowBinaryIsRefusedAfterAnAlter(t *testing.T) {
	s := newServer(t)
	s.table("t", "n UInt32")
	writer := s.newWriter(mapping.Options{Format: "clickhouse:RowBinary"})
	addText(t, writer, "\x07\x00\x00\x00")
	s.table("t", "n Float32")
	if s.send("t", whole(writer.Rows()[0])) == nil {
		t.Error("the server read an integer as a float")
	}
}

func TestJoinedTablesThatAreRefused(t *testing.T) {
	filed := describe("at DateTime")
	filed.table.Columns[0].Default = column.DefaultBatchTime
	for name, catalog := range map[string]described{
		"TSV": describe("a Array(String)"), "RowBinary": describe("a Array(JSON)"), "CSV": describe("_offset UInt64"),
		"JSONEachRow": filed,
	} {
		m := newMapper(t, mapping.Options{Format: "clickhouse:" + name})
		problems := m.Check(catalog.table)
		if len(problems) != 1 || !strings.Contains(problems[0].Error(), catalog.table.Columns[0].Name) {
			t.Errorf("%s: Check gives %v", name, problems)
		}
		wantError(t, m.NewRowWriter(catalog).Append(t.Context(), message("x"), 0), fault.Setup, name)
	}
}
