// Package pipes stores named ClickHouse queries, and runs them for callers who give only the values of
// their parameters.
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
	"millrace/worker/api"
	"millrace/worker/budget"
)

// Worker is what the pipes need of the worker that they run in.
type Worker interface {
	// State returns the cluster's current state. With an error, it returns the last one that it saw.
	State(ctx context.Context) (*coordinator.State, error)
	// SeenConfig returns a connector's config. It returns the same pointer until the config changes.
	SeenConfig(ctx context.Context, connector string) (*connectors.Config, *coordinator.State, error)
	Cluster() *coordinator.Cluster
	Memory() *budget.Budget
}

// Definition is a pipe as users write and read it.
type Definition struct {
	Name      string             `json:"name"`
	Connector string             `json:"connector"`
	SQL       string             `json:"sql"`
	Defaults  map[string]*string `json:"defaults,omitempty"`
	User      string             `json:"user,omitempty"`
	Password  string             `json:"password,omitempty"`
}

// definitionOf returns a stored pipe as users read it, with a literal password hidden.
func definitionOf(name string, pipe coordinator.Pipe) Definition {
	return Definition{
		Name:      name,
		Connector: pipe.Connector,
		SQL:       pipe.SQL,
		Defaults:  pipe.Defaults,
		User:      pipe.User,
		Password:  connectors.HideSecret(pipe.Password),
	}
}

func (d Definition) record() coordinator.Pipe {
	return coordinator.Pipe{Connector: d.Connector, SQL: d.SQL, Defaults: d.Defaults, User: d.User, Password: d.Password}
}

// Pipes are a cluster's pipes, as one worker serves them. It is safe for concurrent use.
type Pipes struct {
	worker Worker
	env    connectors.Environment
	memory *budget.Share
	// running holds one element for each query under way.
	running chan struct{}

	mu sync.Mutex
	// clients are by connector. Their idle connections close by themselves.
	clients map[string]cachedClient
}

// cachedClient is a client and the config that it was opened with.
type cachedClient struct {
	client *clickhouse.Client
	config *connectors.Config
}

// New returns the pipes of a worker's cluster. env parses configs and resolves secrets.
func New(w Worker, env connectors.Environment) *Pipes {
	return &Pipes{
		worker:  w,
		env:     env,
		memory:  w.Memory().Share(w.Memory().Limit() / 8),
		running: make(chan struct{}, maxQueries),
		clients: map[string]cachedClient{},
	}
}

// List returns all pipes in order of name, with literal passwords hidden.
func (ps *Pipes) List(ctx context.Context) ([]Definition, error) {
	state, err := ps.worker.State(ctx)
	if !state.Known() {
		return nil, err
	}
	list := []Definition{}
	for _, name := range slices.Sorted(maps.Keys(state.Pipes)) {
		list = append(list, definitionOf(name, state.Pipes[name]))
	}
	return list, nil
}

// find returns a stored pipe. It reads from etcd only if this worker has not seen the pipe.
func (ps *Pipes) find(ctx context.Context, name string) (coordinator.Pipe, error) {
	state, _ := ps.worker.Cluster().State()
	if pipe, found := state.Pipes[name]; found {
		return pipe, nil
	}
	state, err := ps.worker.State(ctx)
	if pipe, found := state.Pipes[name]; found {
		return pipe, nil
	}
	if err != nil {
		return coordinator.Pipe{}, err
	}
	return coordinator.Pipe{}, noPipe(name)
}

func noPipe(name string) error { return api.Errorf(api.NotFound, "Pipe %s not found", name) }

// connectorConfig returns the config of a pipe's connector, which may have been deleted since the pipe was stored.
func (ps *Pipes) connectorConfig(ctx context.Context, connector string) (*connectors.Config, error) {
	config, _, err := ps.worker.SeenConfig(ctx, connector)
	if apiErr, ok := errors.AsType[*api.Error](err); ok && apiErr.Reason == api.NotFound {
		return nil, api.Errorf(api.Conflict,
			"the pipe's connector, %s, does not exist; create it, or name another", connector)
	}
	return config, err
}

// client returns the client for a config. When it opens a new one, it closes those that are out of date.
func (ps *Pipes) client(config *connectors.Config) *clickhouse.Client {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.clients[config.Name].config != config {
		state, _ := ps.worker.Cluster().State()
		for name, cached := range ps.clients {
			if _, exists := state.Connectors[name]; !exists || name == config.Name {
				cached.client.Close() // Queries that are under way go on.
				delete(ps.clients, name)
			}
		}
		ps.clients[config.Name] = cachedClient{client: clickhouse.Open(config.ClickHouse), config: config}
	}
	return ps.clients[config.Name].client
}
