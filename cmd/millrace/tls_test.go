package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"

	"millrace/internal/testbed"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/workertest"
)

type authority struct {
	certificate *x509.Certificate
	key         ed25519.PrivateKey
	pem         string
}

func newAuthority(t *testing.T) *authority {
	return sign(t, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IsCA: true,
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
}

func sign(t *testing.T, by *authority, template *x509.Certificate) *authority {
	public, key, err := ed25519.GenerateKey(nil)
	testbed.Must(t, err)
	template.NotAfter = time.Now().Add(time.Hour)
	if by == nil {
		by = &authority{certificate: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, by.certificate, public, by.key)
	testbed.Must(t, err)
	certificate, err := x509.ParseCertificate(der)
	testbed.Must(t, err)
	return &authority{certificate, key, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))}
}

// issue writes one file with a certificate for a name or an address, and its key.
func (a *authority) issue(t *testing.T, dir, file, host string) string {
	template := &x509.Certificate{DNSNames: []string{host}}
	if ip := net.ParseIP(host); ip != nil {
		template = &x509.Certificate{IPAddresses: []net.IP{ip}}
	}
	leaf := sign(t, a, template)
	key, err := x509.MarshalPKCS8PrivateKey(leaf.key)
	testbed.Must(t, err)
	return write(t, dir, file, leaf.pem+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

// launch starts a worker and waits until its log has the words, even if it has ended by then.
func launch(t *testing.T, words string, flags ...string) *workertest.Worker {
	w, err := workertest.Prepare(flags...)
	testbed.Must(t, err)
	testbed.Must(t, w.Launch())
	w.CloseAfter(t)
	testbed.Eventually(t, "the log says "+words, func() bool { return strings.Contains(w.Log(), words) })
	return w
}

func TestTLSBetweenClientsAndWorkers(t *testing.T) {
	t.Parallel()
	dir, old, fresh, etcd := t.TempDir(), newAuthority(t), newAuthority(t), etcdtest.NewCluster(t, 1).URLs()
	ca := write(t, dir, "ca.pem", old.pem)
	start := func(id string, by *authority, host string) string {
		cert := by.issue(t, dir, id+".pem", host)
		w := launch(t, "joined", "--id", id, "--etcd", etcd, "--tls-cert", cert, "--tls-key", cert, "--tls-ca", ca)
		_, port, _ := net.SplitHostPort(w.Addr)
		return "localhost:" + port
	}
	// The certificates name neither worker's advertised address.
	a, b := start("a", old, "localhost"), start("b", old, "localhost")
	mustNotSay(t, cli(t, 0, "workers", "--url", a, "--ca", ca).says("\nb ").out, "unreachable")
	cli(t, 0, "drain", "a", "--url", b, "--ca", ca)
	cli(t, exitRefused, "workers", "--url", "https://"+a).says("--ca")
	cli(t, exitUnavailable, "workers", "--url", "http://"+a).says("http or https")

	start("c", old, "other.test")
	start("d", fresh, "localhost")
	unreachable := func(ca string) int {
		return strings.Count(cli(t, 0, "workers", "--url", a, "--ca", ca).out, "unreachable")
	}
	if n := unreachable(ca); n != 2 {
		t.Errorf("%d workers are refused, want the one with another name and the one from another authority", n)
	}

	fresh.issue(t, dir, "a.pem", "localhost")
	write(t, dir, "ca.pem", old.pem+fresh.pem)
	freshOnly := write(t, dir, "fresh.pem", fresh.pem)
	testbed.Eventually(t, "the new certificate is served, and the new authority trusted", func() bool {
		code, _ := try(t, "", "workers", "--url", a, "--ca", freshOnly)
		return code == 0 && unreachable(freshOnly) == 1
	})
}

func TestLogLevelReachesEveryWorker(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.NewCluster(t, 1).URLs()
	a, b := workertest.New(t, "--etcd", etcd), workertest.New(t, "--etcd", etcd)
	request(t, a.API, 200, "PUT", "/admin/loggers/root", `{"level": "warn"}`)
	mustSay(t, request(t, b.API, 200, "GET", "/admin/loggers/root", nil), `{"level":"INFO","last_modified":null}`)
	request(t, a.API, 204, "PUT", "/admin/loggers/root?scope=cluster", `{"level": "DEBUG"}`)
	mustSay(t, request(t, b.API, 200, "GET", "/admin/loggers/root", nil), "DEBUG")
}

// guardedEtcd wants a client certificate, and a login that covers only Millrace's keys.
func guardedEtcd(t *testing.T, cert, ca, password string) string {
	ports, err := testbed.FreePorts(2)
	testbed.Must(t, err)
	config := embed.NewConfig()
	config.Dir, config.LogLevel, config.BcryptCost = t.TempDir(), "fatal", 4
	clients := []url.URL{{Scheme: "https", Host: testbed.Addr(ports[0])}}
	peers := []url.URL{{Scheme: "http", Host: testbed.Addr(ports[1])}}
	config.ListenClientUrls, config.AdvertiseClientUrls = clients, clients
	config.ListenPeerUrls, config.AdvertisePeerUrls = peers, peers
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.ClientTLSInfo.CertFile, config.ClientTLSInfo.KeyFile, config.ClientTLSInfo.TrustedCAFile = cert, cert, ca
	etcd, err := embed.StartEtcd(config)
	testbed.Must(t, err)
	t.Cleanup(etcd.Close)
	<-etcd.Server.ReadyNotify()
	client, ctx := v3client.New(etcd.Server), t.Context()
	must := func(_ any, err error) { testbed.Must(t, err) }
	for user, secret := range map[string]string{"root": rand.Text(), "millrace": password} {
		must(client.RoleAdd(ctx, user))
		must(client.UserAdd(ctx, user, secret))
		must(client.UserGrantRole(ctx, user, user))
	}
	must(client.RoleGrantPermission(ctx, "millrace", "/millrace/", clientv3.GetPrefixRangeEnd("/millrace/"),
		clientv3.PermissionType(clientv3.PermReadWrite)))
	must(client.AuthEnable(ctx))
	return clients[0].String()
}

func TestEtcdWithTLSAndALogin(t *testing.T) {
	t.Parallel()
	dir, right, wrong := t.TempDir(), newAuthority(t), newAuthority(t)
	etcd := guardedEtcd(t, right.issue(t, dir, "etcd.pem", "127.0.0.1"), write(t, dir, "etcd-ca.pem", right.pem),
		"MARKER-right")
	cert := wrong.issue(t, dir, "client.pem", "client")
	flags := []string{
		"--etcd", etcd, "--etcd-ca", write(t, dir, "ca.pem", wrong.pem),
		"--etcd-cert", cert, "--etcd-key", cert, "--etcd-user", "millrace", "--etcd-password",
	}

	w := launch(t, "no TLS connection to etcd", append(flags, "MARKER-right")...)
	request(t, w.API, 200, "GET", "/livez", nil)
	mustSay(t, request(t, w.API, 503, "GET", "/health", nil), "starting")
	write(t, dir, "ca.pem", right.pem)
	right.issue(t, dir, "client.pem", "client")
	testbed.Eventually(t, "the worker joins with its new certificates, and leads", func() bool {
		cluster, _ := w.Cluster(t.Context())
		return cluster.Leader == w.Addr
	})

	refused := launch(t, "listening", append(flags, "MARKER-wrong")...)
	if refused.Wait() == nil {
		t.Error("a worker with a wrong password exits with 0")
	}
	mustSay(t, refused.Log(), "check --etcd-user")
	mustNotSay(t, w.Log()+refused.Log(), "MARKER")
}
