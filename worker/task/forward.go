package task

import "millrace/worker/metrics"

// These names have moved to package metrics.
type (
	Metrics    = metrics.Metrics
	Counts     = metrics.Counts
	Event      = metrics.Event
	EventKind  = metrics.EventKind
	Problem    = metrics.Problem
	LagStats   = metrics.LagStats
	Histogram  = metrics.Histogram
	Histograms = metrics.Histograms
)

// These names have moved to package metrics.
const (
	EventBatch = metrics.EventBatch
	EventError = metrics.EventError
	EventMove  = metrics.EventMove
	EventOrder = metrics.EventCommand
	EventState = metrics.EventState
)

// These names have moved to package metrics.
var (
	NewMetrics = metrics.New
	ProblemOf  = metrics.ProblemOf
)
