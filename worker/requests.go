package worker

import (
	"context"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/worker/budget"
	"millrace/worker/configs"
	"millrace/worker/metrics"
)

// The methods in this file give the services behind the routes (admin, ingest and pipes) what they share with the
// worker's tasks.

// Cluster returns the worker's access to etcd.
func (w *Worker) Cluster() *coordinator.Cluster { return w.cluster }

// Memory returns the worker's memory budget.
func (w *Worker) Memory() *budget.Budget { return w.budget }

// Configs finds connectors and their parsed configs.
func (w *Worker) Configs() configs.Finder {
	return configs.Finder{Cluster: w.cluster, Cache: w.configs}
}

// State is [configs.Finder.State].
func (w *Worker) State(ctx context.Context) (*coordinator.State, error) {
	return w.Configs().State(ctx)
}

// SeenConfig is [configs.Finder.SeenConfig].
func (w *Worker) SeenConfig(ctx context.Context, name string) (*connectors.Config, *coordinator.State, error) {
	return w.Configs().SeenConfig(ctx, name)
}

// CountDeadLetters adds the dead letters that a request has produced to a connector's counts, and logs any
// warning about their retention.
func (w *Worker) CountDeadLetters(name string, n int, warning string) {
	if counters := w.configs.Metrics(name); counters != nil {
		counters.DeadLettered(n)
		counters.LogProblem(metrics.Problem{Text: warning, Public: warning})
	}
}
