package kafka

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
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
	"millrace/internal/topic"
)

// randomBatch has null, empty and long keys, values and headers, and gaps between its offsets.
func randomBatch(t testing.TB, r *rand.Rand) (stored, []record.Record) {
	some := func() []byte {
		return [][]byte{nil, {}, number(r.IntN(1000)), bytes.Repeat(number(r.IntN(1000)), 1<<r.IntN(15))}[r.IntN(4)]
	}
	batch := kmsg.RecordBatch{FirstOffset: r.Int64N(1 << 40), FirstTimestamp: 1<<40 + r.Int64N(1<<40), NumRecords: r.Int32N(20)}
	var want []record.Record
	for range batch.NumRecords {
		batch.LastOffsetDelta += 1 + r.Int32N(200)
		rec := kmsg.Record{OffsetDelta: batch.LastOffsetDelta, TimestampDelta64: int64(r.Uint64()) >> (25 + r.IntN(39)), Key: some(), Value: some()}
		read := record.Record{
			Offset: batch.FirstOffset + int64(rec.OffsetDelta), Millis: batch.FirstTimestamp + rec.TimestampDelta64, Key: rec.Key, Value: rec.Value,
		}
		for i := range r.IntN(3) {
			header := kmsg.Header{Key: fmt.Sprint("h", i), Value: some()}
			rec.Headers, read.Headers = append(rec.Headers, header), append(read.Headers, record.Header{Key: []byte(header.Key), Value: header.Value})
		}
		rec.Length = int32(len(rec.AppendTo(nil)) - 1)
		batch.Records, want = rec.AppendTo(batch.Records), append(want, read)
	}
	codecs := []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	switch i := r.IntN(len(codecs) + 2); {
	case i < len(codecs):
		compressor, err := kgo.DefaultCompressor(codecs[i])
		testbed.Must(t, err)
		packed, codec := compressor.Compress(new(bytes.Buffer), batch.Records)
		batch.Records, batch.Attributes = packed, int16(codec)
	case i == len(codecs):
		batch.Records, batch.Attributes = xerial.Encode(nil, batch.Records), int16(kgo.CodecSnappy)
	}
	return seal(batch), want
}

func unpackAll(set []byte) (records []record.Record, err error) {
	h := newHaul(0, nil)
	defer h.release()
	batches, err := h.unpack(set, math.MaxInt64)
	for rec := range recordsOf(topic.Partition{}, batches) {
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
			set, want = append(set, batch.bytes...), append(want, records...)
		}
		cut, _ := randomBatch(t, r)
		got, err := unpackAll(append(set, cut.bytes[:1+r.IntN(len(cut.bytes)-1)]...))
		if !errors.Is(err, errCutShort) || !reflect.DeepEqual(got, want) {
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
			f.Add(slices.Clone(batch.bytes))
			batch.bytes[attributesAt+r.IntN(len(batch.bytes)-attributesAt)] ^= 1 << r.IntN(8)
		}
	}
	f.Add(legacy(1, gzipped, 1, 0, zip(legacy(1, 0, 0, 0, []byte("a")).bytes)).bytes)
	f.Add(legacy(0, 0, 1, 0, make([]byte, batchHeaderBytes)).bytes)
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
		records, err := unpackAll(raw)
		if claimed := max(int32At(raw, countAt), 0); err == nil && raw[magicAt] == 2 && len(records) != int(claimed) {
			t.Errorf("%d records for %d", len(records), claimed)
		}
	})
}

func TestInflatingStopsAtTheRoom(t *testing.T) {
	t.Parallel()
	batch := kmsg.RecordBatch{NumRecords: 1, Attributes: gzipped, Records: zip(batchOf(0, 0, 0, strings.Repeat("x", 1<<20)).bytes[batchHeaderBytes:])}
	for room, want := range map[int64]int{0: 1, 2<<20 + 1<<19: 3} {
		if batches, err := newHaul(0, nil).unpack(bytes.Repeat(seal(batch).bytes, 100), room); len(batches) != want || !errors.Is(err, errNoRoom) {
			t.Errorf("a room of %d took %d batches: %v", room, len(batches), err)
		}
	}
}

