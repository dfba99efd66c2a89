package connect

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// knownPrefix matches the families of keys that a config for the sink may have beside Keys.
	knownPrefix = regexp.MustCompile(`^(transforms|predicates)\.|^(key|value|header)\.converter\.|` + clientKey.String())
	secretName  = regexp.MustCompile(`(?i)pas+w|secret|jaas|user\.info|token$|keystore\.key$|api\.?key|private`)
)

// MayBeSecret reports whether a key may hold a secret. Any key that the sink does not have may be a mistyped one.
func MayBeSecret(name string) bool {
	return secretName.MatchString(name) || (!knownPrefix.MatchString(name) && !slices.Contains(Keys(), name))
}

const anyReference = `\$\{(?:env|file):[^}]*\}`

var (
	// These match a JAAS line and a user:password that hold only names and references, and so no secret.
	jaasOfReferences = regexp.MustCompile(`^\s*[\w.]+\s+\w+(?:\s+(?:` +
		`(?:username|clientId|scope|extension_\w+)=["'][^"'=]*["']|` +
		`\w+=["']?` + anyReference + `["']?))*\s*;\s*$`)
	userInfoOfReferences = regexp.MustCompile(`^(?:[\w.@-]+|` + anyReference + `):` + anyReference + `$`)
)

// IsLoginOfReferences reports whether a value is a whole login whose secrets are all references, so it may be shown.
func IsLoginOfReferences(name, written string) bool {
	return strings.HasSuffix(name, "sasl.jaas.config") && jaasOfReferences.MatchString(written) ||
		strings.HasSuffix(name, "user.info") && userInfoOfReferences.MatchString(written)
}

// sinkAddressKeys holds, for each of Millrace's keys that holds an address, the sink's keys that it is translated from.
var sinkAddressKeys = map[string][]string{
	"clickhouse.url":       {"hostname", "port", "ssl", DriverProperties},
	"kafka.brokers":        {consumerOverride + "bootstrap.servers"},
	"kafka.sasl.oauth.url": {consumerOverride + "sasl.oauthbearer.token.endpoint.url"},
	"schema.registry.url":  {valueConverter + ".schema.registry.url"},
}

// SentTo returns every key, Millrace's or the sink's, that decides where the secret in a key is sent.
// own holds the keys that Millrace's definition of that key names, if it has one.
func SentTo(name string, own []string) []string {
	addresses := slices.Clone(own)
	switch {
	case name == "password", name == DriverProperties:
		addresses = append(addresses, "clickhouse.url")
	case strings.HasPrefix(name, consumerOverride):
		// With SASL_INHERIT, Kafka's login goes to the registry too.
		addresses = append(addresses, "kafka.brokers", "kafka.sasl.oauth.url",
			"schema.registry.url", valueConverter+".basic.auth.credentials.source")
	case IsConverterKey(name):
		addresses = append(addresses, "schema.registry.url")
	}
	for _, address := range addresses {
		addresses = append(addresses, sinkAddressKeys[address]...)
	}
	return addresses
}
