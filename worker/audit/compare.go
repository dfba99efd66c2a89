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

const (
	// bucketSize is the number of offsets in a bucket.
	bucketSize = 1 << 14
	// maxOffsetQueries bounds the buckets that one audit reads offset by offset.
	maxOffsetQueries = 200
)

// bucket is what bucketSize offsets of a partition should have in each table.
type bucket struct {
	partition topic.Partition
	// index times bucketSize is the first offset.
	index int64
	// expected holds the number of rows for each offset, counted from the first.
	expected map[*table][]uint32
	// undecodable offsets were loaded, but the table or the config has changed and they do not decode
	// any more. Each should have at least one row.
	undecodable []int64
}

func (b *bucket) key() clickhouse.Bucket {
	return clickhouse.Bucket{Partition: b.partition.Number, Index: b.index}
}

// expectedIn returns the bucket's numbers of rows for a table, which start at zero.
func (b *bucket) expectedIn(t *table) []uint32 {
	if b.expected == nil {
		b.expected = map[*table][]uint32{}
	}
	if b.expected[t] == nil {
		b.expected[t] = make([]uint32, bucketSize)
	}
	return b.expected[t]
}

// checksum returns what a table should report for the bucket, if each undecodable record gave one row.
func (b *bucket) checksum(t *table) clickhouse.Count {
	var count clickhouse.Count
	for i, rows := range b.expected[t] {
		count.Rows += uint64(rows)
		count.Sum += uint64(rows) * clickhouse.OffsetHash(b.index*bucketSize+int64(i))
	}
	for _, offset := range b.undecodable {
		count.Rows++
		count.Sum += clickhouse.OffsetHash(offset)
	}
	return count
}

// compareBucket compares a complete bucket with each table that should have rows of it.
func (a *auditor) compareBucket(ctx context.Context, b *bucket) error {
	if name, fixed := a.mapper.Target(b.partition.Topic); fixed && len(b.undecodable) > 0 {
		// The table must be compared even if no record of the bucket could be decoded.
		b.expectedIn(a.tables[name])
	}
	for t := range b.expected {
		got := t.uncompared[b.key()]
		delete(t.uncompared, b.key())
		if got == b.checksum(t) {
			continue
		}
		if err := a.compareOffsets(ctx, t, b); err != nil {
			return err
		}
	}
	return nil
}

// compareLeftovers reports the buckets that have rows in a table, although none of their records gives it any.
func (a *auditor) compareLeftovers(ctx context.Context, topicName string) error {
	inOrder := func(x, y clickhouse.Bucket) int {
		return cmp.Or(cmp.Compare(x.Partition, y.Partition), cmp.Compare(x.Index, y.Index))
	}
	for _, t := range a.tables {
		for _, key := range slices.SortedFunc(maps.Keys(t.uncompared), inOrder) {
			empty := &bucket{partition: topic.Partition{Topic: topicName, Number: key.Partition}, index: key.Index}
			if err := a.compareOffsets(ctx, t, empty); err != nil {
				return err
			}
		}
	}
	return nil
}

// auditedPart returns those offsets of a bucket that the job covers.
func (a *auditor) auditedPart(b *bucket) topic.Range {
	i := slices.IndexFunc(a.topicRanges, func(r scan.FetchRange) bool { return r.Partition == b.partition })
	whole := a.topicRanges[i]
	first := b.index * bucketSize
	return topic.Range{Partition: b.partition, From: max(first, whole.From.Offset), To: min(first+bucketSize, whole.To)}
}

// compareOffsets compares a bucket with a table offset by offset, and adds what differs to the report.
func (a *auditor) compareOffsets(ctx context.Context, t *table, b *bucket) (err error) {
	r := a.auditedPart(b)
	// These are counts for buckets of size 1, so their index is an offset.
	var counts map[clickhouse.Bucket]clickhouse.Count
	if t.hasRows[b.key()] {
		a.offsetQueries++
		if a.offsetQueries > maxOffsetQueries {
			a.report.Truncated = true
			return nil
		}
		if counts, err = a.client.Count(ctx, t.name, t.origin, []topic.Range{r}, 1); err != nil {
			return err
		}
	}
	_, isOnlyTable := a.mapper.Target(b.partition.Topic)
	expected := b.expectedIn(t)
	m := Mismatch{Table: a.Config.Redact(t.name.String()), Topic: b.partition.Topic, Partition: b.partition.Number}
	var previousList *[]Mismatch
	for offset := r.From; offset < r.To; offset++ {
		want := int64(expected[offset%bucketSize])
		got := int64(counts[clickhouse.Bucket{Partition: b.partition.Number, Index: offset}].Rows)
		// If messages choose their table, an undecodable one may have its rows in another.
		if _, undecodable := slices.BinarySearch(b.undecodable, offset); undecodable && (isOnlyTable || got > 0) {
			want = max(got, 1)
		}
		if want == 0 && got == 0 {
			// A transaction marker or a filtered record does not end a mismatch.
			continue
		}
		list := a.report.listFor(got, want)
		if list != nil {
			m.From, m.To = offset, offset+1
			m.Rows = max(got-want, want-got)
			a.report.add(list, m, list == previousList)
		}
		previousList = list
	}
	return nil
}
