// Package worker is one member of a cluster: it runs the tasks that the plan gives it, leads when it
// is elected, and answers for the whole cluster.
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
	"millrace/internal/retry"
	"millrace/worker/budget"
)

const (
	// settleTime is how long a task that must stop may go on with the inserts under way.
	settleTime = 5 * time.Second
	// drainTime is how long a draining worker keeps a journal whose batches will not settle.
	drainTime = 3 * time.Second
	// farewellTime bounds each request of a worker that is shutting down.
	farewellTime = time.Second
	// rereadTime is how often secret files are read again.
	rereadTime = 5 * time.Second
)

// Options describe a worker.
type Options struct {
	ID string
	// Address is where other workers reach this one, and Host the machine's name.
	Address, Host string
	LeaseTTL      time.Duration
	// Budget is the memory for fetches and batches, in bytes.
	Budget      int64
	Environment connectors.Environment
	Peers       Peers
	Log         hclog.Logger
}

// Worker is one member of a cluster.
type Worker struct {
	Options
	cluster *coordinator.Cluster
	budget  *budget.Budget
	locals  *locals
	wake    chan struct{}

	backlogs backlogs

	mu sync.Mutex
	// session is nil between leases.
	session *coordinator.Session
	// drainingSince is zero unless the worker is draining; leaving is set once it is shutting down.
	drainingSince time.Time
	leaving       bool
	runners       map[taskID]*runner
}

type taskID struct {
	connector string
	number    int
}

// New returns a worker that does nothing until Run.
func New(cluster *coordinator.Cluster, o Options) *Worker {
	o.Environment.Servers = &clickhouse.Servers{}
	return &Worker{
		Options: o, cluster: cluster, budget: budget.New(o.Budget), wake: make(chan struct{}, 1),
		locals:  &locals{env: o.Environment, log: o.Log, byName: map[string]*local{}},
		runners: map[taskID]*runner{},
	}
}

// Cluster returns the worker's access to the cluster's state.
func (w *Worker) Cluster() *coordinator.Cluster { return w.cluster }

// Ready returns why the worker is no working member, or nil if it is one.
func (w *Worker) Ready() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	state, _ := w.cluster.State()
	if _, listed := state.Members[w.ID]; w.session == nil || !listed || w.leaving {
		return errors.Join(errors.New("the worker is not a member of its cluster"), w.cluster.Unavailable())
	}
	return w.cluster.Unavailable()
}

// Run works until ctx ends, and then hands its partitions over, within about ten seconds. It
// outlasts outages of etcd and lost leases, and fails only on stored state that it cannot read.
func (w *Worker) Run(ctx context.Context) error {
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	watched := make(chan error, 1)
	go func() {
		watched <- w.cluster.Watch(watching)
		fail()
	}()
	for session := w.join(ctx); session != nil; session = w.join(ctx) {
		w.serve(ctx, session)
	}
	stopWatching()
	return <-watched
}

// join returns nil if ctx ends first.
func (w *Worker) join(ctx context.Context) *coordinator.Session {
	for said := ""; ; {
		if _, err := w.cluster.Await(ctx, (*coordinator.State).Known); err != nil || ctx.Err() != nil {
			return nil
		}
		session, err := w.cluster.Join(ctx, w.ID, w.member(), w.LeaseTTL)
		if err == nil {
			w.Log.Info("joined the cluster", "id", w.ID)
			return session
		}
		if err.Error() != said && ctx.Err() == nil {
			said = err.Error()
			w.Log.Warn("cannot join the cluster yet", "error", err)
		}
		_ = retry.Sleep(ctx, 250*time.Millisecond)
	}
}

func (w *Worker) member() coordinator.Member {
	w.mu.Lock()
	defer w.mu.Unlock()
	draining := !w.drainingSince.IsZero()
	return coordinator.Member{
		Address: w.Address, Host: w.Host, Draining: draining || w.leaving,
		HandingOver: draining && time.Since(w.drainingSince) > drainTime,
	}
}

// serve works under one lease, until that or ctx ends.
func (w *Worker) serve(ctx context.Context, session *coordinator.Session) {
	leased, end := context.WithCancel(context.WithoutCancel(ctx))
	var background, tasks sync.WaitGroup
	background.Go(func() {
		if errors.Is(session.KeepAlive(leased), coordinator.ErrLeaseLost) {
			w.Log.Warn("the lease has ended; other workers take this one's tasks, and it joins again")
			end()
		}
	})
	background.Go(func() { w.lead(leased, session) })
	background.Go(func() { w.announce(leased, session) })
	background.Go(func() { w.watchBacklogs(leased) })
	w.setSession(session)

	reread := time.NewTicker(rereadTime)
	defer reread.Stop()
	for ctx.Err() == nil && leased.Err() == nil {
		state, changed := w.cluster.State()
		w.reconcile(leased, session, state, &tasks)
		select {
		case <-changed:
		case <-w.wake:
		case <-reread.C:
			w.locals.reread()
		case <-ctx.Done():
		case <-leased.Done():
		}
	}
	if ctx.Err() != nil {
		w.handOver(leased, end, session, &tasks)
	}
	end()
	tasks.Wait()
	background.Wait()
	w.setSession(nil)
	farewell, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTime)
	defer cancel()
	_ = session.Leave(farewell)
}

func (w *Worker) setSession(session *coordinator.Session) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.session = session
}

// announce keeps the member record true, through failed writes and as a drain grows old.
func (w *Worker) announce(ctx context.Context, session *coordinator.Session) {
	for retry.Sleep(ctx, 500*time.Millisecond) == nil {
		state, _ := w.cluster.State()
		if member := w.member(); state.Members[w.ID] != member {
			_ = session.Announce(ctx, member)
		}
	}
}

// handOver parks what it can. Journals with batches that will not settle pass on with the lease.
func (w *Worker) handOver(ctx context.Context, abort func(), session *coordinator.Session, tasks *sync.WaitGroup) {
	w.Log.Info("handing over")
	defer time.AfterFunc(settleTime+2*farewellTime, abort).Stop()
	w.mu.Lock()
	w.leaving = true
	for _, r := range w.runners {
		r.retire()
	}
	w.mu.Unlock()
	announcing, cancel := context.WithTimeout(ctx, farewellTime)
	defer cancel()
	_ = session.Announce(announcing, w.member())
	tasks.Wait()

	// With no worker left to go on, this is a clean stop of every connector.
	sealing, cancel := context.WithTimeout(ctx, farewellTime)
	defer cancel()
	if state, err := w.cluster.Sync(sealing); err == nil && !hasTakers(state) {
		var seals sync.WaitGroup
		for name := range state.Connectors {
			seals.Go(func() { _ = w.seal(sealing, state, name) })
		}
		seals.Wait()
	}
}

func (w *Worker) poke() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}
