package main

import (
	"runtime/debug"

	"millrace/worker/budget"
)

// limitMemory keeps the process under a total, and returns the size of its budget.
func limitMemory(total int64) int64 {
	heap, size := budget.Split(total)
	debug.SetMemoryLimit(heap)
	debug.SetGCPercent(300)
	return size
}
