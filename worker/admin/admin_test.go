package admin_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"millrace/coordinator"
	"millrace/internal/testbed"
	"millrace/internal/testbed/chtest"
	"millrace/internal/testbed/etcdtest"
	"millrace/internal/testbed/kafkatest"
	"millrace/worker"
	"millrace/worker/admin"
	"millrace/worker/api"
)

// fixture is the service of a worker in this process, with a topic of one partition and a table t.
type fixture struct {
	*admin.Service
	t      *testing.T
	worker *worker.Worker
	kafka  *kafkatest.Cluster
	db     *chtest.DB
	topic  string
	// name is for the test's connector.
	name string
}

// unreachablePeers stands for other workers that do not answer.
type unreachablePeers struct{}

var errNoRoute = errors.New("no route to host")

func (unreachablePeers) Report(context.Context, api.Peer, api.Query) (api.Report, error) {
	return api.Report{}, errNoRoute
}

func (unreachablePeers) Execute(context.Context, api.Peer, api.Command) ([]api.Move, error) {
	return nil, errNoRoute
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{t: t, kafka: kafkatest.Shared(t), db: chtest.NewDB(t), name: testbed.Unique("sink")}
	f.topic = f.kafka.Topic(t, 1)
	f.db.Exec("CREATE TABLE t (id UInt32, _topic String, _partition UInt64, _offset UInt64) " +
		"ENGINE MergeTree ORDER BY id " + chtest.Window)
	log := hclog.NewNullLogger()
	etcd := etcdtest.New(t)
	etcd.KV = outageKV{etcd.KV}
	f.worker = worker.New(coordinator.New(etcd, "test", log), worker.Options{
		ID: "a", Address: "127.0.0.1:1", LeaseTTL: time.Minute, Budget: 64 << 20, Peers: unreachablePeers{}, Log: log,
	})
	ended := make(chan error, 1)
	go func() { ended <- f.worker.Run(t.Context()) }()
	t.Cleanup(func() { testbed.Must(t, <-ended) })
	testbed.EventuallyNil(t, "the worker joins", f.worker.Ready)
	f.Service = admin.New("a", f.worker, unreachablePeers{})
	return f
}

// config returns a config that loads the topic into the table, with the given keys and values added.
func (f *fixture) config(name string, pairs ...string) map[string]string {
	config := map[string]string{
		"name": name, "topics": f.topic, "kafka.brokers": f.kafka.Brokers(), "batch.max.ms": "20",
		"clickhouse.url": f.db.URL, "clickhouse.database": f.db.Name, "clickhouse.table": "t",
	}
	for pair := range slices.Chunk(pairs, 2) {
		config[pair[0]] = pair[1]
	}
	return config
}

func (f *fixture) create(name string, pairs ...string) error {
	change := admin.Change{Name: name, Config: f.config(name, pairs...), Create: true, Initial: coordinator.Running}
	_, _, err := f.Put(f.t.Context(), change)
	return err
}

func (f *fixture) send(messages ...string) { f.kafka.Send(f.t, f.topic, 0, messages...) }

func (f *fixture) awaitRows(n int) {
	f.t.Helper()
	testbed.Eventually(f.t, fmt.Sprint(n, " rows land"), func() bool { return f.db.Int("SELECT count() FROM t") == n })
}

// stop stops the test's connector, and waits until it is STOPPED.
func (f *fixture) stop() {
	f.t.Helper()
	testbed.Must(f.t, f.SetTarget(f.t.Context(), f.name, coordinator.Stopped))
	testbed.Eventually(f.t, "the connector stops", func() bool {
		status, err := f.Status(f.t.Context(), f.name, false)
		return err == nil && status.Connector.State == api.Stopped
	})
}

func wantReason(t *testing.T, err error, reason api.Reason, text string) {
	t.Helper()
	if apiErr, ok := errors.AsType[*api.Error](err); !ok || apiErr.Reason != reason {
		t.Errorf("the error is %v, want one with the reason %s", err, reason)
	}
	wantError(t, err, text)
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("the error is %v, want one that says %q", err, text)
	}
}
