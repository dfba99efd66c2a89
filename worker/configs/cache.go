// Package configs finds connectors in the cluster's state, and keeps their parsed configs.
//
// etcd stores a config as text. Each worker parses it by itself, because its own defaults and secrets
// go into the result.
package configs

import (
	"maps"
	"sync"

	"github.com/hashicorp/go-hclog"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/worker/metrics"
)

// Connector is one connector as this worker has parsed it. It is replaced and never modified, so a
// different pointer means that the config or one of its secrets has changed.
type Connector struct {
	// Stored is the config as etcd has it.
	Stored map[string]string
	// Config is never nil. If Err is set, it holds only the values that are valid.
	Config *connectors.Config
	Err    error
	// Metrics stays the same when the config changes.
	Metrics *metrics.Metrics
}

// Cache parses each connector's config once. It is safe for concurrent use.
type Cache struct {
	env connectors.Environment
	log hclog.Logger

	mu     sync.Mutex
	byName map[string]*Connector
	// latest is the newest state that any caller has passed. A caller with an older state must not put an
	// old config back into the cache, because that would restart the connector's tasks.
	latest *coordinator.State
}

// NewCache returns an empty cache.
func NewCache(env connectors.Environment, log hclog.Logger) *Cache {
	return &Cache{env: env, log: log, byName: map[string]*Connector{}}
}

// Environment returns the defaults and secrets with which configs are parsed.
func (c *Cache) Environment() connectors.Environment { return c.env }

// Get returns the connector as the given state has it.
func (c *Cache) Get(state *coordinator.State, name string) *Connector {
	c.mu.Lock()
	defer c.mu.Unlock()
	stored := state.Connectors[name].Config
	connector := c.byName[name]
	switch {
	case connector == nil:
		connector = c.parse(stored, metrics.New(c.log.With("connector", name)))
	case !maps.Equal(connector.Stored, stored):
		connector = c.parse(stored, connector.Metrics)
	}
	c.observe(state)
	if maps.Equal(stored, c.latest.Connectors[name].Config) {
		c.byName[name] = connector
	}
	return connector
}

// Metrics returns nil for a connector that is not in the cache.
func (c *Cache) Metrics(name string) *metrics.Metrics {
	c.mu.Lock()
	defer c.mu.Unlock()
	if connector := c.byName[name]; connector != nil {
		return connector.Metrics
	}
	return nil
}

// RereadSecrets parses again the configs that refer to secret files, which may have been rotated. A config
// that fails to parse stays as it was, because the rotation may be only half done.
func (c *Cache) RereadSecrets() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, old := range c.byName {
		if !connectors.RefersToFile(old.Stored) && !connectors.RefersToFile(c.env.Defaults) {
			continue
		}
		fresh := c.parse(old.Stored, old.Metrics)
		if fresh.Err == nil && (old.Err != nil || !fresh.Config.Equal(old.Config)) {
			c.byName[name] = fresh
		}
	}
}

// ForgetDeleted drops the connectors that have been deleted.
func (c *Cache) ForgetDeleted(state *coordinator.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observe(state)
	maps.DeleteFunc(c.byName, func(name string, _ *Connector) bool { return !Exists(c.latest, name) })
}

func (c *Cache) observe(state *coordinator.State) {
	if c.latest == nil || state.Sequence > c.latest.Sequence {
		c.latest = state
	}
}

func (c *Cache) parse(stored map[string]string, metrics *metrics.Metrics) *Connector {
	config, problems := c.env.Parse(stored)
	return &Connector{Stored: stored, Config: config, Err: problems.Err(), Metrics: metrics}
}
