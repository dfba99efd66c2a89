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
		{Name: saslMechanism, Type: String, Doc: "How to log in to the brokers; no login if unset.",
			Choices: []string{kafka.Plain, kafka.ScramSHA256, kafka.ScramSHA512, kafka.OAuthBearer, kafka.MSKIAM},
			set:     text(func(c *Config) *string { return &c.Kafka.SASL.Mechanism })},
		{Name: "kafka.sasl.user", Type: String, Doc: "The user, for PLAIN and SCRAM.",
			set: text(func(c *Config) *string { return &c.Kafka.SASL.User })},
		{Name: "kafka.sasl.password", Type: Password, SentTo: "kafka.brokers", Doc: "The user's password.",
			set: text(func(c *Config) *string { return &c.Kafka.SASL.Password })},
		{Name: "kafka.sasl.oauth.url", Type: String, Doc: "The token endpoint, for OAUTHBEARER with client credentials.", set: setTokenURL},
		{Name: "kafka.sasl.oauth.client.id", Type: String, Doc: "The OAuth client's id.",
			set: text(func(c *Config) *string { return &c.Kafka.SASL.ClientID })},
		{Name: "kafka.sasl.oauth.client.secret", Type: Password, SentTo: "kafka.sasl.oauth.url kafka.brokers", Doc: "The OAuth client's secret.",
			set: text(func(c *Config) *string { return &c.Kafka.SASL.ClientSecret })},
		{Name: "kafka.sasl.oauth.scopes", Type: List, Doc: "The scopes to ask for.",
			set: func(c *Config, v value) error {
				c.Kafka.SASL.Scopes = v.list()
				return nil
			}},
		{Name: "kafka.sasl.oauth.extension.*", Type: String, set: setExtension,
			Doc: "A SASL extension to send with the token, such as `logicalCluster`."},
		{Name: "kafka.sasl.aws.region", Type: String, Doc: "The cluster's region, for AWS_MSK_IAM.",
			set: text(func(c *Config) *string { return &c.Kafka.SASL.Region })},
	}
}

func setTokenURL(c *Config, v value) error {
	address, err := url.Parse(v.text)
	if err != nil || address.Host == "" || address.User != nil || address.Scheme != "https" && address.Scheme != "http" {
		return errors.New("is not an http(s) URL without a login, such as https://login.example.com/token")
	}
	c.Kafka.SASL.TokenURL = v.text
	return nil
}

// extension is name=value as RFC 7628 allows it.
var extension = regexp.MustCompile(`^[A-Za-z]+=[ -~]+$`)

func setExtension(c *Config, v value) error {
	if v.star == "auth" || strings.Contains(v.star, "=") || !extension.MatchString(v.star+"="+v.text) {
		return errors.New("an extension's name is letters other than auth, and its value is printable ASCII")
	}
	if c.Kafka.SASL.Extensions == nil {
		c.Kafka.SASL.Extensions = map[string]string{}
	}
	c.Kafka.SASL.Extensions[v.star] = v.text
	return nil
}

// finishSASL checks that a login is whole. Keys of other mechanisms may come from the worker's
// defaults, so they are no mistake.
func (c *Config) finishSASL(problems *Problems) {
	mechanism := c.Kafka.SASL.Mechanism
	needs := []string{"kafka.sasl.user", "kafka.sasl.password"}
	switch mechanism {
	case "":
		_, unsetOnPurpose := c.written[saslMechanism]
		for _, name := range slices.Sorted(maps.Keys(c.resolved)) {
			if strings.HasPrefix(name, "kafka.sasl.") && !unsetOnPurpose {
				problems.add(saslMechanism, fmt.Errorf("is required with %s; give one such as PLAIN or SCRAM-SHA-512", name))
				break
			}
		}
		return
	case kafka.OAuthBearer:
		needs = []string{"kafka.sasl.oauth.url", "kafka.sasl.oauth.client.id", "kafka.sasl.oauth.client.secret"}
	case kafka.MSKIAM:
		needs = []string{"kafka.sasl.aws.region"}
		if c.Kafka.TLS == nil {
			problems.add("kafka.tls.enabled", fmt.Errorf("must be true for %s", mechanism))
		}
	}
	for _, name := range needs {
		if c.resolved[name] == "" && !problems.has(name) {
			problems.add(name, fmt.Errorf("is required for %s", mechanism))
		}
	}
}
