package kafka_test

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
	"millrace/connectors/kafka"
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
		claims := fmt.Appendf(nil, `{"sub":%q,"scope":%q,"exp":%d}`, r.FormValue("client_id"), r.FormValue("scope"),
			time.Now().Add(lifetime).Unix())
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"%s.%s.","expires_in":%d}`, encode([]byte(`{"alg":"none"}`)), encode(claims),
			int(lifetime.Seconds()))
	}))
	t.Cleanup(server.Close)
	return server.URL, issued
}

func login(t *testing.T, options kafka.Options) error {
	t.Helper()
	_, err := kafka.OpenForTest(t, options).Topics(t.Context(), nil)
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
	with := func(config *tls.Config) error { return login(t, kafka.Options{Brokers: brokers, TLS: config}) }
	testbed.Must(t, with(&tls.Config{RootCAs: pool, Certificates: []tls.Certificate{cert}}))
	kafkatest.ExpectFault(t, with(&tls.Config{RootCAs: x509.NewCertPool()}), fault.Setup, "kafka.tls.ca")
	kafkatest.ExpectFault(t, with(&tls.Config{RootCAs: pool, ServerName: "other"}), fault.Setup, "name")
	kafkatest.ExpectFault(t, with(&tls.Config{RootCAs: pool}), fault.Setup, "kafka.tls.cert")
	untrusted := &tls.Config{RootCAs: pool, Certificates: []tls.Certificate{stranger}}
	kafkatest.ExpectFault(t, with(untrusted), fault.Setup, "kafka.tls.cert")
	kafkatest.ExpectFault(t, with(nil), fault.Transient, "kafka.tls")
}

func TestPasswords(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{kafka.Plain, kafka.ScramSHA256, kafka.ScramSHA512} {
		brokers := kafkatest.NewFake(t, 1, kfake.EnableSASL(), kfake.Superuser(mechanism, "loader", password)).Addrs
		sasl := kafka.SASL{Mechanism: mechanism, User: "loader", Password: password}
		testbed.Must(t, login(t, kafka.Options{Brokers: brokers, SASL: sasl}))
		sasl.Password = wrongPassword
		err := login(t, kafka.Options{Brokers: brokers, SASL: sasl})
		kafkatest.ExpectFault(t, err, fault.Setup, "kafka.sasl.password")
		kafkatest.ExpectFault(t, login(t, kafka.Options{Brokers: brokers}), fault.Transient, "kafka.sasl")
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
		return request.ResponseKind(), nil, ok && handshake.Mechanism == kafka.OAuthBearer
	})
	return fake.Addrs, message
}

func TestOAuth(t *testing.T) {
	t.Parallel()
	brokers, message := bearerBroker(t)
	url, issued := issuer(t, time.Hour)
	options := kafka.Options{Brokers: brokers, SASL: kafka.SASL{
		Mechanism: kafka.OAuthBearer, ClientID: "loader", ClientSecret: password, TokenURL: url,
		Extensions: map[string]string{"logicalCluster": "one"},
	}}
	client := kafka.OpenForTest(t, options)
	client.Close() // A closed client keeps no connection, so each request logs in.
	for range 2 {
		_, err := client.ClusterID(t.Context())
		testbed.Must(t, err)
	}
	got := message.Load().(string)
	if issued.Load() != 1 || !strings.Contains(got, "auth=Bearer eyJ") || !strings.Contains(got, "logicalCluster=one") {
		t.Errorf("%d tokens for two connections, and the broker got %q", issued.Load(), got)
	}
	options.SASL.ClientSecret = wrongPassword
	kafkatest.ExpectFault(t, login(t, options), fault.Setup, "kafka.sasl.oauth.url", "401")

	dead, err := testbed.FreeAddr()
	testbed.Must(t, err)
	options.SASL.TokenURL = "http://" + dead
	kafkatest.ExpectFault(t, login(t, options), fault.Transient, "kafka.sasl.oauth.url")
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
	sasl := kafka.SASL{Mechanism: kafka.MSKIAM, Region: "eu-west-1"}
	testbed.Must(t, login(t, kafka.Options{Brokers: brokers, SASL: sasl}))
	_, token, _ := strings.Cut(message.Load().(string), "auth=Bearer ")
	signed, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(token, "\x01"))
	testbed.Must(t, err)
	for _, want := range []string{
		"kafka.eu-west-1.", "kafka-cluster%3AConnect", "X-Amz-Credential=EXAMPLEKEY", "X-Amz-Signature=",
	} {
		if !strings.Contains(string(signed), want) {
			t.Errorf("the token %s lacks %s", signed, want)
		}
	}
}
