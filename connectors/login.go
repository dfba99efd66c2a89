package connectors

// Secret resolves the references in a secret that belongs to no connector's config.
func (env Environment) Secret(written string) (string, error) {
	secret, _, err := env.resolve(written)
	return secret, err
}

// HideSecret is Hide for such a secret.
func HideSecret(written string) string { return hideLiteral(written) }
