package connectors

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/migrate/connect"
)

// Hidden stands for a literal secret in replies. Writing it back keeps the stored secret.
const Hidden = "[hidden]"

// Hide returns a config as it may be shown: references stay as written, and literal secrets become Hidden.
func Hide(config map[string]string) map[string]string {
	shown := make(map[string]string, len(config))
	for name, written := range config {
		shown[name] = hide(name, written)
	}
	return shown
}

// isSecret reports whether a key's whole value is a secret. An unknown key may be a mistyped one that holds a secret.
func isSecret(name string) bool {
	if key, _, known := Lookup(name); known {
		return key.Type == Password
	}
	return connect.MayBeSecret(name)
}

// sentTo returns the keys that decide where the secret in a key is sent.
func sentTo(name string) []string {
	key, _, _ := Lookup(name)
	return connect.SentTo(name, key.SentTo)
}

var (
	// passwordInLogin matches the password in user:password@host, with a group for it and one on each side. The user
	// may be an e-mail address, or a reference, whose colon is not the one before the password.
	passwordInLogin = `((?:^|,)\s*(?:[^/,]+://)?(?:\$\{[^}]*\}|[^:/,{])*:)([^/,][^,]*)(@)`
	// passwordInQuery matches a parameter such as password=text, with a group for its name and one for its value.
	passwordInQuery = `((?i:password|secret|token)=)([^&,]+)`
	passwordInURL   = regexp.MustCompile(passwordInLogin + "|" + passwordInQuery)
)

// hide returns one key's value as it may be shown.
func hide(name, written string) string {
	// One PEM text often holds both a certificate and its private key, also under a key that is meant for the former.
	holdsPrivateKey := strings.Contains(written, "PRIVATE KEY-----")
	switch {
	case connect.IsLoginOfReferences(name, written):
		return written
	case isSecret(name), holdsPrivateKey:
		return HideSecret(written)
	case strings.HasSuffix(name, ".url"), name == connect.DriverProperties:
		return passwordInURL.ReplaceAllStringFunc(written, func(found string) string {
			// Only the groups of one of the two alternatives hold any text.
			groups := passwordInURL.FindStringSubmatch(found)
			before := groups[1] + groups[4]
			password := groups[2] + groups[5]
			after := groups[3]
			return before + HideSecret(password) + after
		})
	}
	return written
}

// HideSecret returns Hidden for a secret, unless the secret consists only of references.
func HideSecret(secret string) string {
	if reference.ReplaceAllString(secret, "") == "" {
		return secret
	}
	return Hidden
}

// Unhide returns config with each Hidden replaced by the secret in the stored config. It refuses that if the address
// to which the secret is sent has changed, because whoever chose the new address would learn the secret.
func Unhide(config, stored map[string]string) (map[string]string, Problems) {
	var problems Problems
	whole := make(map[string]string, len(config))
	for _, name := range slices.Sorted(maps.Keys(config)) {
		written := config[name]
		whole[name] = written
		if !strings.Contains(written, Hidden) {
			continue
		}
		addressKeys := sentTo(name)
		changed := slices.IndexFunc(addressKeys, func(key string) bool {
			return hide(key, config[key]) != hide(key, stored[key])
		})
		switch {
		case hide(name, stored[name]) != written:
			problems.Add(name, fmt.Errorf("%s stands for no stored secret here; give the secret itself", Hidden))
		case changed >= 0:
			problems.Add(name, fmt.Errorf("the stored secret is not kept when %s changes; give it again", addressKeys[changed]))
		default:
			whole[name] = stored[name]
		}
	}
	return whole, problems
}

// Redact hides, in an error's text, the values that references put into keys which are not of type Password.
// A reference may hold a secret under any key, and errors quote the values of such keys.
func (c *Config) Redact(text string) string {
	for _, secret := range c.toRedact {
		if secret = strings.TrimSpace(secret); secret != "" {
			quoted := strconv.Quote(secret)
			text = strings.NewReplacer(secret, Hidden, quoted[1:len(quoted)-1], Hidden).Replace(text)
		}
	}
	return text
}
