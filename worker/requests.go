package worker

import (
	"context"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/worker/api"
	"millrace/worker/budget"
	"millrace/worker/task"
)

// Memory returns the budget that requests share with the tasks.
func (w *Worker) Memory() *budget.Budget { return w.budget }

// CountDeadLetters adds those that a request has made to a connector's counts, and logs any
// warning about their retention.
func (w *Worker) CountDeadLetters(name string, n int, warning string) {
	if meter := w.locals.meter(name); meter != nil {
		meter.DeadLettered(n)
		meter.LogProblem(task.Problem{Text: warning, Public: warning})
	}
}

// SeenConfig is Config for frequent requests: it asks etcd only about a connector that this worker
// has not seen. It returns the same pointer until the config or one of its secrets changes.
func (w *Worker) SeenConfig(ctx context.Context, name string) (*connectors.Config, *coordinator.State, error) {
	state, _ := w.cluster.State()
	if isNew(state.Connectors[name]) {
		var err error
		if state, err = w.Find(ctx, name); err != nil {
			return nil, nil, err
		}
	}
	l := w.locals.get(state, name)
	if l.err != nil {
		// It is not the caller's fault, and the caller may not be one who can read configs.
		return nil, nil, api.Errorf(api.Unavailable, "this worker cannot use the config of connector %s; its status says why", name)
	}
	return l.config, state, nil
}
