package kafka

import (
	"hash/crc32"

	"millrace/internal/topic"
)

// unpackLegacy makes a batch of a message in the formats of Kafka 0.10 and before, which may be a
// compressed wrapper around others.
func (h *haul) unpackLegacy(raw []byte, b *batch) error {
	outer, attributes, _, err := legacyMessage(raw, 0)
	if err != nil {
		return err
	}
	*b = batch{first: outer.offset, last: outer.offset, epoch: topic.NoEpoch, data: raw}
	if attributes&codecBits == 0 {
		if err := h.entries.reserve(h.meter, 1); err != nil {
			return err
		}
		b.entries = h.entries.take(1)
		b.entries[0] = outer
		return nil
	}
	if b.data, err = h.inflate(attributes, outer.value.of(raw)); err != nil {
		return err
	}
	count := 0
	for at := 0; at < len(b.data); count++ {
		if _, _, at, err = legacyMessage(b.data, at); err != nil {
			return err
		}
	}
	if err := h.entries.reserve(h.meter, count); err != nil {
		return err
	}
	b.entries = h.entries.take(count)
	for i, at := 0, 0; i < count; i++ {
		b.entries[i], _, at, _ = legacyMessage(b.data, at)
	}
	// Inner offsets are relative in one version and absolute in the other. In both, the wrapper
	// has the offset of the last.
	for i := range b.entries {
		b.entries[i].offset += b.last - b.entries[len(b.entries)-1].offset
		b.first = b.entries[0].offset
	}
	if attributes&logAppendTimeBit != 0 {
		b.stamp(outer.millis)
	}
	return nil
}

// legacyMessage reads the message that starts at an index of data, and returns where it ends.
func legacyMessage(data []byte, start int) (e entry, attributes byte, end int, err error) {
	const checksumAt, attributesAt, millisAt, shortest = 12, 17, 18, 26
	message := data[start:]
	if len(message) < shortest {
		return e, 0, 0, errMalformed
	}
	size := checksumAt + int(int32At(message, lengthAt))
	if size < shortest || size > len(message) {
		return e, 0, 0, errMalformed
	}
	if crc32.ChecksumIEEE(message[magicAt:size]) != uint32(int32At(message, checksumAt)) {
		return e, 0, 0, errChecksum
	}
	e.offset, e.millis, end = int64At(message, 0), noMillis, start+size
	at := start + millisAt
	if message[magicAt] > 0 {
		e.millis, at = max(int64At(data, at), noMillis), at+8
	}
	for _, part := range []*span{&e.key, &e.value} {
		if at > end-4 {
			return e, 0, 0, errMalformed
		}
		*part, at = spanAt(data, int64(int32At(data, at)), at+4)
	}
	if at != end {
		return e, 0, 0, errMalformed
	}
	return e, message[attributesAt], end, nil
}
