// Package audit compares a connector's topics with its tables, offset by offset.
//
// It decodes each committed record again to learn how many rows it gives, and compares counts and
// checksums for buckets of offsets with those of one pass over the table. Only a bucket that
// differs is read row by row, so its memory does not grow with the topic.
package audit

import (
	"context"
	"errors"
	"slices"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/kafka"
	"millrace/connectors/mapping"
	"millrace/connectors/memory"
	"millrace/connectors/record"
	"millrace/internal/dbname"
	"millrace/internal/topic"
	"millrace/worker/scan"
)

const (
	bucketSize = 1 << 14
	// partitionsAtOnce each have a bucket in memory.
	partitionsAtOnce = 32
	// sheetBytes is when decoded rows are counted and dropped, at the latest.
	sheetBytes = 16 << 20
	// maxRanges bounds each list of a report, and maxDetails the buckets that are read row by row.
	maxRanges  = 1000
	maxDetails = 200
)

// Report is an audit's findings, or while it runs those so far.
type Report struct {
	Done bool `json:"done"`
	// OK is set when it is done, and has found nothing missing, doubled or unexpected.
	OK bool `json:"ok"`
	// Checked counts the offsets that have been read, out of Total.
	Checked int64 `json:"checked"`
	Total   int64 `json:"total"`
	// Records counts the committed data records among them, and Rows those that they should give.
	Records     int64 `json:"records"`
	Rows        int64 `json:"rows"`
	Filtered    int64 `json:"filtered"`
	Blank       int64 `json:"blank"`
	DeadLetters int64 `json:"dead_letters"`
	// Missing offsets have too few rows, Doubled ones too many, and Unexpected ones should have none.
	Missing    []Range `json:"missing"`
	Doubled    []Range `json:"doubled"`
	Unexpected []Range `json:"unexpected"`
	// Truncated is set if more is wrong than is listed.
	Truncated bool `json:"truncated"`
}

