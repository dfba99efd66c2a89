package translate

import (
	"regexp"
	"strings"

	"millrace/connectors/format/formats"
)

// CSVDelimiter is the ClickHouse setting that corresponds to format.delimiter.
const CSVDelimiter = "format_csv_delimiter"

var (
	// transportSetting matches the settings for how an insert is sent, which Millrace decides itself.
	transportSetting = regexp.MustCompile(
		`async_insert|^(wait_end_of_query|send_progress_in_http_headers|input_format_parallel_parsing)$`)
	parserSetting = regexp.MustCompile(`^(input_)?format_|^date_time_|^bool_`)
	// lenientSetting matches the settings that, when on, make the server's parser accept what Millrace's always does.
	lenientSetting = regexp.MustCompile(`^input_format_(skip_unknown_fields|import_nested_json|null_as_default|` +
		`defaults_for_omitted_fields|json_read_\w+|json_named_tuples_as_objects|json_ignore_unknown_keys_in_named_tuple|` +
		`json_defaults_for_missing_elements_in_named_tuple|json_empty_as_default|binary_read_json_as_string|` +
		`avro_allow_missing_fields|avro_null_as_default|(csv|tsv)_empty_as_default)$`)
)

// IsParserSetting reports whether a ClickHouse setting has an effect only where the server parses the messages.
func IsParserSetting(name string) bool { return parserSetting.MatchString(name) }

// ServerParses reports whether the format chosen so far is one that ClickHouse parses, and not Millrace.
func (t *Translator) ServerParses() bool {
	format, _ := formats.Lookup(t.Config["format"])
	return format.ServerParses
}

// ClickHouseSetting translates one of ClickHouse's settings. Call it after the format has been chosen.
func (t *Translator) ClickHouseSetting(name, value, origin string) {
	value = strings.Trim(value, "'")
	on := value == "1" || strings.EqualFold(value, "true")
	switch {
	case transportSetting.MatchString(name):
	case strings.HasPrefix(name, "input_format_allow_errors_"):
		if isZero := strings.Trim(value, "0.") == ""; !isZero {
			t.Set("errors.tolerance", "all", origin)
		}
	case t.ServerParses(), !IsParserSetting(name):
		t.Set("clickhouse.settings."+name, value, origin)
	case name == "input_format_skip_unknown_fields" && !on:
		t.Set("fields.unknown", "reject", origin)
	case name == "date_time_input_format" && value != "best_effort_us",
		name == "date_time_output_format",
		lenientSetting.MatchString(name) && on:
		// Millrace's own parser gives the same rows without the setting.
	default:
		t.Refuse(origin, "%s = %s is for the server's parser, but Millrace parses the messages; "+
			"remove it, and see docs/values.md", name, value)
	}
}
