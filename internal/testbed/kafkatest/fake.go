package kafkatest

import (
	"context"
	"errors"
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
	// Hooks injects faults and moves leaders. It is nil while stopped, and Restart replaces it.
	Hooks *kfake.Cluster

	options []kfake.Opt
}

// StartFake starts a cluster of so many brokers.
func StartFake(brokers int, options ...kfake.Opt) (*Fake, error) {
	ports, err := testbed.FreePorts(brokers)
	if err != nil {
		return nil, err
	}
	dir, err := testbed.TempDir("kafka")
	if err != nil {
		return nil, err
	}
	f := &Fake{options: append([]kfake.Opt{kfake.Ports(ports...), kfake.DataDir(dir)}, options...)}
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
	if f.Hooks != nil {
		f.Hooks.Close()
		f.Hooks = nil
	}
}

// Restart stops the brokers if they are running, and starts them on the same ports and data.
func (f *Fake) Restart() (err error) {
	f.Stop()
	f.Hooks, err = kfake.NewCluster(f.options...)
	return err
}

// Close stops the client and the brokers.
func (f *Fake) Close() {
	f.Cluster.Close()
	f.Stop()
}

var brokerCommand = testbed.Role("Kafka", func(port int) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	// Each fetch allocates its whole reply over a tiny heap. The broker should not take the CPU from what is measured.
	debug.SetGCPercent(1000)
	cluster, err := kfake.NewCluster(kfake.Ports(port), kfake.DataDir("data"))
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
	ports, err := testbed.FreePorts(1)
	if err != nil {
		return nil, err
	}
	command, commandErr := brokerCommand(ports[0])
	dir, dirErr := testbed.TempDir("kafka")
	cluster, err := Connect([]string{testbed.Addr(ports[0])}, options...)
	if err := errors.Join(commandErr, dirErr, err); err != nil {
		return nil, err
	}
	command.Dir, command.Ready = dir, cluster.Client.Ping
	process, err := testbed.Start(ctx, command)
	return &Broker{Cluster: cluster, Process: process}, err
}

// Close stops the client and the broker.
func (b *Broker) Close() {
	b.Cluster.Close()
	b.Process.Close()
}
