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

func kafkaTLS(c *Config) *tlsValues      { return &c.kafkaTLS }
func clickHouseTLS(c *Config) *tlsValues { return &c.clickHouseTLS }
func registryTLS(c *Config) *tlsValues   { return &c.registryTLS }

// tlsKeys defines the TLS keys for one server under a prefix, such as "kafka.tls".
// addressKey is the key that holds the server's address.
func tlsKeys(server, prefix, addressKey string, values func(*Config) *tlsValues) []Key {
	return []Key{
		{
			Name: prefix + ".ca", Type: String,
			Doc: "The CA certificates with which to verify " + server + ", in place of the system's. " +
				"Give PEM text, or a reference such as `${file:ca.pem}`.",
			set: setText(func(c *Config) *string { return &values(c).ca }),
		},
		{
			Name: prefix + ".cert", Type: String,
			Doc: "The client certificate to present to " + server + ". " +
				"Give PEM text, or a reference such as `${file:client.pem}`.",
			set: setText(func(c *Config) *string { return &values(c).cert }),
		},
		{
			Name: prefix + ".key", Type: Password,
			SentTo: []string{addressKey},
			Doc: "The private key of the client certificate for " + server + ". " +
				"Give PEM text, or a reference such as `${file:client.key}`.",
			set: setText(func(c *Config) *string { return &values(c).key }),
		},
		{
			Name: prefix + ".server.name", Type: String,
			Doc: "The host name that the certificate of " + server + " must have, if it is not the one in the address.",
			set: setText(func(c *Config) *string { return &values(c).serverName }),
		},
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
			problems.Add(prefix+".ca", errors.New("holds no PEM certificate; for a file under --secrets-dir write ${file:NAME}"))
		}
	}
	if v.cert != "" || v.key != "" {
		pair, err := tls.X509KeyPair([]byte(v.cert), []byte(v.key))
		if err != nil {
			problems.Add(prefix+".cert", fmt.Errorf("%w; give it and %s.key as PEM text or as ${file:NAME}", err, prefix))
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}
