package admin

import (
	"context"
	"errors"
	"maps"
	"time"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/connectors/live"
	"millrace/coordinator"
	"millrace/worker/api"
	"millrace/worker/configs"
	"millrace/worker/discovery"
	"millrace/worker/metrics"
	"millrace/worker/overlap"
	"millrace/worker/status"
)

const (
	// startTimeout is how long creating a connector waits for its partitions to be found and planned.
	startTimeout = 10 * time.Second
	// planTimeout is the part of startTimeout that it may wait for the leader's plan.
	planTimeout = time.Second
)

// Change is a new config for a connector.
type Change struct {
	Name   string
	Config map[string]string
	// Merge keeps the stored keys that are neither in Config nor in Remove.
	Merge  bool
	Remove []string
	// Create makes it an error if the connector exists.
	Create bool
	// Initial is the target state of a connector that is new.
	Initial coordinator.Target
}

// apply returns the whole config that results from the change. Secrets that it keeps are still hidden.
func (c Change) apply(old coordinator.Connector) (map[string]string, error) {
	name, hasName := c.Config["name"]
	switch {
	case c.Create && configs.Live(old):
		return nil, api.Errorf(api.Conflict, "Connector %s already exists", c.Name)
	case c.Merge && !configs.Live(old):
		return nil, api.NoConnector(c.Name)
	case hasName && name != c.Name:
		return nil, api.Errorf(api.Invalid,
			"Connector name configuration (%s) doesn't match connector name in the URL (%s)", name, c.Name)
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

// Put validates a config against the live servers and stores it. It returns once a new connector's start offsets
// are fixed, so that start.from=latest misses nothing that is produced afterwards.
func (s *Service) Put(ctx context.Context, change Change) (info api.ConnectorInfo, created bool, err error) {
	state, err := s.cluster.Sync(ctx)
	if err != nil {
		return info, false, err
	}
	old := state.Connectors[change.Name]
	config, err := change.apply(old)
	if err != nil {
		return info, false, err
	}
	valid, problems := s.validate(ctx, config, old.Config)
	if len(problems) > 0 {
		return info, false, problems
	}
	if err := s.storeConfig(ctx, change, old, valid); err != nil {
		return info, false, err
	}
	// The last state seen may still have the old config, so it is no basis for the reply.
	if state, err = s.cluster.Sync(ctx); err != nil {
		return info, false, err
	}
	if !configs.Exists(state, change.Name) {
		return info, false, api.NoConnector(change.Name)
	}
	counters := s.configs.Get(state, change.Name).Metrics
	if configs.Live(old) {
		counters.LogEvent(metrics.EventState, "config stored")
		return status.Info(state, change.Name), false, nil
	}
	counters.LogEvent(metrics.EventState, "created")
	return status.Info(s.start(ctx, state, change.Name), change.Name), true, nil
}

// storeConfig checks a valid config against the other connectors and stores it. It starts over if any of them
// changes meanwhile.
func (s *Service) storeConfig(ctx context.Context, change Change, old coordinator.Connector, valid validated) error {
	for {
		state, err := s.cluster.Sync(ctx)
		if err != nil {
			return err
		}
		connector := state.Connectors[change.Name]
		createdMeanwhile := change.Create && configs.Live(connector)
		changedMeanwhile := change.Merge && !maps.Equal(connector.Config, old.Config)
		if createdMeanwhile || changedMeanwhile {
			return api.Errorf(api.Conflict, "Connector %s already exists, or was changed meanwhile", change.Name)
		}
		decision, problems := s.overlap.AdmitConfig(ctx, state, valid.config, valid.feeds)
		if len(problems) > 0 {
			return problems
		}
		connector.Config = valid.toStore
		if !configs.Live(connector) {
			connector.Target = change.Initial
		}
		if err := s.overlap.StoreConnector(ctx, state, decision, connector); !errors.Is(err, coordinator.ErrStale) {
			return err
		}
	}
}

// start finds a new connector's partitions without waiting for the leader to do so, and returns the latest state
// that has the connector. If it fails, the leader goes on trying, and shows the cause in the status.
func (s *Service) start(ctx context.Context, state *coordinator.State, name string) *coordinator.State {
	if state.Connectors[name].Target == coordinator.Stopped {
		return state
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	client := kafka.Open(s.configs.Get(state, name).Config.Kafka)
	defer client.Close()
	if discovery.Run(ctx, s.cluster, s.configs, state, name, client) != nil {
		return state
	}
	planning, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	planned, _ := s.cluster.Await(planning, func(current *coordinator.State) bool {
		ledger := current.Ledgers[name]
		nothingToPlan := ledger.Started && len(ledger.Active) == 0
		return len(current.Plans[name].Tasks) > 0 || nothingToPlan
	})
	if !configs.Exists(planned, name) {
		return state
	}
	return planned
}

// Check makes all the checks of Put, and changes nothing.
func (s *Service) Check(ctx context.Context, config map[string]string) (api.ConfigDiff, error) {
	// With a state that may be old, it could report a config as unchanged that another worker has since replaced.
	state, err := s.cluster.Sync(ctx)
	if err != nil {
		return api.ConfigDiff{}, err
	}
	old := state.Connectors[config["name"]]
	valid, problems := s.validate(ctx, config, old.Config)
	diff := api.ConfigDiff{
		Exists:   configs.Live(old),
		Changes:  api.DiffKeys(old.Config, valid.toStore, connectors.Hide),
		Problems: connectors.Problems{},
	}
	if len(problems) > 0 {
		diff.Problems = problems
		return diff, nil
	}
	decision, problems := s.overlap.AdmitConfig(ctx, state, valid.config, valid.feeds)
	if len(problems) > 0 {
		diff.Problems = problems
		return diff, nil
	}
	diff.NewFeeds = decision.Added
	return diff, nil
}

// validated is a config that has been checked against its servers.
type validated struct {
	// toStore is the config with its hidden secrets filled in from the stored one.
	toStore map[string]string
	// config and feeds can be used only if there were no problems.
	config *connectors.Config
	feeds  []overlap.WantedFeed
}

// validate returns all that is wrong with a config, apart from an overlap with other connectors.
func (s *Service) validate(ctx context.Context, config, stored map[string]string) (validated, connectors.Problems) {
	env := s.configs.Environment()
	toStore, problems := connectors.Unhide(config, stored)
	valid := validated{toStore: toStore}
	if len(problems) > 0 {
		// Contact no server: a login without its secret would only fail, and might lock the account.
		_, parseProblems := env.Parse(toStore)
		return valid, append(problems, parseProblems...)
	}
	valid.config, problems = live.Validate(ctx, env, toStore)
	if len(problems) > 0 {
		return valid, problems
	}
	feeds, err := overlap.FindFeeds(ctx, valid.config)
	if err != nil {
		message := "cannot check whether another connector loads the same: " + valid.config.Redact(err.Error())
		return valid, connectors.Problems{{Key: "overlap", Message: message}}
	}
	valid.feeds = feeds
	return valid, nil
}
