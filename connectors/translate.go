package connectors

import (
	"maps"
	"slices"

	"millrace/connectors/migrate/connect"
)

// translate returns the config in our own keys, and the defaults that apply to it. All else, Frozen
// included, sees only those keys.
func (c *Config) translate(config map[string]string) (own map[string]string, env Environment, problems Problems) {
	env = c.env
	env.Defaults = maps.Clone(env.Defaults)
	maps.DeleteFunc(env.Defaults, func(name, _ string) bool { return connect.IsConverterKey(name) })
	if !connect.IsSinkConfig(config) {
		return config, env, nil
	}
	t := connect.Translate(config, c.env.Defaults, func(written string) (string, error) {
		text, secrets, err := env.resolve(written)
		c.borrowed = append(c.borrowed, secrets...)
		return text, err
	})
	for _, p := range t.Problems {
		problems = append(problems, Problem(p))
	}
	c.origin = t.Origin
	return t.Config, env, problems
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

// report makes problems fit for the user: under the keys that were written, and without secrets.
func (c *Config) report(problems Problems) (reported Problems) {
	for _, p := range problems {
		if origin := c.origin[p.Key]; origin != "" && origin != p.Key {
			// What is wrong with the translation of a key that was refused says nothing new.
			if slices.ContainsFunc(problems, func(other Problem) bool { return other.Key == origin }) {
				continue
			}
			p = Problem{origin, "as " + p.Key + ": " + p.Message}
		}
		reported = append(reported, Problem{p.Key, c.Redact(p.Message)})
	}
	return reported
}
