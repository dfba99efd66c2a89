package wire

import (
	"unsafe"

	"millrace/connectors/memory"
)

// arena hands out slices of one array. When that is full it starts another, because growing it would copy slices that
// are still in use. A meter counts each array before it is allocated.
type arena[T any] struct {
	current []T
	// earlier counts the elements that are in use in earlier arrays.
	earlier int
	// lastUsed is how many elements were in use before the last reset.
	lastUsed int
}

func (*arena[T]) bytes(elements int) int { return elements * int(unsafe.Sizeof(*new(T))) }

// size returns the bytes in use, and capacity the bytes of the current array.
func (a *arena[T]) size() int     { return a.bytes(a.earlier + len(a.current)) }
func (a *arena[T]) capacity() int { return a.bytes(cap(a.current)) }

// free returns the unused rest of the current array, with a length of zero.
func (a *arena[T]) free() []T { return a.current[len(a.current):] }

// take hands out the next n elements, for which there must be room.
func (a *arena[T]) take(n int) []T {
	start := len(a.current)
	a.current = a.current[:start+n]
	return a.current[start : start+n : start+n]
}

// reserve makes room for n more elements.
func (a *arena[T]) reserve(meter *memory.Meter, n int) error {
	if n <= cap(a.free()) {
		return nil
	}
	// A new array is as large as all that is in use, up to a limit, so that many small slices can share it.
	const maxSharedBytes = 1 << 20
	size := max(n, min(a.earlier+len(a.current), maxSharedBytes/a.bytes(1)))
	// The first array is made large enough for a response like the last one.
	likely := a.lastUsed + a.lastUsed/4
	if a.size() == 0 && meter.Suits(a.bytes(likely)) {
		size = max(size, likely)
	}
	if len(a.current) == 0 {
		meter.Free(a.capacity())
		a.current = nil
	}
	if err := meter.Use(a.bytes(size)); err != nil {
		return err
	}
	a.earlier += len(a.current)
	a.current = make([]T, 0, size)
	return nil
}

// preallocate makes room in an empty arena for about n elements, if there is memory for that.
func (a *arena[T]) preallocate(meter *memory.Meter, n int) {
	if a.size() == 0 && n > cap(a.current) {
		// An error does not matter here, since room for each slice is reserved again before it is taken.
		_ = a.reserve(meter, n+min(n/4, 1<<20))
	}
}

// reset ends the use of all slices. If they took several arrays, it drops them all, and the next reserve allocates one
// that is large enough.
func (a *arena[T]) reset() {
	a.lastUsed = a.earlier + len(a.current)
	a.current = a.current[:0]
	if a.earlier > 0 {
		a.current = nil
		a.earlier = 0
	}
}
