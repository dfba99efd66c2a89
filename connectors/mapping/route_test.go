package mapping_test

import (
	"fmt"
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/mapping"
	"millrace/internal/dbname"
)

func TestRouting(t *testing.T) {
	s := newServer(t)
	for _, name := range []string{"e_t_a", "e_t_b.c", "mapped"} {
		s.table(name, "id UInt8")
	}
	o := mapping.Options{Table: "e_{topic}_{field.to.name}",
		TableMap: map[string]dbname.Table{"m": {Database: s.Name, Name: "mapped"}}}
	writer := s.newWriter(o)
	mapped := message(`{"id": 3}`)
	mapped.Partition.Topic = "m"
	add(t, writer, mapped, message(`[{"id": 1, "to": {"name": "a"}}, {"id": 2, "to": {"name": "b.c"}}]`), mapped)
	refuse(t, writer, message(`[{"id": 9, "to": {"name": "a"}}, {"id": 9, "to": {"name": "b.c"}}, `+
		`{"id": 9, "to": {"name": "z"}}]`), `"e_t_z"`)
	refuse(t, writer, message(`{"id": 9}`), "{field.to.name}")
	refuse(t, writer, message(`{"id": 9, "to": {"name": []}}`), "cannot be part")
	s.insert(writer)
	s.want("SELECT _table, id FROM merge('.') ORDER BY id", "e_t_a 1", "e_t_b.c 2", "mapped 3", "mapped 3")

	writer = s.newWriter(mapping.Options{Table: "{header.to}"})
	add(t, writer, full("", `{"id": 1}`, "to=mapped"))
	for _, name := range []string{"system.one", s.Name + ".mapped", "mapped`; --", "a\nb", "", ".inner.view"} {
		refuse(t, writer, full("", `{"id": 1}`, "to="+name), "asks for table")
	}

	wantError(t, s.newWriter(mapping.Options{}).Append(t.Context(), message(`{"id": 1}`), 0), fault.Setup,
		"a topic's missing table")
	byTopic := newMapper(t, mapping.Options{Database: "d", Table: "x_{topic}"})
	if name, ok := byTopic.Target("a.b"); !ok || name.Database != "d" || name.Name != "x_a.b" {
		t.Errorf("Target gives %v, %v", name, ok)
	}
	if _, ok := newMapper(t, o).Target("t"); ok {
		t.Error("Target knows the table that a field names")
	}
}

func TestTableLimit(t *testing.T) {
	m, catalog := newMapper(t, mapping.Options{Table: "t{field.id}"}), describe("id UInt16")
	for id := range 1000 {
		addText(t, m.NewRowWriter(catalog), fmt.Sprintf(`{"id": %d}`, id))
	}
	writer := m.NewRowWriter(catalog)
	wantError(t, writer.Append(t.Context(), message(`{"id": 1000}`), 0), fault.Setup, "table 1,001", "1000")
	addText(t, writer, `{"id": 5}`)
}

func TestRoutesByField(t *testing.T) {
	for _, c := range []struct {
		table, rename string
		want          bool
	}{
		{table: "events"},
		{table: "{topic}_{header.field}_{key.field}_{timestamp:yyyy}"},
		{table: "e_{field.to}", want: true},
		{table: "{value.to|topic}", want: true},
		{rename: "{field.to}", want: true},
		{rename: "{header.to}"},
	} {
		options := mapping.Options{Table: c.table}
		if c.rename != "" {
			options.Renames = map[int]string{1: c.rename}
		}
		if got := newMapper(t, options).RoutesByField(); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

// Connect's JSON without logical types reaches the writer in the decoder's own Builder.
func TestRoutingByTheOriginalRowOfConnectJSON(t *testing.T) {
	for _, edits := range []map[int]string{nil, {1: "drop to"}} {
		options := mapping.Options{Format: "connect-json", Table: "{value.to}", Reshape: edits}
		writer := newMapper(t, options).NewRowWriter(describe("id UInt8"))
		addText(t, writer, `{"schema": null, "payload": {"id": 1, "to": "orders"}}`)
		if rows := writer.Rows(); len(rows) != 1 || rows[0].Table().Name.Name != "orders" || rows[0].Len() != 1 {
			t.Errorf("with edits %v, the row did not reach table orders", edits)
		}
	}
}
