package metrics

import "slices"

// Histogram counts observations in cumulative buckets, as Prometheus does. It is never changed in place, so a
// copy is a snapshot.
type Histogram struct {
	// Bounds are the buckets' upper bounds, ascending.
	Bounds []float64
	// AtMost counts the observations up to each bound.
	AtMost []uint64
	Count  uint64
	Sum    float64
}

func newHistogram(bounds ...float64) Histogram {
	return Histogram{Bounds: bounds, AtMost: make([]uint64, len(bounds))}
}

// with returns a copy that has one more observation.
func (h Histogram) with(value float64) Histogram {
	h.Count++
	h.Sum += value
	h.AtMost = slices.Clone(h.AtMost)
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
