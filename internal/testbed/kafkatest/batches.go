package kafkatest

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// StoredBatch is a record batch as a broker stores it, with its last offset.
type StoredBatch struct {
	Last  int64
	Bytes []byte
}

// Gzipped is the attribute of a batch that is compressed with gzip.
const Gzipped = 1

// Gzip compresses data.
func Gzip(data []byte) []byte {
	var zipped bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&zipped, gzip.BestSpeed)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return zipped.Bytes()
}

// BatchOf returns a batch that covers the offsets from first to last. Its values take the first of those offsets.
func BatchOf(first, last int64, epoch int32, values ...string) StoredBatch {
	batch := kmsg.RecordBatch{
		FirstOffset:          first,
		PartitionLeaderEpoch: epoch,
		LastOffsetDelta:      int32(last - first),
		NumRecords:           int32(len(values)),
	}
	for i, value := range values {
		rec := kmsg.Record{OffsetDelta: int32(i), Value: []byte(value)}
		rec.Length = int32(len(rec.AppendTo(nil)) - 1)
		batch.Records = rec.AppendTo(batch.Records)
	}
	return EncodeBatch(batch)
}

// EncodeBatch encodes a batch, with its length and checksum filled in.
func EncodeBatch(batch kmsg.RecordBatch) StoredBatch {
	batch.Magic = 2
	batch.ProducerID = -1
	batch.Length = int32(49 + len(batch.Records))
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[17:], crc32.Checksum(encoded[21:], crc32.MakeTable(crc32.Castagnoli)))
	return StoredBatch{batch.FirstOffset + int64(batch.LastOffsetDelta), encoded}
}

// LegacyMessage returns a message in format version 0 or 1. Only version 1 has the timestamp millis.
func LegacyMessage(version, attributes int8, offset, millis int64, value []byte) StoredBatch {
	encoded := (&kmsg.MessageV0{Offset: offset, Attributes: attributes, Value: value}).AppendTo(nil)
	if version == 1 {
		message := kmsg.MessageV1{Offset: offset, Magic: 1, Attributes: attributes, Timestamp: millis, Value: value}
		encoded = message.AppendTo(nil)
	}
	binary.BigEndian.PutUint32(encoded[8:], uint32(len(encoded)-12))
	binary.BigEndian.PutUint32(encoded[12:], crc32.ChecksumIEEE(encoded[16:]))
	return StoredBatch{offset, encoded}
}
