package transport_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"millrace/connectors/clickhouse"
	"millrace/connectors/clickhouse/internal/rig"
	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

func TestPingExplainsWhatIsWrong(t *testing.T) {
	server := chtest.Shared(t)
	proxy := chtest.NewProxy(t, server.URL)
	ping := func(opts clickhouse.Options) error {
		c := clickhouse.Open(opts)
		defer c.Close()
		return c.Ping(t.Context())
	}
	at := func(url string) clickhouse.Options { return clickhouse.Options{URLs: []string{url}} }
	testbed.Must(t, ping(at(rig.Rewriting(t, server.URL, "version()", "'24.8.1.1'"))))
	rig.WantError(t, ping(at(rig.Rewriting(t, server.URL, "version()", "'24.3.18.7'"))), fault.Setup, "24.3.18.7",
		"24.8 or later")
	rig.WantError(t, ping(clickhouse.Options{URLs: []string{server.URL},
		Settings: map[string]string{"insert_quorun": "2"}}), fault.Setup, "insert_quorun")
	rig.WantError(t, ping(at(strings.Replace(server.URL, "http", "https", 1))), fault.Setup, "https://")
	rig.WantError(t, ping(at("http://"+testbed.Addr(server.TCPPort))), fault.Setup, "HTTP port")
	rig.WantError(t, ping(at(rig.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		r.URL.RawQuery = "default_format=Native"
		proxy.ServeHTTP(w, r)
	}).URL)), fault.Setup, "drops the settings")

	echo := rig.Serve(t, func(w http.ResponseWriter, r *http.Request) { _ = r.Header.Write(w) })
	err := ping(clickhouse.Options{URLs: []string{echo.URL}, User: "u", Password: rig.Password})
	rig.WantError(t, err, fault.Setup, "not ClickHouse's")
	rig.WantNoPassword(t, err)
}

func TestCertificateLoginSendsNoPassword(t *testing.T) {
	headers := make(chan http.Header, 1)
	server := rig.Serve(t, func(_ http.ResponseWriter, r *http.Request) { headers <- r.Header })
	c := clickhouse.Open(clickhouse.Options{URLs: []string{server.URL}, User: "u", Password: rig.Password,
		CertificateLogin: true})
	defer c.Close()
	_ = c.Ping(t.Context())
	h := <-headers
	if h.Get("X-ClickHouse-User") != "u" || h.Get("X-ClickHouse-SSL-Certificate-Auth") != "on" ||
		h.Get("Authorization") != "" {
		t.Errorf("got %v", h)
	}
}

func TestTLS(t *testing.T) {
	db := chtest.NewDB(t)
	db.Exec("CREATE TABLE t (id UInt64)" + rig.Plain)
	front := httptest.NewUnstartedServer(http.StripPrefix("/behind", chtest.NewProxy(t, db.URL)))
	front.TLS, front.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	front.StartTLS()
	defer front.Close()
	private := x509.NewCertPool()
	private.AddCert(front.Certificate())
	with := func(config *tls.Config) *rig.Rig {
		return rig.New(t, db, clickhouse.Options{URLs: []string{front.URL + "/behind/"}, TLS: config})
	}
	rig.WantError(t, with(nil).Ping(t.Context()), fault.Setup, "unknown authority", "clickhouse.tls")
	if with(&tls.Config{RootCAs: private}).Ping(t.Context()) == nil {
		t.Error("got in without a client certificate")
	}
	r := with(&tls.Config{RootCAs: private, Certificates: front.TLS.Certificates})
	r.Land("a", rig.IDs(0, 100_000))
	r.Want("SELECT count() FROM t", "100000")
}
