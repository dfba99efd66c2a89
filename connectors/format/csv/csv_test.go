package csv_test

import (
	"bytes"
	standard "encoding/csv"
	"fmt"
	"strings"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/csv"
	ft "millrace/connectors/format/formattest"
	"millrace/internal/testbed"
)

var (
	named  = csv.Format{Delimiter: ',', Columns: []string{"id", "name"}}
	headed = csv.Format{Header: true}
	tabbed = csv.Format{Delimiter: '\t', Escaped: true, Columns: []string{"id", "name"}}
)

func TestOpenQuoteSpoilsOnlyItsMessage(t *testing.T) {
	l := ft.NewLoader(t, "id UInt8, name String", ft.Keys{"format": "csv", "format.columns": "id, name"})
	l.Add(ft.Record(`1,a`))
	l.Refuse(ft.Record(`2,"open`), "quote is not closed")
	l.Add(ft.Record(`3,"x,y"`))
	l.Refuse(ft.Record("4,b\n300,c"), `column "id"`)
	l.Want("SELECT * FROM t ORDER BY id", "1 a", "3 x,y")
}

func TestLines(t *testing.T) {
	const two = `{"id":"1","name":"a"} {"id":"2","name":"b"}`
	for _, c := range []struct {
		format        csv.Format
		message, want string
	}{
		{named, "\ufeff1,a\r\n\r\n,\r\n 2 , \"b\" \r\n  \n", two},
		{named, "1,a,,\r2,b,", two},
		{named, "ID,Name\n1,a\n2,b", two},
		{named, "id,name", ""},
		{named, "id,id", `{"id":"id","name":"id"}`},
		{named, "1,\"say \"\"hi\"\",\r\nplease\"", `{"id":"1","name":"say \"hi\",\r\nplease"}`},
		{named, `\N,""`, `{"id":null,"name":""}`},
		{named, `,5" disk`, `{"id":null,"name":"5\" disk"}`},
		{csv.Format{Delimiter: ',', Columns: []string{"name"}}, "name", `{"name":"name"}`},
		{csv.Format{Delimiter: ';', Columns: []string{"id", "", "name"}}, "1;x;a,b", `{"id":"1","name":"a,b"}`},
		{csv.Format{Delimiter: '\t', Columns: []string{"id", "name"}}, "\t\"a\\n\"", `{"id":null,"name":"a\\n"}`},
		{csv.Format{Delimiter: ',', Header: true, Columns: []string{"id", "name"}}, "Nr,Who\n1,a\n2,b", two},
		{headed, "\n\"id\", name,\n1,a,\nid,name\n2,b", two},
		{headed, "\"id\";name\n1;a\n2;b", two},
		{headed, ",name\n0,a", `{"#1":"0","name":"a"}`},
		{tabbed, "1\ta\r\n2\tb\n", two},
		{tabbed, "\\N\t\"a\\tb\\n\\\\N\\x41\\q \\", `{"id":null,"name":"\"a\tb\n\\NA\\q \\"}`},
	} {
		ft.WantRows(t, c.format.NewDecoder(), ft.Record(c.message), c.want)
	}
}

func TestEachMessageHasItsOwnHeader(t *testing.T) {
	d := headed.NewDecoder()
	ft.WantRows(t, d, ft.Record("a,b\n1,2"), `{"a":"1","b":"2"}`)
	ft.WantRows(t, d, ft.Record("a,b\n3,4"), `{"a":"3","b":"4"}`)
	ft.WantRows(t, d, ft.Record("a\tb\n1,5\t2"), `{"a":"1,5","b":"2"}`)
	ft.WantRows(t, d, ft.Record("a,bc\n1,2"), `{"a":"1","bc":"2"}`)
}

func TestBadMessages(t *testing.T) {
	for _, c := range []struct {
		format         csv.Format
		message, cause string
	}{
		{named, "1,a\n2", "line 2: it has 1 cells for the 2 columns id, name"},
		{named, "1,a,b", "it has 3 cells"},
		{named, "1;a", "format.delimiter=;"},
		{named, `"1";"a"`, "format.delimiter=;"},
		{named, `1,"a"b`, "write a quote within quotes twice"},
		{named, `1,"a""`, "not closed"},
		{named, "name,id", "another order"},
		{named, "1,caf\xe9", "UTF-8"},
		{named, "1\x00,\x00a\x00", "UTF-8"},
		{headed, "1,a", "set format.columns"},
		{csv.Format{Delimiter: ',', Header: true}, "id\tname\n1\ta", "format.delimiter=tab"},
		{headed, "id;name|nick\n1;a", "format.delimiter=;"},
		{headed, "Report,\nid,name\n1,a", `the first line, "Report,", was taken for the header`},
		{headed, strings.Repeat("a,", 20_000) + "\n1", "more than 10000 names"},
	} {
		ft.WantFault(t, c.format.NewDecoder(), ft.Record(c.message), fault.BadRecord, c.cause)
	}
}

func TestSameAsServer(t *testing.T) {
	const columns = "id UInt32, a String, n Nullable(Int64), b String, at DateTime('UTC')"
	r := ft.NewRandom(1)
	var quoted, escaped bytes.Buffer
	w := standard.NewWriter(&quoted)
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`, "'", `\'`)
	for id := range 500 {
		// The dots keep spaces from the ends of cells, which the library does not always quote.
		cells := []string{fmt.Sprint(id), r.Text() + ".", ft.Pick(r, `\N`, fmt.Sprint(r.Bits())), r.Text() + ".",
			"2026-01-02 03:04:05"}
		testbed.Must(t, w.Write(cells))
		fmt.Fprintf(&escaped, "%s\t%s\t%s\t%s\t%s\n", cells[0], escape.Replace(cells[1]), cells[2],
			escape.Replace(cells[3]), cells[4])
	}
	w.Flush()
	for name, data := range map[string][]byte{"csv": quoted.Bytes(), "tsv": escaped.Bytes()} {
		l := ft.NewLoader(t, columns, ft.Keys{"format": name, "format.columns": "id,a,n,b,at"})
		l.Add(ft.Record(data))
		l.WantAsServer("FORMAT "+strings.ToUpper(name), data)
	}
}

func FuzzDecode(f *testing.F) {
	ft.Fuzz(f, []format.Format{named, headed, tabbed},
		[]byte("id,name\r\n1, \"a\"\"b\nc and more text\" \n\\N,"), []byte("1\ta\\tb\\x41 and more text\\\n"))
}
