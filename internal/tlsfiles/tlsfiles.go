// Package tlsfiles makes TLS settings from PEM files that may be rotated while the worker runs.
package tlsfiles

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/hashicorp/go-hclog"

	"millrace/connectors"
	"millrace/internal/reload"
)

// Paths name the files for one kind of connection. Cert and Key may both be empty, and so may CA.
type Paths struct{ Cert, Key, CA string }

// Files gives the current certificates for one kind of connection.
type Files struct {
	// Each function returns nil if its files were not named.
	own         func() *tls.Certificate
	authorities func() *x509.CertPool
}

// Load reads the files. Its errors name them by their flags, which are flagPrefix followed by -cert and -ca.
func Load(log hclog.Logger, flagPrefix string, paths Paths) (Files, error) {
	files := Files{
		own:         func() *tls.Certificate { return nil },
		authorities: func() *x509.CertPool { return nil },
	}
	var certErr, caErr error
	if paths.Cert != "" {
		files.own, certErr = reload.Files(log, flagPrefix+"-cert", parseKeyPair, paths.Cert, paths.Key)
	}
	if paths.CA != "" {
		files.authorities, caErr = reload.File(log, flagPrefix+"-ca", ParseAuthorities, paths.CA)
	}
	return files, errors.Join(certErr, caErr)
}

func parseKeyPair(contents [][]byte) (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair(contents[0], contents[1])
	return &pair, err
}

// ParseAuthorities reads a PEM file of certificates to trust.
func ParseAuthorities(pem []byte) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, cmp.Or(connectors.CheckText(pem), errors.New("the file holds no PEM certificate"))
	}
	return pool, nil
}

// ServerConfig returns settings that serve the current certificate on each new connection.
func (f Files) ServerConfig() *tls.Config {
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return f.own(), nil }}
}

// ClientConfig returns settings with the files as they are now. Call it again for each connection.
func (f Files) ClientConfig() *tls.Config {
	config := &tls.Config{RootCAs: f.authorities()}
	if own := f.own(); own != nil {
		config.Certificates = []tls.Certificate{*own}
	}
	return config
}

// DialPeer connects to another worker. The files must include this worker's own certificate.
func (f Files) DialPeer(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address)
	dialer := tls.Dialer{Config: &tls.Config{
		// This turns off only the built-in check, in favour of verifyPeer.
		InsecureSkipVerify: true,
		VerifyConnection:   func(state tls.ConnectionState) error { return f.verifyPeer(host, state.PeerCertificates) },
	}}
	return dialer.DialContext(ctx, network, address)
}

// verifyPeer accepts this worker's own certificate, or a trusted one that names the host or shares a DNS name with
// this worker's own. Workers often have certificates for their service's name only, because nobody knew their
// addresses when the certificates were issued.
func (f Files) verifyPeer(host string, chain []*x509.Certificate) error {
	own := f.own().Leaf
	leaf := chain[0]
	if leaf.Equal(own) {
		return nil
	}
	options := x509.VerifyOptions{DNSName: host, Roots: f.authorities(), Intermediates: x509.NewCertPool()}
	sharesName := slices.ContainsFunc(own.DNSNames, func(name string) bool { return slices.Contains(leaf.DNSNames, name) })
	if sharesName {
		options.DNSName = ""
	}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := leaf.Verify(options); err != nil {
		return fmt.Errorf("%w; check --tls-ca, and that each worker's certificate names its --advertise", err)
	}
	return nil
}
