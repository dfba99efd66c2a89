package worker

import (
	"context"
	"errors"
	"maps"
	"time"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/worker/task"
)

const (
	// syncTime is how long a request waits for etcd before it answers from what it last saw.
	syncTime = time.Second
	// startTime is how long storing a config waits for its partitions to be found and planned.
	startTime = 10 * time.Second
	// deleteTime is how long a deletion is waited for.
	deleteTime = 10 * time.Second
)

// State returns the cluster's state with every earlier write in it, or else the last seen and why.
func (w *Worker) State(ctx context.Context) (*coordinator.State, error) {
	ctx, cancel := context.WithTimeout(ctx, syncTime)
	defer cancel()
	return w.cluster.Sync(ctx)
}

// Find returns a state that has the connector. It is the last one seen if etcd is away.
func (w *Worker) Find(ctx context.Context, name string) (*coordinator.State, error) {
	state, err := w.State(ctx)
	return state, missing(state, name, err)
}

func missing(state *coordinator.State, name string, etcdErr error) error {
	switch {
	case state.Connectors[name].Target != "":
		return nil
	case etcdErr != nil:
		return etcdErr
	}
	return NoConnector(name)
}

// Config returns a connector's parsed config.
func (w *Worker) Config(ctx context.Context, name string) (*connectors.Config, *coordinator.State, error) {
	state, err := w.Find(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	l := w.locals.get(state, name)
	return l.config, state, l.err
}

// Change is a new config for a connector.
type Change struct {
	Name   string
	Config map[string]string
	// Merge lays Config over the stored config, less the keys in Remove.
	Merge  bool
	Remove []string
	// Create refuses a connector that exists. Initial is the target of a new one.
	Create  bool
	Initial coordinator.Target
}

// Put validates a config against the live servers and stores it. It returns once a new connector's
// start offsets are fixed, so that start.from=latest misses nothing that is produced afterwards.
func (w *Worker) Put(ctx context.Context, change Change) (state *coordinator.State, created bool, err error) {
	if state, err = w.cluster.Sync(ctx); err != nil {
		return nil, false, err
	}
	old := state.Connectors[change.Name]
	created = old.Target == "" || old.Target == coordinator.Deleted
	config, err := change.whole(old, created)
	if err != nil {
		return nil, false, err
	}
	if _, problems := w.Environment.Validate(ctx, config); len(problems) > 0 {
		return nil, false, problems
	}
	err = w.cluster.EditConnector(ctx, change.Name, func(c *coordinator.Connector) error {
		if (change.Merge || change.Create) && !maps.Equal(c.Config, old.Config) {
			return Refuse(Conflict, "Connector %s already exists, or was changed meanwhile", change.Name)
		}
		if c.Config = config; c.Target == "" || c.Target == coordinator.Deleted {
			c.Target = change.Initial
		}
		return nil
	})
	if err != nil {
		return nil, false, err
	}
	state, err = w.cluster.Sync(ctx)
	if err != nil || state.Connectors[change.Name].Target == "" {
		return nil, false, missing(state, change.Name, err)
	}
	l := w.locals.get(state, change.Name)
	if created {
		l.meter.Say(task.EventState, "created")
		return w.start(ctx, state, change.Name), true, nil
	}
	l.meter.Say(task.EventState, "config stored")
	return state, false, nil
}

// Validate returns what Put would find wrong with a config, and changes nothing.
func (w *Worker) Validate(ctx context.Context, config map[string]string) (connectors.Problems, error) {
	state, err := w.State(ctx)
	if !state.Known() {
		return nil, err
	}
	config, problems := connectors.Unhide(config, state.Connectors[config["name"]].Config)
	_, more := w.Environment.Validate(ctx, config)
	return append(problems, more...), nil
}

// whole returns the config to store.
func (c Change) whole(old coordinator.Connector, isNew bool) (map[string]string, error) {
	switch name, named := c.Config["name"]; {
	case c.Create && !isNew:
		return nil, Refuse(Conflict, "Connector %s already exists", c.Name)
	case c.Merge && isNew:
		return nil, NoConnector(c.Name)
	case named && name != c.Name:
		return nil, Refuse(Invalid, "Connector name configuration (%s) doesn't match connector name in the URL (%s)", name, c.Name)
	}
	config := map[string]string{}
	if c.Merge {
		config = connectors.Hide(old.Config)
	}
	maps.Copy(config, c.Config)
	for _, key := range c.Remove {
		delete(config, key)
	}
	config["name"] = c.Name
	config, problems := connectors.Unhide(config, old.Config)
	if len(problems) > 0 {
		return nil, problems
	}
	return config, nil
}

// start finds a new connector's partitions without waiting for the leader, which goes on trying and
// reports the cause if this fails.
func (w *Worker) start(ctx context.Context, state *coordinator.State, name string) *coordinator.State {
	if state.Connectors[name].Target == coordinator.Stopped {
		return state
	}
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	client := kafka.Open(w.locals.get(state, name).config.Kafka)
	defer client.Close()
	if w.discover(ctx, state, name, client) != nil {
		return state
	}
	planning, cancel := context.WithTimeout(ctx, syncTime)
	defer cancel()
	planned, _ := w.cluster.Await(planning, func(s *coordinator.State) bool {
		return len(s.Plans[name].Tasks) > 0 || s.Ledgers[name].Started && len(s.Ledgers[name].Active) == 0
	})
	if planned.Connectors[name].Target == "" {
		return state
	}
	return planned
}

// SetTarget pauses, resumes, stops or deletes a connector. Its tasks settle their batches first.
func (w *Worker) SetTarget(ctx context.Context, name string, target coordinator.Target) error {
	changed := false
	err := w.edit(ctx, name, func(c *coordinator.Connector) error {
		if changed = c.Target != target; !changed {
			return coordinator.ErrUnchanged
		}
		if c.Target == coordinator.Deleted {
			return Refuse(Conflict, "Connector %s is being deleted; store its config again to keep it", name)
		}
		c.Target = target
		return nil
	})
	if state, _ := w.cluster.State(); err == nil && changed && state.Connectors[name].Target != "" {
		w.locals.get(state, name).meter.Say(task.EventState, "asked to be "+string(target))
	}
	return err
}

// Delete returns when the connector is gone, or after a while if a batch will not settle; the
// status then shows that batch. The offsets stay.
func (w *Worker) Delete(ctx context.Context, name string) error {
	if err := w.SetTarget(ctx, name, coordinator.Deleted); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, deleteTime)
	defer cancel()
	_, _ = w.cluster.Sync(ctx)
	_, _ = w.cluster.Await(ctx, func(s *coordinator.State) bool { return s.Connectors[name].Target != coordinator.Deleted })
	return nil
}

// Restart has a connector's tasks start over at their next batch boundary.
func (w *Worker) Restart(ctx context.Context, name string) error {
	return w.edit(ctx, name, func(c *coordinator.Connector) error {
		c.Restarts++
		return nil
	})
}

func (w *Worker) edit(ctx context.Context, name string, edit func(*coordinator.Connector) error) error {
	if err := w.cluster.Away(); err != nil {
		return err
	}
	return w.cluster.EditConnector(ctx, name, func(c *coordinator.Connector) error {
		if c.Target == "" {
			return NoConnector(name)
		}
		return edit(c)
	})
}

// unavailable words a server's error for a caller.
func unavailable(config *connectors.Config, err error) error {
	if _, refused := errors.AsType[*Refusal](err); refused || err == nil {
		return err
	}
	return Refuse(Unavailable, "%s", config.Redact(err.Error()))
}
