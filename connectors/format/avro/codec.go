package avro

import (
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"

	"millrace/connectors/fault"
	"millrace/connectors/memory"
	"millrace/connectors/record"
)

// maxKeptBytes is the largest buffer that an inflater holds on to between messages.
const maxKeptBytes = 1 << 20

var errTooLarge = errors.New("too large")

// inflater decompresses the blocks of container files.
type inflater struct {
	packed bytes.Reader
	plain  []byte
	flate  io.Reader
	zstd   *zstd.Decoder
	// memory counts plain and window, which is the bytes that the zstd decoder keeps.
	memory *memory.Meter
	window int
}

// inflate returns at most room bytes, which are valid until the next call.
func (f *inflater) inflate(codec string, packed []byte, room int) ([]byte, error) {
	var err error
	f.packed.Reset(packed)
	switch codec {
	case "", "null":
		return packed, nil
	case "deflate":
		err = f.deflate(room)
	case "snappy":
		err = f.snappy(packed, room)
	case "zstandard":
		err = f.zstandard(packed, room)
	case "bzip2":
		err = f.readAll(bzip2.NewReader(&f.packed), room)
	default:
		return nil, fault.Badf("the container file's codec is %.40q; "+
			"write it with deflate, snappy, zstandard or bzip2", codec)
	}
	switch {
	case errors.Is(err, errTooLarge):
		return nil, fault.Badf("the container file holds more than %d MiB, decompressed; send smaller files",
			record.MaxMessageBytes>>20)
	case err != nil:
		return nil, fault.Badf("a %s block of the container file is damaged: %w", codec, err)
	}
	return f.plain, nil
}

func (f *inflater) deflate(room int) error {
	if f.flate == nil {
		f.flate = flate.NewReader(&f.packed)
	} else if err := f.flate.(flate.Resetter).Reset(&f.packed, nil); err != nil {
		return err
	}
	return f.readAll(f.flate, room)
}

func (f *inflater) zstandard(packed []byte, room int) (err error) {
	var header zstd.Header
	if header.Decode(packed) == nil {
		window := int(min(max(header.WindowSize, header.FrameContentSize), record.MaxMessageBytes))
		if err := f.memory.Use(max(window-f.window, 0)); err != nil {
			return err
		}
		f.window = max(f.window, window)
	}
	if f.zstd == nil {
		// With a concurrency of one it starts no goroutine, and so needs no Close.
		f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(record.MaxMessageBytes))
		if err != nil {
			return err
		}
	}
	if err := f.zstd.Reset(&f.packed); err != nil {
		return err
	}
	return f.readAll(f.zstd, room)
}

func (f *inflater) snappy(packed []byte, room int) error {
	if len(packed) < crc32.Size {
		return io.ErrUnexpectedEOF
	}
	packed, sum := packed[:len(packed)-crc32.Size], packed[len(packed)-crc32.Size:]
	size, err := snappy.DecodedLen(packed)
	switch {
	case err != nil:
		return err
	case size > room:
		return errTooLarge
	case size > 32*len(packed): // snappy expands 3 bytes to 64 at most
		return snappy.ErrCorrupt
	}
	f.plain = f.plain[:0]
	if err := f.grow(size); err != nil {
		return err
	}
	if f.plain, err = snappy.Decode(f.plain[:cap(f.plain)], packed); err != nil {
		return err
	}
	if crc32.ChecksumIEEE(f.plain) != binary.BigEndian.Uint32(sum) {
		return errors.New("its checksum is wrong")
	}
	return nil
}

func (f *inflater) readAll(from io.Reader, room int) error {
	for f.plain = f.plain[:0]; ; {
		if len(f.plain) == cap(f.plain) {
			if err := f.grow(min(2*len(f.plain)+4096, room+1)); err != nil {
				return err
			}
		}
		n, err := from.Read(f.plain[len(f.plain):cap(f.plain)])
		f.plain = f.plain[:len(f.plain)+n]
		switch {
		case len(f.plain) > room:
			return errTooLarge
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
	}
}

// grow gives plain a capacity of at least size bytes.
func (f *inflater) grow(size int) error {
	old := cap(f.plain)
	if size <= old {
		return nil
	}
	if err := f.memory.Use(size); err != nil {
		return err
	}
	f.plain = append(make([]byte, 0, size), f.plain...)
	f.memory.Free(old)
	return nil
}

// release lets go of the message, and of the buffers if a large one made them grow.
func (f *inflater) release() {
	f.packed.Reset(nil)
	if cap(f.plain) > maxKeptBytes || f.window > 4*maxKeptBytes {
		f.memory.Free(cap(f.plain) + f.window)
		*f = inflater{}
	}
}
