package connectors

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/connectors/fault"
	"millrace/connectors/mapping"
)

// Problem is one thing that is wrong with a config.
type Problem struct {
	Key     string `json:"key"`
	Message string `json:"message"`
}

// Problems lists all that is wrong with a config.
type Problems []Problem

func (ps *Problems) add(key string, err error) {
	if err != nil {
		*ps = append(*ps, Problem{key, err.Error()})
	}
}

func (ps Problems) has(prefix string) bool {
	return slices.ContainsFunc(ps, func(p Problem) bool { return strings.HasPrefix(p.Key, prefix) })
}

// Error gives the count and then one problem a line, as Kafka Connect does.
func (ps Problems) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Connector configuration is invalid and contains the following %d error(s):", len(ps))
	for _, p := range ps {
		fmt.Fprintf(&b, "\n%s: %s", p.Key, p.Message)
	}
	return b.String()
}

// Err returns the problems as a setup fault, or nil if there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return &fault.Error{Kind: fault.Setup, Err: ps}
}

// Parse checks a config without asking any server. Even with problems, the Config holds the
// values that were right, so that Validate can go on to find the rest.
func (env Environment) Parse(config map[string]string) (*Config, Problems) {
	c, problems := env.parse(config)
	return c, c.report(problems)
}

// parse gives the problems of a translated key under our name for it.
func (env Environment) parse(config map[string]string) (*Config, Problems) {
	c := &Config{env: env, written: map[string]string{}, resolved: map[string]string{}}
	config, env, problems := c.translate(config)
	maps.Copy(c.written, env.Defaults)
	maps.Copy(c.written, config)

	for _, stray := range env.strayDefaults(config) {
		problems = append(problems, stray)
		delete(c.written, stray.Key)
	}
	unread := slices.Sorted(maps.Keys(c.written))
	for _, key := range Keys() {
		given := false
		unread = slices.DeleteFunc(unread, func(name string) bool {
			star, ok := key.match(name)
			if ok && c.written[name] != "" {
				given = true
				problems.add(name, c.apply(key, name, star))
			}
			return ok
		})
		switch {
		case given:
		case key.Required:
			problems.add(key.Name, errors.New("is required. "+key.Doc))
		case key.Default != "":
			problems.add(key.Name, key.set(c, value{text: key.Default}))
		}
	}
	for _, name := range unread {
		problems.add(name, fmt.Errorf("is not a known key; did you mean %s?", Nearest(name, c.knownNames())))
	}
	c.finishConnector(&problems)
	c.finishKafka(&problems)
	c.finishClickHouse(&problems)
	c.finishFormat(&problems)
	c.finishMapping(&problems)
	return c, problems
}

func (c *Config) apply(key Key, name, star string) error {
	text, secrets, err := c.env.resolve(c.written[name])
	if err != nil {
		return err
	}
	c.resolved[name] = text
	if key.Type != Password {
		c.borrowed = append(c.borrowed, secrets...)
		// Space around a value is a slip, but space alone can be meant: a delimiter, say.
		text = cmp.Or(strings.TrimSpace(text), text)
	}
	if len(key.Choices) > 0 {
		i := slices.IndexFunc(key.Choices, func(choice string) bool { return strings.EqualFold(choice, text) })
		if i < 0 {
			return fmt.Errorf("%q is not one of %s", text, strings.Join(key.Choices, ", "))
		}
		text = key.Choices[i]
	}
	return key.set(c, value{text, star})
}

func (c *Config) finishMapping(problems *Problems) {
	c.Mapping.Database = c.ClickHouse.Database
	var err error
	c.Mapper, err = mapping.New(c.Mapping)
	for _, err := range split(err) {
		problems.addNamed("format", err)
	}
}

// addNamed adds an error under the key that its text starts with, or else under the fallback.
func (ps *Problems) addNamed(fallback string, err error) {
	name, message, _ := strings.Cut(err.Error(), ": ")
	if _, _, ok := Lookup(name); ok {
		*ps = append(*ps, Problem{name, message})
		return
	}
	ps.add(fallback, err)
}

// split undoes errors.Join, however nested.
func split(err error) (leaves []error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			leaves = append(leaves, split(part)...)
		}
		return leaves
	}
	if err == nil {
		return nil
	}
	return []error{err}
}
