package audit

import (
	"context"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/internal/dbname"
	"millrace/internal/topic"
)

// table is what one table holds of the topic in hand.
type table struct {
	name   dbname.Table
	origin column.Origin
	// counts loses each bucket as it is compared; filled keeps them all.
	counts map[clickhouse.Bucket]clickhouse.Count
	filled map[clickhouse.Bucket]bool
}

// table counts a table's rows when it is first met.
func (a *auditor) table(ctx context.Context, name dbname.Table) (*table, error) {
	if t := a.tables[name]; t != nil {
		return t, nil
	}
	definition, err := a.client.Table(ctx, name)
	if err != nil {
		return nil, err
	}
	shared := a.IsShared(a.ranges[0].Partition.Topic, name)
	t := &table{name: name, filled: map[clickhouse.Bucket]bool{}}
	if t.origin, err = a.mapper.Origin(definition, shared); err != nil {
		return nil, err
	}
	var ranges []topic.Range
	for _, r := range a.ranges {
		ranges = append(ranges, topic.Range{Partition: r.Partition, From: r.From.Offset, To: r.To})
	}
	if t.counts, err = a.client.Count(ctx, name, t.origin, ranges, bucketSize); err != nil {
		return nil, err
	}
	for bucket := range t.counts {
		t.filled[bucket] = true
	}
	a.tables[name] = t
	return t, nil
}
