package migrate

import (
	"regexp"
	"slices"
	"strings"
)

var (
	openPrefix = regexp.MustCompile(`^(transforms|predicates)\.|^(key|value|header)\.converter\.|` + clientKey.String())
	secretName = regexp.MustCompile(`(?i)pas+w|secret|jaas|user\.info|token$|keystore\.key$|api\.?key|private`)
)

// MayBeSecret says whether a key of the official sink may hold a secret. Any key that it does not have may.
func MayBeSecret(name string) bool {
	return secretName.MatchString(name) || !openPrefix.MatchString(name) && !slices.Contains(ConnectKeys(), name)
}

const anyReference = `\$\{(?:env|file):[^}]*\}`

var (
	// A JAAS line or a user:password of these shapes holds names and references, and nothing else.
	openJAAS = regexp.MustCompile(`^\s*[\w.]+\s+\w+(?:\s+(?:(?:username|clientId|scope|extension_\w+)=["'][^"'=]*["']|` +
		`\w+=["']?` + anyReference + `["']?))*\s*;\s*$`)
	openUserInfo = regexp.MustCompile(`^(?:[\w.@-]+|` + anyReference + `):` + anyReference + `$`)
)

// IsOpenLogin reports whether a value holds a whole login, whose secrets are all references.
func IsOpenLogin(name, written string) bool {
	return strings.HasSuffix(name, "sasl.jaas.config") && openJAAS.MatchString(written) ||
		strings.HasSuffix(name, "user.info") && openUserInfo.MatchString(written)
}

// SentTo returns the keys, ours or the official sink's, that hold an address to which a secret goes.
// own are those that Millrace's definition of the key names.
func SentTo(name string, own []string) []string {
	addresses := slices.Clone(own)
	switch {
	case name == "password", name == DriverProperties:
		addresses = append(addresses, "clickhouse.url")
	case strings.HasPrefix(name, overrides):
		// With SASL_INHERIT, Kafka's login goes to the registry too.
		addresses = append(addresses, "kafka.brokers", "kafka.sasl.oauth.url", "schema.registry.url", valueConverter+".basic.auth.credentials.source")
	case IsConverterKey(name):
		addresses = append(addresses, "schema.registry.url")
	}
	for _, address := range addresses {
		addresses = append(addresses, map[string][]string{
			"clickhouse.url":       {"hostname", "port", "ssl", DriverProperties},
			"kafka.brokers":        {overrides + "bootstrap.servers"},
			"kafka.sasl.oauth.url": {overrides + "sasl.oauthbearer.token.endpoint.url"},
			"schema.registry.url":  {valueConverter + ".schema.registry.url"},
		}[address]...)
	}
	return addresses
}
