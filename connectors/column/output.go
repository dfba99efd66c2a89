package column

import "encoding/binary"

const (
	// sharedBytes is the size from which a buffer is referred to rather than copied.
	sharedBytes = 2 << 10
	// chunkBytes is as large as the memory for copies grows; after that it comes in more chunks.
	chunkBytes = 256 << 10
)

// output gathers the parts of a Body.
type output struct {
	parts [][]byte
	// open is the part that is being written, and chunk the size of its memory.
	open  []byte
	chunk int
}

// reserve makes room for n bytes without moving what is written.
func (o *output) reserve(n int) {
	if cap(o.open)-len(o.open) < n {
		o.flush()
		o.chunk = min(max(2*o.chunk, 2*sharedBytes), chunkBytes)
		o.open = make([]byte, 0, max(n, o.chunk))
	}
}

func (o *output) flush() {
	if n := len(o.open); n > 0 {
		o.parts, o.open = append(o.parts, o.open[:n:n]), o.open[n:]
	}
}

// share adds bytes that will not change.
func (o *output) share(b []byte) {
	if len(b) < sharedBytes {
		o.reserve(len(b))
		o.open = append(o.open, b...)
		return
	}
	o.flush()
	o.parts = append(o.parts, b[:len(b):len(b)])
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
