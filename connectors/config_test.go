package connectors_test

import (
	"maps"
	"testing"

	ft "millrace/connectors/format/formattest"
	"millrace/internal/testbed"
)

func TestAPendingBatchTakesItsLimitsFromTheCurrentConfig(t *testing.T) {
	earlier, err := ft.Parse(ft.Keys{
		"clickhouse.settings.max_memory_usage": "1", "clickhouse.settings.insert_quorum": "3",
		"clickhouse.settings.join_use_nulls": "1",
	})
	testbed.Must(t, err)
	current, err := ft.Parse(ft.Keys{
		"clickhouse.settings.max_memory_usage": "2", "clickhouse.settings.max_threads": "4",
		"clickhouse.settings.join_use_nulls": "0", "clickhouse.settings.max_rows_to_group_by": "5",
	})
	testbed.Must(t, err)
	// The first release stored every setting with a batch.
	storedByFirstRelease := earlier.RowKeys()
	storedByFirstRelease["clickhouse.settings.max_memory_usage"] = "1"
	storedByFirstRelease["clickhouse.settings.insert_quorum"] = "3"

	want := map[string]string{"max_memory_usage": "2", "max_threads": "4", "join_use_nulls": "1"}
	for _, stored := range []map[string]string{earlier.RowKeys(), storedByFirstRelease} {
		config, err := current.WithRowKeys(stored)
		testbed.Must(t, err)
		if !maps.Equal(config.ClickHouse.Settings, want) {
			t.Errorf("a batch that was stored with %v is resent with %v", stored, config.ClickHouse.Settings)
		}
	}
}
