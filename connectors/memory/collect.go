package memory

import (
	"runtime"
	"runtime/metrics"
)

// MakeRoom collects garbage if allocating n bytes at once would take the process past Go's memory
// limit. The collector paces itself by small allocations, and would start too late for a large one.
func MakeRoom(n int) {
	if n < 1<<20 {
		return
	}
	// A sync.Pool releases its buffers only in the second collection.
	for range 2 {
		used, limit := usage()
		if uint64(n) < limit/64 || used+uint64(n) <= limit {
			return
		}
		runtime.GC()
	}
}

// usage returns the bytes that count against the limit and that the runtime cannot simply give back.
func usage() (used, limit uint64) {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/gc/gomemlimit:bytes"},
	}
	metrics.Read(samples)
	total := samples[0].Value.Uint64()
	released := samples[1].Value.Uint64()
	free := samples[2].Value.Uint64()
	return total - released - free, samples[3].Value.Uint64()
}
