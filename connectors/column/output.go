package column

import (
	"encoding/binary"
	"slices"
)

const (
	// minSharedBytes is the size from which data becomes a part of its own instead of being copied.
	minSharedBytes = 2 << 10
	// maxChunkBytes bounds one allocation for copied data.
	maxChunkBytes = 256 << 10
)

// output collects the parts of a Body. With a sorter, it instead yields each part as soon as that is written.
type output struct {
	parts [][]byte
	// open is the part that is being written, and chunk the size of its memory.
	open  []byte
	chunk int

	sorter *sorter
	// yield is set to nil once it has returned false.
	yield func([]byte) bool
}

// reserve makes room for n bytes without moving what is written.
func (o *output) reserve(n int) {
	if cap(o.open)-len(o.open) >= n {
		return
	}
	o.flush()
	if cap(o.open) < max(n, maxChunkBytes) {
		o.chunk = min(max(2*o.chunk, 2*minSharedBytes), maxChunkBytes)
		o.open = make([]byte, 0, max(n, o.chunk))
	}
}

func (o *output) flush() {
	n := len(o.open)
	if n == 0 {
		return
	}
	o.add(o.open)
	if o.sorter != nil {
		n = 0 // The part has been consumed, so its memory can be used again.
	}
	o.open = o.open[n:n]
}

func (o *output) add(part []byte) {
	if o.sorter == nil {
		o.parts = append(o.parts, slices.Clip(part))
	} else if o.yield != nil && !o.yield(part) {
		o.yield = nil
	}
}

// share adds bytes, without copying them if they are many. They must not change while the parts are in use.
func (o *output) share(b []byte) {
	if len(b) < minSharedBytes {
		o.reserve(len(b))
		o.open = append(o.open, b...)
		return
	}
	o.flush()
	o.add(b)
}

func (o *output) putUint64(n uint64) {
	o.reserve(8)
	o.open = binary.LittleEndian.AppendUint64(o.open, n)
}

func (o *output) putText(s string) {
	o.open = append(binary.AppendUvarint(o.open, uint64(len(s))), s...)
}

func (o *output) finish() [][]byte {
	o.flush()
	return o.parts
}
