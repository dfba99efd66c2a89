package wire

import (
	"sync"

	"github.com/klauspost/compress/zstd"

	"millrace/connectors/memory"
)

// zstdDecoder returns the one decoder of the process, which is safe for concurrent use.
var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil,
		zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(MaxBatchBytes), zstd.WithDecodeAllCapLimit(true))
})

// zstdInto decompresses into the capacity of dst, which is empty, or returns errOverflow.
func zstdInto(dst, compressed []byte) ([]byte, error) {
	decoder, err := zstdDecoder()
	if err != nil {
		return nil, err
	}
	capZstdWindow(compressed)
	bound, exact := zstdSize(compressed)
	mayOverflow := bound > cap(dst)
	if mayOverflow && exact {
		return nil, errOverflow
	}
	if mayOverflow {
		// The decoder allocates a larger buffer before it notices that dst is full.
		memory.MakeRoom(cap(dst) * 5 / 4)
	}
	plain, err := decoder.DecodeAll(compressed, dst)
	switch {
	case err != nil && mayOverflow, len(plain) > cap(dst):
		// The decoder reports a full buffer with several different errors.
		return nil, errOverflow
	case err == nil && len(plain) > 0 && &plain[0] != &dst[:1][0]:
		// The result fits, but the decoder has put it into a buffer of its own.
		plain = append(dst, plain...)
	}
	return plain, err
}

// zstdSize returns an upper bound on the size that the given frames decompress to. The bound is exact if every frame
// states its size. Malformed data is ignored here, since the decoder reports it.
func zstdSize(frames []byte) (bound int, exact bool) {
	const blockHeaderBytes, checksumBytes, maxBlockBytes = 3, 4, 128 << 10
	const rleBlock, compressedBlock = 1, 2
	exact = true
	for len(frames) > 0 {
		var header zstd.Header
		if header.Decode(frames) != nil {
			break
		}
		at := header.HeaderSize + int(header.SkippableSize)
		frameBound := 0
		for last := header.Skippable; !last && at+blockHeaderBytes <= len(frames); {
			// From its lowest bit, a block header has a flag for the last block, two bits of type, and a size.
			blockHeader := int(frames[at]) | int(frames[at+1])<<8 | int(frames[at+2])<<16
			last = blockHeader&1 != 0
			stored, plain := blockHeader>>3, blockHeader>>3
			switch blockHeader >> 1 & 3 {
			case rleBlock:
				stored = 1
			case compressedBlock:
				plain = maxBlockBytes
			}
			at += blockHeaderBytes + stored
			frameBound += plain
		}
		if header.HasFCS {
			frameBound = int(min(header.FrameContentSize, MaxBatchBytes+1))
		}
		if header.HasCheckSum {
			at += checksumBytes
		}
		bound += frameBound
		exact = exact && (header.HasFCS || header.Skippable)
		frames = frames[min(at, len(frames)):]
	}
	return bound, exact
}

// capZstdWindow lowers the window size in a frame's header to MaxBatchBytes, which is all that a batch can use.
// At its highest levels Java's client declares up to 128 MiB for any batch, and the decoder would refuse that.
func capZstdWindow(frame []byte) {
	const magic, flagsAt, windowAt, singleSegmentBit = "\x28\xb5\x2f\xfd", 4, 5, 1 << 5
	const maxWindow = 15<<3 | 4 // This encodes MaxBatchBytes: 2^(10+15), plus four eighths of that.
	if len(frame) > windowAt && string(frame[:flagsAt]) == magic && frame[flagsAt]&singleSegmentBit == 0 {
		frame[windowAt] = min(frame[windowAt], maxWindow)
	}
}
