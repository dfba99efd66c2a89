package kafkatest

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/internal/testbed"
)

// Fake is a kfake cluster in this process.
type Fake struct {
	*Cluster
	// Hooks injects faults and moves leaders. Restart replaces it. Stop leaves it set, because a hook
	// that reads it may still be running.
	Hooks *kfake.Cluster

	running bool
	dir     string
	options []kfake.Opt
}

// StartFake starts a cluster with the given number of brokers.
func StartFake(brokers int, options ...kfake.Opt) (*Fake, error) {
	ports, err := testbed.FreePorts(brokers)
	if err != nil {
		return nil, err
	}
	dir, err := testbed.TempDir("kafka")
	if err != nil {
		return nil, err
	}
	f := &Fake{dir: dir, options: append([]kfake.Opt{kfake.Ports(ports...)}, options...)}
	if err := f.Restart(); err != nil {
		return nil, err
	}
	f.Cluster, err = Connect(f.Hooks.ListenAddrs())
	return f, err
}

// NewFake starts a cluster for this test alone. If the options ask for TLS or a login, call Login next.
func NewFake(t testing.TB, brokers int, options ...kfake.Opt) *Fake {
	t.Helper()
	f, err := StartFake(brokers, options...)
	testbed.Must(t, err)
	t.Cleanup(f.Close)
	return f
}

// Login replaces the cluster's client with one that has these options.
func (f *Fake) Login(t testing.TB, options ...kgo.Opt) {
	t.Helper()
	f.Client.Close()
	f.Client = f.NewClient(t, options...)
}

// Stop stops the brokers and keeps their data.
func (f *Fake) Stop() {
	if f.running {
		f.Hooks.Close()
		f.running = false
	}
}

// Restart stops the brokers if they are running, and starts them on the same ports and data.
func (f *Fake) Restart() (err error) {
	f.Stop()
	f.Hooks, err = newCluster(f.dir, f.options...)
	f.running = err == nil
	return err
}

// Close stops the client and the brokers.
func (f *Fake) Close() {
	f.Cluster.Close()
	f.Stop()
}

type brokerInput struct{ Addr, Advertised string }

// advertising makes kfake name another address than the one that it listens on.
type advertising struct {
	net.Listener
	addr string
}

func (a advertising) Addr() net.Addr { return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(a.addr)) }

var brokerCommand = testbed.Role("Kafka", func(in brokerInput) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	// Each fetch allocates its whole reply over a tiny heap. The broker should not take the CPU from what is measured.
	debug.SetGCPercent(1000)
	listen := func(network, _ string) (net.Listener, error) {
		listener, err := net.Listen(network, in.Addr)
		return advertising{listener, in.Advertised}, err
	}
	cluster, err := newCluster("data", kfake.NumBrokers(1), kfake.ListenFn(listen))
	if err != nil {
		return err
	}
	<-ctx.Done()
	cluster.Close()
	return nil
})

// Broker is one kfake broker in a process of its own, with its records on disk.
type Broker struct {
	*Cluster
	Process *testbed.Process
}

// StartBroker starts a broker. The options are for its client.
func StartBroker(ctx context.Context, options ...kgo.Opt) (*Broker, error) {
	addr, err := testbed.FreeAddr()
	if err != nil {
		return nil, err
	}
	return StartBrokerBehind(ctx, addr, addr, options...)
}

// StartBrokerBehind starts a broker at addr that sends its clients to a proxy. The test bed's own clients
// still go to the broker itself.
func StartBrokerBehind(ctx context.Context, addr, proxy string, options ...kgo.Opt) (*Broker, error) {
	command, commandErr := brokerCommand(brokerInput{addr, proxy})
	dir, dirErr := testbed.TempDir("kafka")
	dialBroker := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	cluster := &Cluster{Addrs: []string{addr}, route: []kgo.Opt{kgo.Dialer(dialBroker)}}
	cluster, err := cluster.With(options...)
	if err := errors.Join(commandErr, dirErr, err); err != nil {
		return nil, err
	}
	command.Dir = dir
	command.Ready = cluster.Client.Ping
	process, err := testbed.Start(ctx, command)
	return &Broker{Cluster: cluster, Process: process}, err
}

// Close stops the client and the broker.
func (b *Broker) Close() {
	b.Cluster.Close()
	b.Process.Close()
}
