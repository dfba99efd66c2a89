package kafka

import (
	"sync"

	"github.com/klauspost/compress/zstd"

	"millrace/connectors/memory"
)

// The decoder is safe for concurrent use.
var unzstd = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(maxBatchBytes), zstd.WithDecodeAllCapLimit(true))
})

// zstdInto decompresses into the capacity of dst, which is empty, or returns errOverflow.
func zstdInto(dst, packed []byte) ([]byte, error) {
	decoder, err := unzstd()
	if err != nil {
		return nil, err
	}
	narrowWindow(packed)
	most, exact := zstdSize(packed)
	mayOverflow := most > cap(dst)
	if mayOverflow && exact {
		return nil, errOverflow
	} else if mayOverflow {
		// The decoder moves to a larger buffer before it notices that dst is full.
		memory.MakeRoom(cap(dst) * 5 / 4)
	}
	plain, err := decoder.DecodeAll(packed, dst)
	switch {
	case err != nil && mayOverflow, len(plain) > cap(dst):
		// The decoder has no one error for a full buffer.
		return nil, errOverflow
	case err == nil && len(plain) > 0 && &plain[0] != &dst[:1][0]:
		plain = append(dst, plain...)
	}
	return plain, err
}

// zstdSize returns the most that some frames decompress to, and whether they all claim their size.
// It passes over what is malformed, which the decoder will name.
func zstdSize(frames []byte) (most int, exact bool) {
	const blockHeaderBytes, checksumBytes, largestBlock = 3, 4, 128 << 10
	const repeatedByte, compressed = 1, 2
	exact = true
	for len(frames) > 0 {
		var header zstd.Header
		if header.Decode(frames) != nil {
			break
		}
		at, blocks := header.HeaderSize+int(header.SkippableSize), 0
		for last := header.Skippable; !last && at+blockHeaderBytes <= len(frames); {
			word := int(frames[at]) | int(frames[at+1])<<8 | int(frames[at+2])<<16
			packed, plain := word>>3, word>>3
			switch word >> 1 & 3 {
			case repeatedByte:
				packed = 1
			case compressed:
				plain = largestBlock
			}
			last = word&1 != 0
			at += blockHeaderBytes + packed
			blocks += plain
		}
		if header.HasFCS {
			blocks = int(min(header.FrameContentSize, maxBatchBytes+1))
		}
		most += blocks
		exact = exact && (header.HasFCS || header.Skippable)
		frames = frames[min(at+checksumBytes*count(header.HasCheckSum), len(frames)):]
	}
	return most, exact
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
