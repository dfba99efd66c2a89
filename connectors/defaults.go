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

// misdirectedSecrets returns a problem for each default secret that a config would send to a server which the defaults
// do not name. Otherwise anyone who may create a connector could have the secret sent to a server of their own.
func (env Environment) misdirectedSecrets(config map[string]string) (problems Problems) {
	for _, name := range slices.Sorted(maps.Keys(env.Defaults)) {
		if _, overridden := config[name]; overridden || env.Defaults[name] == "" {
			continue
		}
		for _, key := range sentTo(name) {
			allowed := env.addresses(env.Defaults[key])
			isOther := func(address string) bool { return !slices.Contains(allowed, address) }
			if len(allowed) > 0 && slices.ContainsFunc(env.addresses(config[key]), isOther) {
				problems.Add(name, fmt.Errorf("the worker's default is for another %s; "+
					`give this connector its own, or "" for none`, key))
			}
		}
	}
	return problems
}

// addresses returns the addresses in a value, spelled so that they can be compared.
func (env Environment) addresses(written string) []string {
	// A reference that cannot be read is reported under its own key.
	text, _, _ := env.resolve(written)
	list := value{text: strings.ToLower(text)}.list()
	for i, address := range list {
		address = strings.TrimPrefix(address, "plaintext://")
		address = strings.TrimPrefix(address, "http://")
		list[i] = strings.TrimSuffix(address, "/")
	}
	return list
}
