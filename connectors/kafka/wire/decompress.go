package wire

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

// MaxBatchBytes bounds a compressed batch once it is decompressed. It is above the limit for a message, so that a
// message that is a little too large is one bad record, and does not make its whole batch unreadable.
const MaxBatchBytes = record.MaxMessageBytes * 3 / 2

var (
	errBatchTooLarge = fmt.Errorf("it decompresses to more than %d MiB", MaxBatchBytes>>20)
	errOverflow      = errors.New("it decompresses to more than there is room for")
)

// decompressor keeps the stream readers of gzip and LZ4, which are costly to allocate.
type decompressor struct {
	source bytes.Reader
	gzip   gzip.Reader
	lz4    *lz4.Reader
}

// decompress returns the records of a batch that has these attributes. It tries the room that the buffer has, and
// reserves more if that is too little. So the memory is always counted before it is used.
func (buf *Buffer) decompress(attributes byte, compressed []byte) ([]byte, error) {
	codec := sarama.CompressionCodec(attributes & codecBits)
	if codec == sarama.CompressionNone || len(compressed) == 0 {
		return compressed, nil
	}
	room := min(len(compressed), 64<<10)
	for {
		if err := buf.decompressed.reserve(buf.meter, room); err != nil {
			return nil, err
		}
		free := buf.decompressed.free()
		plain, err := buf.decompressor.into(free, codec, compressed)
		if err == nil {
			if len(plain) > MaxBatchBytes {
				return nil, errBatchTooLarge
			}
			return buf.decompressed.take(len(plain)), nil
		}
		if !errors.Is(err, errOverflow) {
			return nil, err
		}
		room, err = buf.decompressor.nextRoom(codec, compressed, cap(free))
		if err != nil {
			return nil, err
		}
		if room <= cap(free) {
			return nil, errBatchTooLarge
		}
	}
}

// into decompresses into the capacity of dst, which is empty, or returns errOverflow.
func (d *decompressor) into(dst []byte, codec sarama.CompressionCodec, compressed []byte) ([]byte, error) {
	switch codec {
	case sarama.CompressionLZ4:
		if plain, err := lz4Into(dst, compressed); err == nil {
			return plain, nil
		}
		fallthrough
	case sarama.CompressionGZIP:
		stream, err := d.openStream(codec, compressed)
		if err != nil {
			return nil, err
		}
		return readInto(dst, stream)
	case sarama.CompressionSnappy:
		// This reads both plain snappy and the framed form that Java's client writes.
		plain, err := xerial.DecodeCapped(dst, compressed)
		if errors.Is(err, xerial.ErrDstTooSmall) {
			err = errOverflow
		}
		return plain, err
	case sarama.CompressionZSTD:
		return zstdInto(dst, compressed)
	default:
		return nil, fmt.Errorf("its codec, number %d, is unknown", codec)
	}
}

// nextRoom returns the room to try for records that did not fit into tried bytes. That is their size if it can be
// found, and otherwise twice as much as before. It is at most a little over MaxBatchBytes.
func (d *decompressor) nextRoom(codec sarama.CompressionCodec, compressed []byte, tried int) (int, error) {
	// Decoders copy whole words at a time, and a stream reader needs spare room to reach its end.
	const slack = 64
	size := 2 * tried
	switch codec { //nolint:exhaustive // snappy's framed form does not give its size
	case sarama.CompressionGZIP, sarama.CompressionLZ4:
		stream, err := d.openStream(codec, compressed)
		if err != nil {
			return 0, err
		}
		n, err := io.Copy(io.Discard, io.LimitReader(stream, MaxBatchBytes+1))
		if err != nil {
			return 0, err
		}
		if n > MaxBatchBytes {
			return 0, errBatchTooLarge
		}
		size = int(n)
	case sarama.CompressionZSTD:
		bound, exact := zstdSize(compressed)
		if exact && bound > MaxBatchBytes {
			return 0, errBatchTooLarge
		}
		if exact || bound < max(size, 1<<20) {
			size = bound
		}
	}
	return min(size, MaxBatchBytes) + slack, nil
}

func (d *decompressor) openStream(codec sarama.CompressionCodec, compressed []byte) (io.Reader, error) {
	d.source.Reset(compressed)
	if codec == sarama.CompressionGZIP {
		return &d.gzip, d.gzip.Reset(&d.source)
	}
	if d.lz4 == nil {
		d.lz4 = lz4.NewReader(nil)
	}
	d.lz4.Reset(&d.source)
	return d.lz4, nil
}

// readInto reads a whole stream into the capacity of dst, or returns errOverflow.
func readInto(dst []byte, stream io.Reader) ([]byte, error) {
	for len(dst) < cap(dst) {
		n, err := stream.Read(dst[len(dst):cap(dst)])
		dst = dst[:len(dst)+n]
		if err == io.EOF {
			return dst, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, errOverflow
}
