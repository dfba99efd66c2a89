package configs

import (
	"context"
	"time"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/worker/api"
)

// syncTimeout is how long a request waits for etcd before it uses the last state that the worker saw.
const syncTimeout = time.Second

// Exists reports whether a state has the connector, even if it is being deleted.
func Exists(state *coordinator.State, name string) bool { return state.Connectors[name].Target != "" }

// Live reports whether a connector exists and is not being deleted.
func Live(c coordinator.Connector) bool { return c.Target != "" && c.Target != coordinator.Deleted }

// CheckExists returns nil if a state has the connector. Otherwise it returns etcdErr, if that is set,
// because a state that may be out of date does not prove that the connector is missing.
func CheckExists(state *coordinator.State, name string, etcdErr error) error {
	switch {
	case Exists(state, name):
		return nil
	case etcdErr != nil:
		return etcdErr
	}
	return api.NoConnector(name)
}

// Finder finds connectors for requests. While etcd is unavailable, it answers from the last state seen.
type Finder struct {
	Cluster *coordinator.Cluster
	Cache   *Cache
}

// State returns the cluster's state with every earlier write in it. If etcd does not answer in time, it
// returns the last state seen together with the error.
func (f Finder) State(ctx context.Context) (*coordinator.State, error) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	return f.Cluster.Sync(ctx)
}

// Find returns a state, and an error unless that state has the connector.
func (f Finder) Find(ctx context.Context, name string) (*coordinator.State, error) {
	state, err := f.State(ctx)
	return state, CheckExists(state, name, err)
}

// Config returns a connector's parsed config, and the state that it is from.
func (f Finder) Config(ctx context.Context, name string) (*connectors.Config, *coordinator.State, error) {
	state, err := f.Find(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	connector := f.Cache.Get(state, name)
	return connector.Config, state, connector.Err
}

// SeenConfig is Config for frequent requests: it queries etcd only about a connector that this worker has
// not seen. It returns the same pointer until the config or one of its secrets changes.
func (f Finder) SeenConfig(ctx context.Context, name string) (*connectors.Config, *coordinator.State, error) {
	state, _ := f.Cluster.State()
	if !Live(state.Connectors[name]) {
		var err error
		if state, err = f.Find(ctx, name); err != nil {
			return nil, nil, err
		}
	}
	connector := f.Cache.Get(state, name)
	if connector.Err != nil {
		// The cause is left out, because the caller may not be allowed to read configs.
		return nil, nil, api.Errorf(api.Unavailable,
			"this worker cannot use the config of connector %s; its status says why", name)
	}
	return connector.Config, state, nil
}
