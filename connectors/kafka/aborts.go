package kafka

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/IBM/sarama"
)

// aborts follows the aborted transactions of one block through its batches.
type aborts struct {
	// ahead are those that have not begun, in order.
	ahead []*sarama.AbortedTransaction
	open  map[int64]bool
}

func newAborts(block *sarama.FetchResponseBlock) aborts {
	if len(block.AbortedTransactions) == 0 {
		return aborts{}
	}
	slices.SortFunc(block.AbortedTransactions, func(a, b *sarama.AbortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	return aborts{ahead: block.AbortedTransactions, open: map[int64]bool{}}
}

// abortsUnlisted reports whether a block that stops short of the log's end has transactions but no
// list of the aborted ones, not even an empty one. kfake, the demo's broker, forgets that list for
// the partition at which a response reaches its total limit.
func abortsUnlisted(block *sarama.FetchResponseBlock, batches []batch) bool {
	return block.AbortedTransactions == nil &&
		slices.ContainsFunc(batches, func(b batch) bool { return b.transactional }) &&
		batches[len(batches)-1].last+1 < block.LastStableOffset
}

// committed reports whether a batch holds committed data. It must see every batch, in order.
func (a *aborts) committed(b *batch) bool {
	for len(a.ahead) > 0 && a.ahead[0].FirstOffset <= b.last {
		a.open[a.ahead[0].ProducerID] = true
		a.ahead = a.ahead[1:]
	}
	if !b.control {
		return !b.transactional || !a.open[b.producer]
	}
	// A marker's key is a version and a type.
	for _, marker := range b.entries {
		if key := marker.key.of(b.data); len(key) >= 4 && binary.BigEndian.Uint16(key[2:]) == uint16(sarama.ControlRecordAbort) {
			delete(a.open, b.producer)
		}
	}
	return false
}
