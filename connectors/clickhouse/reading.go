package clickhouse

import (
	"maps"
	"net/url"
	"slices"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/column"
)

// The settings here decide how the server reads a block that Millrace has encoded. They overrule the
// user's profile, and the connector's own overrule them. A block of messages that the server parses
// gets none: there the profile applies.

// binarySettings are ClickHouse's defaults for RowBinary.
func binarySettings() map[string]string {
	const gibibyte = "1073741824"
	return map[string]string{
		"format_binary_max_string_size": gibibyte, "format_binary_max_array_size": gibibyte,
		"input_format_binary_max_type_complexity": "1000", "input_format_column_name_matching_mode": "auto",
	}
}

// jsonSettings are ClickHouse's defaults for the text of a JSON value. Only blocks that can hold one
// get them, because a view's JSONExtract reads some of them too.
func jsonSettings() map[string]string {
	return map[string]string{
		"use_json_alias_for_old_object_type": "0", "allow_simdjson": "1", "input_format_json_max_depth": "1000",
		"input_format_null_as_default": "1", "input_format_json_read_bools_as_numbers": "1",

		"input_format_try_infer_dates": "1", "input_format_try_infer_datetimes": "1",
		"input_format_try_infer_datetimes_only_datetime64": "0", "input_format_json_try_infer_numbers_from_strings": "0",
		"input_format_try_infer_variants": "0", "schema_inference_make_json_columns_nullable": "0",
		"input_format_json_infer_array_of_dynamic_from_array_of_different_types": "1",
		"input_format_json_infer_incomplete_types_as_strings":                    "1",

		"json_type_escape_dots_in_keys": "0", "type_json_skip_duplicated_paths": "0", "type_json_skip_invalid_typed_paths": "0",
		"type_json_allow_duplicated_key_with_literal_and_nested_object": "1", "type_json_use_partial_match_to_skip_paths_by_regexp": "1",
	}
}

const timeFormatSetting = "date_time_input_format"

// settingsFor returns the settings with which the server is to read a block.
func (r *release) settingsFor(body column.Body) url.Values {
	params := maps.Clone(r.settings)
	if !isEncoded(body) {
		return params
	}
	if body.Format != column.Native {
		r.addMissing(params, binarySettings())
	}
	if !slices.ContainsFunc(body.Columns, holdsJSON) {
		return params
	}
	r.addMissing(params, jsonSettings())
	params.Set(timeFormatSetting, r.timeFormat())
	return params
}

// addMissing adds the settings that the server has and params lacks.
func (r *release) addMissing(params url.Values, settings map[string]string) {
	for name, value := range settings {
		if _, exists := r.profile[name]; exists && !params.Has(name) {
			params.Set(name, value)
		}
	}
}

// timeFormat is how the server reads times in a JSON value: the connector's choice, or else the
// release's default. Millrace spells the times of typed paths to suit it. It cannot always ask for
// best_effort, which changes how other strings are stored, and on 25.8 misreads a fraction before 1970.
func (r *release) timeFormat() string {
	switch {
	case r.settings.Has(timeFormatSetting):
		return r.settings.Get(timeFormatSetting)
	case atLeast(r.version, 26, 5):
		return "best_effort"
	default:
		return "basic"
	}
}

// holdsJSON includes Dynamic, which takes an object as JSON.
func holdsJSON(d column.Def) bool { return usesType(sqltext.Parse(d.Type), "JSON", "Dynamic") }
