package wire

import (
	"bytes"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors/memory"
	"millrace/connectors/panics"
	"millrace/internal/testbed/kafkatest"
)

// limitedMemory lets work take up to this number of bytes.
type limitedMemory int64

func (m limitedMemory) Take(taken, n int64) error {
	if taken+n > int64(m) {
		return &memory.ShortError{Need: taken + n}
	}
	return nil
}

func (limitedMemory) Give(int64) {}

func TestDecompressingReservesMemoryFirst(t *testing.T) {
	t.Parallel()
	plain := kafkatest.BatchOf(0, 0, 0, strings.Repeat("x", 3<<20)).Bytes[batchHeaderBytes:]
	var lz4ed, streamed bytes.Buffer
	lz4Writer := lz4.NewWriter(&lz4ed)
	_, _ = lz4Writer.Write(plain)
	_ = lz4Writer.Close()
	zstdWriter, _ := zstd.NewWriter(&streamed)
	_, _ = zstdWriter.Write(plain)
	_ = zstdWriter.Close()
	for name, batch := range map[string]kmsg.RecordBatch{
		"gzip":          {Attributes: kafkatest.Gzipped, Records: kafkatest.Gzip(plain)},
		"snappy":        {Attributes: int16(kgo.CodecSnappy), Records: xerial.Encode(nil, plain)},
		"lz4":           {Attributes: int16(kgo.CodecLz4), Records: lz4ed.Bytes()},
		"zstd":          {Attributes: int16(kgo.CodecZstd), Records: zstdWriter.EncodeAll(plain, nil)},
		"streamed zstd": {Attributes: int16(kgo.CodecZstd), Records: streamed.Bytes()},
	} {
		batch.NumRecords = 1
		for limit, fits := range map[limitedMemory]bool{2 << 20: false, 7 << 20: true} {
			buf := newBuffer(0, new(memory.NewMeter(limit, 0)))
			batches, err := buf.decodeSet(kafkatest.EncodeBatch(batch).Bytes, 0)
			if fits != (len(batches) == 1) || fits == memory.IsShort(err) || buf.capacity() > int(limit) {
				t.Errorf("%s in %d bytes: %d batches in %d bytes, and %v", name, limit, len(batches), buf.capacity(), err)
			}
		}
	}
}

type panickingMemory struct{ limitedMemory }

func (panickingMemory) Take(_, _ int64) error { panic("while decoding") }

func TestAPanicMakesABatchUnreadable(t *testing.T) {
	t.Parallel()
	buf := &Buffer{meter: new(memory.NewMeter(panickingMemory{}, 0)), pool: &bufferPools[0]}
	batches, err := buf.decodeSet(kafkatest.BatchOf(0, 0, 0, "a").Bytes, 0)
	if len(batches) > 0 || !panics.Is(err) || buf.pool != nil {
		t.Errorf("got %d batches, and %v", len(batches), err)
	}
}
