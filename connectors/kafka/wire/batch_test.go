package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors/record"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

// randomBatch has null, empty and long keys, values and headers, and gaps between its offsets.
func randomBatch(t testing.TB, r *rand.Rand) (kafkatest.StoredBatch, []record.Record) {
	some := func() []byte {
		return [][]byte{
			nil, {}, kafkatest.Number(r.IntN(1000)), bytes.Repeat(kafkatest.Number(r.IntN(1000)), 1<<r.IntN(15)),
		}[r.IntN(4)]
	}
	batch := kmsg.RecordBatch{
		FirstOffset: r.Int64N(1 << 40), FirstTimestamp: 1<<40 + r.Int64N(1<<40), NumRecords: r.Int32N(20),
	}
	var want []record.Record
	for range batch.NumRecords {
		batch.LastOffsetDelta += 1 + r.Int32N(200)
		rec := kmsg.Record{
			OffsetDelta: batch.LastOffsetDelta, TimestampDelta64: int64(r.Uint64()) >> (25 + r.IntN(39)), Key: some(),
			Value: some(),
		}
		read := record.Record{
			Offset: batch.FirstOffset + int64(rec.OffsetDelta), Millis: batch.FirstTimestamp + rec.TimestampDelta64,
			Key: rec.Key, Value: rec.Value,
		}
		for i := range r.IntN(3) {
			header := kmsg.Header{Key: fmt.Sprint("h", i), Value: some()}
			rec.Headers = append(rec.Headers, header)
			read.Headers = append(read.Headers, record.Header{Key: []byte(header.Key), Value: header.Value})
		}
		rec.Length = int32(len(rec.AppendTo(nil)) - 1)
		batch.Records, want = rec.AppendTo(batch.Records), append(want, read)
	}
	codecs := []kgo.CompressionCodec{
		kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	}
	switch i := r.IntN(len(codecs) + 2); {
	case i < len(codecs):
		compressor, err := kgo.DefaultCompressor(codecs[i])
		testbed.Must(t, err)
		compressed, codec := compressor.Compress(new(bytes.Buffer), batch.Records)
		batch.Records, batch.Attributes = compressed, int16(codec)
	case i == len(codecs):
		batch.Records, batch.Attributes = xerial.Encode(nil, batch.Records), int16(kgo.CodecSnappy)
	}
	return kafkatest.EncodeBatch(batch), want
}

func decodeAll(set []byte) (records []record.Record, err error) {
	buf := newBuffer(0, nil)
	defer buf.Release()
	batches, err := buf.decodeSet(set, math.MaxInt64)
	for rec := range Records(topic.Partition{}, batches) {
		records = append(records, rec.Clone())
	}
	return records, err
}

func TestBatchesOfAnotherClient(t *testing.T) {
	t.Parallel()
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		var set []byte
		var want []record.Record
		for range 1 + r.IntN(5) {
			batch, records := randomBatch(t, r)
			set, want = append(set, batch.Bytes...), append(want, records...)
		}
		cut, _ := randomBatch(t, r)
		got, err := decodeAll(append(set, cut.Bytes[:1+r.IntN(len(cut.Bytes)-1)]...))
		if !errors.Is(err, ErrCutShort) || !reflect.DeepEqual(got, want) {
			t.Errorf("seed %d: %d records for %d, and %v", seed, len(got), len(want), err)
		}
	}
}

// Whatever a batch with a good checksum holds, it gives as many records as it claims, or an error.
func FuzzBatch(f *testing.F) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		batch, _ := randomBatch(f, r)
		for range 20 {
			f.Add(slices.Clone(batch.Bytes))
			batch.Bytes[attributesAt+r.IntN(len(batch.Bytes)-attributesAt)] ^= 1 << r.IntN(8)
		}
	}
	inner := kafkatest.LegacyMessage(1, 0, 0, 0, []byte("a"))
	f.Add(kafkatest.LegacyMessage(1, kafkatest.Gzipped, 1, 0, kafkatest.Gzip(inner.Bytes)).Bytes)
	f.Add(kafkatest.LegacyMessage(0, 0, 1, 0, make([]byte, batchHeaderBytes)).Bytes)
	f.Fuzz(func(t *testing.T, raw []byte) {
		if len(raw) < batchHeaderBytes {
			return
		}
		raw = slices.Clone(raw)
		binary.BigEndian.PutUint32(raw[lengthAt:], uint32(len(raw)-epochAt))
		if raw[magicAt] < 2 {
			binary.BigEndian.PutUint32(raw[epochAt:], crc32.ChecksumIEEE(raw[magicAt:]))
		} else {
			binary.BigEndian.PutUint32(raw[checksumAt:], crc32.Checksum(raw[attributesAt:], castagnoli))
		}
		records, err := decodeAll(raw)
		if claimed := max(int32At(raw, countAt), 0); err == nil && raw[magicAt] == 2 && len(records) != int(claimed) {
			t.Errorf("%d records for %d", len(records), claimed)
		}
	})
}

func TestDecodingStopsAtTheRoom(t *testing.T) {
	t.Parallel()
	plain := kafkatest.BatchOf(0, 0, 0, strings.Repeat("x", 1<<20)).Bytes[batchHeaderBytes:]
	batch := kmsg.RecordBatch{NumRecords: 1, Attributes: kafkatest.Gzipped, Records: kafkatest.Gzip(plain)}
	for room, want := range map[int64]int{0: 1, 2<<20 + 1<<19: 3} {
		batches, err := newBuffer(0, nil).decodeSet(bytes.Repeat(kafkatest.EncodeBatch(batch).Bytes, 100), room)
		if len(batches) != want || !errors.Is(err, ErrNoRoom) {
			t.Errorf("a room of %d took %d batches: %v", room, len(batches), err)
		}
	}
}

// A producer that streams at zstd's highest levels claims a window of up to 128 MiB, for any batch.
func TestZstdOfAnyWindow(t *testing.T) {
	t.Parallel()
	value := strings.Repeat("some text ", 50_000)
	var compressed bytes.Buffer
	writer, err := zstd.NewWriter(&compressed, zstd.WithEncoderConcurrency(1))
	testbed.Must(t, err)
	_, err = writer.Write(kafkatest.BatchOf(0, 0, 0, value).Bytes[batchHeaderBytes:])
	testbed.Must(t, errors.Join(err, writer.Close()))
	for log := byte(23); log <= 31; log++ {
		compressed.Bytes()[5] = (log - 10) << 3
		batch := kmsg.RecordBatch{NumRecords: 1, Attributes: int16(kgo.CodecZstd), Records: compressed.Bytes()}
		records, err := decodeAll(kafkatest.EncodeBatch(batch).Bytes)
		if err != nil || string(records[0].Value) != value {
			t.Errorf("a window of 2^%d bytes: %v", log, err)
		}
	}
}
