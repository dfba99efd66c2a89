package settings

import (
	"regexp"
	"strings"
)

// limits matches the settings that decide only what an insert may use, or what it waits for. Limits that have an
// overflow mode, such as max_rows_to_group_by, are not among them, because a profile can make those drop rows.
var limits = regexp.MustCompile(`^(` + strings.Join([]string{
	// Memory and disk
	`max_memory_usage.*`, `memory_overcommit_.*`, `memory_usage_overcommit_.*`, `max_untracked_memory`,
	`max_bytes(_ratio)?_before_external_(group_by|sort)`, `max_temporary_data_on_disk_size_.*`,
	`min_free_disk_.*`,
	// Processors and network
	`max_threads`, `priority`, `os_thread_priority`, `workload`, `max_concurrent_queries_.*`, `queue_max_wait_ms`,
	`max_.*_bandwidth.*`,
	// The size of a statement
	`max_query_size`, `max_ast_(depth|elements)`, `max_expanded_ast_elements`, `max_parser_(depth|backtracks)`,
	// Waiting for merges, locks, Keeper, replicas and shards
	`parts_to_(delay|throw)_insert`, `lock_acquire_timeout`, `insert_keeper_(max_retries|retry_.*)`, `insert_quorum.*`,
	`(connect|send|receive)_timeout.*`,
}, "|") + `)$`)

// IsLimit reports whether a setting can make an insert fail or wait, but cannot change its rows.
func IsLimit(name string) bool { return limits.MatchString(name) }
