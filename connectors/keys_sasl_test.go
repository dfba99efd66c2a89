package connectors

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"millrace/connectors/kafka"
)

// parseLogin parses a right config together with settings, which are key=value under kafka.
func parseLogin(settings string) (*Config, Problems) {
	config := map[string]string{
		"name": "c", "topics": "t", "kafka.brokers": "localhost:9092", "clickhouse.url": "http://localhost:8123",
	}
	for setting := range strings.FieldsSeq(settings) {
		key, text, _ := strings.Cut(setting, "=")
		config["kafka."+key] = text
	}
	return Environment{}.Parse(config)
}

func TestLoginKeys(t *testing.T) {
	for settings, want := range map[string]kafka.SASL{
		"":                            {},
		"sasl.mechanism= sasl.user=u": {User: "u"},
		"sasl.mechanism=scram-sha-512 sasl.user=u sasl.password=p": {
			Mechanism: kafka.ScramSHA512, User: "u", Password: "p",
		},
		"sasl.mechanism=AWS_MSK_IAM sasl.aws.region=eu-west-1 tls.enabled=true": {
			Mechanism: kafka.MSKIAM, Region: "eu-west-1",
		},
		"sasl.mechanism=OAUTHBEARER sasl.oauth.url=https://localhost/t sasl.oauth.client.id=i sasl.oauth.client.secret=s " +
			"sasl.oauth.scopes=a,b sasl.oauth.extension.logicalCluster=one": {
			Mechanism: kafka.OAuthBearer, TokenURL: "https://localhost/t", ClientID: "i", ClientSecret: "s",
			Scopes: []string{"a", "b"}, Extensions: map[string]string{"logicalCluster": "one"},
		},
	} {
		if c, problems := parseLogin(settings); len(problems) > 0 || !reflect.DeepEqual(c.Kafka.SASL, want) {
			t.Errorf("%s: got %+v, %v", settings, c.Kafka.SASL, problems)
		}
	}
}

func TestWrongLoginKeys(t *testing.T) {
	for settings, want := range map[string]string{
		"sasl.user=u sasl.password=secret":  "sasl.mechanism",
		"sasl.mechanism=GSSAPI sasl.user=u": "sasl.mechanism",
		"sasl.mechanism=PLAIN sasl.user=u":  "sasl.password",
		"sasl.mechanism=AWS_MSK_IAM":        "sasl.aws.region tls.enabled",
		"sasl.mechanism=OAUTHBEARER sasl.oauth.url=https://i:secret@localhost sasl.oauth.client.id=i " +
			"sasl.oauth.extension.auth=x": "sasl.oauth.client.secret " +
			"sasl.oauth.extension.auth sasl.oauth.url",
	} {
		_, problems := parseLogin(settings)
		var keys []string
		for _, problem := range problems {
			keys = append(keys, strings.TrimPrefix(problem.Key, "kafka."))
			if strings.Contains(problem.Message, "secret") {
				t.Errorf("%s: a secret is in %q", settings, problem.Message)
			}
		}
		if slices.Sort(keys); strings.Join(keys, " ") != want {
			t.Errorf("%s: got %v", settings, problems)
		}
	}
}
