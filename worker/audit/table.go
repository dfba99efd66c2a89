package audit

import (
	"context"
	"slices"

	"millrace/connectors/clickhouse"
	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/worker/scan"
)

// table is what one table holds of the topic in hand.
type table struct {
	census clickhouse.Census
	// counts loses each bucket as it is compared; filled keeps them all.
	counts map[clickhouse.Bucket]clickhouse.Count
	filled map[clickhouse.Bucket]bool
}

// table counts a table's rows when it is first met.
func (a *auditor) table(ctx context.Context, name column.TableName) (*table, error) {
	if t := a.tables[name]; t != nil {
		return t, nil
	}
	definition, err := a.client.Table(ctx, name)
	if err != nil {
		return nil, err
	}
	t := &table{filled: map[clickhouse.Bucket]bool{}, census: clickhouse.Census{
		Table: name, TopicColumn: a.columnFor(definition, "topic"),
		PartitionColumn: a.columnFor(definition, "partition"), OffsetColumn: a.columnFor(definition, "offset"),
	}}
	topic := a.ranges[0].Partition.Topic
	shared := slices.ContainsFunc(a.Ranges, func(r scan.Range) bool {
		other, fixed := a.mapper.Target(r.Partition.Topic)
		return r.Partition.Topic != topic && (!fixed || other == name)
	})
	switch {
	case t.census.PartitionColumn == "" || t.census.OffsetColumn == "":
		return nil, fault.Setupf("%s does not say where its rows came from; only rows that are loaded into "+
			"the columns _partition UInt32 and _offset UInt64 can be audited", name)
	case t.census.TopicColumn == "" && shared:
		return nil, fault.Setupf("several topics feed %s, so an audit needs the column _topic String too", name)
	}
	var ranges []clickhouse.Range
	for _, r := range a.ranges {
		ranges = append(ranges, clickhouse.Range{Partition: r.Partition, From: r.From.Offset, To: r.To})
	}
	if t.counts, err = a.client.Count(ctx, t.census, ranges, bucketSize); err != nil {
		return nil, err
	}
	for bucket := range t.counts {
		t.filled[bucket] = true
	}
	a.tables[name] = t
	return t, nil
}

// columnFor returns the column that is filled with a part of the record, or "".
func (a *auditor) columnFor(t *column.Table, part string) string {
	for _, def := range t.Columns {
		if from := a.Config.Mapping.From[def.Name]; from == part || from == "" && def.Name == "_"+part {
			return def.Name
		}
	}
	return ""
}
