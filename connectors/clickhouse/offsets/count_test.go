package offsets_test

import (
	"maps"
	"testing"

	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/clickhouse/offsets"
	"millrace/connectors/column"
	"millrace/internal/topic"
)

func TestCountBuckets(t *testing.T) {
	r := rig.SetUp(t, "CREATE TABLE t (p UInt32, o UInt64)"+rig.Plain,
		"INSERT INTO t VALUES (0, 0), (0, 1), (0, 2), (0, 2), (0, 3), (1, 5), (2, 1)")
	selection := offsets.Selection{
		Table:  r.Name,
		Origin: column.Origin{Partition: "p", Offset: "o"},
		Ranges: []topic.Range{
			{Partition: topic.Partition{Topic: "a", Number: 0}, From: 1, To: 3},
			{Partition: topic.Partition{Topic: "a", Number: 1}, From: 0, To: 9},
		},
	}
	want := map[offsets.Bucket]offsets.Count{
		{Partition: 0, Index: 0}: {Rows: 1, Sum: offsets.Hash(1)},
		{Partition: 0, Index: 1}: {Rows: 2, Sum: 2 * offsets.Hash(2)},
		{Partition: 1, Index: 2}: {Rows: 1, Sum: offsets.Hash(5)},
	}
	if got, err := offsets.CountBuckets(t.Context(), r.Inspector, selection, 2); !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := offsets.CountRows(t.Context(), r.Inspector, selection); got != 4 {
		t.Errorf("got %d rows, %v", got, err)
	}
}
