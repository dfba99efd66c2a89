package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"unsafe"

	"millrace/connectors/panics"
	"millrace/connectors/record"
	"millrace/internal/topic"
)

// Where the fields of a producer's batch lie. The older formats share the offset, the length and the magic.
const (
	lengthAt         = 8
	epochAt          = 12
	magicAt          = 16
	checksumAt       = 17
	attributesAt     = 21
	lastDeltaAt      = 23
	firstMillisAt    = 27
	maxMillisAt      = 35
	producerAt       = 43
	countAt          = 57
	batchHeaderBytes = 61
)

// Bits of the low byte of the attributes.
const (
	codecBits        = 7
	logAppendTimeBit = 1 << 3
	transactionalBit = 1 << 4
	controlBit       = 1 << 5
)

var (
	errCutShort  = errors.New("its records are cut short")
	errChecksum  = errors.New("its checksum is wrong")
	errMalformed = errors.New("its records are malformed")
	errNoRoom    = errors.New("the fetch has no room for it")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// batch is what one producer sent at once. It has no entries if compaction has emptied it.
type batch struct {
	first, last            int64
	producer               int64
	epoch                  int32
	transactional, control bool
	// data is what the entries point into.
	data    []byte
	entries []entry
}

func int32At(b []byte, at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func int64At(b []byte, at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

// unpack returns the batches at the start of a partition's set, and why it stopped short of the end.
// It stops once the haul holds more than room, since a few bytes can inflate a thousand times.
func (h *haul) unpack(set []byte, room int64) (batches []batch, err error) {
	start := len(h.batches)
	err = panics.Guard(func() error { return h.unpackAll(set, room) })
	if panics.Is(err) {
		h.inflater, h.pool = inflater{}, nil
	}
	return h.batches[start:], err
}

func (h *haul) unpackAll(set []byte, room int64) (err error) {
	for len(set) > 0 && err == nil {
		var b batch
		if len(h.batches) > 0 && h.cost() > room {
			err = errNoRoom
		} else if set, err = h.unpackFirst(set, &b); err == nil {
			h.batches = append(h.batches, b)
		} else if isShort(err) && len(h.batches) > 0 {
			err = errNoRoom
		}
	}
	return err
}

func (h *haul) unpackFirst(set []byte, b *batch) (rest []byte, err error) {
	if len(set) <= magicAt {
		return nil, errCutShort
	}
	size := epochAt + int(int32At(set, lengthAt))
	switch magic := set[magicAt]; {
	case size > maxWireBytes:
		return nil, fmt.Errorf("it has more than %d MiB", maxWireBytes>>20)
	case size > len(set):
		return nil, errCutShort
	case magic > 2:
		return nil, fmt.Errorf("its format, number %d, is unknown", magic)
	case size <= magicAt, magic == 2 && size < batchHeaderBytes:
		return nil, errMalformed
	case magic < 2:
		return set[size:], h.unpackLegacy(set[:size], b)
	default:
		return set[size:], h.unpackBatch(set[:size], b)
	}
}

// headerOf returns the offsets and the epoch of a set's first batch, however broken the rest of it is.
// The older formats have no epoch, and a wrapper bears the offset of its last message.
func headerOf(set []byte) (b batch, found bool) {
	if len(set) <= magicAt {
		return b, false
	}
	b = batch{first: int64At(set, 0), last: int64At(set, 0), epoch: topic.NoEpoch}
	if set[magicAt] >= 2 && len(set) >= firstMillisAt {
		b.last, b.epoch = b.first+int64(int32At(set, lastDeltaAt)), int32At(set, epochAt)
	}
	return b, true
}

// first returns a partition's first batch, or why it cannot be read. Of one that there is no memory
// for, it returns what the header says.
func (h *haul) first(p topic.Partition) (batch, error) {
	set := h.sets[p]
	batches, err := h.unpack(set, 0)
	if len(batches) > 0 {
		return batches[0], nil
	}
	if h.short[p] == nil && !isShort(err) {
		return batch{}, err
	}
	b, _ := headerOf(set)
	if len(set) >= batchHeaderBytes && set[magicAt] >= 2 {
		b.producer, b.transactional = int64At(set, producerAt), set[attributesAt+1]&transactionalBit != 0
	}
	return b, nil
}

func (h *haul) unpackBatch(raw []byte, b *batch) (err error) {
	if crc32.Checksum(raw[attributesAt:], castagnoli) != uint32(int32At(raw, checksumAt)) {
		return errChecksum
	}
	*b, _ = headerOf(raw)
	attributes := raw[attributesAt+1]
	b.producer, b.transactional, b.control = int64At(raw, producerAt), attributes&transactionalBit != 0, attributes&controlBit != 0
	if b.data, err = h.inflate(attributes, raw[batchHeaderBytes:]); err != nil {
		return err
	}
	const shortestRecord = 7
	count := int(max(int32At(raw, countAt), 0))
	if count > len(b.data)/shortestRecord {
		return errMalformed
	}
	if err := h.entries.reserve(h.meter, count); err != nil {
		return err
	}
	b.entries = h.entries.take(count)
	headers, ok := findEntries(b.entries, b.data, b.first, max(int64At(raw, firstMillisAt), noMillis))
	if !ok {
		return errMalformed
	}
	if headers > h.headers {
		// The list of a record's headers grows by copying.
		if err := h.meter.Use(3 * (headers - h.headers) * int(unsafe.Sizeof(record.Header{}))); err != nil {
			return err
		}
		h.headers = headers
	}
	if attributes&logAppendTimeBit != 0 {
		b.stamp(int64At(raw, maxMillisAt))
	}
	return nil
}

// stamp gives all records the time at which the broker took them.
func (b *batch) stamp(millis int64) {
	for i := range b.entries {
		b.entries[i].millis = max(millis, noMillis)
	}
}
