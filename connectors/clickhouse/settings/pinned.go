// Package settings chooses the ClickHouse settings that go with a block, for the release that the server runs.
package settings

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

const (
	// MaxExecution is the server's time limit for one insert. It bounds how late an unanswered insert can land.
	MaxExecution = 90 * time.Second
	// InsertTimeout is how long the client waits for a request that carries a block.
	InsertTimeout = MaxExecution + 10*time.Second
)

// pinned returns the settings that each insert sets, whatever the user's profile says.
func pinned() map[string]string {
	const unlimited = "1000000000"
	return map[string]string{
		// The table and each view deduplicate by the token, before the server replies.
		"insert_deduplicate": "1", "deduplicate_insert": "enable", "async_insert": "0",
		"deduplicate_blocks_in_dependent_materialized_views": "1",

		// The server combines the token with the number of each block, so it must not split the body or a view's output.
		"max_insert_block_size": unlimited, "max_insert_block_size_bytes": "0", "use_strict_insert_block_limits": "0",
		"min_insert_block_size_rows": unlimited, "min_insert_block_size_rows_for_materialized_views": unlimited,
		"min_insert_block_size_bytes": "0", "min_insert_block_size_bytes_for_materialized_views": "0",
		"input_format_parallel_parsing": "0", "input_format_max_block_size_bytes": "0",
		"input_format_max_block_wait_ms": "0", "max_insert_threads": "1",

		// A broken upload writes nothing, and no row is skipped or cast.
		"input_format_connection_handling": "0",
		"input_format_allow_errors_num":    "0", "input_format_allow_errors_ratio": "0",
		"input_format_native_allow_types_conversion": "0", "input_format_defaults_for_omitted_fields": "1",
		"input_format_with_names_use_header": "1", "input_format_with_types_use_header": "1",
		"input_format_native_decode_types_in_binary_format": "0",
		"input_format_binary_decode_types_in_binary_format": "0",
		"input_format_binary_read_json_as_string":           "1",
		"throw_on_max_partitions_per_insert_block":          "1",

		// When the server parses whole messages, it must find the same rows in them as the worker did.
		"input_format_csv_detect_header": "0", "input_format_tsv_detect_header": "0",
		"input_format_csv_skip_first_lines": "0", "input_format_tsv_skip_first_lines": "0",
		"format_csv_delimiter": ",", "format_csv_allow_single_quotes": "0", "format_csv_allow_double_quotes": "1",
		"input_format_csv_allow_whitespace_or_tab_as_delimiter": "0",

		// A successful reply means that every view and shard has the rows.
		"materialized_views_ignore_errors": "0", "ignore_materialized_views_with_dropped_target_table": "0",
		"distributed_foreground_insert": "1", "skip_unavailable_shards": "0",
		"insert_distributed_one_random_shard": "0", "insert_shard_id": "0",

		// An abandoned attempt must end soon, and must not cancel another attempt.
		"max_execution_time": strconv.Itoa(int(MaxExecution.Seconds())), "timeout_overflow_mode": "throw",
		"replace_running_query": "0", "implicit_transaction": "0",
	}
}

// reserved matches the other names that a connector may not set: settings that are chosen for each block, aliases of
// pinned settings, and the parameters of the HTTP interface.
var reserved = regexp.MustCompile(`dedup|_overflow_mode$|^param_|^session_|^(` +
	`max_partitions_per_insert_block|max_insert_block_size_rows|insert_distributed_sync|profile|compatibility|` +
	`dialect|limit|offset|query|query_id|database|user|password|role|quota_key|default_format|compress|decompress|` +
	`buffer_size|wait_end_of_query|close_session|client_protocol_version|stacktrace)$`)

var validName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Check refuses a connector's setting if it could make an insert lose or repeat rows.
func Check(name, value string) error {
	fixed, isPinned := pinned()[name]
	switch {
	case !validName.MatchString(name):
		return fmt.Errorf("%q is not the name of a ClickHouse setting", name)
	case isPinned && value != fixed:
		return fmt.Errorf("each insert needs %s = %s, or rows could be lost or repeated; remove this key", name, fixed)
	case !isPinned && reserved.MatchString(name):
		return fmt.Errorf("%s is not for a connector to set, or rows could be lost or repeated; remove this key", name)
	}
	return nil
}
