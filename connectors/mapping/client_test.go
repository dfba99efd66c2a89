package mapping_test

import (
	"context"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/mapping"
	"millrace/internal/dbname"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

// The other tests describe tables by themselves. This one shows that the real client agrees with
// them on defaults, in both encodings.
func TestWithTheClient(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.Needs(t, "24.10", "JSON")
	s.Exec("CREATE TABLE t (id UInt8, n UInt16 DEFAULT id * 2, c LowCardinality(String) DEFAULT 'x', " +
		"at DateTime('UTC') DEFAULT now(), " +
		"j JSON, items Nested(a UInt8, b String)) ENGINE MergeTree PARTITION BY toDate(at) ORDER BY id " + chtest.Window)
	client := clickhouse.Open(clickhouse.Options{URLs: []string{s.URL}, Database: s.Name, User: "default"})
	defer client.Close()
	writer := newMapper(t, mapping.Options{Database: s.Name, Evolve: true}).NewRowWriter(client)
	for _, text := range []string{
		`[{"id": 1, "j": {"a": 1}, "c": "y", "added": true}, {"id": 2, "items": [{"a": 1}]}]`,
		`[{"id": 3, "j": {"a": 2}, "c": "y", "n": 0}, {"id": 4}]`,
	} {
		writer.Reset()
		addText(t, writer, text)
		state, err := client.InspectNow(t.Context(), dbname.Table{Database: s.Name, Name: "t"})
		testbed.Must(t, err)
		body := whole(writer.Rows()[len(writer.Rows())-1])
		fence := func(context.Context) error { return nil }
		_, err = client.Insert(t.Context(), clickhouse.Insert{State: state, Token: body.Format, Body: body, Fence: fence})
		testbed.Must(t, err)
	}
	s.want("SELECT * FROM t ORDER BY id",
		`1 2 y 2026-03-04 23:30:00 {"a":1} [] [] true`, `2 4 x 2026-03-04 23:30:00 {} [1] [''] \N`,
		`3 0 y 2026-03-04 23:30:00 {"a":2} [] [] \N`, `4 8 x 2026-03-04 23:30:00 {} [] [] \N`)
}
