package clickhouse

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"millrace/connectors/fault"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
)

const password = "s3cret :@/é"

func user(name string, grants ...string) string {
	return userWithProfile(name, "default", grants...)
}

func userWithProfile(name, profile string, grants ...string) string {
	var xml string
	for _, grant := range grants {
		xml += "<query>GRANT " + grant + "</query>"
	}
	return fmt.Sprintf("<%s><password>%s</password><profile>%s</profile><grants>%s</grants></%[1]s>", name, password, profile, xml)
}

// documentedGrants are those of docs/clickhouse.md for a plain table.
func documentedGrants(onTables ...string) []string {
	return append(onTables, "SELECT ON system.parts", "SELECT ON system.merge_tree_settings", "CREATE TEMPORARY TABLE ON *.*")
}

func TestUsers(t *testing.T) {
	t.Parallel()
	grants := documentedGrants("SELECT, INSERT ON app.t", "SHOW TABLES ON reports.*")
	users := user("loader", grants...) + userWithProfile("careless", "careless", grants...) + userWithProfile("bound", "bound", grants...) +
		user("reader", append(slices.Clone(grants[1:]), "SELECT ON app.t")...) + user("minimal", grants[0]) +
		user("writer", append(slices.Clone(grants[1:]), "INSERT ON app.t")...)
	for i := range grants {
		users += user(fmt.Sprint("lacks", i), slices.Delete(slices.Clone(grants), i, i+1)...)
	}
	// A server does not start with a setting that it does not know.
	newer := ""
	if chtest.Shared(t).AtLeast(t, "26.7") {
		newer = "<deduplicate_insert>disable</deduplicate_insert>"
	}
	server := chtest.New(t, chtest.Options{Users: users,
		Config: "<merge_tree><non_replicated_deduplication_window>2000</non_replicated_deduplication_window></merge_tree>",
		Profiles: "<careless>" + newer + "<insert_deduplicate>0</insert_deduplicate><wait_for_async_insert>0</wait_for_async_insert>" +
			"<deduplicate_blocks_in_dependent_materialized_views>0</deduplicate_blocks_in_dependent_materialized_views><max_insert_block_size>2</max_insert_block_size></careless>" +
			"<bound><async_insert>1</async_insert><constraints><async_insert><readonly/></async_insert></constraints></bound>"})
	db := server.NewDB(t)
	db.Exec("CREATE DATABASE app", "CREATE DATABASE reports", "CREATE TABLE app.t (id UInt64, n UInt8 DEFAULT 1, CONSTRAINT c CHECK id < 50)"+forgetful,
		"CREATE MATERIALIZED VIEW reports.v"+forgetful+" AS SELECT id FROM app.t")
	as := func(opts Options) *rig {
		opts.Password = password
		r := newRig(t, db, opts)
		r.name.Database = "app"
		return r
	}

	for _, name := range []string{"loader", "careless"} {
		r := as(Options{User: name})
		testbed.Must(t, r.problems())
		r.land("a", ids(0, 9))
		r.land("a", r.encoded("TSV", "SELECT arrayJoin(range(9)) AS id"))
		r.want("SELECT (SELECT count() FROM app.t), (SELECT count() FROM reports.v)", "9\t9")
		r.wantRefused(ids(49, 51), "1 c")
		if finished, err := r.InsertFinished(t.Context(), "a", r.look().Dedup); finished || err != nil {
			t.Errorf("without the query log: %v, %v", finished, err)
		}
		wantVerdict(t, r.look().Dedup, r.look().Dedup, "")
	}
	for i, missing := range []string{"app.t", "GRANT SHOW TABLES ON `reports`", "system.parts", "system.merge_tree_settings", "CREATE TEMPORARY TABLE"} {
		wantError(t, as(Options{User: fmt.Sprint("lacks", i)}).problems(), fault.Setup, missing, "GRANT")
	}
	wantError(t, as(Options{User: "reader"}).problems(), fault.Setup, "grant INSERT", "`reader`")
	wantError(t, as(Options{User: "writer"}).problems(), fault.Setup, "grant SELECT", "ON app.t")
	wantError(t, as(Options{User: "bound"}).Ping(t.Context()), fault.Setup, "async_insert", "profile")
	as(Options{User: "minimal", AtLeastOnce: true}).land("b", ids(0, 1))

	err := newRig(t, db, Options{User: "loader", Password: password + "!"}).Ping(t.Context())
	wantError(t, err, fault.Setup, "clickhouse.password")
	wantNoPassword(t, err)
}

