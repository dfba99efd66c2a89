package connect_test

import (
	"fmt"
	"testing"

	mt "millrace/connectors/migrate/migratetest"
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
		o := mt.Parse(t, mt.Worker, mt.With(csv, c.pairs...)).Mapping
		mt.Equal(t, fmt.Sprint(c.pairs), fmt.Sprint(o.Format, " ", o.Columns, " ", o.Delimiter), c.want)
	}
}

func TestAPendingBatchThatTheServerParsedIsSentSoAgain(t *testing.T) {
	c := mt.Parse(t, mt.Worker, official("value.converter", "StringConverter", "insertFormat", "CSV"))
	thawed, err := c.WithRowKeys(map[string]string{"format": "clickhouse:CSV", "record.columns": "plain"})
	testbed.Must(t, err)
	mt.Equal(t, "the format", thawed.Mapping.Format, "clickhouse:CSV")
	mt.Equal(t, "the names of the cells", len(thawed.Mapping.Columns), 0)
}
