package connectors

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// tlsValues are the PEM texts of one connection. Files reach them through ${file:...}, which
// keeps them under --secrets-dir and has them read again when they rotate.
type tlsValues struct{ ca, cert, key, serverName string }

// tlsKeys defines the keys under prefix, such as "kafka.tls".
func tlsKeys(prefix, address string, values func(*Config) *tlsValues) []Key {
	return []Key{
		{Name: prefix + ".ca", Type: String, set: text(func(c *Config) *string { return &values(c).ca }),
			Doc: "Certificates to trust in place of the system's: PEM text, or `${file:ca.pem}`."},
		{Name: prefix + ".cert", Type: String, set: text(func(c *Config) *string { return &values(c).cert }),
			Doc: "A client certificate: PEM text or a reference."},
		{Name: prefix + ".key", Type: Password, SentTo: address, set: text(func(c *Config) *string { return &values(c).key }),
			Doc: "The client certificate's private key: PEM text or a reference."},
		{Name: prefix + ".server.name", Type: String, set: text(func(c *Config) *string { return &values(c).serverName }),
			Doc: "The name that the server's certificate must carry, if not that of its address."},
	}
}

// config returns nil if no value was given.
func (v tlsValues) config(prefix string, problems *Problems) *tls.Config {
	if v == (tlsValues{}) {
		return nil
	}
	config := &tls.Config{ServerName: v.serverName, MinVersion: tls.VersionTLS12}
	if v.ca != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(v.ca)) {
			problems.add(prefix+".ca", errors.New("holds no PEM certificate; for a file under --secrets-dir write ${file:NAME}"))
		}
	}
	if v.cert != "" || v.key != "" {
		pair, err := tls.X509KeyPair([]byte(v.cert), []byte(v.key))
		if err != nil {
			problems.add(prefix+".cert", fmt.Errorf("%w; give it and %s.key as PEM text or as ${file:NAME}", err, prefix))
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}
