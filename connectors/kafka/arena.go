package kafka

import (
	"unsafe"

	"millrace/connectors/memory"
)

// arena hands out parts of a buffer. When that is full it starts another, since growing it would
// copy the parts while they are still in use. A meter counts each buffer before it is allocated.
type arena[T any] struct {
	buffer []T
	// earlier counts the elements in use in earlier buffers.
	earlier int
	// usual is how many elements were in use before the last reset.
	usual int
}

func (*arena[T]) bytes(elements int) int { return elements * int(unsafe.Sizeof(*new(T))) }

func (a *arena[T]) size() int     { return a.bytes(a.earlier + len(a.buffer)) }
func (a *arena[T]) capacity() int { return a.bytes(cap(a.buffer)) }

// free returns the unused rest of the buffer, with a length of zero.
func (a *arena[T]) free() []T { return a.buffer[len(a.buffer):] }

// take hands out the next n elements, for which there must be room.
func (a *arena[T]) take(n int) []T {
	start := len(a.buffer)
	a.buffer = a.buffer[:start+n]
	return a.buffer[start : start+n : start+n]
}

// reserve makes room for n more elements.
func (a *arena[T]) reserve(meter *memory.Meter, n int) error {
	if n <= cap(a.free()) {
		return nil
	}
	// Small parts share a buffer.
	const shared = 1 << 20
	size := max(n, min(a.earlier+len(a.buffer), shared/a.bytes(1)))
	if usual := a.usual + a.usual/4; a.size() == 0 && meter.Suits(a.bytes(usual)) {
		size = max(size, usual)
	}
	if len(a.buffer) == 0 {
		meter.Free(a.capacity())
		a.buffer = nil
	}
	if err := meter.Use(a.bytes(size)); err != nil {
		return err
	}
	a.earlier += len(a.buffer)
	a.buffer = make([]T, 0, size)
	return nil
}

// expect makes room in an empty arena for about n elements, if there is memory for that.
func (a *arena[T]) expect(meter *memory.Meter, n int) {
	if a.size() == 0 && n > cap(a.buffer) {
		_ = a.reserve(meter, n+min(n/4, 1<<20)) // The parts ask again.
	}
}

// reset ends the use of all parts. Several buffers make way for one that is large enough.
func (a *arena[T]) reset() {
	a.usual = a.earlier + len(a.buffer)
	if a.buffer = a.buffer[:0]; a.earlier > 0 {
		a.buffer, a.earlier = nil, 0
	}
}
