package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/hashicorp/go-hclog"
)

// tlsFiles gives the certificates of one kind of connection as they are now. Either may give nil.
type tlsFiles struct {
	own         func() *tls.Certificate
	authorities func() *x509.CertPool
}

// followTLS reads the files of the flags that start with prefix.
func followTLS(log hclog.Logger, prefix, cert, key, ca string) (tlsFiles, error) {
	files := tlsFiles{func() *tls.Certificate { return nil }, func() *x509.CertPool { return nil }}
	var certErr, caErr error
	if cert != "" {
		files.own, certErr = follow(log, prefix+"-cert", func(texts [][]byte) (*tls.Certificate, error) {
			pair, err := tls.X509KeyPair(texts[0], texts[1])
			return &pair, err
		}, cert, key)
	}
	if ca != "" {
		files.authorities, caErr = follow(log, prefix+"-ca", func(texts [][]byte) (*x509.CertPool, error) { return parseAuthorities(texts[0]) }, ca)
	}
	return files, errors.Join(certErr, caErr)
}

func (f tlsFiles) server() *tls.Config {
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return f.own(), nil }}
}

func (f tlsFiles) client() *tls.Config {
	config := &tls.Config{RootCAs: f.authorities()}
	if own := f.own(); own != nil {
		config.Certificates = []tls.Certificate{*own}
	}
	return config
}

func (f tlsFiles) dialPeer(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address)
	dialer := tls.Dialer{Config: &tls.Config{
		// This turns off only the built-in check, in favour of verifyPeer.
		InsecureSkipVerify: true,
		VerifyConnection:   func(state tls.ConnectionState) error { return f.verifyPeer(host, state.PeerCertificates) },
	}}
	return dialer.DialContext(ctx, network, address)
}

// verifyPeer also takes a certificate for a name in this worker's own: workers often share one for
// their service's name, and advertise addresses that nobody knew when it was made.
func (f tlsFiles) verifyPeer(host string, chain []*x509.Certificate) error {
	own, leaf := f.own().Leaf, chain[0]
	if leaf.Equal(own) {
		return nil
	}
	options := x509.VerifyOptions{DNSName: host, Roots: f.authorities(), Intermediates: x509.NewCertPool()}
	if slices.ContainsFunc(own.DNSNames, func(name string) bool { return slices.Contains(leaf.DNSNames, name) }) {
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
