package kafka

import (
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"millrace/connectors/record"
)

// haul is the memory of one response to a fetch. It serves again after release, so a steady load
// allocates nothing and works in pages that are warm.
type haul struct {
	// sets holds the batches of each partition that has any. They lie in wire.
	sets map[record.Partition][]byte
	// plain holds what was decompressed.
	wire, plain []byte
	batches     []batch
	entries     []entry
	inflater    inflater
	pool        *sync.Pool
}

// spareHauls has a pool for each order of size, so that a trickle does not sit on a backlog's memory.
var spareHauls [16]sync.Pool

func newHaul(wireBytes int) *haul {
	pool := &spareHauls[bits.Len(uint(wireBytes))/2]
	h, _ := pool.Get().(*haul)
	if h == nil {
		h = &haul{sets: map[record.Partition][]byte{}, pool: pool}
	}
	h.wire = slices.Grow(h.wire, wireBytes)
	return h
}

// extend returns n more bytes of wire.
func (h *haul) extend(n int) []byte {
	h.wire = slices.Grow(h.wire, n)[:len(h.wire)+n]
	return h.wire[len(h.wire)-n:]
}

// expect makes room for about so many decompressed bytes, which growing would copy several times.
func (h *haul) expect(n int64) {
	if len(h.plain) == 0 && int64(cap(h.plain)) < n {
		h.plain = make([]byte, 0, n+n/4)
	}
}

// cost returns the bytes that are in use.
func (h *haul) cost() int64 {
	return int64(len(h.wire) + len(h.plain) + len(h.batches)*int(unsafe.Sizeof(batch{})) + len(h.entries)*int(unsafe.Sizeof(entry{})))
}

// release ends all use of the records. A haul that one huge batch has swollen is left to the collector.
func (h *haul) release() {
	if cap(h.wire)+cap(h.plain) > 2*maxFetch {
		return
	}
	clear(h.sets)
	clear(h.batches)
	h.wire, h.plain, h.batches, h.entries = h.wire[:0], h.plain[:0], h.batches[:0], h.entries[:0]
	h.pool.Put(h)
}
