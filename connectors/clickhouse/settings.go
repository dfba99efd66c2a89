package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
	"millrace/connectors/fault"
)

// Release 24.7 reworked how views deduplicate. Before it, a block that the source dropped as a
// repeat never reached a view that had failed. 24.8 is the first long-term release with that.
const oldestMajor, oldestMinor = 24, 8

// pinned are the settings that no profile may choose for an insert.
func pinned() map[string]string {
	const whole = "1000000000"
	return map[string]string{
		// Deduplicate by the token, in the table and behind each view, before the reply.
		"insert_deduplicate": "1", "deduplicate_insert": "enable", "async_insert": "0",
		"deduplicate_blocks_in_dependent_materialized_views": "1",

		// A token covers blocks by their number, so the body and each view's output must stay one.
		"max_insert_block_size": whole, "max_insert_block_size_bytes": "0", "use_strict_insert_block_limits": "0",
		"min_insert_block_size_rows": whole, "min_insert_block_size_rows_for_materialized_views": whole,
		"min_insert_block_size_bytes": "0", "min_insert_block_size_bytes_for_materialized_views": "0",
		"input_format_parallel_parsing": "0", "input_format_max_block_size_bytes": "0",
		"input_format_max_block_wait_ms": "0", "max_insert_threads": "1",

		// A broken upload lands nothing, and no row is skipped or cast.
		"input_format_connection_handling": "0", "input_format_allow_errors_num": "0", "input_format_allow_errors_ratio": "0",
		"input_format_native_allow_types_conversion": "0", "input_format_defaults_for_omitted_fields": "1",
		"input_format_with_names_use_header": "1", "input_format_with_types_use_header": "1",
		"input_format_native_decode_types_in_binary_format": "0", "input_format_binary_decode_types_in_binary_format": "0",
		"input_format_binary_read_json_as_string": "1", "throw_on_max_partitions_per_insert_block": "1",

		// Joined messages are cut into rows where the worker takes them to end.
		"input_format_csv_detect_header": "0", "input_format_tsv_detect_header": "0",
		"input_format_csv_skip_first_lines": "0", "input_format_tsv_skip_first_lines": "0",
		"format_csv_delimiter": ",", "format_csv_allow_single_quotes": "0", "format_csv_allow_double_quotes": "1",
		"input_format_csv_allow_whitespace_or_tab_as_delimiter": "0",

		// The reply speaks for every view and shard.
		"materialized_views_ignore_errors": "0", "ignore_materialized_views_with_dropped_target_table": "0",
		"distributed_foreground_insert": "1", "skip_unavailable_shards": "0",
		"insert_distributed_one_random_shard": "0", "insert_shard_id": "0",

		// An attempt that was given up must not go on for long, nor end another.
		"max_execution_time": strconv.Itoa(int(maxExecution.Seconds())), "timeout_overflow_mode": "throw",
		"replace_running_query": "0", "implicit_transaction": "0",
	}
}

// reserved matches what else a connector may not set: settings that are chosen for each block,
// other names of pinned ones, and the parameters of the HTTP interface.
var reserved = regexp.MustCompile(`dedup|_overflow_mode$|^param_|^session_|^(` +
	`max_partitions_per_insert_block|max_insert_block_size_rows|insert_distributed_sync|profile|compatibility|` +
	`dialect|limit|offset|query|query_id|database|user|password|role|quota_key|default_format|compress|decompress|` +
	`buffer_size|wait_end_of_query|close_session|client_protocol_version|stacktrace)$`)

var settingName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// CheckSetting refuses a setting that would break the guarantee.
func CheckSetting(name, value string) error {
	fixed, isPinned := pinned()[name]
	switch {
	case !settingName.MatchString(name):
		return fmt.Errorf("%q is not the name of a ClickHouse setting", name)
	case isPinned && value != fixed:
		return fmt.Errorf("each insert needs %s = %s, or rows could be lost or repeated; remove this key", name, fixed)
	case !isPinned && reserved.MatchString(name):
		return fmt.Errorf("%s is not for a connector to set, or rows could be lost or repeated; remove this key", name)
	}
	return nil
}