func wantNoPassword(t *testing.T, err error) {
	t.Helper()
	if text := err.Error(); strings.Contains(text, "s3cret") || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte("u:"+password))) {
		t.Errorf("the password is in: %v", err)
	}
}

func TestPingExplainsWhatIsWrong(t *testing.T) {
	server := chtest.Shared(t)
	proxy := chtest.NewProxy(t, server.URL)
	ping := func(opts Options) error {
		c := Open(opts)
		defer c.Close()
		return c.Ping(t.Context())
	}
	at := func(url string) Options { return Options{URLs: []string{url}} }
	testbed.Must(t, ping(at(rewriting(t, server.URL, "version()", "'24.8.1.1'"))))
	wantError(t, ping(at(rewriting(t, server.URL, "version()", "'24.3.18.7'"))), fault.Setup, "24.3.18.7", "24.8 or later")
	wantError(t, ping(Options{URLs: []string{server.URL}, Settings: map[string]string{"insert_quorun": "2"}}), fault.Setup, "insert_quorun")
	wantError(t, ping(at(strings.Replace(server.URL, "http", "https", 1))), fault.Setup, "https://")
	wantError(t, ping(at("http://"+testbed.Addr(server.TCPPort))), fault.Setup, "HTTP port")
	wantError(t, ping(at(serve(t, func(w http.ResponseWriter, r *http.Request) {
		r.URL.RawQuery = "default_format=RowBinary"
		proxy.ServeHTTP(w, r)
	}).URL)), fault.Setup, "drops the settings")

	echo := serve(t, func(w http.ResponseWriter, r *http.Request) { _ = r.Header.Write(w) })
	err := ping(Options{URLs: []string{echo.URL}, User: "u", Password: password})
	wantError(t, err, fault.Setup, "not ClickHouse's")
	wantNoPassword(t, err)
}

func TestCertificateLoginSendsNoPassword(t *testing.T) {
	headers := make(chan http.Header, 1)
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) { headers <- r.Header })
	c := Open(Options{URLs: []string{server.URL}, User: "u", Password: password, CertificateLogin: true})
	defer c.Close()
	_ = c.Ping(t.Context())
	if h := <-headers; h.Get("X-ClickHouse-User") != "u" || h.Get("X-ClickHouse-SSL-Certificate-Auth") != "on" || h.Get("Authorization") != "" {
		t.Errorf("got %v", h)
	}
}

func TestTLS(t *testing.T) {
	db := chtest.NewDB(t)
	db.Exec("CREATE TABLE t (id UInt64)" + plain)
	front := httptest.NewUnstartedServer(http.StripPrefix("/behind", chtest.NewProxy(t, db.URL)))
	front.TLS, front.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	front.StartTLS()
	defer front.Close()
	private := x509.NewCertPool()
	private.AddCert(front.Certificate())
	with := func(config *tls.Config) *rig {
		return newRig(t, db, Options{URLs: []string{front.URL + "/behind/"}, TLS: config})
	}
	wantError(t, with(nil).Ping(t.Context()), fault.Setup, "unknown authority", "clickhouse.tls")
	if with(&tls.Config{RootCAs: private}).Ping(t.Context()) == nil {
		t.Error("got in without a client certificate")
	}
	r := with(&tls.Config{RootCAs: private, Certificates: front.TLS.Certificates})
	r.land("a", ids(0, 100_000))
	r.want("SELECT count() FROM t", "100000")
}
