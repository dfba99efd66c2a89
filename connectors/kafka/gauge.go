package kafka

import (
	"cmp"
	"time"
)

// Sizes of a fetch in memory, once decoded.
const (
	minFetch = 64 << 10
	// nearFetch is small enough to be still in the processor's cache when it is consumed.
	nearFetch = 2 << 20
	maxFetch  = 16 << 20
	// leastQuotaCap is in bytes on the wire.
	leastQuotaCap = 16 << 10
	// firstOffsetCost stands in until a partition has been read.
	firstOffsetCost = 512
)

// gauge learns how large the fetches from one broker should be.
type gauge struct {
	// guess is the expansion assumed of a partition that has not been read: the memory that one
	// byte on the wire becomes. At first it is so high that a fetch brings one batch.
	guess float64
	// batchCost is the memory of one producer's batch, of late.
	batchCost int64
	// delay is the shortest round trip seen.
	delay time.Duration
	// quotaCap, unless 0, limits the bytes of a fetch. Kafka refuses a whole fetch that is over what
	// is left of a quota, so a large one could wait for ever behind other clients' small ones.
	quotaCap int64
}

func newGauge() gauge { return gauge{guess: maxFetch} }

// want returns the memory for a fetch of a backlog.
func (g *gauge) want() int64 {
	// As much as takes about a round trip to work through, so that distance leaves no core idle.
	const bytesPerMicrosecond = 600
	// The broker cuts off the last batch of a response, and that much is fetched twice.
	const batches = 4
	return min(max(nearFetch, g.delay.Microseconds()*bytesPerMicrosecond, batches*g.batchCost), maxFetch)
}

// wireBytes returns how much f should ask for, to stay within memory whichever cursor is served.
func (g *gauge) wireBytes(f *fetch, memory int64) int64 {
	expansion, limit := 0.0, cmp.Or(g.quotaCap, maxFetch)
	for _, c := range f.cursors {
		expansion = max(expansion, c.expansion)
		// Partitions that never have records must not keep every poll small.
		if c.expansion == 0 && f.wait == 0 {
			expansion = max(expansion, g.guess)
		}
		limit = min(limit, cmp.Or(c.byteCap, limit))
	}
	return max(1, min(limit, int64(float64(memory)/cmp.Or(expansion, g.guess))))
}

// observe learns from a fetch that has been answered.
func (g *gauge) observe(f *fetch) {
	if f.wait == 0 && f.traffic.received > 0 && (g.delay == 0 || f.traffic.delay < g.delay) {
		g.delay = f.traffic.delay
	}
	if f.batches == 0 {
		if f.traffic.throttle > 0 && len(f.unserved) > 0 {
			g.quotaCap = max(min(f.maxBytes, cmp.Or(g.quotaCap, maxFetch))/2, leastQuotaCap)
		}
		return
	}
	g.quotaCap = min(g.quotaCap*3/2, maxFetch)
	// Each partition takes about this much of a response even when it has no records.
	const framing = 40
	seen := float64(f.cost) / float64(max(f.traffic.received-int64(len(f.cursors))*framing, f.traffic.received/8, 1))
	for _, c := range f.served {
		// It follows a rise at once, and a fall by halves.
		c.expansion = max(1, seen, (c.expansion+seen)/2)
	}
	const wellCompressed = 32
	g.guess = max(wellCompressed, seen)
	g.batchCost = f.cost / int64(f.batches)
}
