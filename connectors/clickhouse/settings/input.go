package settings

import (
	"maps"
	"net/url"
	"slices"

	"millrace/connectors/column"
)

// The settings in this file decide how the server reads a block that Millrace has encoded. They override the user's
// profile, and the connector's own settings override them. A block of whole messages, which the server parses, gets
// none of them, so the profile applies to it.

// binarySettings returns ClickHouse's defaults for reading RowBinary.
func binarySettings() map[string]string {
	const gibibyte = "1073741824"
	return map[string]string{
		"format_binary_max_string_size": gibibyte, "format_binary_max_array_size": gibibyte,
		"input_format_binary_max_type_complexity": "1000", "input_format_column_name_matching_mode": "auto",
	}
}

// jsonSettings returns ClickHouse's defaults for reading the text of a JSON value. Only a block that can hold such a
// value gets them, because some of them also affect JSONExtract in a view.
func jsonSettings() map[string]string {
	return map[string]string{
		"use_json_alias_for_old_object_type": "0", "allow_simdjson": "1", "input_format_json_max_depth": "1000",
		"input_format_null_as_default": "1", "input_format_json_read_bools_as_numbers": "1",

		"input_format_try_infer_dates":                                           "1",
		"input_format_try_infer_datetimes":                                       "1",
		"input_format_try_infer_datetimes_only_datetime64":                       "0",
		"input_format_json_try_infer_numbers_from_strings":                       "0",
		"input_format_try_infer_variants":                                        "0",
		"schema_inference_make_json_columns_nullable":                            "0",
		"input_format_json_infer_array_of_dynamic_from_array_of_different_types": "1",
		"input_format_json_infer_incomplete_types_as_strings":                    "1",

		"json_type_escape_dots_in_keys":                                 "0",
		"type_json_skip_duplicated_paths":                               "0",
		"type_json_skip_invalid_typed_paths":                            "0",
		"type_json_allow_duplicated_key_with_literal_and_nested_object": "1",
		"type_json_use_partial_match_to_skip_paths_by_regexp":           "1",
	}
}

const timeFormatSetting = "date_time_input_format"

// IsEncoded reports whether Millrace encoded the block from columns. Otherwise it holds whole messages.
func IsEncoded(body column.Body) bool {
	return len(body.Columns) > 0 && (body.Format == column.Native || body.Format == column.RowWise)
}

// ForBlock returns the settings with which the server must read a block. The caller may change the result.
func (r *Release) ForBlock(body column.Body) url.Values {
	params := maps.Clone(r.Insert)
	if !IsEncoded(body) {
		return params
	}
	if body.Format != column.Native {
		r.addMissing(params, binarySettings())
	}
	if slices.ContainsFunc(body.Columns, holdsJSON) {
		r.addMissing(params, jsonSettings())
		params.Set(timeFormatSetting, r.TimeFormat())
	}
	return params
}

// TimeFormat returns how the server reads times in a JSON value: as the connector chose, or else as the release does by
// default. Millrace writes the times of typed paths to suit it. Always asking for best_effort is not an option, because
// that changes how other strings are stored, and on 25.8 it misreads the fraction of a time before 1970.
func (r *Release) TimeFormat() string {
	switch {
	case r.Insert.Has(timeFormatSetting):
		return r.Insert.Get(timeFormatSetting)
	case AtLeast(r.Version, 26, 5):
		return "best_effort"
	default:
		return "basic"
	}
}

// NeedsHeaderRemoved reports whether the block must go through WithoutHeader, because the server lacks its format.
func (r *Release) NeedsHeaderRemoved(body column.Body) bool {
	return body.Format == column.RowWise && !r.ReadsRowWise
}

// WithoutHeader turns a block in column.RowWise into RowBinaryWithDefaults, which has no names and types.
func WithoutHeader(body column.Body) column.Body {
	body.Format = "RowBinaryWithDefaults"
	body.Parts = body.Parts[1:]
	return body
}
