package joined_test

import (
	"testing"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format/joined"
	"millrace/internal/testbed"
)

// The tests of package mapping show with a real server that framed messages stay apart.
func TestAMessageIsFramedOnlyIfItEndsWhereARowDoes(t *testing.T) {
	table := &column.Table{Columns: []column.Def{{Name: "s", Type: "String"}}}
	for _, c := range []struct{ format, whole, framed, cutOff string }{
		{format: "jsoneachrow", whole: `[{"s":"a"}]`, framed: "{\"s\":\"a\"}\n", cutOff: `{"s":"a`},
		{format: "CSV", whole: `"a""b"`, framed: "\"a\"\"b\"\r\n", cutOff: `"a`},
		{format: "TSV", whole: `a\\`, framed: "a\\\\\n", cutOff: `a\`},
		{format: "RowBinary", whole: "\x01a", framed: "\x01a", cutOff: "\x02a"},
	} {
		f, err := joined.Lookup(c.format)
		testbed.Must(t, err)
		framer := f.NewFramer(table, column.Compile(table, nil))
		if block, err := framer.Frame(nil, c.whole); err != nil || string(block) != c.framed {
			t.Errorf("%s: got %q (%v), want %q", c.format, block, err, c.framed)
		}
		if _, err := framer.Frame(nil, c.cutOff); fault.KindOf(err) != fault.BadRecord {
			t.Errorf("%s: %q gives %v, want a bad record", c.format, c.cutOff, err)
		}
	}
}
