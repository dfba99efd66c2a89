package audit

import (
	"context"
	"slices"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/kafka"
	"millrace/connectors/memory"
	"millrace/connectors/record"
)

// maxWriterBytes is the size at which decoded rows are counted and dropped, even within a chunk.
const maxWriterBytes = 16 << 20

// readChunk notes in a partition's current bucket how many rows each record should have. When the
// records pass the end of the bucket, it compares that with the tables and starts the next.
func (a *auditor) readChunk(ctx context.Context, b *bucket, chunk kafka.Chunk) error {
	for rec := range chunk.Records {
		if index := rec.Offset / bucketSize; index != b.index {
			if err := a.countRows(ctx, b); err != nil {
				return err
			}
			if err := a.compareBucket(ctx, b); err != nil {
				return err
			}
			*b = bucket{partition: b.partition, index: index}
		}
		a.report.Records++
		if _, dead := slices.BinarySearch(a.DeadLetterOffsets[rec.Partition], rec.Offset); dead {
			a.report.DeadLetters++
			continue
		}
		err := format.AsConfirmed(a.decode(ctx, b, rec))
		if fault.KindOf(err) == fault.BadRecord {
			b.undecodable = append(b.undecodable, rec.Offset)
		} else if err != nil {
			return err
		}
	}
	a.report.Checked += chunk.Next.Offset - chunk.From
	err := a.countRows(ctx, b)
	a.Progress(a.report)
	return err
}

// decode appends a record's rows to the writer. If memory is short, it frees the rows of earlier
// records and tries once more.
func (a *auditor) decode(ctx context.Context, b *bucket, rec *record.Record) error {
	err := a.writer.Append(ctx, rec, rec.Offset)
	if memory.IsShort(err) {
		if err := a.freeWriter(ctx, b); err != nil {
			return err
		}
		err = a.writer.Append(ctx, rec, rec.Offset)
	}
	switch {
	case memory.IsShort(err):
		return fault.Errorf("%s offset %d: the message has %d bytes: %w", rec.Partition, rec.Offset, rec.Size(), err)
	case err == nil && a.writer.Booked() > maxWriterBytes:
		return a.freeWriter(ctx, b)
	}
	return err
}

func (a *auditor) openWriter() {
	a.writer = a.mapper.NewRowWriter(a.client)
	a.writer.Limit(a.Memory, 0)
}

// freeWriter counts the writer's rows, and replaces it to give back the memory of its buffers.
func (a *auditor) freeWriter(ctx context.Context, b *bucket) error {
	err := a.countRows(ctx, b)
	a.writer.Unlimit()
	a.openWriter()
	return err
}

// countRows adds the writer's rows to what a bucket expects, and empties the writer.
func (a *auditor) countRows(ctx context.Context, b *bucket) error {
	defer a.writer.Reset()
	stats := a.writer.TakeStats()
	a.report.Filtered += int64(stats.Filtered)
	a.report.Blank += int64(stats.Blank)
	for _, rows := range a.writer.Rows() {
		t, err := a.table(ctx, rows.Table().Name)
		if err != nil {
			return err
		}
		expected := b.expectedIn(t)
		for row := range rows.Len() {
			expected[rows.Origin(row)%bucketSize]++
		}
		a.report.Rows += int64(rows.Len())
	}
	return nil
}
