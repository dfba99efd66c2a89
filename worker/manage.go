package worker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/worker/api"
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
	return api.NoConnector(name)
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
	created = isNew(old)
	config, err := change.whole(old)
	if err != nil {
		return nil, false, err
	}
	valid, problems := w.validate(ctx, config, old.Config)
	if len(problems) > 0 {
		return nil, false, problems
	}
	if err := w.storeConfig(ctx, change, old, valid); err != nil {
		return nil, false, err
	}
	state, err = w.cluster.Sync(ctx)
	if err != nil || state.Connectors[change.Name].Target == "" {
		return nil, false, missing(state, change.Name, err)
	}
	l := w.locals.get(state, change.Name)
	if created {
		l.meter.LogEvent(task.EventState, "created")
		return w.start(ctx, state, change.Name), true, nil
	}
	l.meter.LogEvent(task.EventState, "config stored")
	return state, false, nil
}

// storeConfig stores a config together with its feeds, so that of two that overlap only one is stored.
func (w *Worker) storeConfig(ctx context.Context, change Change, old coordinator.Connector, valid validated) error {
	for {
		state, err := w.cluster.Sync(ctx)
		if err != nil {
			return err
		}
		c := state.Connectors[change.Name]
		if change.Create && !isNew(c) || change.Merge && !maps.Equal(c.Config, old.Config) {
			return api.Errorf(api.Conflict, "Connector %s already exists, or was changed meanwhile", change.Name)
		}
		a, problems := w.admitConfig(ctx, state, valid.config, valid.feeds)
		if len(problems) > 0 {
			return problems
		}
		if c.Config = valid.written; isNew(c) {
			c.Target = change.Initial
		}
		a.update.Connectors = map[string]coordinator.Connector{change.Name: c}
		if err := w.store(ctx, state, a); !errors.Is(err, coordinator.ErrStale) {
			return err
		}
	}
}

// Verdict is what storing a config would do.
type Verdict struct {
	Exists bool `json:"exists"`
	// Changes are the keys that differ from the stored config, by name.
	Changes  []KeyChange         `json:"changes"`
	Problems connectors.Problems `json:"problems"`
	// NewFeeds are the pairs of topic and table that the connector would begin to load, by which
	// configs that are not stored yet can be compared with each other.
	NewFeeds coordinator.Feeds `json:"new_feeds,omitempty"`
}

// KeyChange has nil for a key that is absent. Secrets are hidden, so From and To may look alike.
type KeyChange struct {
	Key  string  `json:"key"`
	From *string `json:"from"`
	To   *string `json:"to"`
}

// Check does what Put does before it stores a config, and changes nothing.
func (w *Worker) Check(ctx context.Context, config map[string]string) (Verdict, error) {
	// From an old state, it could call a config unchanged that another worker has since replaced.
	state, err := w.cluster.Sync(ctx)
	if err != nil {
		return Verdict{}, err
	}
	old := state.Connectors[config["name"]]
	valid, problems := w.validate(ctx, config, old.Config)
	verdict := Verdict{Exists: !isNew(old), Changes: Changes(old.Config, valid.written, connectors.Hide)}
	if len(problems) == 0 {
		var a *admission
		if a, problems = w.admitConfig(ctx, state, valid.config, valid.feeds); len(problems) == 0 {
			verdict.NewFeeds = a.added
		}
	}
	verdict.Problems = append(connectors.Problems{}, problems...)
	return verdict, nil
}

// Changes compares two sets of keys, and shows their values as hide does.
func Changes(old, config map[string]string, hide func(map[string]string) map[string]string) []KeyChange {
	changes, from, to, all := []KeyChange{}, hide(old), hide(config), maps.Clone(config)
	maps.Copy(all, old)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		change := KeyChange{key, valueOf(from, key), valueOf(to, key)}
		if change.From == nil || change.To == nil || old[key] != config[key] {
			changes = append(changes, change)
		}
	}
	return changes
}

func valueOf(config map[string]string, key string) *string {
	if value, ok := config[key]; ok {
		return &value
	}
	return nil
}

func isNew(c coordinator.Connector) bool { return c.Target == "" || c.Target == coordinator.Deleted }

// validated is a config that has been checked against its servers.
type validated struct {
	// written has the secrets that were hidden. The rest is set only if there are no problems.
	written map[string]string
	config  *connectors.Config
	feeds   []wantedFeed
}

// validate returns all that is wrong with a config, other connectors aside.
func (w *Worker) validate(ctx context.Context, config, stored map[string]string) (validated, connectors.Problems) {
	written, problems := connectors.Unhide(config, stored)
	valid := validated{written: written}
	if len(problems) > 0 {
		// A login without its secret would only fail, and might lock the account.
		_, more := w.Environment.Parse(written)
		return valid, append(problems, more...)
	}
	if valid.config, problems = w.Environment.Validate(ctx, written); len(problems) > 0 {
		return valid, problems
	}
	var err error
	if valid.feeds, err = findFeeds(ctx, valid.config); err != nil {
		message := "cannot check whether another connector loads the same: " + valid.config.Redact(err.Error())
		return valid, connectors.Problems{{Key: "overlap", Message: message}}
	}
	return valid, nil
}

// whole returns the config to store, with its stored secrets still hidden.
func (c Change) whole(old coordinator.Connector) (map[string]string, error) {
	switch name, named := c.Config["name"]; {
	case c.Create && !isNew(old):
		return nil, api.Errorf(api.Conflict, "Connector %s already exists", c.Name)
	case c.Merge && isNew(old):
		return nil, api.NoConnector(c.Name)
	case named && name != c.Name:
		return nil, api.Errorf(api.Invalid, "Connector name configuration (%s) doesn't match connector name in the URL (%s)", name, c.Name)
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
			return api.Errorf(api.Conflict, "Connector %s is being deleted; store its config again to keep it", name)
		}
		c.Target = target
		return nil
	})
	if state, _ := w.cluster.State(); err == nil && changed && state.Connectors[name].Target != "" {
		w.locals.get(state, name).meter.LogEvent(task.EventState, "asked to be "+string(target))
	}
	return err
}

// Seal returns once Kafka holds a stopped connector's offsets as final, for another cluster to go on from.
func (w *Worker) Seal(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaTime)
	defer cancel()
	config, state, err := w.Config(ctx, name)
	if err != nil {
		return err
	}
	if state.Connectors[name].Target != coordinator.Stopped || !state.Ledgers[name].Settled() {
		return api.Errorf(api.Conflict, "Connector %s is not STOPPED yet; see its status, and try again", name)
	}
	return unavailable(config, w.seal(ctx, state, name))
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
	if err := w.cluster.Unavailable(); err != nil {
		return err
	}
	return w.cluster.EditConnector(ctx, name, func(c *coordinator.Connector) error {
		if c.Target == "" {
			return api.NoConnector(name)
		}
		return edit(c)
	})
}

// unavailable words a server's error for a caller.
func unavailable(config *connectors.Config, err error) error {
	if _, refused := errors.AsType[*api.Error](err); refused || err == nil {
		return err
	}
	return api.Errorf(api.Unavailable, "%s", config.Redact(err.Error()))
}
