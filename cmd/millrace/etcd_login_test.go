package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"testing"

	"go.etcd.io/etcd/server/v3/embed"

	"millrace/internal/testbed"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
)

// jwtOptions is the value of etcd's --auth-token for tokens that last two seconds.
func jwtOptions(t *testing.T) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testbed.Must(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	testbed.Must(t, err)
	file := write(t, t.TempDir(), "jwt.pem", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})))
	return "jwt,sign-method=ES256,ttl=2s,priv-key=" + file
}

func startOldEtcd(t *testing.T, clients, peers string) {
	binary := os.Getenv("MILLRACE_TEST_OLD_ETCD")
	if binary == "" {
		testbed.Skip(t, "set MILLRACE_TEST_OLD_ETCD to the binary of etcd 3.4")
	}
	etcd, err := testbed.Start(t.Context(), testbed.Command{
		Name: "etcd 3.4", Path: binary, Dir: t.TempDir(), Ready: testbed.Answers(clients + "/health"),
		Args: []string{
			"--listen-client-urls", clients, "--advertise-client-urls", clients, "--listen-peer-urls", peers,
			"--initial-advertise-peer-urls", peers, "--initial-cluster", "default=" + peers, "--bcrypt-cost", "4",
			"--auth-token", jwtOptions(t),
		},
	})
	testbed.Must(t, err)
	etcd.CloseAfter(t)
}

func startCurrentEtcd(t *testing.T, clients, peers string) {
	parse := func(address string) []url.URL {
		parsed, err := url.Parse(address)
		testbed.Must(t, err)
		return []url.URL{*parsed}
	}
	config := embed.NewConfig()
	config.Dir, config.LogLevel, config.BcryptCost, config.AuthToken = t.TempDir(), "fatal", 4, jwtOptions(t)
	config.ListenClientUrls, config.AdvertiseClientUrls = parse(clients), parse(clients)
	config.ListenPeerUrls, config.AdvertisePeerUrls = parse(peers), parse(peers)
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	etcd, err := embed.StartEtcd(config)
	testbed.Must(t, err)
	t.Cleanup(etcd.Close)
	<-etcd.Server.ReadyNotify()
}

// answered counts the requests of a kind that etcd has begun to answer.
func answered(t *testing.T, etcd, method string) int {
	response, err := testbed.HTTP.Get(etcd + "/metrics")
	testbed.Must(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	testbed.Must(t, err)
	found := regexp.MustCompile(`grpc_server_started_total\{grpc_method="` + method + `".*\} (\d+)`).FindSubmatch(metrics)
	if found == nil {
		t.Fatalf("etcd does not count %s", method)
	}
	n, err := strconv.Atoi(string(found[1]))
	testbed.Must(t, err)
	return n
}

func TestAWorkerOutlastsItsEtcdTokens(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	releases := map[string]func(*testing.T, string, string){"3.4": startOldEtcd, "current": startCurrentEtcd}
	for name, start := range releases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ports, err := testbed.FreePorts(2)
			testbed.Must(t, err)
			etcd := "http://" + testbed.Addr(ports[0])
			start(t, etcd, "http://"+testbed.Addr(ports[1]))
			admin, password := etcdtest.Dial(t, etcd), rand.Text()
			must := func(_ any, err error) { testbed.Must(t, err) }
			must(admin.RoleAdd(t.Context(), "root"))
			must(admin.UserAdd(t.Context(), "root", password))
			must(admin.UserGrantRole(t.Context(), "root", "root"))
			must(admin.AuthEnable(t.Context()))

			link := testbed.NewProxy(t, testbed.Addr(ports[0]))
			r := newRigOn(t, kafkatest.Shared(t), "--etcd", link.Addr, "--etcd-user", "root", "--etcd-password", password,
				"--lease-ttl", "3s")
			r.create()
			r.fill(0, 10)
			r.awaitRows(10)
			logins, renewals := answered(t, etcd, "Authenticate"), answered(t, etcd, "LeaseKeepAlive")
			testbed.Eventually(t, "the token has expired twice",
				func() bool { return answered(t, etcd, "LeaseKeepAlive") >= renewals+7 })
			if n := answered(t, etcd, "Authenticate") - logins; n >= 7 {
				t.Errorf("%d logins for 7 keep-alives", n)
			}
			mustNotSay(t, r.worker.Log(), "waiting for etcd")

			// The watch starts over with a token that has expired.
			link.Cut()
			link.Restore()
			r.fill(10, 20)
			r.awaitRows(20)
			r.cli(0, "pause", r.name)
		})
	}
}
