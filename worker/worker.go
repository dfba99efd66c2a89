// Package worker is one member of a cluster: it holds a lease in etcd, and runs the tasks that the plans give it.
//
// The leader's work is in worker/leader, and the service behind the REST API is in worker/admin.
package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/coordinator"
	"millrace/worker/budget"
	"millrace/worker/configs"
	"millrace/worker/leader"
	"millrace/worker/status"
)

// Options describe a worker.
type Options struct {
	ID string
	// Address is where other workers reach this one.
	Address string
	// Host is the machine's name.
	Host     string
	LeaseTTL time.Duration
	// Budget is the memory for fetches and batches, in bytes.
	Budget      int64
	Environment connectors.Environment
	Peers       status.Peers
	Log         hclog.Logger
}

// Worker is one member of a cluster. It is safe for concurrent use.
type Worker struct {
	Options
	cluster *coordinator.Cluster
	budget  *budget.Budget
	configs *configs.Cache
	leader  *leader.Leader
	// runnerEnded makes the worker reconcile again, since the plan may want that runner back.
	runnerEnded chan struct{}

	mu sync.Mutex
	// session is nil between leases.
	session *coordinator.Session
	// drainingSince is zero unless the worker is being drained.
	drainingSince time.Time
	shuttingDown  bool
	runners       map[taskID]*runner
}

// New returns a worker that does nothing until Run.
func New(cluster *coordinator.Cluster, o Options) *Worker {
	o.Environment.Servers = &clickhouse.Servers{}
	w := &Worker{
		Options:     o,
		cluster:     cluster,
		budget:      budget.New(o.Budget),
		configs:     configs.NewCache(o.Environment, o.Log),
		runnerEnded: make(chan struct{}, 1),
		runners:     map[taskID]*runner{},
	}
	w.leader = leader.New(leader.Options{
		ID:      o.ID,
		Cluster: cluster,
		Configs: w.configs,
		Viewer:  status.Collector{ID: o.ID, Local: w, Peers: o.Peers},
		Log:     o.Log,
	})
	return w
}

// Run works until ctx ends, and then hands its partitions over, within about ten seconds. It outlasts outages of
// etcd and lost leases, and fails only if etcd holds state that it cannot read.
func (w *Worker) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The watch outlives ctx, because handing over needs the current state.
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	watchErr := make(chan error, 1)
	go func() {
		watchErr <- w.cluster.Watch(watching)
		cancel()
	}()
	for session := w.join(ctx); session != nil; session = w.join(ctx) {
		w.serve(ctx, session)
	}
	stopWatching()
	return <-watchErr
}

// Ready returns nil if the worker is a member of its cluster and reaches etcd, and otherwise why not.
func (w *Worker) Ready() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	state, _ := w.cluster.State()
	_, listed := state.Members[w.ID]
	if w.session == nil || !listed || w.shuttingDown {
		return errors.Join(errors.New("the worker is not a member of its cluster"), w.cluster.Unavailable())
	}
	return w.cluster.Unavailable()
}
