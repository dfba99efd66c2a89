package migrate_test

import (
	"fmt"
	"strings"
	"testing"

	"millrace/internal/testbed"
)

func TestWhoParsesTheSinksCSV(t *testing.T) {
	csv := official("value.converter", "StringConverter", "insertFormat", "CSV")
	for _, c := range []struct {
		pairs []string
		want  string
	}{
		{nil, "csv [*] 0"},
		{[]string{"insertFormat", "tsv"}, "tsv [*] 0"},
		{[]string{"format.columns", "a,b"}, "csv [a b] 0"},
		{[]string{"clickhouseSettings", "format_csv_delimiter=;,input_format_csv_empty_as_default=1"}, "csv [*] 59"},
		{[]string{"clickhouseSettings", "format_csv_null_representation=NA"}, "clickhouse:CSV [] 0"},
		{[]string{"clickhouse.settings.format_csv_null_representation", "NA"}, "clickhouse:CSV [] 0"},
		{[]string{"format", "clickhouse:CSV"}, "clickhouse:CSV [] 0"},
	} {
		o := parse(t, worker, with(csv, c.pairs...)).Mapping
		equal(t, fmt.Sprint(c.pairs), fmt.Sprint(o.Format, " ", o.Columns, " ", o.Delimiter), c.want)
	}
}

func TestAPendingBatchThatTheServerParsedIsSentSoAgain(t *testing.T) {
	c := parse(t, worker, official("value.converter", "StringConverter", "insertFormat", "CSV"))
	thawed, err := c.Thaw(map[string]string{"format": "clickhouse:CSV", "record.columns": "plain"})
	testbed.Must(t, err)
	equal(t, "the format", thawed.Mapping.Format, "clickhouse:CSV")
	equal(t, "the names of the cells", len(thawed.Mapping.Columns), 0)
}

func TestTheEnginesCSVWithAnArrayIsReadInTheTablesOrder(t *testing.T) {
	sql := strings.NewReplacer("JSONEachRow", "CSV", "s String", "s Array(String)", "s LowCardinality(String)", "s Array(String)").Replace(queue + target + view)
	has(t, imported(t, "a.sql", sql).Connectors["q"], "format.columns", "*", "clickhouse.table", "t")
	reordered := strings.Replace(sql, "d.t (id UInt64, s Array(String))", "d.t (s Array(String), id UInt64)", 1)
	has(t, imported(t, "a.sql", reordered).Connectors["q"], "format.columns", "*", "clickhouse.table", "q")
}
