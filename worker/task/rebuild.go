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
	"millrace/worker/budget"
	"millrace/worker/decode"
	"millrace/worker/scan"
)

// rebuild fetches and decodes the batch's records again, in memory that it waits for. Unless it fails, the caller
// must release that memory.
func (r *resendAttempt) rebuild(ctx context.Context) (decode.Segments, *budget.Reservation, error) {
	t, b := r.task, r.batch
	// Buffers grow by copying, and encoding takes some more.
	estimate := 2*b.Bytes + scan.Memory
	var segments decode.Segments
	memory, err := t.account.Run(ctx, estimate, t.Budget.MaxResendMemory(), func(m *budget.Reservation) (err error) {
		segments, err = r.rebuildWithin(ctx, m)
		return err
	})
	if isTooLarge(err) {
		err = fault.Setupf("batch %s may have landed, and sending it again %w. Its partitions wait: raise --memory",
			b.ID, err)
	} else if panicked, ok := errors.AsType[decode.PanicError](err); ok {
		err = panicked.InSentBatch()
	}
	return segments, memory, err
}

// rebuildWithin decodes what Kafka still has of the batch's ranges. The blocks keep their tokens, so they must not
// get any record that has since taken the offset of one of theirs. After an error it returns no segments, so that
// their memory is free for the next try.
func (r *resendAttempt) rebuildWithin(ctx context.Context, m *budget.Reservation) (decode.Segments, error) {
	t, b := r.task, r.batch
	source := m.Bound(t.Source)
	decoder := decode.New(t.decodeConfig(r.config, r.sink), nil)
	if b.hasEarlierRules() {
		decoder.NoteChangedRules()
	}
	decoder.Limit(m, source)
	ranges, err := r.survivingRanges(ctx, source)
	if err != nil {
		return nil, err
	}
	var segments decode.Segments
	clear(r.records)
	err = scan.Ranges(ctx, source, toScan(ranges), func(chunk kafka.Chunk) error {
		if isReplaced(chunk, ranges) {
			return retryNow{fmt.Errorf("%s was truncated while batch %s was fetched again", chunk.Partition, b.ID)}
		}
		r.noteRecords(chunk)
		segments = append(segments, decoder.Decode(ctx, chunk, r.decodeRules(chunk))...)
		return segments.Last().Err
	})
	if _, isGap := errors.AsType[*kafka.GapError](err); isGap {
		// The next attempt finds out what is left.
		return nil, retryNow{err}
	}
	if err == nil {
		err = checkTopicIDs(ctx, t.Source, ranges)
	}
	segments.SortByPartition()
	b.rows = segments.RowCount()
	b.stats = segments.Stats()
	if err == nil && slices.ContainsFunc(segments, hasNewlyBadRecord) {
		err = checkSchemasCurrent(ctx, r.sink, segments)
	}
	if err != nil {
		return nil, err
	}
	return segments, nil
}

// decodeRules are always tolerant, so that decoding goes on and finds all the records that have become bad.
func (r *resendAttempt) decodeRules(chunk kafka.Chunk) decode.Rules {
	t := r.task
	t.mu.Lock()
	defer t.mu.Unlock()
	until := max(t.endOffset(chunk.Partition), chunk.Next.Offset)
	rules := t.decodeRules(t.byID[chunk.Partition], chunk.From, until)
	rules.Tolerant = true
	rules.MaxRows = math.MaxInt32
	rules.MaxBytes = math.MaxInt
	return rules
}

func toScan(ranges coordinator.Ranges) (scans []scan.FetchRange) {
	for _, r := range ranges {
		// The start needs no epoch, since isReplaced checks that of each chunk.
		from := topic.Position{Offset: r.From, TopicID: r.TopicID, Epoch: topic.NoEpoch}
		scans = append(scans, scan.FetchRange{Partition: r.Partition, From: from, To: r.To})
	}
	return scans
}

func hasNewlyBadRecord(s *decode.Segment) bool {
	return slices.ContainsFunc(s.DeadLetters, decode.DeadLetter.IsNewlyBad)
}

// isReplaced reports whether a chunk has records of a later leader than the one that its range was read from.
func isReplaced(chunk kafka.Chunk, ranges coordinator.Ranges) bool {
	r, _ := ranges.Find(chunk.Partition)
	if r.Epoch < 0 || chunk.Next.Epoch <= r.Epoch {
		return false
	}
	// A chunk without records only bridges offsets that compaction removed.
	for range chunk.Records {
		return true
	}
	return false
}
