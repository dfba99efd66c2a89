package audit

import (
	"context"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/internal/dbname"
	"millrace/internal/topic"
)

// table is what one table holds of the topic that is being audited.
type table struct {
	name   dbname.Table
	origin column.Origin
	// uncompared holds the count and the checksum of each bucket, until that has been compared.
	uncompared map[clickhouse.Bucket]clickhouse.Count
	// hasRows holds the buckets that are not empty in the table.
	hasRows map[clickhouse.Bucket]bool
}

// table returns what a table holds of the topic. The first call for a table counts its rows by bucket.
func (a *auditor) table(ctx context.Context, name dbname.Table) (*table, error) {
	if t := a.tables[name]; t != nil {
		return t, nil
	}
	definition, err := a.client.Table(ctx, name)
	if err != nil {
		return nil, err
	}
	shared := a.IsShared(a.topicRanges[0].Partition.Topic, name)
	t := &table{name: name, hasRows: map[clickhouse.Bucket]bool{}}
	if t.origin, err = a.mapper.Origin(definition, shared); err != nil {
		return nil, err
	}
	var ranges []topic.Range
	for _, r := range a.topicRanges {
		ranges = append(ranges, topic.Range{Partition: r.Partition, From: r.From.Offset, To: r.To})
	}
	if t.uncompared, err = a.client.Count(ctx, name, t.origin, ranges, bucketSize); err != nil {
		return nil, err
	}
	for bucket := range t.uncompared {
		t.hasRows[bucket] = true
	}
	a.tables[name] = t
	return t, nil
}
