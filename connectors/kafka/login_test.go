package kafka

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
)

const (
	password      = "right-pä55,=word"
	wrongPassword = "wrong-password"
)

// certificate returns one that signs itself, for loopback, and a pool that trusts it.
func certificate(t *testing.T) (tls.Certificate, *x509.CertPool) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testbed.Must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "loader"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	testbed.Must(t, err)
	leaf, err := x509.ParseCertificate(der)
	testbed.Must(t, err)
	pool := x509.NewCertPool()
	pool.AddCert(leaf)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, pool
}

// issuer is an OAuth server. It gives unsigned tokens to client "loader", and quotes a wrong secret.
func issuer(t *testing.T, lifetime time.Duration) (url string, issued *atomic.Int64) {
	issued = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("client_secret") != password || r.FormValue("grant_type") != "client_credentials" {
			http.Error(w, "unknown secret "+r.FormValue("client_secret"), http.StatusUnauthorized)
			return
		}
		issued.Add(1)
		encode := base64.RawURLEncoding.EncodeToString
		claims := fmt.Appendf(nil, `{"sub":%q,"scope":%q,"exp":%d}`, r.FormValue("client_id"), r.FormValue("scope"), time.Now().Add(lifetime).Unix())
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"%s.%s.","expires_in":%d}`, encode([]byte(`{"alg":"none"}`)), encode(claims), int(lifetime.Seconds()))
	}))
	t.Cleanup(server.Close)
	return server.URL, issued
}

func login(t *testing.T, options Options) error {
	t.Helper()
	_, err := openWith(t, options).Topics(t.Context(), nil)
	if err != nil && (strings.Contains(err.Error(), password) || strings.Contains(err.Error(), wrongPassword)) {
		t.Errorf("a secret is in %q", err)
	}
	return err
}

func TestTLS(t *testing.T) {
	t.Parallel()
	cert, pool := certificate(t)
	stranger, _ := certificate(t)
	brokers := kafkatest.NewFake(t, 1, kfake.TLS(&tls.Config{
		Certificates: []tls.Certificate{cert}, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert,
	})).Addrs
	with := func(config *tls.Config) error { return login(t, Options{Brokers: brokers, TLS: config}) }
	testbed.Must(t, with(&tls.Config{RootCAs: pool, Certificates: []tls.Certificate{cert}}))
	expectFault(t, with(&tls.Config{RootCAs: x509.NewCertPool()}), fault.Setup, "kafka.tls.ca")
	expectFault(t, with(&tls.Config{RootCAs: pool, ServerName: "other"}), fault.Setup, "name")
	expectFault(t, with(&tls.Config{RootCAs: pool}), fault.Setup, "kafka.tls.cert")
	expectFault(t, with(&tls.Config{RootCAs: pool, Certificates: []tls.Certificate{stranger}}), fault.Setup, "kafka.tls.cert")
	expectFault(t, with(nil), fault.Transient, "kafka.tls")
}

func TestPasswords(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{Plain, ScramSHA256, ScramSHA512} {
		brokers := kafkatest.NewFake(t, 1, kfake.EnableSASL(), kfake.Superuser(mechanism, "loader", password)).Addrs
		testbed.Must(t, login(t, Options{Brokers: brokers, SASL: SASL{Mechanism: mechanism, User: "loader", Password: password}}))
		err := login(t, Options{Brokers: brokers, SASL: SASL{Mechanism: mechanism, User: "loader", Password: wrongPassword}})
		expectFault(t, err, fault.Setup, "kafka.sasl.password")
		expectFault(t, login(t, Options{Brokers: brokers}), fault.Transient, "kafka.sasl")
	}
}

// bearerBroker admits any token, and keeps the latest login message.
func bearerBroker(t *testing.T) (brokers []string, message *atomic.Value) {
	fake, message := kafkatest.NewFake(t, 1), new(atomic.Value)
	fake.Hooks.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.Hooks.KeepControl()
		if authenticate, ok := request.(*kmsg.SASLAuthenticateRequest); ok {
			message.Store(string(authenticate.SASLAuthBytes))
			return request.ResponseKind(), nil, true
		}
		handshake, ok := request.(*kmsg.SASLHandshakeRequest)
		return request.ResponseKind(), nil, ok && handshake.Mechanism == OAuthBearer
	})
	return fake.Addrs, message
}

func TestOAuth(t *testing.T) {
	t.Parallel()
	brokers, message := bearerBroker(t)
	url, issued := issuer(t, time.Hour)
	options := Options{Brokers: brokers, SASL: SASL{
		Mechanism: OAuthBearer, ClientID: "loader", ClientSecret: password, TokenURL: url, Extensions: map[string]string{"logicalCluster": "one"},
	}}
	client := openWith(t, options)
	for range 2 {
		conn, err := client.dial(t.Context(), brokers[0])
		testbed.Must(t, err)
		conn.close()
	}
	if got := message.Load().(string); issued.Load() != 1 || !strings.Contains(got, "auth=Bearer eyJ") || !strings.Contains(got, "logicalCluster=one") {
		t.Errorf("%d tokens for two connections, and the broker got %q", issued.Load(), got)
	}
	options.SASL.ClientSecret = wrongPassword
	expectFault(t, login(t, options), fault.Setup, "kafka.sasl.oauth.url", "401")

	dead, err := testbed.FreeAddr()
	testbed.Must(t, err)
	options.SASL.TokenURL = "http://" + dead
	expectFault(t, login(t, options), fault.Transient, "kafka.sasl.oauth.url")
}

func TestMSKIAM(t *testing.T) {
	none := filepath.Join(t.TempDir(), "none")
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "EXAMPLEKEY", "AWS_SECRET_ACCESS_KEY": wrongPassword, "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none,
	} {
		t.Setenv(name, value)
	}
	brokers, message := bearerBroker(t)
	testbed.Must(t, login(t, Options{Brokers: brokers, SASL: SASL{Mechanism: MSKIAM, Region: "eu-west-1"}}))
	_, token, _ := strings.Cut(message.Load().(string), "auth=Bearer ")
	signed, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(token, "\x01"))
	testbed.Must(t, err)
	for _, want := range []string{"kafka.eu-west-1.", "kafka-cluster%3AConnect", "X-Amz-Credential=EXAMPLEKEY", "X-Amz-Signature="} {
		if !strings.Contains(string(signed), want) {
			t.Errorf("the token %s lacks %s", signed, want)
		}
	}
}
