package mapping_test

import (
	"testing"

	"millrace/connectors/fault"
	"millrace/connectors/mapping"
	"millrace/connectors/record"
	"millrace/internal/testbed"
)

func TestSuggestedTableTakesItsMessages(t *testing.T) {
	texts := []string{
		`{"id": 1, "at": "2024-01-15", "n": 1, "tags": [], "mixed": 1, "big": 18446744073709551615, "o": {"a": 1}}`,
		`{"id": -9223372036854775808, "at": "2024-01-15T10:00:00Z", "n": 1.5, "tags": ["a", null], "mixed": [1], ` +
			`"big": -1, "ok": true, "none": null}`,
	}
	m := newMapper(t, mapping.Options{})
	defs, err := m.Suggest(t.Context(), []record.Record{*message(texts[0]), *message(`{"broken`), *message(texts[1])})
	testbed.Must(t, err)
	const want = "`id` Int64, `at` DateTime64(6, 'UTC'), `n` Float64, `tags` Array(Nullable(String)), `mixed` String, " +
		"`big` Int128, `o` Nullable(String), `ok` Nullable(Bool), `none` Nullable(String)"
	if got := declare(defs, ""); got != want {
		t.Errorf("got %s", got)
	}
	s := newServer(t)
	s.table("t", declare(defs, ""))
	writer := s.newWriter(mapping.Options{RejectUnknown: true})
	addText(t, writer, texts...)
	s.insert(writer)

	_, err = m.Suggest(t.Context(), []record.Record{*message(`{"broken`)})
	wantError(t, err, fault.BadRecord, "only bad records", "cut off")
}

func TestNoTableIsSuggestedForCellsInTheTablesOrder(t *testing.T) {
	_, err := newMapper(t, inTableOrder("csv")).Suggest(t.Context(), []record.Record{*message("1,a")})
	wantError(t, err, fault.Transient, "Suggest", "format.columns: ", "create the table by hand")
}
