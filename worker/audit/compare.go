package audit

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"millrace/connectors/clickhouse"
	"millrace/internal/topic"
	"millrace/worker/scan"
)

// bucket is what one run of a partition's offsets should have in each table.
type bucket struct {
	partition topic.Partition
	index     int64
	rows      map[*table][]uint32
	// unsure offsets should have some rows.
	unsure []int64
}

func (b *bucket) expected(t *table) []uint32 {
	if b.rows == nil {
		b.rows = map[*table][]uint32{}
	}
	if b.rows[t] == nil {
		b.rows[t] = make([]uint32, bucketSize)
	}
	return b.rows[t]
}

// close compares a bucket with the tables, and empties it.
func (a *auditor) close(ctx context.Context, b *bucket) error {
	if name, fixed := a.mapper.Target(b.partition.Topic); fixed && len(b.unsure) > 0 {
		b.expected(a.tables[name])
	}
	for t, expected := range b.rows {
		var want clickhouse.Count
		for i, n := range expected {
			want.Rows += uint64(n)
			want.Sum += uint64(n) * clickhouse.OffsetHash(b.index*bucketSize+int64(i))
		}
		key := clickhouse.Bucket{Partition: b.partition.Number, Index: b.index}
		got := t.counts[key]
		for _, offset := range b.unsure {
			want.Rows, want.Sum = want.Rows+1, want.Sum+clickhouse.OffsetHash(offset)
		}
		if delete(t.counts, key); got != want {
			if err := a.detail(ctx, t, b); err != nil {
				return err
			}
		}
	}
	b.rows, b.unsure = nil, nil
	return nil
}

// checkRest looks at the buckets that have rows in a table, though no record there gives it any.
func (a *auditor) checkRest(ctx context.Context, topicName string) error {
	for _, t := range a.tables {
		for _, key := range slices.SortedFunc(maps.Keys(t.counts), func(x, y clickhouse.Bucket) int {
			return cmp.Or(cmp.Compare(x.Partition, y.Partition), cmp.Compare(x.Index, y.Index))
		}) {
			if err := a.detail(ctx, t, &bucket{partition: topic.Partition{Topic: topicName, Number: key.Partition}, index: key.Index}); err != nil {
				return err
			}
		}
	}
	return nil
}

// detail compares a bucket offset by offset.
func (a *auditor) detail(ctx context.Context, t *table, b *bucket) (err error) {
	whole := a.ranges[slices.IndexFunc(a.ranges, func(r scan.Range) bool { return r.Partition == b.partition })]
	first := b.index * bucketSize
	r := topic.Range{Partition: b.partition, From: max(first, whole.From.Offset), To: min(first+bucketSize, whole.To)}
	var counts map[clickhouse.Bucket]clickhouse.Count
	if t.filled[clickhouse.Bucket{Partition: b.partition.Number, Index: b.index}] {
		if a.details++; a.details > maxDetails {
			a.report.Truncated = true
			return nil
		}
		if counts, err = a.client.Count(ctx, t.name, t.origin, []topic.Range{r}, 1); err != nil {
			return err
		}
	}
	_, fixed := a.mapper.Target(b.partition.Topic)
	name, expected := a.Config.Redact(t.name.String()), b.expected(t)
	var open *[]Range
	for offset := r.From; offset < r.To; offset++ {
		want, got := int64(expected[offset-first]), int64(counts[clickhouse.Bucket{Partition: b.partition.Number, Index: offset}].Rows)
		if _, unsure := slices.BinarySearch(b.unsure, offset); unsure && (fixed || got > 0) {
			want = max(got, 1)
		}
		var list *[]Range
		switch {
		case got < want:
			list = &a.report.Missing
		case got > want && want > 0:
			list = &a.report.Doubled
		case got > want:
			list = &a.report.Unexpected
		case want == 0:
			// A marker or a filtered record does not end a range.
			continue
		}
		if list != nil {
			a.add(list, Range{name, b.partition.Topic, b.partition.Number, offset, offset + 1, max(got-want, want-got)}, list == open)
		}
		open = list
	}
	return nil
}

// add lists a range, or lets it lengthen the one that it follows.
func (a *auditor) add(list *[]Range, r Range, follows bool) {
	for i, last := range slices.Backward(*list) {
		if last.Table == r.Table && last.Topic == r.Topic && last.Partition == r.Partition {
			if last.To == r.From || follows && len(*list) < maxRanges {
				(*list)[i].To, (*list)[i].Rows = r.To, last.Rows+r.Rows
				return
			}
			break
		}
	}
	if len(*list) == maxRanges {
		a.report.Truncated = true
		return
	}
	*list = append(*list, r)
}

func (r Range) compare(o Range) int {
	return cmp.Or(cmp.Compare(r.Table, o.Table), cmp.Compare(r.Topic, o.Topic), cmp.Compare(r.Partition, o.Partition), cmp.Compare(r.From, o.From))
}
