package wire

import (
	"hash/crc32"

	"millrace/internal/topic"
)

// decodeLegacy makes a batch of a message in the formats of Kafka 0.10 and before. A compressed message is a wrapper
// whose value holds further messages.
func (buf *Buffer) decodeLegacy(raw []byte, b *Batch) error {
	outer, attributes, _, err := legacyMessage(raw, 0)
	if err != nil {
		return err
	}
	*b = Batch{First: outer.offset, Last: outer.offset, Epoch: topic.NoEpoch, data: raw}
	if attributes&codecBits == 0 {
		if err := buf.entries.reserve(buf.meter, 1); err != nil {
			return err
		}
		b.entries = buf.entries.take(1)
		b.entries[0] = outer
		return nil
	}

	if b.data, err = buf.decompress(attributes, outer.value.of(raw)); err != nil {
		return err
	}
	count := 0
	for at := 0; at < len(b.data); count++ {
		if _, _, at, err = legacyMessage(b.data, at); err != nil {
			return err
		}
	}
	if err := buf.entries.reserve(buf.meter, count); err != nil {
		return err
	}
	b.entries = buf.entries.take(count)
	at := 0
	for i := range b.entries {
		b.entries[i], _, at, _ = legacyMessage(b.data, at)
	}
	if count > 0 {
		// The inner offsets are absolute in version 0 and relative in version 1. In both, the wrapper has the absolute
		// offset of the last inner message.
		shift := b.Last - b.entries[count-1].offset
		for i := range b.entries {
			b.entries[i].offset += shift
		}
		b.First = b.entries[0].offset
	}
	if attributes&logAppendTimeBit != 0 {
		b.setLogAppendTime(outer.millis)
	}
	return nil
}

// legacyMessage reads the message that starts at an index of data, and returns the index after it.
func legacyMessage(data []byte, start int) (e entry, attributes byte, end int, err error) {
	const checksumAt, attributesAt, millisAt, minMessageBytes = 12, 17, 18, 26
	message := data[start:]
	if len(message) < minMessageBytes {
		return e, 0, 0, errMalformed
	}
	size := checksumAt + int(int32At(message, lengthAt))
	if size < minMessageBytes || size > len(message) {
		return e, 0, 0, errMalformed
	}
	if crc32.ChecksumIEEE(message[magicAt:size]) != uint32(int32At(message, checksumAt)) {
		return e, 0, 0, errChecksum
	}
	e = entry{offset: int64At(message, 0), millis: noMillis}
	end = start + size
	at := start + millisAt
	if message[magicAt] > 0 { // Version 0 has no timestamp.
		e.millis = max(int64At(data, at), noMillis)
		at += 8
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
