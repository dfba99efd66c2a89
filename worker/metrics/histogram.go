package metrics

import "github.com/prometheus/client_golang/prometheus"

// Histograms describe a connector's batches and inserts on one worker. They have no labels: whoever registers
// them adds the connector's name.
type Histograms struct{ BatchRows, InsertSeconds prometheus.Histogram }

func newHistograms() *Histograms {
	return &Histograms{
		BatchRows: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "millrace_batch_rows",
			Help:    "Rows of each committed batch.",
			Buckets: []float64{10, 100, 1e3, 1e4, 5e4, 1e5, 25e4, 1e6},
		}),
		InsertSeconds: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "millrace_insert_seconds",
			Help:    "Time of each acknowledged insert.",
			Buckets: []float64{0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30},
		}),
	}
}