// A producer that streams at zstd's highest levels claims a window of up to 128 MiB, for any batch.
func TestZstdOfAnyWindow(t *testing.T) {
	t.Parallel()
	value := strings.Repeat("some text ", 50_000)
	var packed bytes.Buffer
	writer, err := zstd.NewWriter(&packed, zstd.WithEncoderConcurrency(1))
	testbed.Must(t, err)
	_, err = writer.Write(batchOf(0, 0, 0, value).bytes[batchHeaderBytes:])
	testbed.Must(t, errors.Join(err, writer.Close()))
	for log := byte(23); log <= 31; log++ {
		packed.Bytes()[5] = (log - 10) << 3
		records, err := unpackAll(seal(kmsg.RecordBatch{NumRecords: 1, Attributes: int16(kgo.CodecZstd), Records: packed.Bytes()}).bytes)
		if err != nil || string(records[0].Value) != value {
			t.Errorf("a window of 2^%d bytes: %v", log, err)
		}
	}
}

func framed(response *kmsg.FetchResponse) []byte {
	message := response.AppendTo(make([]byte, 8))
	binary.BigEndian.PutUint32(message, uint32(len(message)-4))
	return message
}

func TestSiftInEveryVersion(t *testing.T) {
	t.Parallel()
	for version := int16(4); version <= fetchVersion; version++ {
		response := func(a, b []byte) *kmsg.FetchResponse {
			aborted := []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 1}, {FirstOffset: 2}}
			return &kmsg.FetchResponse{Version: version, ThrottleMillis: 7, Topics: []kmsg.FetchResponseTopic{
				{Topic: "one", Partitions: []kmsg.FetchResponseTopicPartition{{Partition: 3, RecordBatches: a, AbortedTransactions: aborted}, {Partition: 4, RecordBatches: b[:0:0]}}},
				{Topic: "other", Partitions: []kmsg.FetchResponseTopicPartition{{Partition: 3, HighWatermark: 9, RecordBatches: b}}},
			}}
		}
		a, b := noise(10_000), []byte("b")
		whole := framed(response(a, b))
		envelope, h, err := sift(bufio.NewReader(bytes.NewReader(whole)), int(version), nil)
		testbed.Must(t, err)
		if !bytes.Equal(envelope, framed(response([]byte{}, []byte{}))) ||
			!reflect.DeepEqual(h.sets, map[topic.Partition][]byte{{Topic: "one", Number: 3}: a, {Topic: "other", Number: 3}: b}) {
			t.Errorf("version %d: the envelope is %x", version, envelope)
		}
		for _, n := range []int{0, 3, 30, 5000, len(whole) - 1} {
			if _, _, err := sift(bufio.NewReader(bytes.NewReader(whole[:n])), int(version), nil); err == nil {
				t.Errorf("version %d: %d bytes passed for the whole", version, n)
			}
		}
		binary.BigEndian.PutUint32(whole, 5000)
		if _, _, err := sift(bufio.NewReader(bytes.NewReader(whole)), int(version), nil); !errors.Is(err, errBadResponse) {
			t.Errorf("version %d: records beyond the end gave %v", version, err)
		}
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func TestBatchBeyondTheWireLimitIsNamed(t *testing.T) {
	t.Parallel()
	const size = maxWireBytes + 1
	start := batchOf(5, 9, 2).bytes
	binary.BigEndian.PutUint32(start[lengthAt:], size-epochAt)
	head := framed(&kmsg.FetchResponse{Version: fetchVersion, Topics: []kmsg.FetchResponseTopic{
		{Topic: "t", Partitions: []kmsg.FetchResponseTopicPartition{{RecordBatches: start}}},
	}})
	binary.BigEndian.PutUint32(head, uint32(len(head)-4-len(start)+size))
	binary.BigEndian.PutUint32(head[len(head)-len(start)-4:], size)
	_, h, err := sift(bufio.NewReader(io.MultiReader(bytes.NewReader(head), zeros{})), fetchVersion, nil)
	testbed.Must(t, err)
	set := h.sets[topic.Partition{Topic: "t"}]
	header, _ := headerOf(set)
	if _, err := h.unpack(set, 0); header.first != 5 || header.last != 9 || !strings.Contains(fmt.Sprint(err), "100 MiB") || h.wire.capacity() > 2*maxFetch {
		t.Errorf("offsets %d-%d in %d bytes: %v", header.first, header.last, h.wire.capacity(), err)
	}
}
