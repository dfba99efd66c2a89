package connectors

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"millrace/connectors/kafka"
)

const saslMechanism = "kafka.sasl.mechanism"

func saslKeys() []Key {
	return []Key{
		{
			Name: saslMechanism, Type: String,
			Choices: []string{kafka.Plain, kafka.ScramSHA256, kafka.ScramSHA512, kafka.OAuthBearer, kafka.MSKIAM},
			Doc:     "The SASL mechanism with which to log in to Kafka. If unset, the connector does not log in.",
			set:     setText(func(c *Config) *string { return &c.Kafka.SASL.Mechanism }),
		},
		{
			Name: "kafka.sasl.user", Type: String,
			Doc: "The Kafka user, for the PLAIN and SCRAM mechanisms.",
			set: setText(func(c *Config) *string { return &c.Kafka.SASL.User }),
		},
		{
			Name: "kafka.sasl.password", Type: Password,
			SentTo: []string{"kafka.brokers"},
			Doc:    "The password of the Kafka user, for the PLAIN and SCRAM mechanisms.",
			set:    setText(func(c *Config) *string { return &c.Kafka.SASL.Password }),
		},
		{
			Name: "kafka.sasl.oauth.url", Type: String,
			Doc: "The OAuth token endpoint at which the OAUTHBEARER mechanism exchanges client credentials for a token.",
			set: setTokenURL,
		},
		{
			Name: "kafka.sasl.oauth.client.id", Type: String,
			Doc: "The OAuth client id, for the OAUTHBEARER mechanism.",
			set: setText(func(c *Config) *string { return &c.Kafka.SASL.ClientID }),
		},
		{
			Name: "kafka.sasl.oauth.client.secret", Type: Password,
			SentTo: []string{"kafka.sasl.oauth.url", "kafka.brokers"},
			Doc:    "The OAuth client secret, for the OAUTHBEARER mechanism.",
			set:    setText(func(c *Config) *string { return &c.Kafka.SASL.ClientSecret }),
		},
		{
			Name: "kafka.sasl.oauth.scopes", Type: List,
			Doc: "The OAuth scopes that the OAUTHBEARER mechanism requests with its token.",
			set: func(c *Config, v value) error {
				c.Kafka.SASL.Scopes = v.list()
				return nil
			},
		},
		{
			Name: "kafka.sasl.oauth.extension.*", Type: String,
			Doc: "A SASL extension to send to Kafka with the OAuth token. `*` is its name, such as `logicalCluster`.",
			set: setExtension,
		},
		{
			Name: "kafka.sasl.aws.region", Type: String,
			Doc: "The AWS region of the MSK cluster, for the AWS_MSK_IAM mechanism.",
			set: setText(func(c *Config) *string { return &c.Kafka.SASL.Region }),
		},
	}
}

func setTokenURL(c *Config, v value) error {
	address, err := url.Parse(v.text)
	if err != nil || !isHTTP(address) || address.User != nil {
		return errors.New("is not an http(s) URL without a login, such as https://login.example.com/token")
	}
	c.Kafka.SASL.TokenURL = v.text
	return nil
}

// extension is name=value as RFC 7628 allows it.
var extension = regexp.MustCompile(`^[A-Za-z]+=[ -~]+$`)

func setExtension(c *Config, v value) error {
	if v.wildcard == "auth" || strings.Contains(v.wildcard, "=") || !extension.MatchString(v.wildcard+"="+v.text) {
		return errors.New("an extension's name is letters other than auth, and its value is printable ASCII")
	}
	if c.Kafka.SASL.Extensions == nil {
		c.Kafka.SASL.Extensions = map[string]string{}
	}
	c.Kafka.SASL.Extensions[v.wildcard] = v.text
	return nil
}

// finishSASL checks that the mechanism has all the keys that it needs. Keys for other mechanisms are not an error,
// since they may come from the worker's defaults.
func (c *Config) finishSASL(problems *Problems) {
	mechanism := c.Kafka.SASL.Mechanism
	needs := []string{"kafka.sasl.user", "kafka.sasl.password"}
	switch mechanism {
	case "":
		_, unsetOnPurpose := c.written[saslMechanism]
		for _, name := range slices.Sorted(maps.Keys(c.resolved)) {
			if strings.HasPrefix(name, "kafka.sasl.") && !unsetOnPurpose {
				problems.Add(saslMechanism, fmt.Errorf("is required with %s; give one such as PLAIN or SCRAM-SHA-512", name))
				break
			}
		}
		return
	case kafka.OAuthBearer:
		needs = []string{"kafka.sasl.oauth.url", "kafka.sasl.oauth.client.id", "kafka.sasl.oauth.client.secret"}
	case kafka.MSKIAM:
		needs = []string{"kafka.sasl.aws.region"}
		if c.Kafka.TLS == nil {
			problems.Add("kafka.tls.enabled", fmt.Errorf("must be true for %s", mechanism))
		}
	}
	for _, name := range needs {
		if c.resolved[name] == "" && !problems.HasUnder(name) {
			problems.Add(name, fmt.Errorf("is required for %s", mechanism))
		}
	}
}
