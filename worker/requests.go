package worker

import (
	"context"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/worker/budget"
)

// Memory returns the budget that requests share with the tasks.
func (w *Worker) Memory() *budget.Budget { return w.budget }

// SeenConfig is Config for frequent requests: it asks etcd only about a connector that this worker
// has not seen. It returns the same pointer until the config or one of its secrets changes.
func (w *Worker) SeenConfig(ctx context.Context, name string) (*connectors.Config, *coordinator.State, error) {
	state, _ := w.cluster.State()
	if target := state.Connectors[name].Target; target == "" || target == coordinator.Deleted {
		return w.Config(ctx, name)
	}
	l := w.locals.get(state, name)
	return l.config, state, l.err
}
