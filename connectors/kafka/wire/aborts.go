package wire

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/IBM/sarama"
)

// AbortFilter finds the batches of aborted transactions in one partition of a response. A broker sends those batches
// even to a read_committed consumer, with a list of the transactions that the consumer must drop.
type AbortFilter struct {
	// upcoming are the aborted transactions whose first offset has not been reached, in order.
	upcoming []*sarama.AbortedTransaction
	// aborting holds the producers whose current transaction ends in an abort.
	aborting map[int64]bool
}

// NewAbortFilter returns a filter for the aborted transactions that a response lists. It sorts the list.
func NewAbortFilter(aborted []*sarama.AbortedTransaction) AbortFilter {
	if len(aborted) == 0 {
		return AbortFilter{}
	}
	slices.SortFunc(aborted, func(a, b *sarama.AbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	return AbortFilter{upcoming: aborted, aborting: map[int64]bool{}}
}

// Committed reports whether a batch holds committed data. It must be called for every batch, in order.
func (f *AbortFilter) Committed(b *Batch) bool {
	for len(f.upcoming) > 0 && f.upcoming[0].FirstOffset <= b.Last {
		f.aborting[f.upcoming[0].ProducerID] = true
		f.upcoming = f.upcoming[1:]
	}
	if !b.control {
		return !b.transactional || !f.aborting[b.producerID]
	}
	for _, marker := range b.entries {
		if isAbortMarker(marker.key.of(b.data)) {
			delete(f.aborting, b.producerID)
		}
	}
	return false
}

// isAbortMarker reads the key of a control record, which is a 16-bit version and a 16-bit type.
func isAbortMarker(key []byte) bool {
	return len(key) >= 4 && binary.BigEndian.Uint16(key[2:]) == uint16(sarama.ControlRecordAbort)
}
