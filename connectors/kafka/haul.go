package kafka

import (
	"math/bits"
	"sync"
	"unsafe"

	"millrace/connectors/memory"
	"millrace/internal/topic"
)

// haul is the memory of one response to a fetch. It serves again after release, so a steady load
// allocates nothing and works in pages that are warm.
type haul struct {
	// sets holds the batches of each partition that has any. They lie in wire.
	sets map[topic.Partition][]byte
	// short says why a set holds no more than its first header, if it came first and lacked memory.
	short map[topic.Partition]error
	// plain holds what was decompressed.
	wire, plain arena[byte]
	entries     arena[entry]
	batches     []batch
	// headers is the most that one record has.
	headers  int
	inflater inflater
	// meter counts all of it. It may be nil.
	meter *memory.Meter
	// pool is nil if the haul must not serve again.
	pool *sync.Pool
}

// spareHauls has a pool for each order of size, so that a trickle does not sit on a backlog's memory.
// The collector empties them when memory is short.
var spareHauls [16]sync.Pool

func newHaul(wireBytes int, meter *memory.Meter) *haul {
	pool := &spareHauls[bits.Len(uint(wireBytes))/2]
	h, _ := pool.Get().(*haul)
	if h == nil || !meter.Suits(h.capacity()) || meter.Hold(h.capacity()) != nil {
		h = &haul{sets: map[topic.Partition][]byte{}, short: map[topic.Partition]error{}, pool: pool}
	}
	h.meter = meter
	h.wire.expect(meter, wireBytes)
	return h
}

// cost returns the bytes that are in use.
func (h *haul) cost() int64 {
	return int64(h.wire.size() + h.plain.size() + h.entries.size() + len(h.batches)*int(unsafe.Sizeof(batch{})))
}

// capacity returns the bytes that stay allocated after release.
func (h *haul) capacity() int { return h.wire.capacity() + h.plain.capacity() + h.entries.capacity() }

// release ends all use of the records. A haul that one huge batch has swollen is left to the collector.
func (h *haul) release() {
	if h.pool == nil || h.capacity() > 2*maxFetch {
		return
	}
	clear(h.sets)
	clear(h.short)
	clear(h.batches)
	h.wire.reset()
	h.plain.reset()
	h.entries.reset()
	h.batches, h.headers, h.meter = h.batches[:0], 0, nil
	h.pool.Put(h)
}
