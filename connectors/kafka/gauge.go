package kafka

import "time"

// Sizes of a fetch in memory, once decoded.
const (
	minFetch = 64 << 10
	// nearFetch is small enough to be still in the processor's cache when it is consumed.
	nearFetch = 2 << 20
	maxFetch  = 16 << 20
	// firstOffsetCost stands in until a partition has been read.
	firstOffsetCost = 512
)

// gauge learns how large the fetches from one broker should be.
type gauge struct {
	// expansion is the memory that one byte on the wire becomes. It starts high, so that the
	// first fetches are small, follows a rise at once and falls by halves.
	expansion float64
	// batchCost is the memory of one producer's batch, of late.
	batchCost int64
	// delay is the shortest round trip seen.
	delay time.Duration
}

func newGauge() gauge { return gauge{expansion: 256} }

// want returns the memory for a fetch of a backlog.
func (g *gauge) want() int64 {
	// As much as takes about a round trip to work through, so that distance leaves no core idle.
	const bytesPerMicrosecond = 600
	// The broker cuts off the last batch of a response, and that much is fetched twice.
	const batches = 4
	return min(max(nearFetch, g.delay.Microseconds()*bytesPerMicrosecond, batches*g.batchCost), maxFetch)
}

// wireBytes returns how much to ask for, to get about that much memory.
func (g *gauge) wireBytes(memory int64) int64 {
	return max(1, int64(float64(memory)/g.expansion))
}

// observe learns from a fetch that has been answered.
func (g *gauge) observe(f *fetch) {
	if f.wait == 0 && f.traffic.received > 0 && (g.delay == 0 || f.traffic.delay < g.delay) {
		g.delay = f.traffic.delay
	}
	if f.batches == 0 {
		return
	}
	// Each partition takes about this much of a response even when it has no records.
	const framing = 40
	seen := float64(f.cost) / float64(max(f.traffic.received-int64(len(f.cursors))*framing, f.traffic.received/8, 1))
	g.expansion = max(1, seen, (g.expansion+seen)/2)
	g.batchCost = f.cost / int64(f.batches)
}
