package wire

import (
	"encoding/binary"
	"errors"

	"github.com/pierrec/lz4/v4"
)

// The magic number of an LZ4 frame, and the bits of the flag byte that follows it.
const (
	lz4Magic           = 0x184d2204
	lz4ContentChecksum = 1 << 2
	lz4ContentSize     = 1 << 3
	lz4BlockChecksums  = 1 << 4
	// lz4Usual stands for version 1, independent blocks and no dictionary, which is what Kafka's clients write.
	lz4Usual = 0b0110_0000
	// lz4Stored marks, in a block's length, a block that is not compressed.
	lz4Stored = 1 << 31
)

var errUnusualLZ4 = errors.New("it is not one LZ4 frame of independent blocks that fit")

// lz4Into decompresses a usual frame straight into the capacity of dst, which is empty. That saves
// what lz4.Reader adds: a copy of each block, and checksums of bytes that the batch's CRC covers already.
// After errUnusualLZ4, lz4.Reader can read the frame or say what is wrong with it.
func lz4Into(dst, frame []byte) ([]byte, error) {
	const headerBytes, optional = 7, lz4ContentChecksum | lz4ContentSize | lz4BlockChecksums
	if len(frame) < headerBytes || binary.LittleEndian.Uint32(frame) != lz4Magic || frame[4]&^optional != lz4Usual {
		return nil, errUnusualLZ4
	}
	flags := frame[4]
	ifSet := func(flag byte, bytes int) int {
		if flags&flag == 0 {
			return 0
		}
		return bytes
	}
	for at := headerBytes + ifSet(lz4ContentSize, 8); at+4 <= len(frame); {
		length := binary.LittleEndian.Uint32(frame[at:])
		start := at + 4
		end := start + int(length&^lz4Stored)
		if length == 0 && end+ifSet(lz4ContentChecksum, 4) == len(frame) {
			return dst, nil
		}
		if start == end || end > len(frame) {
			break
		}
		n, err := lz4Block(dst[len(dst):cap(dst)], frame[start:end], length&lz4Stored != 0)
		if err != nil {
			break
		}
		dst = dst[:len(dst)+n]
		at = end + ifSet(lz4BlockChecksums, 4)
	}
	return nil, errUnusualLZ4
}

func lz4Block(dst, block []byte, stored bool) (int, error) {
	switch {
	case !stored:
		return lz4.UncompressBlock(block, dst)
	case len(block) > len(dst):
		return 0, errOverflow
	}
	return copy(dst, block), nil
}
