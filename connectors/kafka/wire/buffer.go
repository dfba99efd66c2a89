package wire

import (
	"errors"
	"math/bits"
	"sync"
	"unsafe"

	"millrace/connectors/memory"
	"millrace/connectors/panics"
	"millrace/internal/topic"
)

// MaxFetchBytes is the most memory that a fetch should plan to take, once it is decoded.
const MaxFetchBytes = 16 << 20

// Buffer holds the records of one Fetch response, and all that is decoded from them. It is used again after Release,
// so a steady load allocates nothing and works in memory that is already mapped.
type Buffer struct {
	// sets holds the record set, which is a run of batches, of each partition that has one.
	sets map[topic.Partition][]byte
	// outOfMemory has an error for the first partition of the response, if there was no memory for its record set.
	// Later partitions get none, since they may well fit in a fetch of their own.
	outOfMemory map[topic.Partition]error

	received     arena[byte]
	decompressed arena[byte]
	entries      arena[entry]
	batches      []Batch
	// maxHeaders is the largest number of headers that one record has.
	maxHeaders   int
	decompressor decompressor

	// meter counts all of this memory. It may be nil.
	meter *memory.Meter
	// pool is nil if the buffer must not be used again.
	pool *sync.Pool
}

// bufferPools has a pool for each order of magnitude, so that small fetches do not keep the memory of large ones
// alive. The garbage collector empties the pools when memory is short.
var bufferPools [16]sync.Pool

func newBuffer(wireBytes int, meter *memory.Meter) *Buffer {
	pool := &bufferPools[bits.Len(uint(wireBytes))/2]
	buf, _ := pool.Get().(*Buffer)
	if buf == nil || !meter.Suits(buf.capacity()) || meter.Hold(buf.capacity()) != nil {
		buf = &Buffer{sets: map[topic.Partition][]byte{}, outOfMemory: map[topic.Partition]error{}, pool: pool}
	}
	buf.meter = meter
	buf.received.preallocate(meter, wireBytes)
	return buf
}

// RecordSets returns the undecoded batches of each partition that has any. The caller must not change them.
func (buf *Buffer) RecordSets() map[topic.Partition][]byte { return buf.sets }

// Size returns the bytes that are in use.
func (buf *Buffer) Size() int64 {
	batchBytes := len(buf.batches) * int(unsafe.Sizeof(Batch{}))
	return int64(buf.received.size() + buf.decompressed.size() + buf.entries.size() + batchBytes)
}

// capacity returns the bytes that stay allocated after Release.
func (buf *Buffer) capacity() int {
	return buf.received.capacity() + buf.decompressed.capacity() + buf.entries.capacity()
}

// Release ends all use of the records. A buffer that grew for one huge batch is left to the garbage collector.
func (buf *Buffer) Release() {
	if buf.pool == nil || buf.capacity() > 2*MaxFetchBytes {
		return
	}
	clear(buf.sets)
	clear(buf.outOfMemory)
	clear(buf.batches)
	buf.received.reset()
	buf.decompressed.reset()
	buf.entries.reset()
	buf.batches = buf.batches[:0]
	buf.maxHeaders = 0
	buf.meter = nil
	buf.pool.Put(buf)
}

// Decode returns the batches at the start of a partition's record set, and the reason if it stopped before the end.
// It stops once the buffer holds more than room bytes, because a batch can decompress to a thousand times its size.
// expansion estimates the memory that one received byte becomes, and is 0 if that is unknown.
func (buf *Buffer) Decode(p topic.Partition, room int64, expansion float64) ([]Batch, error) {
	if err := buf.outOfMemory[p]; err != nil {
		return nil, err
	}
	set := buf.sets[p]
	expected := int64(float64(len(set)) * (expansion - 1))
	buf.decompressed.preallocate(buf.meter, int(min(expected, room)))
	return buf.decodeSet(set, room)
}

// decodeSet turns a panic into an error, so that a bug in a decoder stops only one partition.
func (buf *Buffer) decodeSet(set []byte, room int64) ([]Batch, error) {
	start := len(buf.batches)
	err := panics.Guard(func() error { return buf.appendBatches(set, room) })
	if panics.Is(err) {
		// The panic may have left either of them in any state.
		buf.decompressor = decompressor{}
		buf.pool = nil
	}
	return buf.batches[start:], err
}

// appendBatches always tries the first batch of a response, however little room there is, so that reading advances.
func (buf *Buffer) appendBatches(set []byte, room int64) error {
	for len(set) > 0 {
		hasBatches := len(buf.batches) > 0
		if hasBatches && buf.Size() > room {
			return ErrNoRoom
		}
		var b Batch
		rest, err := buf.decodeNext(set, &b)
		if err != nil {
			if hasBatches && memory.IsShort(err) {
				return ErrNoRoom
			}
			return err
		}
		buf.batches = append(buf.batches, b)
		set = rest
	}
	return nil
}

// FirstBatch describes the first batch of a partition's record set, even if its records cannot be decoded.
type FirstBatch struct {
	// Found is false if the response has no batch of the partition.
	Found       bool
	First, Last int64
	Epoch       int32
	// ProducerID is -1 unless the batch is part of a transaction.
	ProducerID int64
	// Unreadable says why the records cannot be decoded. A lack of memory does not count, since it may end.
	Unreadable error
}

// FirstBatch tries to decode the first batch of a partition, and describes it.
func (buf *Buffer) FirstBatch(p topic.Partition) FirstBatch {
	set := buf.sets[p]
	header, found := headerOf(set)
	first := FirstBatch{Found: found, First: header.First, Last: header.Last, Epoch: header.Epoch, ProducerID: -1}
	batches, err := buf.decodeSet(set, 0)
	lacksMemory := buf.outOfMemory[p] != nil || memory.IsShort(err)
	if len(batches) == 0 && !lacksMemory {
		first.Unreadable = err
		return first
	}
	if len(set) >= batchHeaderBytes && set[magicAt] >= 2 && set[attributesAt+1]&transactionalBit != 0 {
		first.ProducerID = int64At(set, producerAt)
	}
	return first
}

// The reasons for which Decode stops early although nothing is wrong with the next batch.
var (
	// ErrCutShort means that the broker cut the batch off at the fetch's byte limit.
	ErrCutShort = errors.New("its records are cut short")
	// ErrNoRoom means that earlier batches have used up the memory of the fetch.
	ErrNoRoom = errors.New("the fetch has no room for it")
)
