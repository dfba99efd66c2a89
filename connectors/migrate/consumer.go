package migrate

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// idleConsumerKey tunes Kafka's Java consumer.
var idleConsumerKey = regexp.MustCompile(`\.(ms|bytes|records|seconds|factor|jitter)$|^(client\.|metrics?\.|confluent\.monitoring\.|enable\.|` +
	`group\.(instance\.id|protocol|remote\.assignor)$|partition\.assignment\.strategy$|isolation\.level$|check\.crcs$|` +
	`allow\.auto\.create\.topics$|exclude\.internal\.topics$|metadata\.recovery\.strategy$|sasl\.(client|login)\.callback\.handler\.class$)`)

// consumer translates the keys of Kafka's Java consumer under a prefix.
func (t *translator) consumer(prefix string) {
	t.move(prefix+"group.id", "kafka.group")
	t.move(prefix+"client.id", "kafka.client.id")
	t.move(prefix+"client.rack", "kafka.rack")
	t.move(prefix+"auto.offset.reset", "start.from")
	t.login(prefix)
	for _, class := range t.list(prefix+"interceptor.classes", ",") {
		if !strings.HasSuffix(class, ".MonitoringConsumerInterceptor") {
			t.refuse(prefix+"interceptor.classes", "%s is not supported, and could change the rows", class)
		}
	}
	for _, key := range t.left(prefix) {
		if idleConsumerKey.MatchString(key[len(prefix):]) {
			t.take(key)
		}
	}
	t.refuseLeft(prefix)
}

var jaasOption = regexp.MustCompile(`([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))`)

var (
	escaped      = regexp.MustCompile(`\\(.)`)
	listenerName = regexp.MustCompile(`\w+://`)
	jaasKeys     = map[string]string{
		"username": "user", "password": "password", "clientId": "oauth.client.id", "clientSecret": "oauth.client.secret", "scope": "oauth.scopes",
		"awsStsRegion": "aws.region",
	}
	mskRegion = regexp.MustCompile(`\.kafka(?:-serverless)?\.([\w-]+)\.amazonaws\.com`)
)

func (t *translator) login(prefix string) {
	t.set("kafka.brokers", listenerName.ReplaceAllString(t.take(prefix+"bootstrap.servers"), ""), prefix+"bootstrap.servers")
	t.move(prefix+"sasl.mechanism", "kafka.sasl.mechanism")
	t.move(prefix+"sasl.oauthbearer.token.endpoint.url", "kafka.sasl.oauth.url")
	t.move(prefix+"sasl.oauthbearer.client.credentials.client.id", "kafka.sasl.oauth.client.id")
	t.move(prefix+"sasl.oauthbearer.client.credentials.client.secret", "kafka.sasl.oauth.client.secret")
	t.move(prefix+"sasl.oauthbearer.scope", "kafka.sasl.oauth.scopes")
	jaas := prefix + "sasl.jaas.config"
	for _, option := range jaasOption.FindAllStringSubmatch(t.read(jaas), -1) {
		name, value := option[1], escaped.ReplaceAllString(option[2]+option[3], "$1")+option[4]
		if extension, ok := strings.CutPrefix(name, "extension_"); ok {
			t.set("kafka.sasl.oauth.extension."+extension, value, jaas)
		} else if key := jaasKeys[name]; key != "" {
			t.set("kafka.sasl."+key, value, jaas)
		} else if name != "serviceName" && name != "awsDebugCreds" {
			// Its name is not quoted: after a stray quote it would be a piece of the password.
			t.refuse(jaas, "has an option that is not supported; username, password, clientId, clientSecret, scope and extension_* are")
		}
	}
	if found := mskRegion.FindStringSubmatch(t.Config["kafka.brokers"]); found != nil && t.Config["kafka.sasl.mechanism"] == "AWS_MSK_IAM" {
		t.set("kafka.sasl.aws.region", found[1], prefix+"bootstrap.servers")
	}
	t.tls(prefix, "kafka.tls.")
	t.protocol(prefix + "security.protocol")
}

// protocol reads security.protocol, after the keys of which it says whether they are used.
func (t *translator) protocol(key string) {
	protocol := strings.ToUpper(t.read(key))
	if protocol == "" {
		return
	}
	if !slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol) {
		t.refuse(key, "%q is not PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", protocol)
	}
	// An empty value also clears the worker's default.
	if !strings.HasPrefix(protocol, "SASL_") {
		maps.DeleteFunc(t.Config, func(name, _ string) bool { return strings.HasPrefix(name, "kafka.sasl.") })
		t.Config["kafka.sasl.mechanism"] = ""
	}
	if strings.HasSuffix(protocol, "SSL") {
		t.set("kafka.tls.enabled", "true", key)
		return
	}
	for _, name := range []string{"enabled", "ca", "cert", "key"} {
		t.Config["kafka.tls."+name] = ""
	}
}

var pemMarker = regexp.MustCompile(`\s*(-----(?:BEGIN|END) [A-Z0-9 ]+-----)\s*`)

// pem puts back the line breaks that a properties file takes out, and that Kafka can do without.
func pem(text string) string {
	return strings.TrimSpace(pemMarker.ReplaceAllString(strings.ReplaceAll(text, `\n`, "\n"), "\n$1\n"))
}

// tls translates the ssl.* keys of a Java client.
func (t *translator) tls(from, to string) {
	from += "ssl."
	for _, pair := range [][2]string{{"truststore.certificates", "ca"}, {"keystore.certificate.chain", "cert"}, {"keystore.key", "key"}} {
		t.set(to+pair[1], pem(t.take(from+pair[0])), from+pair[0])
	}
	for store, keys := range map[string][]string{"truststore": {"ca"}, "keystore": {"cert", "key"}} {
		key := from + store + ".location"
		path, kind := t.take(key), cmp.Or(t.read(from+store+".type"), "JKS")
		switch {
		case path == "", t.in[to+keys[0]] != "":
		case strings.EqualFold(kind, "PEM"):
			for _, name := range keys {
				t.set(to+name, "${file:"+path+"}", key)
			}
		default:
			t.refuse(key, "a %s store cannot be read; export it as PEM, and set %s%s=${file:NAME}", kind, to, strings.Join(keys, " and ."))
		}
	}
	t.ignore(from, "truststore.password", "keystore.password", "key.password", "endpoint.identification.algorithm",
		"protocol", "enabled.protocols", "cipher.suites", "provider")
}
