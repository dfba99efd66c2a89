package task

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/indoubt"
	"millrace/connectors/column"
	"millrace/connectors/mapping"
	"millrace/coordinator"
	"millrace/internal/topic"
	"millrace/worker/decode"
)

// batch is a pending batch.
type batch struct {
	// Batch is what the journal keeps of it, except that Batch.Blocks is unused. Its Ranges shrink as parts commit.
	coordinator.Batch
	state batchState
	// err is the last error that needs attention. It is set only past the first attempt, and lasts through resends.
	err error
	// blocks lists the blocks that are not yet known to have landed. Two for the same table and partition are in offset
	// order.
	blocks     []*block
	batchGroup *batchGroup
	rows       int
	stats      mapping.RowStats
	started    time.Time
	// wake ends the pause before its next attempt.
	wake signal
	// mayOmitDeleted lists the partitions for which an operator has accepted that retention deleted its records.
	mayOmitDeleted []topic.Partition
	// skippedUntil says how far each partition's deleted offsets have been counted as skipped.
	skippedUntil map[topic.Partition]int64
}

// block is a batch's rows for one table, not yet known to have landed.
type block struct {
	coordinator.Block
	blockState
	// dedup is the parsed form of Block.DedupState. Call setDedupState after changing it.
	dedup dedupRecord
	// origin is set if the table, when it was last inspected, had columns that identify each row's record.
	origin *column.Origin
	// lastUnanswered is when an insert last got no reply. It is zero if all inserts are known to be over.
	lastUnanswered time.Time
	// resending is set from just before a resend of it is counted in the journal until that insert has ended.
	resending bool
	// summary is what the last attempt has learned about the block, for an operator who must decide on it.
	summary *BlockSummary
}

// dedupRecord is what the journal keeps in order to decide whether a block can safely be sent again.
type dedupRecord struct {
	// DedupState describes the tables as they were before the block's token was first used.
	clickhouse.DedupState
	// MultiTable is set if a record of the batch has rows in several tables.
	MultiTable bool `json:"linked,omitempty"`
	// Rules is currentRules as of the first attempt.
	Rules int `json:"rules,omitempty"`
	// Rows is how many rows the block had then.
	Rows int `json:"rows,omitempty"`
	// Inserts counts the inserts with the block's token before they begin. It is 0 if an earlier release began one.
	Inserts int `json:"inserts,omitempty"`
	// Only is set if the block goes to just one of the tables that its rows reach.
	Only *oneTable `json:"only,omitempty"`
}

// inserts describes all inserts that were made with the block's token.
func (k *block) inserts() indoubt.Block {
	return indoubt.Block{Token: k.Token, Since: k.dedup.DedupState, Inserts: k.dedup.Inserts}
}

// setDedupState replaces the state in k.dedup, and encodes all of k.dedup for the journal.
func (k *block) setDedupState(state clickhouse.DedupState) (err error) {
	k.dedup.DedupState = state
	k.DedupState, err = json.Marshal(k.dedup)
	return err
}

// batchFromJournal restores a batch that an earlier run has recorded.
func batchFromJournal(stored coordinator.Batch) (*batch, error) {
	b := &batch{Batch: stored, batchGroup: &batchGroup{}, started: time.Now(), wake: newSignal()}
	b.Blocks = nil
	for _, storedBlock := range stored.Blocks {
		k := &block{Block: storedBlock}
		if err := json.Unmarshal(k.DedupState, &k.dedup); err != nil {
			return nil, fmt.Errorf("%w: the deduplication state of batch %s: %w", coordinator.ErrFormat, b.ID, err)
		}
		b.blocks = append(b.blocks, k)
	}
	b.takeOver()
	return b, nil
}

// forJournal returns the batch as the journal keeps it.
func (b *batch) forJournal() coordinator.Batch {
	stored := b.Batch
	for _, k := range b.blocks {
		storedBlock := k.Block
		storedBlock.Untouched = b.isPastFirstAttempt() && !k.mayHaveLanded() && !k.resending
		stored.Blocks = append(stored.Blocks, storedBlock)
	}
	return stored
}

func (b *batch) rangesOf(k *block) coordinator.Ranges {
	if k.Ranges != nil {
		return k.Ranges
	}
	return b.Ranges
}

// covers reports whether a record is in a block's ranges.
func (b *batch) covers(k *block, id topic.Partition, offset int64) bool {
	r, ok := b.rangesOf(k).Find(id)
	return ok && r.From <= offset && offset < r.To
}

// waitsForEarlierBlock reports whether an earlier pending block has rows of the same partition for the same table.
// That one must land first, so that the rows keep their order.
func (b *batch) waitsForEarlierBlock(k *block) bool {
	for _, earlier := range b.blocks[:slices.Index(b.blocks, k)] {
		if !earlier.sharesTableWith(k) {
			continue
		}
		for _, r := range b.rangesOf(k) {
			if _, shared := b.rangesOf(earlier).Find(r.Partition); shared {
				return true
			}
		}
	}
	return false
}

// halve splits an untouched block in the middle of its rows, and makes later batches smaller. It returns false if
// all the rows come from one record.
func (b *batch) halve(k *block, rows decode.RowSet) bool {
	count := rows.Len()
	half := max(b.rows, count) / 2
	b.batchGroup.lowerRowLimit(max(half, 1))
	firstPartition, firstOffset := rows.Origin(0)
	// If the first record has over half of the rows, the split goes before the last record.
	for _, row := range []int{count / 2, count - 1} {
		middle, offset := rows.Origin(row)
		if middle == firstPartition && offset == firstOffset {
			continue
		}
		b.split(k, func(r topic.Range) int64 {
			switch order := r.Partition.Compare(middle); {
			case order < 0:
				return r.To
			case order > 0:
				return r.From
			}
			return offset
		})
		return true
	}
	return false
}

// split makes two blocks of an untouched one, which is how a batch that cannot be withdrawn is cut anew. The first
// gets, of each range, what lies before the offset that splitAt returns. It does nothing if either would be empty.
func (b *batch) split(k *block, splitAt func(topic.Range) int64) {
	first, second := *k, *k
	first.Ranges, second.Ranges = nil, nil
	for _, r := range b.rangesOf(k) {
		before, after := r, r
		before.To = splitAt(r)
		after.From = before.To
		if before.From < before.To {
			first.Ranges = append(first.Ranges, before)
		}
		if after.From < after.To {
			second.Ranges = append(second.Ranges, after)
		}
	}
	if first.Ranges == nil || second.Ranges == nil {
		return
	}
	b.renew(&first)
	b.renew(&second)
	i := slices.Index(b.blocks, k)
	b.blocks = slices.Concat(b.blocks[:i], []*block{&first, &second}, b.blocks[i+1:])
}
