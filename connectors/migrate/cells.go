package migrate

import (
	"maps"
	"slices"
	"strings"

	"millrace/connectors/mapping"
)

const csvDelimiter = "format_csv_delimiter"

// parseCells has Millrace parse the sink's CSV or TSV, so that its values are checked, and returns the
// settings that are left. The server goes on parsing where the config asks for that, by format or by a
// setting that only its parser has.
func (t *translator) parseCells(settings [][2]string, defaults map[string]string) [][2]string {
	format := map[string]string{serverFormat + "CSV": "csv", serverFormat + "TSV": "tsv"}[t.Config["format"]]
	isParserKey := func(key string) bool {
		name, isSetting := strings.CutPrefix(key, "clickhouse.settings.")
		return isSetting && parserSetting.MatchString(name)
	}
	ownKeys := slices.AppendSeq(t.left(""), maps.Keys(defaults))
	if format == "" || t.in["format"] == t.Config["format"] || slices.ContainsFunc(ownKeys, isParserKey) {
		return settings
	}
	trial, delimiter := newTranslator(nil), ""
	var left [][2]string
	for _, pair := range settings {
		if pair[0] == csvDelimiter {
			delimiter = strings.Trim(pair[1], "'")
			continue
		}
		trial.setting(pair[0], pair[1], "")
		left = append(left, pair)
	}
	if trial.Problems != nil {
		return settings
	}
	t.set("format", format, "insertFormat")
	if format == "csv" {
		t.set("format.delimiter", delimiter, "clickhouseSettings")
	}
	if t.in["format.columns"] == "" && t.in["format.header"] == "" {
		t.set("format.columns", mapping.TableOrder, "insertFormat")
	}
	return left
}
