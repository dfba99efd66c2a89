package connectors

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/connectors/mapping"
)

// Parse checks a config without contacting any server. Even if there are problems, the Config holds the values that
// were right.
func (env Environment) Parse(config map[string]string) (*Config, Problems) {
	c, problems := env.parse(config)
	return c, c.forUser(problems)
}

// ParseAndCheck is Parse with a further check. The check gets the problems found so far, and returns its own. Both are
// under Millrace's keys, also for a config that was written for the official sink.
func (env Environment) ParseAndCheck(
	config map[string]string, check func(*Config, Problems) Problems,
) (*Config, Problems) {
	c, problems := env.parse(config)
	return c, c.forUser(slices.Concat(problems, check(c, problems)))
}

// parse is Parse, but gives the problems of a translated key under Millrace's name for it, and with their secrets.
func (env Environment) parse(config map[string]string) (*Config, Problems) {
	c := &Config{env: env, written: map[string]string{}, resolved: map[string]string{}}
	config, problems := c.translate(config)
	env = env.withoutConverters()
	maps.Copy(c.written, env.Defaults)
	maps.Copy(c.written, config)
	for _, problem := range env.misdirectedSecrets(config) {
		problems = append(problems, problem)
		delete(c.written, problem.Key)
	}
	c.setKeys(&problems)

	// These check what depends on several keys, and fill in what is derived from them.
	c.finishConnector(&problems)
	c.finishKafka(&problems)
	c.finishClickHouse(&problems)
	c.finishRegistry(&problems)
	c.finishMapping(&problems)
	return c, problems
}

// setKeys stores each key's value or default, in the order of Keys, and reports the names that no key matches.
func (c *Config) setKeys(problems *Problems) {
	unmatched := slices.Sorted(maps.Keys(c.written))
	for _, key := range Keys() {
		given := false
		var others []string
		for _, name := range unmatched {
			wildcard, matches := key.match(name)
			if !matches {
				others = append(others, name)
			} else if c.written[name] != "" {
				given = true
				problems.Add(name, c.setKey(key, name, wildcard))
			}
		}
		unmatched = others
		switch {
		case given:
		case key.Required:
			problems.Add(key.Name, errors.New("is required. "+key.Doc))
		case key.Default != "":
			problems.Add(key.Name, key.set(c, value{text: key.Default}))
		}
	}
	for _, name := range unmatched {
		problems.Add(name, fmt.Errorf("is not a known key; did you mean %s?", Nearest(name, c.knownNames())))
	}
}

// setKey resolves and stores the value that was written under a name which key matches.
func (c *Config) setKey(key Key, name, wildcard string) error {
	text, secrets, err := c.env.resolve(c.written[name])
	if err != nil {
		return err
	}
	c.resolved[name] = text
	if key.Type != Password {
		c.toRedact = append(c.toRedact, secrets...)
		// Spaces around a value are an accident, but a value that is only a space may be meant, as a delimiter.
		text = cmp.Or(strings.TrimSpace(text), text)
	}
	if len(key.Choices) > 0 {
		i := slices.IndexFunc(key.Choices, func(choice string) bool { return strings.EqualFold(choice, text) })
		if i < 0 {
			return fmt.Errorf("%q is not one of %s", text, strings.Join(key.Choices, ", "))
		}
		text = key.Choices[i]
	}
	return key.set(c, value{text: text, wildcard: wildcard})
}

func (c *Config) finishMapping(problems *Problems) {
	c.Mapping.Database = c.ClickHouse.Database
	var err error
	c.Mapper, err = mapping.New(c.Mapping)
	for _, err := range unjoin(err) {
		problems.AddKeyed("format", err)
	}
}

// unjoin undoes errors.Join, however deeply it is nested.
func unjoin(err error) (leaves []error) {
	if err == nil {
		return nil
	}
	several, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	for _, part := range several.Unwrap() {
		leaves = append(leaves, unjoin(part)...)
	}
	return leaves
}
