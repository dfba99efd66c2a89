package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/IBM/sarama"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/pierrec/lz4/v4"

	"millrace/connectors/record"
)

// maxBatchBytes bounds a compressed producer batch once it is decompressed. It is above the limit
// for a message, so that a message a little too large is one bad record and not a lost batch.
const maxBatchBytes = record.MaxMessageBytes * 3 / 2

var (
	errInflated = fmt.Errorf("it decompresses to more than %d MiB", maxBatchBytes>>20)
	errOverflow = errors.New("it decompresses to more than there is room for")
)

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
	for room := min(len(packed), 64<<10); ; {
		if err := h.plain.reserve(h.meter, room); err != nil {
			return nil, err
		}
		free := h.plain.free()
		plain, err := h.inflater.into(free, codec, packed)
		if errors.Is(err, errOverflow) {
			if room, err = h.inflater.measure(codec, packed, cap(free)); err == nil && room <= cap(free) {
				err = errInflated
			}
			if err == nil {
				continue
			}
		}
		switch {
		case err != nil:
			return nil, err
		case len(plain) > maxBatchBytes:
			return nil, errInflated
		}
		return h.plain.take(len(plain)), nil
	}
}

// into decompresses into the capacity of dst, which is empty, or returns errOverflow.
func (in *inflater) into(dst []byte, codec sarama.CompressionCodec, packed []byte) ([]byte, error) {
	switch codec {
	case sarama.CompressionLZ4:
		if plain, err := lz4Into(dst, packed); err == nil {
			return plain, nil
		}
		fallthrough
	case sarama.CompressionGZIP:
		stream, err := in.open(codec, packed)
		if err != nil {
			return nil, err
		}
		return readInto(dst, stream)
	case sarama.CompressionSnappy:
		// It takes both the bare form and Java's framed one.
		plain, err := xerial.DecodeCapped(dst, packed)
		if errors.Is(err, xerial.ErrDstTooSmall) {
			err = errOverflow
		}
		return plain, err
	case sarama.CompressionZSTD:
		return zstdInto(dst, packed)
	default:
		return nil, fmt.Errorf("its codec, number %d, is unknown", codec)
	}
}

// measure returns the room to try next for records that did not fit into so many bytes: their size,
// or else twice as much. It is at most a little over maxBatchBytes.
func (in *inflater) measure(codec sarama.CompressionCodec, packed []byte, tried int) (int, error) {
	// Decoders copy whole words, and a stream must have room to find its end.
	const slack = 64
	size := 2 * tried
	switch codec { //nolint:exhaustive // snappy's framed form does not tell its size
	case sarama.CompressionGZIP, sarama.CompressionLZ4:
		stream, err := in.open(codec, packed)
		if err != nil {
			return 0, err
		}
		n, err := io.Copy(io.Discard, io.LimitReader(stream, maxBatchBytes+1))
		if size = int(n); err != nil {
			return 0, err
		} else if size > maxBatchBytes {
			return 0, errInflated
		}
	case sarama.CompressionZSTD:
		most, exact := zstdSize(packed)
		if exact && most > maxBatchBytes {
			return 0, errInflated
		} else if exact || most < max(size, 1<<20) {
			size = most
		}
	}
	return min(size, maxBatchBytes) + slack, nil
}

func (in *inflater) open(codec sarama.CompressionCodec, packed []byte) (io.Reader, error) {
	in.source.Reset(packed)
	if codec == sarama.CompressionGZIP {
		return &in.gzip, in.gzip.Reset(&in.source)
	}
	if in.lz4 == nil {
		in.lz4 = lz4.NewReader(nil)
	}
	in.lz4.Reset(&in.source)
	return in.lz4, nil
}

func readInto(dst []byte, stream io.Reader) ([]byte, error) {
	for len(dst) < cap(dst) {
		n, err := stream.Read(dst[len(dst):cap(dst)])
		if dst = dst[:len(dst)+n]; err == io.EOF {
			return dst, nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, errOverflow
}