// Range is the offsets From up to To, which it leaves out.
type Range struct {
	Table     string `json:"table"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
	// Rows is how many rows too few or too many it has.
	Rows int64 `json:"rows"`
}

// Job says what to audit.
type Job struct {
	Config *connectors.Config
	Source scan.Source
	// Memory limits decoding, unless it is nil.
	Memory memory.Source
	// Ranges are the committed offsets that Kafka still has, sorted by partition.
	Ranges []scan.Range
	// Dead holds, in order, the offsets whose dead letters have not been replayed.
	Dead map[topic.Partition][]int64
	// IsShared reports whether a table of a topic gets, or has got, rows of another topic too.
	IsShared func(topic string, table dbname.Table) bool
	// Progress is called after each fetch.
	Progress func(Report)
}

type auditor struct {
	Job
	mapper *mapping.Mapper
	client *clickhouse.Client
	sheet  *mapping.RowWriter
	report Report
	// ranges and tables are those of the topic in hand.
	ranges  []scan.Range
	tables  map[dbname.Table]*table
	details int
}

// Run audits. A table without columns for its rows' origin is a setup fault.
func Run(ctx context.Context, job Job) (Report, error) {
	mapper, client, err := job.Config.ReadOnly()
	if err != nil {
		return Report{}, err
	}
	defer client.Close()
	a := &auditor{Job: job, mapper: mapper, client: client, sheet: mapper.NewRowWriter(client)}
	a.sheet.Limit(job.Memory, 0)
	a.report = Report{Missing: []Range{}, Doubled: []Range{}, Unexpected: []Range{}}
	for _, r := range job.Ranges {
		a.report.Total += r.To - r.From.Offset
	}
	for rest := job.Ranges; len(rest) > 0; rest = rest[len(a.ranges):] {
		topic := rest[0].Partition.Topic
		a.ranges = slices.DeleteFunc(slices.Clone(rest), func(r scan.Range) bool { return r.Partition.Topic != topic })
		if err := a.auditTopic(ctx, topic); err != nil {
			return Report{}, err
		}
	}
	r := a.report
	r.Done, r.OK = true, len(r.Missing)+len(r.Doubled)+len(r.Unexpected) == 0 && !r.Truncated
	for _, list := range [][]Range{r.Missing, r.Doubled, r.Unexpected} {
		slices.SortFunc(list, Range.compare)
	}
	return r, nil
}

func (a *auditor) auditTopic(ctx context.Context, topicName string) error {
	a.tables = map[dbname.Table]*table{}
	if name, fixed := a.mapper.Target(topicName); fixed {
		if _, err := a.table(ctx, name); err != nil {
			return err
		}
	}
	for group := range slices.Chunk(a.ranges, partitionsAtOnce) {
		open := map[topic.Partition]*bucket{}
		err := scan.Ranges(ctx, a.Source, group, func(chunk kafka.Chunk) error {
			if open[chunk.Partition] == nil {
				open[chunk.Partition] = &bucket{partition: chunk.Partition}
			}
			return a.read(ctx, open[chunk.Partition], chunk)
		})
		for _, r := range group {
			if b := open[r.Partition]; b != nil && err == nil {
				err = a.close(ctx, b)
			}
		}
		if err != nil {
			return err
		}
	}
	return a.checkRest(ctx, topicName)
}

// read notes the rows that a chunk's records should have.
func (a *auditor) read(ctx context.Context, b *bucket, chunk kafka.Chunk) error {
	for rec := range chunk.Records {
		if index := rec.Offset / bucketSize; index != b.index {
			if err := a.flush(ctx, b); err != nil {
				return err
			}
			if err := a.close(ctx, b); err != nil {
				return err
			}
			b.index = index
		}
		a.report.Records++
		if _, dead := slices.BinarySearch(a.Dead[rec.Partition], rec.Offset); dead {
			a.report.DeadLetters++
			continue
		}
		err := format.AsProven(a.append(ctx, b, rec))
		if fault.KindOf(err) == fault.BadRecord {
			// It loaded before the table or the config changed, so its number of rows is unknown.
			b.unsure = append(b.unsure, rec.Offset)
		} else if err != nil {
			return err
		}
	}
	a.report.Checked += chunk.Next.Offset - chunk.From
	defer func() { a.Progress(a.report) }()
	return a.flush(ctx, b)
}

// append decodes a record. The rows before it make way if they hold much memory.
func (a *auditor) append(ctx context.Context, b *bucket, rec *record.Record) error {
	err := a.sheet.Append(ctx, rec, rec.Offset)
	if isShort(err) {
		if err := a.flush(ctx, b); err != nil {
			return err
		}
		a.renewSheet()
		err = a.sheet.Append(ctx, rec, rec.Offset)
	}
	switch {
	case isShort(err):
		return fault.Errorf("%s offset %d: the message has %d bytes: %w", rec.Partition, rec.Offset, rec.Size(), err)
	case err == nil && a.sheet.Booked() > sheetBytes:
		defer a.renewSheet()
		return a.flush(ctx, b)
	}
	return err
}

func isShort(err error) bool {
	_, short := errors.AsType[*memory.ShortError](err)
	return short
}

func (a *auditor) renewSheet() {
	a.sheet.Unlimit()
	a.sheet = a.mapper.NewRowWriter(a.client)
	a.sheet.Limit(a.Memory, 0)
}

// flush moves the sheet's rows into a bucket.
func (a *auditor) flush(ctx context.Context, b *bucket) error {
	defer a.sheet.Reset()
	tally := a.sheet.TakeStats()
	a.report.Filtered += int64(tally.Filtered)
	a.report.Blank += int64(tally.Blank)
	for _, rows := range a.sheet.Rows() {
		t, err := a.table(ctx, rows.Table().Name)
		if err != nil {
			return err
		}
		expected := b.expected(t)
		for row := range rows.Len() {
			expected[rows.Origin(row)%bucketSize]++
		}
		a.report.Rows += int64(rows.Len())
	}
	return nil
}
