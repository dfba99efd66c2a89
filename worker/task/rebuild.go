package task

import (
	"context"
	"errors"
	"math"
	"slices"

	"millrace/connectors"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/record"
	"millrace/coordinator"
	"millrace/worker/scan"
)

// rebuild fetches and decodes a batch's ranges again.
func (t *Task) rebuild(ctx context.Context, b *batch, config *connectors.Config, sink Sink) (c cargo, err error) {
	var ranges []scan.Range
	for _, r := range b.Ranges {
		t.mu.Lock()
		from := kafka.Position{Offset: r.From, TopicID: r.TopicID, Epoch: t.byID[r.Partition].at.Epoch}
		t.mu.Unlock()
		ranges = append(ranges, scan.Range{Partition: record.Partition(r.Partition), From: from, To: r.To})
	}
	d := t.newDecoder(config.Mapper, sink, newSheet(config.Mapper, sink))
	err = scan.Ranges(ctx, t.Source, ranges, func(chunk kafka.Chunk) error {
		t.mu.Lock()
		p := t.byID[coordinator.Partition(chunk.Partition)]
		r, limit := t.rulesFor(p, chunk.From), max(t.limit(p.id), chunk.Next.Offset)
		t.mu.Unlock()
		r.tolerant, r.rows, r.bytes = true, math.MaxInt32, math.MaxInt
		c = append(c, t.decodeChunk(ctx, d, chunk, r, limit)...)
		return c[len(c)-1].stop
	})
	if _, gone := errors.AsType[*kafka.GapError](err); gone {
		return nil, fault.Setupf("batch %s may have landed, and cannot be sent again: %w. "+
			"Resolve it with assume-landed or resend-as-new", b.ID, err)
	}
	slices.SortStableFunc(c, func(a, b *piece) int { return a.partition.Compare(b.partition) })
	b.rows, b.tally = c.rows(), c.tally()
	if err == nil && slices.ContainsFunc(c, func(p *piece) bool { return slices.ContainsFunc(p.letters, letter.unruled) }) {
		err = checkJudges(ctx, sink, c)
	}
	return c, err
}
