package connectors

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const registryURL = "schema.registry.url"

func registryKeys() []Key {
	return group("Schema registry", slices.Concat([]Key{
		{
			Name: registryURL, Type: List,
			Doc: "The address of a Confluent-compatible schema registry, with its path if it has one. Separate several " +
				"addresses by commas.",
			set: setRegistryURLs,
		},
		{
			Name: "schema.registry.user", Type: String,
			Doc: "The user or API key with which to log in to the schema registry.",
			set: setText(func(c *Config) *string { return &c.Mapping.Registry.User }),
		},
		{
			Name: "schema.registry.password", Type: Password,
			SentTo: []string{registryURL},
			Doc:    "The password or API secret with which to log in to the schema registry.",
			set:    setText(func(c *Config) *string { return &c.Mapping.Registry.Password }),
		},
		{
			Name: "schema.registry.token", Type: Password,
			SentTo: []string{registryURL},
			Doc:    "A bearer token with which to log in to the schema registry, in place of a user and a password.",
			set:    setText(func(c *Config) *string { return &c.Mapping.Registry.Token }),
		},
	}, tlsKeys("the schema registry", "schema.registry.tls", registryURL, registryTLS)))
}

// setRegistryURLs quotes no address in its errors, since one may hold a password.
func setRegistryURLs(c *Config, v value) error {
	registry := &c.Mapping.Registry
	for _, address := range v.list() {
		u, err := parseAddress(address)
		if err != nil || !isHTTP(u) || u.RawQuery != "" {
			return errors.New("give the registry's address without parameters, " +
				"such as http://localhost:8081 or https://host/path")
		}
		// schema.registry.user and schema.registry.password are parsed later, and so override this login.
		if u.User != nil {
			registry.User = u.User.Username()
			registry.Password, _ = u.User.Password()
			u.User = nil
		}
		registry.URLs = append(registry.URLs, strings.TrimSuffix(u.String(), "/"))
	}
	return nil
}

func (c *Config) finishRegistry(problems *Problems) {
	registry := &c.Mapping.Registry
	registry.TLS = c.registryTLS.config("schema.registry.tls", problems)
	i := slices.IndexFunc(registry.URLs, func(u string) bool { return strings.HasPrefix(u, "http://") })
	if i >= 0 && registry.TLS != nil {
		problems.Add(registryURL, fmt.Errorf("%s would not use the schema.registry.tls keys; write https://",
			registry.URLs[i]))
	}
	switch {
	case registry.Token != "" && registry.User != "":
		problems.Add("schema.registry.token", errors.New("give either a token or a user, not both"))
	case registry.Password != "" && registry.User == "":
		problems.Add("schema.registry.user", errors.New("is required with schema.registry.password"))
	}
}
