package connectors

import (
	"maps"

	"millrace/connectors/migrate/connect"
)

// translate returns a config in Millrace's own keys. Everything after it sees only those, so only this file and the
// hiding of secrets know the keys of the official sink.
func (c *Config) translate(config map[string]string) (own map[string]string, problems Problems) {
	if !connect.IsSinkConfig(config) {
		return config, nil
	}
	resolve := func(written string) (string, error) {
		text, secrets, err := c.env.resolve(written)
		c.toRedact = append(c.toRedact, secrets...)
		return text, err
	}
	result := connect.Translate(config, c.env.Defaults, resolve)
	for _, p := range result.Problems {
		problems = append(problems, Problem(p))
	}
	c.origin = result.Origin
	return result.Config, problems
}

// withoutConverters removes the defaults for Kafka Connect's converters, which are used only by the translation.
func (env Environment) withoutConverters() Environment {
	env.Defaults = maps.Clone(env.Defaults)
	maps.DeleteFunc(env.Defaults, func(name, _ string) bool { return connect.IsConverterKey(name) })
	return env
}

// knownNames returns the names that a mistyped key may have been meant for.
func (c *Config) knownNames() (names []string) {
	for _, key := range Keys() {
		names = append(names, key.Name)
	}
	if c.origin != nil {
		names = append(names, connect.Keys()...)
	}
	return names
}
