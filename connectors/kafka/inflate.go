package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/IBM/sarama"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"millrace/connectors/record"
)

// maxBatchBytes bounds a compressed producer batch once it is decompressed. It is above the limit
// for a message, so that a message a little too large is one bad record and not a lost batch.
const maxBatchBytes = record.MaxMessageBytes * 3 / 2

var errInflated = fmt.Errorf("it decompresses to more than %d MiB", maxBatchBytes>>20)

// The decoder is safe for concurrent use.
var unzstd = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(maxBatchBytes))
})

// inflater keeps the state of the codecs that stream.
type inflater struct {
	source bytes.Reader
	gzip   gzip.Reader
	lz4    *lz4.Reader
}

// inflate returns the records of a batch with these attributes, decompressed.
func (h *haul) inflate(attributes byte, packed []byte) ([]byte, error) {
	codec := sarama.CompressionCodec(attributes & codecBits)
	if codec == sarama.CompressionNone || len(packed) == 0 {
		return packed, nil
	}
	start := len(h.plain)
	plain, err := h.inflater.append(h.plain, codec, packed)
	if len(plain)-start > maxBatchBytes || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = errInflated
	}
	if err != nil {
		return nil, err
	}
	h.plain = plain
	return plain[start:], nil
}

func (in *inflater) append(dst []byte, codec sarama.CompressionCodec, packed []byte) ([]byte, error) {
	in.source.Reset(packed)
	switch codec {
	case sarama.CompressionGZIP:
		if err := in.gzip.Reset(&in.source); err != nil {
			return nil, err
		}
		return appendStream(dst, &in.gzip)
	case sarama.CompressionLZ4:
		if in.lz4 == nil {
			in.lz4 = lz4.NewReader(nil)
		}
		in.lz4.Reset(&in.source)
		return appendStream(dst, in.lz4)
	case sarama.CompressionSnappy:
		return appendSnappy(dst, packed)
	case sarama.CompressionZSTD:
		decoder, err := unzstd()
		if err != nil {
			return nil, err
		}
		narrowWindow(packed)
		return decoder.DecodeAll(packed, slices.Grow(dst, len(packed)))
	default:
		return nil, fmt.Errorf("its codec, number %d, is unknown", codec)
	}
}

// narrowWindow has a zstd frame claim no larger a window than a batch can fill. Java's highest
// levels claim up to 128 MiB for any batch, and the decoder refuses one above its limit for the whole.
func narrowWindow(frame []byte) {
	const magic, flagsAt, windowAt, noWindowBit = "\x28\xb5\x2f\xfd", 4, 5, 1 << 5
	const widest = 15<<3 | 4 // maxBatchBytes: 2^(10+15), and four eighths of that
	if len(frame) > windowAt && string(frame[:flagsAt]) == magic && frame[flagsAt]&noWindowBit == 0 {
		frame[windowAt] = min(frame[windowAt], widest)
	}
}

func appendStream(dst []byte, stream io.Reader) ([]byte, error) {
	out := bytes.NewBuffer(dst)
	_, err := out.ReadFrom(io.LimitReader(stream, maxBatchBytes+1))
	return out.Bytes(), err
}

// appendSnappy takes both the bare form and Java's framed one, which does not tell its size.
func appendSnappy(dst, packed []byte) ([]byte, error) {
	for room := len(packed); ; room *= 2 {
		dst = slices.Grow(dst, min(room, maxBatchBytes))
		plain, err := xerial.DecodeCapped(dst[len(dst):], packed)
		if !errors.Is(err, xerial.ErrDstTooSmall) {
			return dst[:len(dst)+len(plain)], err
		}
		if room = cap(dst) - len(dst); room >= maxBatchBytes {
			return nil, errInflated
		}
	}
}
