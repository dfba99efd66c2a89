// Package audit compares a connector's topics with its tables, offset by offset.
//
// It decodes each committed record again to learn how many rows it gives, and compares counts and
// checksums for buckets of offsets with those of one pass over the table. Only a bucket that
// differs is read row by row, so its memory does not grow with the topic.
package audit

import (
	"context"
	"slices"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/kafka"
	"millrace/connectors/live"
	"millrace/connectors/mapping"
	"millrace/connectors/memory"
	"millrace/internal/dbname"
	"millrace/internal/topic"
	"millrace/worker/scan"
)

// partitionsAtOnce bounds the partitions that are read together, since each has a bucket in memory.
const partitionsAtOnce = 32

// Job says what to audit.
type Job struct {
	Config *connectors.Config
	Source scan.Source
	// Memory limits decoding, unless it is nil.
	Memory memory.Source
	// Ranges are the committed offsets that Kafka still has, sorted by partition.
	Ranges []scan.FetchRange
	// DeadLetterOffsets holds, in order, the offsets whose dead letters have not been replayed.
	DeadLetterOffsets map[topic.Partition][]int64
	// IsShared reports whether a table of a topic gets, or has got, rows of another topic too.
	IsShared func(topic string, table dbname.Table) bool
	// Progress is called after each fetch.
	Progress func(Report)
}

type auditor struct {
	Job
	mapper *mapping.Mapper
	client *clickhouse.Client
	writer *mapping.RowWriter
	report Report
	// topicRanges and tables belong to the topic that is being audited.
	topicRanges []scan.FetchRange
	tables      map[dbname.Table]*table
	// offsetQueries counts the buckets that had to be read offset by offset.
	offsetQueries int
}

// Run audits. A table without columns for its rows' origin is a setup fault.
func Run(ctx context.Context, job Job) (Report, error) {
	mapper, client, err := live.ReadOnly(job.Config)
	if err != nil {
		return Report{}, err
	}
	defer client.Close()
	a := &auditor{Job: job, mapper: mapper, client: client, report: newReport()}
	a.openWriter()
	var topics []string
	for _, r := range job.Ranges {
		a.report.Total += r.To - r.From.Offset
		topics = append(topics, r.Partition.Topic)
	}
	for _, name := range slices.Compact(topics) {
		if err := a.auditTopic(ctx, name); err != nil {
			return Report{}, err
		}
	}
	a.report.finish()
	return a.report, nil
}

func (a *auditor) auditTopic(ctx context.Context, topicName string) error {
	ofOtherTopic := func(r scan.FetchRange) bool { return r.Partition.Topic != topicName }
	a.topicRanges = slices.DeleteFunc(slices.Clone(a.Ranges), ofOtherTopic)
	a.tables = map[dbname.Table]*table{}
	// A table that the config names is checked even if no record gives it a row.
	if name, fixed := a.mapper.Target(topicName); fixed {
		if _, err := a.table(ctx, name); err != nil {
			return err
		}
	}
	for ranges := range slices.Chunk(a.topicRanges, partitionsAtOnce) {
		if err := a.auditPartitions(ctx, ranges); err != nil {
			return err
		}
	}
	return a.compareLeftovers(ctx, topicName)
}

func (a *auditor) auditPartitions(ctx context.Context, ranges []scan.FetchRange) error {
	current := map[topic.Partition]*bucket{}
	err := scan.Ranges(ctx, a.Source, ranges, func(chunk kafka.Chunk) error {
		if current[chunk.Partition] == nil {
			current[chunk.Partition] = &bucket{partition: chunk.Partition}
		}
		return a.readChunk(ctx, current[chunk.Partition], chunk)
	})
	if err != nil {
		return err
	}
	for _, r := range ranges {
		if last := current[r.Partition]; last != nil {
			if err := a.compareBucket(ctx, last); err != nil {
				return err
			}
		}
	}
	return nil
}
