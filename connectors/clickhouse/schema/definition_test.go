package schema_test

import (
	"fmt"
	"testing"

	"millrace/connectors/clickhouse/schema"
)

func TestParseTable(t *testing.T) {
	d := schema.Parse("CREATE TABLE db.TO (`id` UInt64, `s` String DEFAULT 'a' CODEC(LZ4), " +
		"`day` Date MATERIALIZED toDate(id), CONSTRAINT small CHECK id < 9) " +
		"ENGINE = MergeTree PARTITION BY day ORDER BY (id, toUInt32(s)) SETTINGS index_granularity = 8192")
	const columns = "[`id` UInt64   `s` String DEFAULT 'a' `day` Date MATERIALIZED toDate(id)]"
	if got := fmt.Sprint(d.Columns); got != columns {
		t.Errorf("the columns are %s", got)
	}
	if got := fmt.Sprint(d.Constraints, d.WriteChecks.Texts()); got != "[{small id < 9}] [toUInt32(s)]" {
		t.Errorf("the checks are %s", got)
	}
	if d.PartitionKey.String() != "day" || d.Settings["index_granularity"] != "8192" || !d.MayRejectMidway() {
		t.Errorf("got the partition key %s and the settings %v", d.PartitionKey, d.Settings)
	}
}

func TestParseView(t *testing.T) {
	d := schema.Parse("CREATE MATERIALIZED VIEW db.v TO db.u (`id` UInt64) AS SELECT id FROM db.t COMMENT 'c'")
	if d.To == nil || d.To.String() != "db.u" || d.Query.String() != "SELECT id FROM db.t" {
		t.Errorf("the view writes %q to %v", d.Query, d.To)
	}
}
