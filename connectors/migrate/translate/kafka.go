package translate

import (
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"
)

// consumerTuningKey matches the keys of Kafka's Java consumer that do not affect the rows.
var consumerTuningKey = regexp.MustCompile(`\.(ms|bytes|records|seconds|factor|jitter)$|` +
	`^(client\.|metrics?\.|confluent\.monitoring\.|enable\.|group\.(instance\.id|protocol|remote\.assignor)$|` +
	`partition\.assignment\.strategy$|isolation\.level$|check\.crcs$|allow\.auto\.create\.topics$|` +
	`exclude\.internal\.topics$|metadata\.recovery\.strategy$|sasl\.(client|login)\.callback\.handler\.class$)`)

// JavaConsumer translates the keys of Kafka's Java consumer that start with a prefix.
func (t *Translator) JavaConsumer(prefix string) {
	t.Move(prefix+"group.id", "kafka.group")
	t.Move(prefix+"client.id", "kafka.client.id")
	t.Move(prefix+"client.rack", "kafka.rack")
	t.Move(prefix+"auto.offset.reset", "start.from")
	t.javaConnection(prefix)
	for _, class := range t.List(prefix+"interceptor.classes", ",") {
		if !strings.HasSuffix(class, ".MonitoringConsumerInterceptor") {
			t.Refuse(prefix+"interceptor.classes", "%s is not supported, and could change the rows", class)
		}
	}
	for _, key := range t.UnreadKeys(prefix) {
		if consumerTuningKey.MatchString(key[len(prefix):]) {
			t.Take(key)
		}
	}
	t.RefuseUnread(prefix)
}

var (
	// listenerName is the start of an address such as SASL_SSL://host:9092.
	listenerName = regexp.MustCompile(`\w+://`)
	mskRegion    = regexp.MustCompile(`\.kafka(?:-serverless)?\.([\w-]+)\.amazonaws\.com`)
)

// javaConnection translates the brokers, the login and the TLS keys of a Java client.
func (t *Translator) javaConnection(prefix string) {
	servers := prefix + "bootstrap.servers"
	t.Set("kafka.brokers", listenerName.ReplaceAllString(t.Take(servers), ""), servers)
	t.Move(prefix+"sasl.mechanism", "kafka.sasl.mechanism")
	t.Move(prefix+"sasl.oauthbearer.token.endpoint.url", "kafka.sasl.oauth.url")
	t.Move(prefix+"sasl.oauthbearer.client.credentials.client.id", "kafka.sasl.oauth.client.id")
	t.Move(prefix+"sasl.oauthbearer.client.credentials.client.secret", "kafka.sasl.oauth.client.secret")
	t.Move(prefix+"sasl.oauthbearer.scope", "kafka.sasl.oauth.scopes")
	t.jaas(prefix + "sasl.jaas.config")
	region := mskRegion.FindStringSubmatch(t.Config["kafka.brokers"])
	if region != nil && t.Config["kafka.sasl.mechanism"] == "AWS_MSK_IAM" {
		t.Set("kafka.sasl.aws.region", region[1], servers)
	}
	t.JavaTLS(prefix, "kafka.tls.")
	t.SecurityProtocol(prefix + "security.protocol")
}

var (
	// jaasOption matches name=value. The value is in double quotes, in single quotes, or bare.
	jaasOption  = regexp.MustCompile(`([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))`)
	escapedChar = regexp.MustCompile(`\\(.)`)
	// jaasKeys holds Millrace's key for each option of a JAAS line.
	jaasKeys = map[string]string{
		"username":     "kafka.sasl.user",
		"password":     "kafka.sasl.password",
		"clientId":     "kafka.sasl.oauth.client.id",
		"clientSecret": "kafka.sasl.oauth.client.secret",
		"scope":        "kafka.sasl.oauth.scopes",
		"awsStsRegion": "kafka.sasl.aws.region",
	}
)

func (t *Translator) jaas(key string) {
	for _, option := range jaasOption.FindAllStringSubmatch(t.Read(key), -1) {
		name, quoted, bare := option[1], option[2]+option[3], option[4]
		value := escapedChar.ReplaceAllString(quoted, "$1") + bare
		if extension, ok := strings.CutPrefix(name, "extension_"); ok {
			t.Set("kafka.sasl.oauth.extension."+extension, value, key)
		} else if ours := jaasKeys[name]; ours != "" {
			t.Set(ours, value, key)
		} else if name != "serviceName" && name != "awsDebugCreds" {
			// The message does not name the option. After a stray quote, the name would be part of the password.
			t.Refuse(key, "has an option that is not supported; "+
				"username, password, clientId, clientSecret, scope and extension_* are")
		}
	}
}

// SecurityProtocol translates a key such as security.protocol. Call it after the SASL and TLS keys have been
// translated, since it clears those that the protocol does not use.
func (t *Translator) SecurityProtocol(key string) {
	protocol := strings.ToUpper(t.Read(key))
	if protocol == "" {
		return
	}
	if !slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol) {
		t.Refuse(key, "%q is not PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", protocol)
	}
	// Unused keys are set to "" and not only removed, so that the worker's defaults do not apply either.
	if !strings.HasPrefix(protocol, "SASL_") {
		maps.DeleteFunc(t.Config, func(name, _ string) bool { return strings.HasPrefix(name, "kafka.sasl.") })
		t.Config["kafka.sasl.mechanism"] = ""
	}
	if strings.HasSuffix(protocol, "SSL") {
		t.Set("kafka.tls.enabled", "true", key)
		return
	}
	for _, name := range []string{"enabled", "ca", "cert", "key"} {
		t.Config["kafka.tls."+name] = ""
	}
}

// LibrdkafkaBrokers translates a list of brokers as librdkafka reads it, where a port may be left out.
func (t *Translator) LibrdkafkaBrokers(key string) {
	brokers := t.List(key, ",")
	for i, broker := range brokers {
		brokers[i] = listenerName.ReplaceAllString(broker, "")
		if _, _, err := net.SplitHostPort(brokers[i]); err != nil && !strings.Contains(broker, "${") {
			brokers[i] += ":9092"
		}
	}
	t.Set("kafka.brokers", strings.Join(brokers, ","), key)
}
