package budget

const (
	// outsideHeap is about what the process holds beside Go's own memory: mostly its code.
	outsideHeap = 52 << 20
	// outsideBudget is about what the heap holds whatever the load: clients, etcd and decompressors.
	outsideBudget = 24 << 20
	// minRecordLimit is the memory that one record may hold even on the smallest worker.
	minRecordLimit = 32 << 20
)

// Split returns the limit for Go's memory that keeps a process under a total, and the size of its
// budget. The budget gets half of the free heap. The other half is room for garbage, without which
// the collector would run all the time.
func Split(total int64) (heap, budget int64) {
	heap = (total - outsideHeap) * 9 / 10
	return heap, (heap - outsideBudget) / 2
}

// MaxRecordMemory is the most that reading one record may hold. It borrows half of the room for garbage.
func (b *Budget) MaxRecordMemory() int64 { return max(b.limit*3/2, minRecordLimit) }

// MaxResendMemory is the most that rebuilding one batch may hold. It is above the limit for a record, so
// that a worker can send again whatever it has sent.
func (b *Budget) MaxResendMemory() int64 { return b.MaxRecordMemory() * 7 / 6 }

// totalFor returns the --memory with which one record may hold recordBytes, rounded up to 32 MiB.
func totalFor(recordBytes int64) int64 {
	const step = 32 << 20
	budget := recordBytes * 2 / 3
	heap := 2*budget + outsideBudget
	total := heap*10/9 + outsideHeap
	return (total/step + 1) * step
}
