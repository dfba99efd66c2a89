package kafka

import (
	"cmp"
	"encoding/binary"
	"iter"
	"reflect"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"millrace/connectors/record"
)

// What sarama allocates for each part of a fetch, beyond its bytes.
const (
	batchCost  = 320
	recordCost = 128
	headerCost = 56
)

// wholeBatches returns a block's complete batches, and whether an incomplete one came in their
// place. sarama also takes some corrupt batches for incomplete.
func wholeBatches(block *sarama.FetchResponseBlock) (batches []*sarama.RecordBatch, partial bool) {
	batches = make([]*sarama.RecordBatch, 0, len(block.RecordsSet))
	for _, records := range block.RecordsSet {
		switch batch := records.RecordBatch; {
		case batch == nil:
			for _, message := range records.MsgSet.Messages {
				batches = append(batches, upgrade(message))
			}
		case !batch.PartialTrailingRecord:
			batches = append(batches, batch)
		}
	}
	return batches, len(batches) == 0 && (block.Partial || len(block.RecordsSet) > 0)
}

// afterEmptyBatches returns the offset after a block that holds only batches which compaction has
// emptied, or 0. sarama drops such batches and keeps that offset in a private field.
func afterEmptyBatches(block *sarama.FetchResponseBlock) int64 {
	next := reflect.ValueOf(block).Elem().FieldByName("recordsNextOffset")
	if next.IsNil() {
		return 0
	}
	return next.Elem().Int()
}

// upgrade turns a message in the format of Kafka 0.10 and before, perhaps a compressed wrapper
// around others, into a batch.
func upgrade(outer *sarama.MessageBlock) *sarama.RecordBatch {
	batch := &sarama.RecordBatch{
		FirstOffset: outer.Offset, PartitionLeaderEpoch: noEpoch,
		LogAppendTime: outer.Msg.LogAppendTime, MaxTimestamp: outer.Msg.Timestamp,
	}
	inner := outer.Messages()
	for i, message := range inner {
		if i == 0 {
			// Inner offsets are relative in one version and absolute in the other. In both, the
			// wrapper has the offset of the last.
			batch.LastOffsetDelta = int32(inner[len(inner)-1].Offset - message.Offset)
			batch.FirstOffset -= int64(batch.LastOffsetDelta)
			batch.FirstTimestamp = message.Msg.Timestamp
		}
		batch.Records = append(batch.Records, &sarama.Record{
			OffsetDelta:    message.Offset - inner[0].Offset,
			TimestampDelta: time.Duration(millis(message.Msg.Timestamp)-millis(batch.FirstTimestamp)) * time.Millisecond,
			Key:            message.Msg.Key, Value: message.Msg.Value,
		})
	}
	return batch
}

// millis undoes sarama's turning a missing timestamp into the zero time.
func millis(t time.Time) int64 {
	if t.IsZero() {
		return -1
	}
	return t.UnixMilli()
}

func payloadBytes(r *sarama.Record) int {
	n := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}

// weigh returns the bytes of the records' keys, values and headers, and the memory that they hold.
func weigh(records []*sarama.Record) (payload int, cost int64) {
	headers := 0
	for _, r := range records {
		payload += payloadBytes(r)
		headers += len(r.Headers)
	}
	return payload, int64(payload + len(records)*recordCost + headers*headerCost)
}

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
func abortsUnlisted(block *sarama.FetchResponseBlock, batches []*sarama.RecordBatch) bool {
	return block.AbortedTransactions == nil &&
		slices.ContainsFunc(batches, func(b *sarama.RecordBatch) bool { return b.IsTransactional }) &&
		batches[len(batches)-1].LastOffset()+1 < block.LastStableOffset
}

// committed reports whether a batch holds committed data. It must see every batch, in order.
func (a *aborts) committed(batch *sarama.RecordBatch) bool {
	for len(a.ahead) > 0 && a.ahead[0].FirstOffset <= batch.LastOffset() {
		a.open[a.ahead[0].ProducerID] = true
		a.ahead = a.ahead[1:]
	}
	if !batch.Control {
		return !batch.IsTransactional || !a.open[batch.ProducerID]
	}
	// A marker's key is a version and a type.
	if key := batch.Records[0].Key; len(key) >= 4 && binary.BigEndian.Uint16(key[2:]) == uint16(sarama.ControlRecordAbort) {
		delete(a.open, batch.ProducerID)
	}
	return false
}

func noRecords(func(*record.Record) bool) {}

func recordsOf(p record.Partition, batches []*sarama.RecordBatch) iter.Seq[*record.Record] {
	return func(yield func(*record.Record) bool) {
		rec := &record.Record{Partition: p}
		for _, batch := range batches {
			base := millis(batch.FirstTimestamp)
			if batch.LogAppendTime {
				base = millis(batch.MaxTimestamp)
			}
			for _, r := range batch.Records {
				rec.Offset, rec.Millis = batch.FirstOffset+r.OffsetDelta, base
				if !batch.LogAppendTime {
					rec.Millis += r.TimestampDelta.Milliseconds()
				}
				rec.Key, rec.Value, rec.Headers = r.Key, r.Value, rec.Headers[:0]
				for _, h := range r.Headers {
					rec.Headers = append(rec.Headers, record.Header(*h))
				}
				if !yield(rec) {
					return
				}
			}
		}
	}
}
