package connectors

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const secretEnvPrefix = "MILLRACE_SECRET_"

// reference matches ${env:NAME}, ${file:PATH} and ${file:PATH:KEY}.
var reference = regexp.MustCompile(`\$\{(env|file):([^}]*)\}`)

// RefersToFile reports whether a value of a config refers to a file, whose contents may change.
func RefersToFile(config map[string]string) bool {
	for _, value := range config {
		for _, parts := range reference.FindAllStringSubmatch(value, -1) {
			if parts[1] == "file" {
				return true
			}
		}
	}
	return false
}

// ResolveSecret resolves the references in a secret that is not part of a connector's config.
func (env Environment) ResolveSecret(written string) (string, error) {
	secret, _, err := env.resolve(written)
	return secret, err
}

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

// readFile reads the file PATH, or for PATH:KEY the value on its line KEY=value.
// It cannot leave the secrets folder, not even through a symbolic link.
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
