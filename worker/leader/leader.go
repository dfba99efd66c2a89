// Package leader does the work that only one worker of a cluster may do: it writes the plans, runs a controller
// for each connector, and measures the lag of the connectors that are not loading.
//
// Every worker runs a Leader. It is idle unless that worker has won the election.
package leader

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/retry"
	"millrace/worker/api"
	"millrace/worker/configs"
	"millrace/worker/metrics"
	"millrace/worker/status"
)

// retryDelay is the wait after a write to etcd has failed.
const retryDelay = 100 * time.Millisecond

// Viewer collects the reports of all workers.
type Viewer interface {
	View(ctx context.Context, q api.Query) status.View
}

// Options describe the worker that a Leader belongs to.
type Options struct {
	ID      string
	Cluster *coordinator.Cluster
	Configs *configs.Cache
	Viewer  Viewer
	Log     hclog.Logger
}

// Leader is one worker's candidate for the election. It is safe for concurrent use.
type Leader struct {
	id      string
	cluster *coordinator.Cluster
	configs *configs.Cache
	viewer  Viewer
	log     hclog.Logger

	mu sync.Mutex
	// problems holds, by connector, why its controller's last round failed.
	problems map[string]metrics.Problem
	// backlogs holds the lag of the connectors that are not loading.
	backlogs map[string]int64
}

// New returns a Leader that does nothing until Run.
func New(o Options) *Leader {
	return &Leader{
		id: o.ID, cluster: o.Cluster, configs: o.Configs, viewer: o.Viewer, log: o.Log,
		problems: map[string]metrics.Problem{},
	}
}

// Run campaigns whenever the cluster has no leader, and leads while this worker is elected. It returns when ctx
// and all its work have ended.
func (l *Leader) Run(ctx context.Context, session *coordinator.Session) {
	var running sync.WaitGroup
	defer running.Wait()
	notLoading := make(chan []string)
	running.Go(func() { l.watchWaits(ctx, notLoading) })
	running.Go(func() { l.measureBacklogs(ctx, notLoading) })
	controllers := map[string]*controller{}
	wasLeader := false
	for ctx.Err() == nil {
		state, changed := l.cluster.State()
		isLeader := state.Leader == l.id
		if isLeader && !wasLeader {
			l.log.Info("leading the cluster")
		}
		wasLeader = isLeader
		for name, c := range controllers {
			if !isLeader || !configs.Exists(state, name) {
				c.stop()
				delete(controllers, name)
			}
		}
		var err error
		switch {
		case state.Leader == "":
			err = session.Campaign(ctx)
		case isLeader:
			for name := range state.Connectors {
				revision := l.cluster.Revision(state, name)
				if controllers[name] == nil {
					controllers[name] = l.startController(ctx, session, name, revision, &running)
				}
				controllers[name].wakeIfChanged(revision)
			}
			snapshot := l.snapshot(state)
			err = session.WritePlans(ctx, state, snapshot, assign.Plans(snapshot))
		}
		if err != nil {
			_ = retry.SleepOrWake(ctx, retryDelay, changed)
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// snapshot returns the input from which plans are made.
func (l *Leader) snapshot(state *coordinator.State) assign.Snapshot {
	return state.Snapshot(func(name string) int { return l.configs.Get(state, name).Config.TasksMax })
}

// Problem returns why the leader's own work for a connector fails. It is empty on other workers.
func (l *Leader) Problem(name string) metrics.Problem {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.problems[name]
}

func (l *Leader) setProblem(name string, problem metrics.Problem) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if problem.Text == "" {
		delete(l.problems, name)
	} else {
		l.problems[name] = problem
	}
}
