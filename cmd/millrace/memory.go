package main

import "runtime/debug"

const (
	// outsideHeap is about what the process holds beside Go's own memory: mostly its code.
	outsideHeap = 52 << 20
	// outsideBudget is about what the heap holds whatever the load: clients, etcd and decompressors.
	outsideBudget = 24 << 20
)

// limitMemory keeps the process under a total, and returns the part of it for fetches and batches.
// As much again is room for garbage, without which the collector would run all the time.
func limitMemory(total int64) (budget int64) {
	heap := (total - outsideHeap) * 9 / 10
	debug.SetMemoryLimit(heap)
	debug.SetGCPercent(300)
	return (heap - outsideBudget) / 2
}
