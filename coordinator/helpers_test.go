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
	"millrace/internal/topic"
)

// link is a worker's way to a real etcd. It can lose a transaction's reply, or hold the transaction back.
type link struct {
	clientv3.KV

	mu sync.Mutex
	// mishap, if set, carries out the next transaction that writes.
	mishap func(apply func() error)
}

func (l *link) Txn(ctx context.Context) clientv3.Txn { return &linkTxn{link: l, ctx: ctx} }

func (l *link) next(mishap func(apply func() error)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mishap = mishap
}

type linkTxn struct {
	clientv3.Txn
	link   *link
	ctx    context.Context
	guards []clientv3.Cmp
	ops    []clientv3.Op
}

func (t *linkTxn) If(guards ...clientv3.Cmp) clientv3.Txn { t.guards = guards; return t }
func (t *linkTxn) Then(ops ...clientv3.Op) clientv3.Txn   { t.ops = ops; return t }

func (t *linkTxn) Commit() (*clientv3.TxnResponse, error) {
	commit := func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return t.link.KV.Txn(ctx).If(t.guards...).Then(t.ops...).Commit()
	}
	var mishap func(func() error)
	if len(t.guards) > 0 {
		t.link.mu.Lock()
		mishap, t.link.mishap = t.link.mishap, nil
		t.link.mu.Unlock()
	}
	if mishap == nil {
		return commit(t.ctx)
	}
	mishap(func() error {
		_, err := commit(context.Background())
		return err
	})
	return nil, errors.New("no reply")
}

// node is one worker's end of a cluster.
type node struct {
	*Session
	*link
	t *testing.T
}

func connect(etcd *clientv3.Client) (*Cluster, *link) {
	l := &link{KV: etcd.KV}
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

func join(t *testing.T, etcd *clientv3.Client, id string) node {
	t.Helper()
	c, l := connect(etcd)
	watch(t, c)
	await(t, c, (*State).Known)
	session, err := c.Join(t.Context(), id, Member{Address: id + ":8083", Host: id}, time.Hour)
	testbed.Must(t, err)
	return node{session, l, t}
}

func await(t *testing.T, c *Cluster, met func(*State) bool) *State {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	state, err := c.Await(ctx, met)
	testbed.Must(t, err)
	return state
}

var partitions = assign.Set{{Topic: "t", Number: 0}, {Topic: "t", Number: 1}, {Topic: "t", Number: 2}}

// newPair returns the workers a, the leader, and b. Connector c runs, with its partitions parked at
// offset 10, and is planned with task 0 on a and task 1 on b.
func newPair(t *testing.T) (a, b node) {
	t.Parallel()
	etcd := etcdtest.New(t)
	a, b = join(t, etcd, "a"), join(t, etcd, "b")
	testbed.Must(t, a.Campaign(t.Context()))
	a.setTarget(Running)
	testbed.Must(t, a.cluster.EditLedger(t.Context(), "c", func(_ Connector, l *Ledger) error {
		for _, p := range partitions {
			l.Parked[p] = Checkpoint{Position: topic.Position{Offset: 10}}
		}
		return nil
	}))
	testbed.Must(t, a.plan("a", "b"))
	return a, b
}

func (n node) setTarget(target Target) {
	testbed.Must(n.t, n.cluster.EditConnector(n.t.Context(), "c", func(c *Connector) error {
		c.Target = target
		return nil
	}))
}

func (n node) sync() *State {
	state, err := n.cluster.Sync(n.t.Context())
	testbed.Must(n.t, err)
	return state
}

// plan gives task i to the i-th worker.
func (n node) plan(workers ...string) error {
	var plan assign.Plan
	for id, worker := range workers {
		plan.Tasks = append(plan.Tasks, assign.Task{ID: id, Worker: worker})
	}
	state := n.sync()
	return n.WritePlans(n.t.Context(), state, state.Snapshot(func(string) int { return 0 }), []assign.Plan{plan})
}

func (n node) own(task int) (*Ownership, Journal) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), testbed.Patience)
	defer cancel()
	o, journal, err := n.Own(ctx, "c", task)
	testbed.Must(n.t, err)
	return o, journal
}

// claim owns a task, with all partitions.
func (n node) claim(task int) (*Ownership, Journal) {
	n.t.Helper()
	o, journal := n.own(task)
	journal, err := o.Move(n.t.Context(), journal, nil, partitions)
	testbed.Must(n.t, err)
	return o, journal
}

// at returns a journal that has all partitions at an offset.
func at(offset int64) Journal {
	journal := Journal{Checkpoints: Checkpoints{}}
	for _, p := range partitions {
		journal.Checkpoints[p] = Checkpoint{Position: topic.Position{Offset: offset}}
	}
	return journal
}

func (n node) expectOffset(want int64) {
	n.t.Helper()
	positions, _, err := n.cluster.Progress(n.t.Context(), "c")
	testbed.Must(n.t, err)
	for _, p := range partitions {
		if got, ok := positions[p]; !ok || got.Offset != want {
			n.t.Errorf("the positions are %v, want all at %d", positions, want)
			return
		}
	}
}
