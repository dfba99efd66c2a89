package tlsfiles

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"

	"millrace/internal/testbed"
)

func selfSigned(t *testing.T, name string) *x509.Certificate {
	public, key, err := ed25519.GenerateKey(nil)
	testbed.Must(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	testbed.Must(t, err)
	certificate, err := x509.ParseCertificate(der)
	testbed.Must(t, err)
	return certificate
}

func TestWhichPeersAreAccepted(t *testing.T) {
	own := selfSigned(t, "service.test")
	trusted := x509.NewCertPool()
	trust := func(certificate *x509.Certificate) *x509.Certificate {
		trusted.AddCert(certificate)
		return certificate
	}
	files := Files{
		own:         func() *tls.Certificate { return &tls.Certificate{Leaf: own} },
		authorities: func() *x509.CertPool { return trusted },
	}
	for name, c := range map[string]struct {
		peer     *x509.Certificate
		accepted bool
	}{
		"the worker's own certificate":         {own, true},
		"a trusted one for the peer's host":    {trust(selfSigned(t, "peer.test")), true},
		"a trusted one for the shared name":    {trust(selfSigned(t, "service.test")), true},
		"a trusted one for another name":       {trust(selfSigned(t, "other.test")), false},
		"an untrusted one for the shared name": {selfSigned(t, "service.test"), false},
	} {
		if err := files.verifyPeer("peer.test", []*x509.Certificate{c.peer}); (err == nil) != c.accepted {
			t.Errorf("%s gives %v", name, err)
		}
	}
}
