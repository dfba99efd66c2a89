package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"millrace/coordinator"
	"millrace/internal/retry"
	"millrace/worker/offsets"
	"millrace/worker/status"
)

const (
	// etcdRetryDelay is the wait before a failed write to etcd is repeated.
	etcdRetryDelay = 250 * time.Millisecond
	// announceInterval is how often the worker compares its member record with what that should say.
	announceInterval = 500 * time.Millisecond
	// drainTimeout is how long a draining worker keeps a journal whose batches do not settle.
	drainTimeout = 3 * time.Second
	// shutdownStepTimeout bounds each request of a worker that is shutting down.
	shutdownStepTimeout = time.Second
	// secretsInterval is how often secret files are read again.
	secretsInterval = 5 * time.Second
)

// join gets a lease and makes the worker a member. It keeps trying, and returns nil if ctx ends first.
func (w *Worker) join(ctx context.Context) *coordinator.Session {
	var lastLogged string
	for {
		if _, err := w.cluster.Await(ctx, (*coordinator.State).Known); err != nil || ctx.Err() != nil {
			return nil
		}
		session, err := w.cluster.Join(ctx, w.ID, w.member(), w.LeaseTTL)
		if err == nil {
			w.Log.Info("joined the cluster", "id", w.ID)
			return session
		}
		if err.Error() != lastLogged && ctx.Err() == nil {
			lastLogged = err.Error()
			w.Log.Warn("cannot join the cluster yet", "error", err)
		}
		_ = retry.Sleep(ctx, etcdRetryDelay)
	}
}

// serve works under one lease, until that lease or ctx ends.
func (w *Worker) serve(ctx context.Context, session *coordinator.Session) {
	// The tasks run under leased, which outlives ctx so that they can finish their batches during a shutdown.
	leased, abort := context.WithCancel(context.WithoutCancel(ctx))
	var background, runners sync.WaitGroup
	background.Go(func() {
		if errors.Is(session.KeepAlive(leased), coordinator.ErrLeaseLost) {
			w.Log.Warn("the lease has ended; other workers take this one's tasks, and it joins again")
			abort()
		}
	})
	background.Go(func() { w.leader.Run(leased, session) })
	background.Go(func() { w.announce(leased, session) })
	w.setSession(session)

	rereadSecrets := time.NewTicker(secretsInterval)
	defer rereadSecrets.Stop()
	for ctx.Err() == nil && leased.Err() == nil {
		state, changed := w.cluster.State()
		w.reconcile(leased, session, state, &runners)
		select {
		case <-changed:
		case <-w.runnerEnded:
		case <-rereadSecrets.C:
			w.configs.RereadSecrets()
		case <-ctx.Done():
		case <-leased.Done():
		}
	}
	if ctx.Err() != nil {
		deadline := time.AfterFunc(quiesceTimeout+2*shutdownStepTimeout, abort)
		w.handOver(leased, session, &runners)
		deadline.Stop()
	}
	abort()
	runners.Wait()
	background.Wait()
	w.setSession(nil)
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownStepTimeout)
	defer cancel()
	_ = session.Leave(leaving)
}

func (w *Worker) setSession(session *coordinator.Session) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.session = session
}

// member returns what the worker's record in etcd should say.
func (w *Worker) member() coordinator.Member {
	w.mu.Lock()
	defer w.mu.Unlock()
	draining := !w.drainingSince.IsZero()
	return coordinator.Member{
		Address:     w.Address,
		Host:        w.Host,
		Draining:    draining || w.shuttingDown,
		HandingOver: draining && time.Since(w.drainingSince) > drainTimeout,
	}
}

// announce rewrites the member record whenever it is out of date: after a failed write, or once a drain has
// lasted longer than drainTimeout.
func (w *Worker) announce(ctx context.Context, session *coordinator.Session) {
	for retry.Sleep(ctx, announceInterval) == nil {
		state, _ := w.cluster.State()
		if member := w.member(); state.Members[w.ID] != member {
			_ = session.Announce(ctx, member)
		}
	}
}

func (w *Worker) setDraining(drain bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case drain && w.drainingSince.IsZero():
		w.drainingSince = time.Now()
		w.Log.Info("draining")
	case !drain && !w.drainingSince.IsZero():
		w.drainingSince = time.Time{}
		w.Log.Info("taking partitions again")
	}
}

// handOver has every task park its offsets, and waits for that. A journal whose batches do not settle in time goes
// to another worker when the lease ends.
func (w *Worker) handOver(ctx context.Context, session *coordinator.Session, runners *sync.WaitGroup) {
	w.Log.Info("handing over")
	w.mu.Lock()
	w.shuttingDown = true
	for _, r := range w.runners {
		r.retire()
	}
	w.mu.Unlock()
	announcing, cancel := context.WithTimeout(ctx, shutdownStepTimeout)
	defer cancel()
	_ = session.Announce(announcing, w.member())
	runners.Wait()
	w.commitIfLastWorker(ctx)
}

// commitIfLastWorker commits every connector's offsets as final if no worker is left to go on loading. Shutting
// down a whole cluster is then as clean as stopping each of its connectors.
func (w *Worker) commitIfLastWorker(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, shutdownStepTimeout)
	defer cancel()
	state, err := w.cluster.Sync(ctx)
	if err != nil || !status.AllDraining(state) {
		return
	}
	var commits sync.WaitGroup
	for name := range state.Connectors {
		commits.Go(func() { _ = offsets.CommitFinal(ctx, w.cluster, w.configs, state, name) })
	}
	commits.Wait()
}
