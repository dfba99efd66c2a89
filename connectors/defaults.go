package connectors

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Check finds what is wrong with the defaults themselves.
func (env Environment) Check() (err error) {
	if _, named := env.Defaults["name"]; named {
		return errors.New("the defaults are for every connector, so they take no name")
	}
	_, problems := env.Parse(nil)
	for _, p := range problems {
		if _, given := env.Defaults[p.Key]; given {
			err = errors.Join(err, fmt.Errorf("the default of %s: %s", p.Key, p.Message))
		}
	}
	return err
}

// strayDefaults refuses to send a secret of the defaults to another server than the one they name.
func (env Environment) strayDefaults(config map[string]string) (problems Problems) {
	for _, name := range slices.Sorted(maps.Keys(env.Defaults)) {
		if _, own := config[name]; own || env.Defaults[name] == "" {
			continue
		}
		_, sentTo := secrecyOf(name)
		for _, key := range sentTo {
			ours := env.addresses(env.Defaults[key])
			if len(ours) > 0 && slices.ContainsFunc(env.addresses(config[key]), func(a string) bool { return !slices.Contains(ours, a) }) {
				problems.add(name, fmt.Errorf(`the worker's default is for another %s; give this connector its own, or "" for none`, key))
			}
		}
	}
	return problems
}

func (env Environment) addresses(written string) []string {
	// A reference that cannot be read is reported under its own key.
	text, _, _ := env.resolve(written)
	list := value{text: strings.ToLower(text)}.list()
	for i, address := range list {
		list[i] = strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(address, "plaintext://"), "http://"), "/")
	}
	return list
}
