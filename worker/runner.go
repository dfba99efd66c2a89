package worker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/dbname"
	"millrace/internal/retry"
	"millrace/internal/topic"
	"millrace/worker/budget"
	"millrace/worker/task"
)

// reconcile starts, steers and retires runners so that they match the plans.
func (w *Worker) reconcile(ctx context.Context, session *coordinator.Session, state *coordinator.State, tasks *sync.WaitGroup) {
	w.locals.forgetDeleted(state)
	w.mu.Lock()
	defer w.mu.Unlock()
	planned := map[taskID]bool{}
	for name, plan := range state.Plans {
		replayer := slices.IndexFunc(plan.Tasks, func(t assign.Task) bool { return len(t.Partitions) > 0 })
		for i, t := range plan.Tasks {
			if t.Worker != w.ID {
				continue
			}
			id, connector := taskID{name, t.ID}, state.Connectors[name]
			planned[id] = true
			g := goal{
				local: w.locals.get(state, name), restarts: connector.Restarts, cluster: state.Identity.ID,
				revision: w.cluster.Revision(state, name), assignment: task.Assignment{Ledger: state.Ledgers[name]},
			}
			if connector.Target == coordinator.Running {
				g.assignment.Partitions, g.assignment.Replays = t.Partitions, i == replayer
			}
			if r := w.runners[id]; r != nil {
				r.aim(g)
				continue
			}
			r := &runner{id: id, cluster: w.cluster, session: session, budget: w.budget, goal: g, interrupt: func() {}}
			w.runners[id] = r
			tasks.Go(func() {
				r.run(ctx)
				w.mu.Lock()
				defer w.mu.Unlock()
				delete(w.runners, id)
				w.poke()
			})
		}
	}
	for id, r := range w.runners {
		if !planned[id] {
			r.retire()
		}
	}
}

// goal is what a runner should be doing.
type goal struct {
	local      *local
	restarts   int
	cluster    string
	revision   int64
	assignment task.Assignment
}

// assigned leaves out the topics that the config no longer selects. The plan follows a new config
// only when the leader has asked Kafka, and until then their rows would go to the new config's table.
func (g goal) assigned() task.Assignment {
	a := g.assignment
	if g.local.err == nil {
		a.Partitions = slices.DeleteFunc(slices.Clone(a.Partitions), func(p topic.Partition) bool { return !g.local.config.Subscribes(p.Topic) })
	}
	return a
}

// runner owns one journal, and keeps a task running on it: a new one after each change of config.
type runner struct {
	id      taskID
	cluster *coordinator.Cluster
	session *coordinator.Session
	budget  *budget.Budget

	mu      sync.Mutex
	goal    goal
	retired bool
	// task is nil between runs, and trouble then says why.
	task    *task.Task
	trouble task.Problem
	// interrupt ends the current run at a batch boundary.
	interrupt context.CancelFunc
}

func (r *runner) aim(g goal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.goal
	if r.retired || g.local == old.local && g.revision == old.revision {
		return
	}
	r.goal = g
	if g.local != old.local || g.restarts != old.restarts || g.local.err != nil {
		r.interrupt()
	}
	if r.task != nil && r.task.Config == g.local.config {
		r.task.Assign(g.assigned())
	}
}

func (r *runner) retire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.retired, r.goal.assignment = true, task.Assignment{Ledger: r.goal.assignment.Ledger}
	if r.task != nil {
		r.task.Assign(r.goal.assignment)
	}
	r.interrupt()
}

func (r *runner) run(ctx context.Context) {
	for ctx.Err() == nil {
		uninterrupted, interrupt := context.WithCancel(ctx)
		r.mu.Lock()
		g, retired := r.goal, r.retired
		r.interrupt = interrupt
		r.mu.Unlock()
		if retired {
			interrupt()
			break
		}
		if err := r.once(ctx, uninterrupted, g); err != nil && uninterrupted.Err() == nil {
			r.fail(g, err)
			_ = retry.Sleep(uninterrupted, time.Second)
		}
		interrupt()
	}
	// Left undone, this would keep the journal from its next owner for as long as the lease lasts.
	for ctx.Err() == nil && r.session.Disown(ctx, r.id.connector, r.id.number) != nil {
		_ = retry.Sleep(ctx, 250*time.Millisecond)
	}
}

func (r *runner) fail(g goal, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trouble = task.ProblemOf(err, g.local.config.Redact)
	r.trouble.Failed = !errors.Is(err, coordinator.ErrFenced)
	g.local.meter.LogProblem(r.trouble)
}

// once runs one task, until it fails or uninterrupted ends.
func (r *runner) once(ctx, uninterrupted context.Context, g goal) error {
	store, journal, err := r.session.Own(uninterrupted, r.id.connector, r.id.number)
	if err != nil {
		return err
	}
	if g.local.err != nil {
		r.fail(g, g.local.err)
		if err := parkUnwanted(uninterrupted, store, journal, g.assignment.Partitions); err != nil {
			return err
		}
		<-uninterrupted.Done()
		return nil
	}
	client := kafka.Open(g.local.config.Kafka)
	defer client.Close()
	r.mu.Lock()
	// The assignment may be newer than the config, if this run has been interrupted already.
	g.assignment = r.goal.assignment
	t := task.New(task.Options{
		ID: r.id.number, Config: g.local.config, Cluster: g.cluster, Journal: journal, Store: store,
		Source: task.KafkaSource(client), Budget: r.budget, Metrics: g.local.meter,
		OtherFeeders: func(topic string, table dbname.Table) []coordinator.Feeder {
			state, _ := r.cluster.State()
			return state.OtherFeeders(r.id.connector, topic, table)
		},
		CheckUnloaded: func(ctx context.Context, from coordinator.Checkpoints) error {
			return checkUnloaded(ctx, g.local.config, client, from)
		},
		OpenSink: func(c *connectors.Config) task.Sink { return clickhouse.Open(c.ClickHouse) },
	}, g.assigned())
	r.task, r.trouble = t, task.Problem{}
	r.mu.Unlock()

	running, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(uninterrupted, func() {
		settling, cancel := context.WithTimeout(running, settleTime)
		defer cancel()
		_ = t.Quiesce(settling)
		stop()
	})()
	err = t.Run(running)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.task = nil
	return err
}

// parkUnwanted lets a connector be paused, deleted or moved even by a worker that cannot run it.
func parkUnwanted(ctx context.Context, store task.Store, journal coordinator.Journal, wanted assign.Set) error {
	park := slices.DeleteFunc(journal.Checkpoints.Partitions(), func(p topic.Partition) bool {
		return wanted.Has(p) || slices.ContainsFunc(journal.Batches, func(b coordinator.Batch) bool {
			_, pending := b.Ranges.Find(p)
			return pending
		})
	})
	if len(park) == 0 {
		return nil
	}
	_, err := store.Move(ctx, journal, park, nil)
	return err
}

func (r *runner) current() (*task.Task, task.Problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.task, r.trouble
}
