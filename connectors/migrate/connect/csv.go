package connect

import (
	"maps"
	"slices"
	"strings"

	"millrace/connectors/format/formats"
	"millrace/connectors/migrate/translate"
)

// ownFormats holds Millrace's format for each of the text formats that the sink has the server parse.
var ownFormats = map[string]string{formats.ServerPrefix + "CSV": formats.CSV, formats.ServerPrefix + "TSV": formats.TSV}

// preferOwnCSVParser has Millrace parse the sink's CSV or TSV, so that the values are checked. It returns the settings
// that are still to be translated. The server goes on parsing if the config asks for that, either with the key
// "format" or with a setting that only the server's parser has.
func (t *sinkTranslator) preferOwnCSVParser(settings []translate.Pair) []translate.Pair {
	format := ownFormats[t.Config["format"]]
	namesServerFormat := t.Unread["format"] == t.Config["format"]
	ownKeys := slices.AppendSeq(t.UnreadKeys(""), maps.Keys(t.defaults))
	if format == "" || namesServerFormat || slices.ContainsFunc(ownKeys, isParserSettingKey) {
		return settings
	}

	// A translator without a format refuses exactly the settings that Millrace's parser cannot honor.
	dryRun := translate.New(nil)
	delimiter := ""
	var others []translate.Pair
	for _, setting := range settings {
		if setting.Name == translate.CSVDelimiter {
			delimiter = strings.Trim(setting.Value, "'")
			continue
		}
		dryRun.ClickHouseSetting(setting.Name, setting.Value, "")
		others = append(others, setting)
	}
	if dryRun.Problems != nil {
		return settings
	}

	t.Set("format", format, "insertFormat")
	if format == formats.CSV {
		t.Set("format.delimiter", delimiter, "clickhouseSettings")
	}
	if t.Unread["format.columns"] == "" && t.Unread["format.header"] == "" {
		t.Set("format.columns", formats.TableOrder, "insertFormat")
	}
	return others
}

func isParserSettingKey(key string) bool {
	name, isSetting := strings.CutPrefix(key, "clickhouse.settings.")
	return isSetting && translate.IsParserSetting(name)
}
