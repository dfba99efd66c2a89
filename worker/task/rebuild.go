package task

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/internal/topic"
	"millrace/worker/scan"
)

// rebuild fetches and decodes what Kafka still has of a batch's ranges. Its blocks keep their tokens,
// so they must get no record that has since taken the offset of one of theirs.
func (t *Task) rebuild(ctx context.Context, b *batch, d *decoder) (c cargo, err error) {
	left, err := t.survivors(ctx, b, d.source)
	if err != nil {
		return nil, err
	}
	var ranges []scan.Range
	for _, r := range left {
		// No epoch is needed, since that of each chunk is checked.
		from := topic.Position{Offset: r.From, TopicID: r.TopicID, Epoch: -1}
		ranges = append(ranges, scan.Range{Partition: r.Partition, From: from, To: r.To})
	}
	err = scan.Ranges(ctx, d.source, ranges, func(chunk kafka.Chunk) error {
		if isReplaced(chunk, left) {
			return again{fmt.Errorf("%s was truncated while batch %s was fetched again", chunk.Partition, b.ID)}
		}
		t.mu.Lock()
		p := t.byID[chunk.Partition]
		r, limit := t.rulesFor(p, chunk.From), max(t.limit(p.id), chunk.Next.Offset)
		t.mu.Unlock()
		r.tolerant, r.rows, r.bytes = true, math.MaxInt32, math.MaxInt
		c = append(c, t.decodeChunk(ctx, d, chunk, r, limit)...)
		return c[len(c)-1].stop
	})
	if _, gone := errors.AsType[*kafka.GapError](err); gone {
		// The next attempt finds out what is left.
		return nil, again{err}
	}
	if err == nil {
		err = t.checkTopics(ctx, left)
	}
	slices.SortStableFunc(c, func(a, b *piece) int { return a.partition.Compare(b.partition) })
	b.rows, b.tally = c.rows(), c.tally()
	if err == nil && slices.ContainsFunc(c, func(p *piece) bool { return slices.ContainsFunc(p.letters, letter.unruled) }) {
		err = checkJudges(ctx, d.sink, c)
	}
	return c, err
}

// isReplaced reports whether a chunk has records of a later leader than the one that its range was read from.
func isReplaced(chunk kafka.Chunk, ranges coordinator.Ranges) bool {
	r, _ := ranges.Find(chunk.Partition)
	if r.Epoch < 0 || chunk.Next.Epoch <= r.Epoch {
		return false
	}
	// A chunk without records bridges offsets that compaction removed.
	for range chunk.Records {
		return true
	}
	return false
}

// survivors returns the parts of a batch's ranges that Kafka still has as they were read.
//
// What a truncation or a new topic took is left out without asking. The batch commits the end of
// its range, which the log no longer has, so that partition alone then stops at the gap.
func (t *Task) survivors(ctx context.Context, b *batch, source scan.Source) (coordinator.Ranges, error) {
	ends := map[topic.Partition]topic.Position{}
	for _, r := range b.Ranges {
		ends[r.Partition] = topic.Position{Offset: r.To, TopicID: r.TopicID, Epoch: r.Epoch}
	}
	gaps, err := scan.Gaps(ctx, source, ends)
	if err != nil {
		return nil, err
	}
	var left coordinator.Ranges
	for _, r := range b.Ranges {
		if gap := gaps[r.Partition]; gap != nil {
			if r.TopicID != "" && gap.Resume.TopicID != r.TopicID {
				continue
			}
			r.To = min(r.To, gap.Resume.Offset)
		}
		if r.From < r.To {
			left = append(left, r)
		}
	}
	return t.withoutDeleted(ctx, b, left)
}

// deletedError says that retention took records of a batch that may have landed.
type deletedError struct {
	batch      string
	partitions []topic.Partition
	// first is the deleted part of the first partition's range.
	first topic.Range
}

func (e *deletedError) Error() string {
	return fmt.Sprintf("batch %s may have landed, and cannot be sent again whole: offsets %d-%d of %s were deleted, by retention or by hand. "+
		"To accept that they may be missing and load the rest once, skip on that partition or set offsets.gap=continue",
		e.batch, e.first.From, e.first.To-1, e.first.Partition)
}

// withoutDeleted leaves out what retention took from the start of ranges. That needs the operator's
// consent, since no gap shows once the batch is committed.
func (t *Task) withoutDeleted(ctx context.Context, b *batch, ranges coordinator.Ranges) (coordinator.Ranges, error) {
	if len(ranges) == 0 {
		return nil, nil
	}
	var partitions []topic.Partition
	for _, r := range ranges {
		partitions = append(partitions, r.Partition)
	}
	starts, err := t.Source.Offsets(ctx, partitions, kafka.Earliest)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var left coordinator.Ranges
	refused := &deletedError{batch: b.ID}
	for _, r := range ranges {
		deleted := r
		deleted.To = min(starts[r.Partition], r.To)
		switch {
		case deleted.From >= deleted.To:
		case t.Config.SkipGaps || t.isReplay(r.Partition) || slices.Contains(b.skipsDeleted, r.Partition):
			t.countDeleted(b, deleted)
			r.From = deleted.To
		default:
			if refused.partitions == nil {
				refused.first = deleted
			}
			refused.partitions = append(refused.partitions, r.Partition)
		}
		if r.From < r.To {
			left = append(left, r)
		}
	}
	if refused.partitions != nil {
		return nil, fault.Setupf("%w", refused)
	}
	return left, nil
}

// countDeleted counts each offset as skipped once, however many attempts go without it.
func (t *Task) countDeleted(b *batch, deleted topic.Range) {
	from := max(deleted.From, b.skippedTo[deleted.Partition])
	if from >= deleted.To {
		return
	}
	if b.skippedTo == nil {
		b.skippedTo = map[topic.Partition]int64{}
	}
	b.skippedTo[deleted.Partition] = deleted.To
	t.Metrics.skipped(deleted.To-from, fmt.Sprintf("batch %s goes on without the deleted offsets %d-%d of %s, as ordered",
		b.ID, from, deleted.To-1, deleted.Partition))
}
