// Package migratetest helps tests to check a translated config as a worker would.
package migratetest

import (
	"maps"
	"slices"
	"testing"

	"millrace/connectors"
)

// Worker is the environment of a worker that was started with --kafka.
var Worker = connectors.Environment{Defaults: map[string]string{"kafka.brokers": "broker:9092"}}

// With returns a copy of a config with more keys, which are given as a key and its value in turn.
func With(config map[string]string, pairs ...string) map[string]string {
	config = maps.Clone(config)
	for pair := range slices.Chunk(pairs, 2) {
		config[pair[0]] = pair[1]
	}
	return config
}

// Parse ends the test if a worker would refuse the config, or if one of its reshape.N keys can have no effect.
func Parse(t *testing.T, env connectors.Environment, config map[string]string) *connectors.Config {
	t.Helper()
	c, problems := env.Parse(config)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	if errs := c.Mapper.CheckReshape(); len(errs) > 0 {
		t.Fatal(errs)
	}
	return c
}

// Equal fails the test unless got is want.
func Equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