// release is what differs between versions of the server.
type release struct {
	version string
	// settings are the pinned ones that exist, and the connector's.
	settings url.Values
	// profile has the user's values of the settings that Millrace may send, if they exist.
	profile map[string]string
	// typedDefaults says that the server reads column.RowWise.
	typedDefaults bool
	// wideTimes is for column.Table.
	wideTimes bool
}

// releaseFor returns what is known of the given version, asking the server only after an upgrade.
func (e *endpoint) releaseFor(ctx context.Context, version string) (*release, error) {
	if r := e.release.Load(); r != nil && r.version == version {
		return r, nil
	}
	return e.readRelease(ctx)
}

func (e *endpoint) readRelease(ctx context.Context) (*release, error) {
	// The quorum is given up before the insert is, so that the server can say why.
	wanted := map[string]string{"insert_quorum_timeout": strconv.Itoa(int(maxExecution.Milliseconds() * 2 / 3))}
	maps.Copy(wanted, e.opts.Settings)
	maps.Copy(wanted, pinned())
	names := slices.Concat(slices.Collect(maps.Values(typeSettings))...)
	for _, settings := range []map[string]string{wanted, binarySettings(), jsonSettings(), {timeFormatSetting: "", receiveTimeoutSetting: ""}} {
		names = slices.AppendSeq(names, maps.Keys(settings))
	}
	rows, err := e.query(ctx, fmt.Sprintf("SELECT arrayConcat([version(), toString(ifNull((SELECT count() FROM system.formats WHERE name = %s), 0)), "+
		"toString(toYear(fromUnixTimestamp64Milli(toInt64(-62135596800000), 'UTC')))], groupArrayArray([name, value])) FROM system.settings WHERE name IN (%s)", sqltext.Literal(column.RowWise), sqltext.Literals(names)))
	if err != nil && hasCode(err, codeUnknownSetting) {
		return nil, e.tooOld("the server")
	} else if err != nil {
		return nil, err
	} else if len(rows) != 1 || len(rows[0]) < 3 || len(rows[0])%2 != 1 {
		return nil, errBadReply
	}
	r := &release{version: rows[0][0], typedDefaults: rows[0][1] == "1", settings: url.Values{}, profile: map[string]string{}}
	// A server whose calendar does not reach the year 1 gives its first year instead.
	r.wideTimes = rows[0][2] == "1"
	if !isSupported(r.version) {
		return nil, e.tooOld("version " + r.version)
	}
	for setting := range slices.Chunk(rows[0][3:], 2) {
		r.profile[setting[0]] = setting[1]
	}
	r.addMissing(r.settings, wanted)
	// The server is the judge of these, since it may take custom settings too.
	for name, value := range e.opts.Settings {
		r.settings.Set(name, value)
	}
	if err := e.trySettings(ctx, r.settings); err != nil {
		return nil, err
	}
	e.release.Store(r)
	return r, nil
}

// trySettings checks that the user may change the settings, and that no proxy strips them.
func (e *endpoint) trySettings(ctx context.Context, settings url.Values) error {
	const probe = "min_insert_block_size_rows"
	reply, err := e.run(ctx, "SELECT getSetting("+sqltext.Literal(probe)+") = "+settings.Get(probe), maps.Clone(settings))
	if x, ok := errors.AsType[*exception](err); ok && !x.isPassing() && !x.isLogin() {
		return fault.Setupf("%w; check clickhouse.settings.* and the constraints of the user's settings profile", err)
	}
	if err == nil && string(reply) != "\x01" {
		return fault.Setupf("a proxy at %s drops the settings of a request, and with them the token; "+
			"let it pass every URL parameter", e.address)
	}
	return err
}

func (e *endpoint) tooOld(what string) error {
	return fault.Setupf("ClickHouse at %s: %s is too old to deduplicate through views; upgrade to %d.%d or later",
		e.address, what, oldestMajor, oldestMinor)
}

func isSupported(version string) bool { return atLeast(version, oldestMajor, oldestMinor) }

func atLeast(version string, major, minor int64) bool {
	year, month, _ := strings.Cut(series(version), ".")
	return slices.Compare([]int64{number(year), number(month)}, []int64{major, minor}) >= 0
}

// series cuts "26.7.2.1" to "26.7".
func series(version string) string {
	parts := strings.Split(version, ".")
	return strings.Join(parts[:min(2, len(parts))], ".")
}

// number reads a whole number that the server wrote. Anything else is 0.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
