package main

import "runtime/debug"

// outsideHeap is about what the process holds beside Go's own memory: mostly its code.
const outsideHeap = 40 << 20

// limitMemory keeps the process under a total, and returns the part of it for fetches and batches.
// The rest is room for garbage, of which each fetch leaves as much as it brought.
func limitMemory(total int64) (budget int64) {
	heap := (total - outsideHeap) * 9 / 10
	debug.SetMemoryLimit(heap)
	debug.SetGCPercent(300)
	return heap * 45 / 100
}
