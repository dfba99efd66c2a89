// Package pipes stores queries and runs them for callers, who give only values.
package pipes

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/coordinator"
	"millrace/worker"
	"millrace/worker/api"
	"millrace/worker/budget"
)

// Definition is a pipe as users write and read it.
type Definition struct {
	Name      string             `json:"name"`
	Connector string             `json:"connector"`
	SQL       string             `json:"sql"`
	Defaults  map[string]*string `json:"defaults,omitempty"`
	User      string             `json:"user,omitempty"`
	Password  string             `json:"password,omitempty"`
}

// Pipes are a cluster's pipes, as one worker serves them. It is safe for concurrent use.
type Pipes struct {
	worker *worker.Worker
	share  *budget.Share
	// running holds one element for each query under way.
	running chan struct{}

	mu sync.Mutex
	// clients are by connector. Their idle connections close by themselves.
	clients map[string]client
}

type client struct {
	*clickhouse.Client
	config *connectors.Config
}

// New returns the pipes of a worker's cluster.
func New(w *worker.Worker) *Pipes {
	return &Pipes{
		worker: w, share: w.Memory().Share(w.Memory().Limit() / 8),
		running: make(chan struct{}, maxQueries), clients: map[string]client{},
	}
}

func shown(name string, pipe coordinator.Pipe) Definition {
	return Definition{name, pipe.Connector, pipe.SQL, pipe.Defaults, pipe.User, connectors.HideSecret(pipe.Password)}
}

// List returns all pipes in order of name, with literal passwords hidden.
func (ps *Pipes) List(ctx context.Context) ([]Definition, error) {
	state, err := ps.worker.State(ctx)
	if !state.Known() {
		return nil, err
	}
	list := []Definition{}
	for _, name := range slices.Sorted(maps.Keys(state.Pipes)) {
		list = append(list, shown(name, state.Pipes[name]))
	}
	return list, nil
}

// Delete deletes a pipe.
func (ps *Pipes) Delete(ctx context.Context, name string) error {
	found, err := ps.worker.Cluster().DeletePipe(ctx, name)
	if err == nil && !found {
		return noPipe(name)
	}
	_, _ = ps.worker.State(ctx)
	return err
}

func noPipe(name string) error { return api.Errorf(api.NotFound, "Pipe %s not found", name) }

// config returns that of a pipe's connector, which may have been deleted.
func (ps *Pipes) config(ctx context.Context, connector string) (*connectors.Config, error) {
	config, _, err := ps.worker.SeenConfig(ctx, connector)
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Reason == api.NotFound {
		return nil, api.Errorf(api.Conflict, "the pipe's connector, %s, does not exist; create it, or name another", connector)
	}
	return config, err
}

func (ps *Pipes) client(config *connectors.Config) client {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.clients[config.Name].config != config {
		state, _ := ps.worker.Cluster().State()
		maps.DeleteFunc(ps.clients, func(name string, _ client) bool { return state.Connectors[name].Target == "" })
		ps.clients[config.Name] = client{clickhouse.Open(config.ClickHouse), config}
	}
	return ps.clients[config.Name]
}
