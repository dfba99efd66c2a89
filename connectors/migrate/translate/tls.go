package translate

import (
	"cmp"
	"regexp"
	"strings"
)

var pemMarker = regexp.MustCompile(`\s*(-----(?:BEGIN|END) [A-Z0-9 ]+-----)\s*`)

// RestorePEM puts back the line breaks that a properties file removes from PEM text. Kafka does not need them,
// but Go's parser does.
func RestorePEM(text string) string {
	text = strings.ReplaceAll(text, `\n`, "\n")
	return strings.TrimSpace(pemMarker.ReplaceAllString(text, "\n$1\n"))
}

// JavaTLS translates the ssl.* keys of a Java client, which start with from, into Millrace's keys that start with to.
func (t *Translator) JavaTLS(from, to string) {
	from += "ssl."
	movePEM := func(theirs, ours string) { t.Set(to+ours, RestorePEM(t.Take(from+theirs)), from+theirs) }
	movePEM("truststore.certificates", "ca")
	movePEM("keystore.certificate.chain", "cert")
	movePEM("keystore.key", "key")
	t.javaStore(from+"truststore", to, "ca")
	t.javaStore(from+"keystore", to, "cert", "key")
	t.Ignore(from, "truststore.password", "keystore.password", "key.password", "endpoint.identification.algorithm",
		"protocol", "enabled.protocols", "cipher.suites", "provider")
}

// javaStore translates the file of a trust store or a key store into the keys to+name.
func (t *Translator) javaStore(store, to string, names ...string) {
	key := store + ".location"
	path := t.Take(key)
	kind := cmp.Or(t.Read(store+".type"), "JKS")
	hasOwnKey := t.Unread[to+names[0]] != ""
	if path == "" || hasOwnKey {
		return
	}
	if !strings.EqualFold(kind, "PEM") {
		t.Refuse(key, "a %s store cannot be read; export it as PEM, and set %s%s=${file:NAME}",
			kind, to, strings.Join(names, " and ."))
		return
	}
	for _, name := range names {
		t.Set(to+name, "${file:"+path+"}", key)
	}
}
