package task

import (
	"slices"
	"time"
)

// LagStats say how well some partitions flow.
type LagStats struct {
	// Lag counts the offsets that are known to wait, and LagSeconds is the age of the oldest.
	Lag        int64   `json:"lag"`
	LagSeconds float64 `json:"lag_seconds"`
	// StalledSeconds is the longest that a partition has had work or trouble without advancing,
	// beyond the time that a batch may take to fill.
	StalledSeconds float64 `json:"stalled_seconds"`
	// InDoubt counts the batches that have a block in doubt.
	InDoubt int `json:"in_doubt"`
}

// Add takes in the figures of other partitions.
func (f *LagStats) Add(o LagStats) {
	*f = LagStats{f.Lag + o.Lag, max(f.LagSeconds, o.LagSeconds), max(f.StalledSeconds, o.StalledSeconds), f.InDoubt + o.InDoubt}
}

// stall times how long a partition has been waiting at one offset.
type stall struct {
	offset int64
	since  time.Time
}

func (s *stall) notice(now time.Time, offset int64, waits bool) {
	switch {
	case !waits:
		*s = stall{}
	case s.since.IsZero() || s.offset != offset:
		*s = stall{offset, now}
	}
}

func (s *stall) seconds(now time.Time, allowed time.Duration) float64 {
	if s.since.IsZero() {
		return 0
	}
	return max(now.Sub(s.since)-allowed, 0).Seconds()
}

// Histogram counts observations by size.
type Histogram struct {
	// Bounds ascend, and AtMost counts the observations up to each.
	Bounds []float64
	AtMost []uint64
	Count  uint64
	Sum    float64
}

func newHistogram(bounds ...float64) Histogram {
	return Histogram{Bounds: bounds, AtMost: make([]uint64, len(bounds))}
}

// with returns a copy that has one more observation.
func (h Histogram) with(value float64) Histogram {
	h.AtMost, h.Count, h.Sum = slices.Clone(h.AtMost), h.Count+1, h.Sum+value
	first, _ := slices.BinarySearch(h.Bounds, value)
	for i := first; i < len(h.AtMost); i++ {
		h.AtMost[i]++
	}
	return h
}

// Histograms describe a connector's batches and inserts on one worker.
type Histograms struct{ BatchRows, InsertSeconds Histogram }

func newHistograms() Histograms {
	return Histograms{
		BatchRows:     newHistogram(10, 100, 1e3, 1e4, 5e4, 1e5, 25e4, 1e6),
		InsertSeconds: newHistogram(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30),
	}
}

// rateSeconds is how far a window looks back.
const rateSeconds = 10

// window measures an amount a second over the last whole seconds. Unlike a gauge, it reads zero
// soon after the flow ends.
type window [rateSeconds + 1]struct{ second, amount int64 }

func (w *window) add(now time.Time, amount int64) {
	slot := &w[now.Unix()%int64(len(w))]
	if slot.second != now.Unix() {
		slot.second, slot.amount = now.Unix(), 0
	}
	slot.amount += amount
}

func (w *window) rate(now time.Time) float64 {
	var sum int64
	for _, slot := range w {
		if age := now.Unix() - slot.second; age >= 1 && age <= rateSeconds {
			sum += slot.amount
		}
	}
	return float64(sum) / rateSeconds
}
