package column

import (
	"encoding/binary"
	"slices"
)

const (
	// sharedBytes is the size from which a buffer is referred to rather than copied.
	sharedBytes = 2 << 10
	// chunkBytes is as large as the memory for copies grows; after that it comes in more chunks.
	chunkBytes = 256 << 10
)

// output gathers the parts of a Body or, when it sorts, yields each as soon as it is written.
type output struct {
	parts [][]byte
	// open is the part that is being written, and chunk the size of its memory.
	open  []byte
	chunk int

	sorter *sorter
	// yield is nil once it has had enough.
	yield func([]byte) bool
}

// reserve makes room for n bytes without moving what is written.
func (o *output) reserve(n int) {
	if cap(o.open)-len(o.open) >= n {
		return
	}
	if o.flush(); cap(o.open) < max(n, chunkBytes) {
		o.chunk = min(max(2*o.chunk, 2*sharedBytes), chunkBytes)
		o.open = make([]byte, 0, max(n, o.chunk))
	}
}

func (o *output) flush() {
	n := len(o.open)
	if n == 0 {
		return
	}
	if o.add(o.open); o.sorter != nil {
		n = 0 // the memory serves again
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

// share adds bytes that will not change while they are in use.
func (o *output) share(b []byte) {
	if len(b) < sharedBytes {
		o.reserve(len(b))
		o.open = append(o.open, b...)
		return
	}
	o.flush()
	o.add(b)
}

func (o *output) word(n uint64) {
	o.reserve(8)
	o.open = binary.LittleEndian.AppendUint64(o.open, n)
}

func (o *output) text(s string) {
	o.open = append(binary.AppendUvarint(o.open, uint64(len(s))), s...)
}

func (o *output) finish() [][]byte {
	o.flush()
	return o.parts
}
