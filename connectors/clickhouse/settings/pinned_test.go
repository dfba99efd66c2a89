package settings_test

import (
	"strings"
	"testing"

	"millrace/connectors/clickhouse/settings"
	"millrace/internal/testbed"
)

func TestCheckSetting(t *testing.T) {
	refused := []string{
		"async_insert=1", "insert_deduplication_token=x", "insert_deduplicate=0", "max_insert_block_size_rows=5",
		"input_format_allow_errors_num=9", "materialized_views_ignore_errors=1", "insert_distributed_sync=0",
		"read_overflow_mode=break", "query=DROP", "param_x=1", "profile=p", "compatibility=23.1", "a&b=1",
	}
	for _, setting := range refused {
		if name, value, _ := strings.Cut(setting, "="); settings.Check(name, value) == nil {
			t.Errorf("%s was accepted", setting)
		}
	}
	accepted := []string{
		"insert_quorum=auto", "async_insert=0", "max_memory_usage=1", "date_time_input_format=best_effort",
	}
	for _, setting := range accepted {
		name, value, _ := strings.Cut(setting, "=")
		testbed.Must(t, settings.Check(name, value))
	}
}
