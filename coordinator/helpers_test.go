package coordinator

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	clientv3 "go.etcd.io/etcd/client/v3"

	"millrace/coordinator/assign"
	"millrace/internal/testbed"
	"millrace/internal/testbed/etcdtest"
)

// faultyKV passes a worker's requests to a real etcd. It can lose a transaction's reply, or delay the transaction.
type faultyKV struct {
	clientv3.KV

	mu sync.Mutex
	// intercept, if set, decides whether and when the next guarded transaction is applied. Its caller gets no reply.
	intercept func(apply func() error)
}

func (l *faultyKV) Txn(ctx context.Context) clientv3.Txn { return &faultyTxn{faultyKV: l, ctx: ctx} }

func (l *faultyKV) interceptNext(intercept func(apply func() error)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.intercept = intercept
}

type faultyTxn struct {
	clientv3.Txn
	faultyKV *faultyKV
	ctx      context.Context
	guards   []clientv3.Cmp
	ops      []clientv3.Op
}

func (t *faultyTxn) If(guards ...clientv3.Cmp) clientv3.Txn { t.guards = guards; return t }
func (t *faultyTxn) Then(ops ...clientv3.Op) clientv3.Txn   { t.ops = ops; return t }

func (t *faultyTxn) Commit() (*clientv3.TxnResponse, error) {
	commit := func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return t.faultyKV.KV.Txn(ctx).If(t.guards...).Then(t.ops...).Commit()
	}
	var intercept func(func() error)
	if len(t.guards) > 0 {
		t.faultyKV.mu.Lock()
		intercept, t.faultyKV.intercept = t.faultyKV.intercept, nil
		t.faultyKV.mu.Unlock()
	}
	if intercept == nil {
		return commit(t.ctx)
	}
	intercept(func() error {
		_, err := commit(context.Background())
		return err
	})
	return nil, errors.New("no reply")
}

// testWorker is one worker's end of a cluster.
type testWorker struct {
	*Session
	*faultyKV
	t *testing.T
}

func connect(etcd *clientv3.Client) (*Cluster, *faultyKV) {
	l := &faultyKV{KV: etcd.KV}
	client := clientv3.NewCtxClient(context.Background())
	client.KV, client.Lease, client.Watcher = l, etcd.Lease, etcd.Watcher
	return New(client, "default", hclog.NewNullLogger()), l
}

// watch runs Watch until the test ends, and gives its result.
func watch(t *testing.T, c *Cluster) <-chan error {
	ended := make(chan error, 1)
	var running sync.WaitGroup
	running.Go(func() { ended <- c.Watch(t.Context()) })
	t.Cleanup(running.Wait)
	return ended
}

func join(t *testing.T, etcd *clientv3.Client, id string) testWorker {
	t.Helper()
	c, l := connect(etcd)
	watch(t, c)
	await(t, c, (*State).Known)
	session, err := c.Join(t.Context(), id, Member{Address: id + ":8083", Host: id}, time.Hour)
	testbed.Must(t, err)
	return testWorker{session, l, t}
}

func await(t *testing.T, c *Cluster, met func(*State) bool) *State {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Timeout)
	defer cancel()
	state, err := c.Await(ctx, met)
	testbed.Must(t, err)
	return state
}

var partitions = assign.Set{{Topic: "t", Number: 0}, {Topic: "t", Number: 1}, {Topic: "t", Number: 2}}

// newPair returns the workers a, the leader, and b. Connector c runs, with its partitions parked at
// offset 10, and is planned with task 0 on a and task 1 on b.
func newPair(t *testing.T) (a, b testWorker) {
	t.Parallel()
	etcd := etcdtest.New(t)
	a, b = join(t, etcd, "a"), join(t, etcd, "b")
	testbed.Must(t, a.Campaign(t.Context()))
	a.setTarget(Running)
	testbed.Must(t, a.cluster.EditLedger(t.Context(), "c", func(_ Connector, l *Ledger) error {
		for _, p := range partitions {
			l.Parked[p] = checkpointAt(10)
		}
		return nil
	}))
	testbed.Must(t, a.plan("a", "b"))
	return a, b
}

func (n testWorker) setTarget(target Target) {
	testbed.Must(n.t, n.cluster.EditConnector(n.t.Context(), "c", func(c *Connector) error {
		c.Target = target
		return nil
	}))
}

func (n testWorker) sync() *State {
	state, err := n.cluster.Sync(n.t.Context())
	testbed.Must(n.t, err)
	return state
}

// plan gives task i to the i-th worker.
func (n testWorker) plan(workers ...string) error {
	var plan assign.Plan
	for id, worker := range workers {
		plan.Tasks = append(plan.Tasks, assign.Task{ID: id, Worker: worker})
	}
	state := n.sync()
	return n.WritePlans(n.t.Context(), state, state.Snapshot(func(string) int { return 0 }), []assign.Plan{plan})
}

func (n testWorker) own(task int) (*Ownership, Journal) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), testbed.Timeout)
	defer cancel()
	o, journal, err := n.Own(ctx, "c", task)
	testbed.Must(n.t, err)
	return o, journal
}

// claim owns a task, with all partitions.
func (n testWorker) claim(task int) (*Ownership, Journal) {
	n.t.Helper()
	o, journal := n.own(task)
	journal, err := o.Move(n.t.Context(), journal, nil, partitions)
	testbed.Must(n.t, err)
	return o, journal
}

// journalAt returns a journal that has all partitions at an offset.
func journalAt(offset int64) Journal {
	journal := Journal{Checkpoints: Checkpoints{}}
	for _, p := range partitions {
		journal.Checkpoints[p] = checkpointAt(offset)
	}
	return journal
}

func (n testWorker) expectOffset(want int64) {
	n.t.Helper()
	checkpoints, _, err := n.cluster.Progress(n.t.Context(), "c")
	testbed.Must(n.t, err)
	for _, p := range partitions {
		if got, ok := checkpoints[p]; !ok || got.Offset != want {
			n.t.Errorf("the checkpoints are %v, want all at %d", checkpoints, want)
			return
		}
	}
}
