package connectors

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/migrate/connect"
)

// Hidden stands for a literal secret in replies. Writing it back keeps the stored secret.
const Hidden = "[hidden]"

const secretEnvPrefix = "MILLRACE_SECRET_"

var (
	reference = regexp.MustCompile(`\$\{(env|file):([^}]*)\}`)
	// urlSecret matches a password in an address, after the user's name or as a parameter. The name
	// may be an e-mail address, or a reference, whose colon is not the one before the password.
	urlSecret = regexp.MustCompile(`((?:^|,)\s*(?:[^/,]+://)?(?:\$\{[^}]*\}|[^:/,{])*:)([^/,][^,]*)(@)|((?i:password|secret|token)=)([^&,]+)`)
)

// resolve replaces the references in a value, and also returns what they stood for.
func (env Environment) resolve(written string) (resolved string, secrets []string, err error) {
	resolved = reference.ReplaceAllStringFunc(written, func(ref string) string {
		parts := reference.FindStringSubmatch(ref)
		read := env.readFile
		if parts[1] == "env" {
			read = readVariable
		}
		secret, readErr := read(parts[2])
		if readErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", ref, readErr))
		}
		secrets = append(secrets, secret)
		return secret
	})
	return resolved, secrets, err
}

func readVariable(name string) (string, error) {
	if !strings.HasPrefix(name, secretEnvPrefix) {
		return "", fmt.Errorf("only variables whose names start with %s can be read; rename it", secretEnvPrefix)
	}
	secret, ok := os.LookupEnv(name)
	if !ok {
		return "", errors.New("the variable is not set; set it on every worker")
	}
	return secret, nil
}

// readFile reads PATH, or the KEY=value line of PATH:KEY.
func (env Environment) readFile(spec string) (string, error) {
	if env.SecretsDir == "" {
		return "", errors.New("files can be read only by a worker that was started with --secrets-dir")
	}
	path, key, keyed := strings.Cut(spec, ":")
	root, err := os.OpenRoot(env.SecretsDir)
	if err != nil {
		return "", fmt.Errorf("--secrets-dir: %w", err)
	}
	defer root.Close()
	if inside, err := filepath.Rel(env.SecretsDir, path); err == nil && filepath.IsAbs(path) {
		path = inside
	}
	content, err := fs.ReadFile(root.FS(), filepath.ToSlash(filepath.Clean(path)))
	if err != nil {
		return "", fmt.Errorf("%w; the file must lie under --secrets-dir on every worker", err)
	}
	if !keyed {
		return strings.TrimRight(string(content), "\r\n"), nil
	}
	for line := range strings.Lines(string(content)) {
		if name, secret, ok := strings.Cut(line, "="); ok && strings.TrimSpace(name) == key {
			return strings.TrimSpace(secret), nil
		}
	}
	return "", fmt.Errorf("the file has no line that starts with %s=", key)
}

// Hide returns a config fit for a reply: references as written, and literal secrets as Hidden.
func Hide(config map[string]string) map[string]string {
	shown := make(map[string]string, len(config))
	for name, written := range config {
		shown[name] = hide(name, written)
	}
	return shown
}

// secrecyOf says whether a key's value is a secret, and which keys hold the addresses that it goes to.
func secrecyOf(name string) (secret bool, sentTo []string) {
	key, _, known := Lookup(name)
	// An unknown key may be a mistyped secret.
	return !known && connect.MayBeSecret(name) || key.Type == Password, connect.SentTo(name, strings.Fields(key.SentTo))
}

func hide(name, written string) string {
	switch secret, _ := secrecyOf(name); {
	case connect.IsLoginOfReferences(name, written):
	// One PEM text often holds a certificate and its key.
	case secret || strings.Contains(written, "PRIVATE KEY-----"):
		return hideLiteral(written)
	case strings.HasSuffix(name, ".url"), name == connect.DriverProperties:
		return urlSecret.ReplaceAllStringFunc(written, func(found string) string {
			m := urlSecret.FindStringSubmatch(found)
			return m[1] + m[4] + hideLiteral(m[2]+m[5]) + m[3]
		})
	}
	return written
}

func hideLiteral(secret string) string {
	if reference.ReplaceAllString(secret, "") == "" {
		return secret
	}
	return Hidden
}

// Unhide returns config with the secrets that it leaves hidden taken from the stored one. A secret
// does not follow its address to a new one, where whoever chose that address would learn it.
func Unhide(config, stored map[string]string) (map[string]string, Problems) {
	var problems Problems
	whole := make(map[string]string, len(config))
	for _, name := range slices.Sorted(maps.Keys(config)) {
		written := config[name]
		whole[name] = written
		if !strings.Contains(written, Hidden) {
			continue
		}
		_, sentTo := secrecyOf(name)
		moved := slices.IndexFunc(sentTo, func(key string) bool { return hide(key, config[key]) != hide(key, stored[key]) })
		switch {
		case hide(name, stored[name]) != written:
			problems.add(name, fmt.Errorf("%s stands for no stored secret here; give the secret itself", Hidden))
		case moved >= 0:
			problems.add(name, fmt.Errorf("the stored secret is not kept when %s changes; give it again", sentTo[moved]))
		default:
			whole[name] = stored[name]
		}
	}
	return whole, problems
}

// Redact removes from a text what references put into keys that servers and errors may quote.
func (c *Config) Redact(text string) string {
	for _, secret := range c.borrowed {
		if secret = strings.TrimSpace(secret); secret != "" {
			quoted := strconv.Quote(secret)
			text = strings.NewReplacer(secret, Hidden, quoted[1:len(quoted)-1], Hidden).Replace(text)
		}
	}
	return text
}
