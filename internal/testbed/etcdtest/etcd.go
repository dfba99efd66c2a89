// Package etcdtest runs a real etcd: New inside the test, and NewCluster as child processes that
// workers can reach and a test can kill.
package etcdtest

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"millrace/coordinator/embedded"
	"millrace/internal/testbed"
)

// New returns the client of an empty etcd in this process, which listens on nothing.
func New(t testing.TB) *clientv3.Client {
	t.Helper()
	s, err := embedded.Start(t.Context(), t.TempDir(), hclog.NewNullLogger())
	testbed.Must(t, err)
	t.Cleanup(s.Close)
	return s.Client()
}

// Member is one etcd process. Restart keeps its ports and data, and waits until it serves a
// linearizable read; so after losing the quorum, Launch enough members first.
type Member struct {
	*testbed.Process
	Addr string // host:port, for testbed.NewProxy
}

// URL is the member's address for clients.
func (m Member) URL() string { return "http://" + m.Addr }

// Cluster is an etcd cluster.
type Cluster struct{ Members []Member }

// Start starts a cluster of n members and waits until all serve.
func Start(ctx context.Context, n int) (*Cluster, error) {
	ports, err := testbed.FreePorts(2 * n)
	if err != nil {
		return nil, err
	}
	c := &Cluster{}
	for i := range n {
		command, commandErr := memberCommand(memberInput{Index: i, ClientPort: ports[i], PeerPorts: ports[n:]})
		dir, dirErr := testbed.TempDir("etcd")
		if err := errors.Join(commandErr, dirErr); err != nil {
			return nil, err
		}
		m := Member{Process: &testbed.Process{Command: command}, Addr: testbed.Addr(ports[i])}
		m.Name = "etcd " + m.Addr
		m.Dir = dir
		m.Ready = testbed.Answers(m.URL() + "/readyz")
		if err := m.Launch(); err != nil {
			return nil, err
		}
		c.Members = append(c.Members, m)
	}
	for _, m := range c.Members {
		if err := m.WaitReady(ctx); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// NewCluster starts a cluster of n members for this test.
func NewCluster(t testing.TB, n int) *Cluster {
	t.Helper()
	c, err := Start(t.Context(), n)
	testbed.Must(t, err)
	for _, m := range c.Members {
		m.CloseAfter(t)
	}
	return c
}

// URLs returns the members' addresses as --etcd takes them.
func (c *Cluster) URLs() string {
	urls := make([]string, len(c.Members))
	for i, m := range c.Members {
		urls[i] = m.URL()
	}
	return strings.Join(urls, ",")
}

// Dial returns a client of the comma-separated addresses, which may be a cluster's or a proxy's.
func Dial(t testing.TB, urls string) *clientv3.Client {
	t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: strings.Split(urls, ","), Logger: zap.NewNop()})
	testbed.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

type memberInput struct {
	Index, ClientPort int
	PeerPorts         []int
}

var memberCommand = testbed.Role("etcd", func(in memberInput) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	at := func(port int) []url.URL { return []url.URL{{Scheme: "http", Host: testbed.Addr(port)}} }
	peers := make([]string, len(in.PeerPorts))
	for i, port := range in.PeerPorts {
		peers[i] = fmt.Sprintf("m%d=http://%s", i, testbed.Addr(port))
	}
	cfg := embed.NewConfig()
	cfg.Name = fmt.Sprintf("m%d", in.Index)
	cfg.InitialCluster = strings.Join(peers, ",")
	cfg.Dir = "data"
	cfg.LogLevel = "error"
	cfg.ListenClientUrls = at(in.ClientPort)
	cfg.AdvertiseClientUrls = at(in.ClientPort)
	cfg.ListenPeerUrls = at(in.PeerPorts[in.Index])
	cfg.AdvertisePeerUrls = at(in.PeerPorts[in.Index])
	cfg.AutoCompactionMode = embed.CompactorModePeriodic
	cfg.AutoCompactionRetention = time.Minute.String()
	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		return err
	}
	defer etcd.Close()
	select {
	case <-ctx.Done():
		return nil
	case err := <-etcd.Err():
		return err
	}
})
