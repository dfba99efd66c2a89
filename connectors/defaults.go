package connectors

import (
	"bytes"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// ParseFile reads a flat config in YAML or JSON. Values keep their text, so 007 stays 007.
func ParseFile(text []byte) (map[string]string, error) {
	config := map[string]string{}
	err := yaml.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &config)
	if _, wrongShape := errors.AsType[*yaml.TypeError](err); wrongShape {
		// Its text quotes values, which may be secrets.
		return nil, errors.New("write one flat list of keys, each once and with one value, such as `clickhouse.user: loader`")
	}
	return config, err
}

// Check finds what is wrong with the defaults themselves.
func (env Environment) Check() (err error) {
	_, problems := env.Parse(nil)
	for _, p := range problems {
		if _, given := env.Defaults[p.Key]; given {
			err = errors.Join(err, fmt.Errorf("the default of %s: %s", p.Key, p.Message))
		}
	}
	return err
}
