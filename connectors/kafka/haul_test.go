package kafka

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
)

// limitedMemory lets work take so many bytes.
type limitedMemory int64

func (m limitedMemory) Take(taken, n int64) error {
	if taken+n > int64(m) {
		return &memory.ShortError{Need: taken + n}
	}
	return nil
}

func (limitedMemory) Give(int64) {}

func TestInflatingAsksForMemoryFirst(t *testing.T) {
	t.Parallel()
	plain := batchOf(0, 0, 0, strings.Repeat("x", 3<<20)).bytes[batchHeaderBytes:]
	var lz4ed, streamed bytes.Buffer
	lz4Writer := lz4.NewWriter(&lz4ed)
	_, _ = lz4Writer.Write(plain)
	_ = lz4Writer.Close()
	zstdWriter, _ := zstd.NewWriter(&streamed)
	_, _ = zstdWriter.Write(plain)
	_ = zstdWriter.Close()
	for name, batch := range map[string]kmsg.RecordBatch{
		"gzip":          {Attributes: gzipped, Records: zip(plain)},
		"snappy":        {Attributes: int16(kgo.CodecSnappy), Records: xerial.Encode(nil, plain)},
		"lz4":           {Attributes: int16(kgo.CodecLz4), Records: lz4ed.Bytes()},
		"zstd":          {Attributes: int16(kgo.CodecZstd), Records: zstdWriter.EncodeAll(plain, nil)},
		"streamed zstd": {Attributes: int16(kgo.CodecZstd), Records: streamed.Bytes()},
	} {
		batch.NumRecords = 1
		for most, fits := range map[limitedMemory]bool{2 << 20: false, 7 << 20: true} {
			h := newHaul(0, new(memory.NewMeter(most, 0)))
			batches, err := h.unpack(seal(batch).bytes, 0)
			if fits != (len(batches) == 1) || fits == isShort(err) || h.capacity() > int(most) {
				t.Errorf("%s in %d bytes: %d batches in %d bytes, and %v", name, most, len(batches), h.capacity(), err)
			}
		}
	}
}

type panickingMemory struct{ limitedMemory }

func (panickingMemory) Take(_, _ int64) error { panic("while unpacking") }

func TestAPanicMakesABatchUnreadable(t *testing.T) {
	t.Parallel()
	h := &haul{meter: new(memory.NewMeter(panickingMemory{}, 0)), pool: &spareHauls[0]}
	if batches, err := h.unpack(batchOf(0, 0, 0, "a").bytes, 0); len(batches) > 0 || !panics.Is(err) || h.pool != nil {
		t.Errorf("got %d batches, and %v", len(batches), err)
	}
}
