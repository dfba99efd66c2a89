package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"unsafe"

	"millrace/connectors/record"
	"millrace/internal/topic"
)

// Where the fields of a record batch begin. The older message formats share the offset, the length and the magic.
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
	errChecksum  = errors.New("its checksum is wrong")
	errMalformed = errors.New("its records are malformed")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Batch is a decoded record batch: the records that one producer sent at once. It has none if compaction has removed
// them all. It is valid until its Buffer is released.
type Batch struct {
	// First and Last are the offsets that the batch covers.
	First, Last int64
	producerID  int64
	// Epoch is the leader epoch under which the batch was written.
	Epoch                  int32
	transactional, control bool
	// data holds the decompressed records, and entries say where each one is.
	data    []byte
	entries []entry
}

// SkipBefore drops the records before an offset. A broker sends the whole batch that holds the offset of a fetch.
func (b *Batch) SkipBefore(offset int64) {
	for len(b.entries) > 0 && b.entries[0].offset < offset {
		b.entries = b.entries[1:]
	}
}

// setLogAppendTime gives all records the time at which the broker received them.
func (b *Batch) setLogAppendTime(millis int64) {
	for i := range b.entries {
		b.entries[i].millis = max(millis, noMillis)
	}
}

func int32At(b []byte, at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func int64At(b []byte, at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

// headerOf returns the offsets and the epoch of a record set's first batch, however broken the rest of it is.
// The older formats have no epoch, and their compressed wrapper has the offset of its last message.
func headerOf(set []byte) (b Batch, found bool) {
	if len(set) <= magicAt {
		return b, false
	}
	b = Batch{First: int64At(set, 0), Last: int64At(set, 0), Epoch: topic.NoEpoch}
	if set[magicAt] >= 2 && len(set) >= firstMillisAt {
		b.Last = b.First + int64(int32At(set, lastDeltaAt))
		b.Epoch = int32At(set, epochAt)
	}
	return b, true
}

// decodeNext decodes the first batch of a record set into b, and returns the rest of the set.
func (buf *Buffer) decodeNext(set []byte, b *Batch) (rest []byte, err error) {
	if len(set) <= magicAt {
		return nil, ErrCutShort
	}
	// The length counts the bytes that follow it.
	size := lengthAt + 4 + int(int32At(set, lengthAt))
	switch magic := set[magicAt]; {
	case size > maxWireBytes:
		return nil, fmt.Errorf("it has more than %d MiB", maxWireBytes>>20)
	case size > len(set):
		return nil, ErrCutShort
	case magic > 2:
		return nil, fmt.Errorf("its format, number %d, is unknown", magic)
	case size <= magicAt, magic == 2 && size < batchHeaderBytes:
		return nil, errMalformed
	case magic < 2:
		return set[size:], buf.decodeLegacy(set[:size], b)
	default:
		return set[size:], buf.decodeBatch(set[:size], b)
	}
}

// decodeBatch decodes a batch in the format of Kafka 0.11 and later.
func (buf *Buffer) decodeBatch(raw []byte, b *Batch) (err error) {
	if crc32.Checksum(raw[attributesAt:], castagnoli) != uint32(int32At(raw, checksumAt)) {
		return errChecksum
	}
	*b, _ = headerOf(raw)
	attributes := raw[attributesAt+1]
	b.producerID = int64At(raw, producerAt)
	b.transactional = attributes&transactionalBit != 0
	b.control = attributes&controlBit != 0
	if b.data, err = buf.decompress(attributes, raw[batchHeaderBytes:]); err != nil {
		return err
	}

	// Check the count before it decides how much memory is allocated.
	const minRecordBytes = 7
	count := int(max(int32At(raw, countAt), 0))
	if count > len(b.data)/minRecordBytes {
		return errMalformed
	}
	if err := buf.entries.reserve(buf.meter, count); err != nil {
		return err
	}
	b.entries = buf.entries.take(count)
	maxHeaders, ok := findEntries(b.entries, b.data, b.First, max(int64At(raw, firstMillisAt), noMillis))
	if !ok {
		return errMalformed
	}
	if err := buf.reserveHeaders(maxHeaders); err != nil {
		return err
	}
	if attributes&logAppendTimeBit != 0 {
		b.setLogAppendTime(int64At(raw, maxMillisAt))
	}
	return nil
}

// reserveHeaders counts the memory that Records will need to list n headers of one record.
func (buf *Buffer) reserveHeaders(n int) error {
	if n <= buf.maxHeaders {
		return nil
	}
	// The list grows by append, so its old and new arrays exist at the same time.
	const bytesPerHeader = 3 * int(unsafe.Sizeof(record.Header{}))
	if err := buf.meter.Use((n - buf.maxHeaders) * bytesPerHeader); err != nil {
		return err
	}
	buf.maxHeaders = n
	return nil
}
