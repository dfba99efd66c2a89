package preview

import (
	"strings"
	"testing"
)

func TestRecordsThatAViewRejectsAreErrors(t *testing.T) {
	f := newFixture(t)
	f.createTable("n String")
	f.db.Exec("CREATE MATERIALIZED VIEW v ENGINE MergeTree ORDER BY tuple() AS SELECT toInt64(n) AS n FROM events")
	f.kafka.Send(t, f.topic, 0, `{"n": ""}`)
	result := f.wantRows(10, `0/0 {"n":""}`)
	if len(result.Problems) != 1 || !strings.Contains(result.Problems[0], "takes none of the rows") {
		t.Errorf("the problems are %q", result.Problems)
	}

	f.kafka.Send(t, f.topic, 0, `{"n": "1"}`, `{"n": "x"}`, `{"n": "3"}`)
	result = f.wantRows(10, `0/1 {"n":"1"}`, `0/3 {"n":"3"}`)
	if len(result.Errors) != 2 || !strings.Contains(result.Errors[1].Error, ".v rejects the row") {
		t.Errorf("the errors are %+v", result.Errors)
	}
}
