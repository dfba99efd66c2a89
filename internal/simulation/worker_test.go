package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/dbname"
	"millrace/worker/budget"
	"millrace/worker/metrics"
	"millrace/worker/task"
)

const (
	lease          = 5 * time.Second
	quiesceTimeout = 5 * time.Second
)

// worker is one process under one lease. It starts, assigns and stops tasks as package worker does.
type worker struct {
	coordinator.Member
	world   *world
	name    string
	budget  *budget.Budget
	metrics *metrics.Metrics
	runners []*runner
	// expired is set once etcd has ended its lease, which it may not know.
	dead, expired bool
	frozenUntil   time.Time
	// freezesInCall delays the call that is being made, and then freezes the worker. The delay lets the batch's
	// commit to the group finish first, so that only the fence can stop the insert.
	freezesInCall bool
}

// runner is one run of one task.
type runner struct {
	world    *world
	worker   *worker
	id       int
	name     string
	task     *task.Task
	stop     context.CancelFunc
	running  context.Context
	revision int
	ending   bool
}

func (w *world) startWorker() {
	limit := int64(1 << 30)
	if w.lowMemory {
		limit = pick[int64](w.scheduler, 2<<10, 200<<10)
	}
	w.serial++
	k := &worker{
		world: w, name: fmt.Sprint("w", w.serial), budget: budget.New(limit), metrics: metrics.New(hclog.NewNullLogger()),
	}
	w.workers = append(w.workers, k)
	w.changed()
}

func (k *worker) frozen() bool { return !k.dead && time.Now().Before(k.frozenUntil) }

func (k *worker) whenAwake(run func()) {
	switch {
	case k.freezesInCall:
		k.freezesInCall = false
		k.world.after(k.world.upTo(time.Second), func() {
			k.freeze()
			k.whenAwake(run)
		})
	case k.frozen():
		k.world.after(time.Until(k.frozenUntil)+k.world.latency(), func() { k.whenAwake(run) })
	default:
		run()
	}
}

func (k *worker) reconcile() {
	w := k.world
	if k.dead || k.expired {
		return
	}
	replayer := slices.IndexFunc(w.plan.Tasks, func(t assign.Task) bool { return len(t.Partitions) > 0 })
	assignments := map[int]task.Assignment{}
	for i, t := range w.plan.Tasks {
		if t.Worker != k.name {
			continue
		}
		assignment := task.Assignment{Ledger: w.ledger}
		if w.target == coordinator.Running {
			assignment.Partitions = t.Partitions
			assignment.Replays = i == replayer
		}
		assignments[t.ID] = assignment
		if w.journals[t.ID] == nil {
			w.journals[t.ID] = &journal{}
		}
		if w.journals[t.ID].owner == nil {
			k.run(t.ID, assignment)
		}
	}
	for _, r := range k.runners {
		assignment, planned := assignments[r.id]
		assignment.Ledger = w.ledger
		if r.revision != w.revision {
			r.revision = w.revision
			r.task.Assign(assignment)
			synctest.Wait()
		}
		if !r.ending && (!planned || r.task.Config != w.config) {
			r.ending = true
			w.goroutines.Go(r.end)
			synctest.Wait()
		}
	}
}

func (k *worker) run(id int, assignment task.Assignment) {
	w := k.world
	w.serial++
	name := fmt.Sprintf("%s/t%d.%d", k.name, id, w.serial)
	r := &runner{world: w, worker: k, id: id, name: name, revision: w.revision}
	r.running, r.stop = context.WithCancel(context.Background())
	stored, err := w.journals[id].read()
	if err != nil {
		w.violate("journal", "%v", err)
	}
	if len(stored.Batches) > 0 {
		w.reach("takeover of a batch")
	}
	o := task.Options{
		ID: id, Config: w.config, Journal: stored, Store: store{r}, Source: source{r},
		Budget: k.budget, Metrics: k.metrics, Cluster: "simulated", CheckUnloaded: r.checkUnloaded,
		OtherFeeders: func(topic string, table dbname.Table) []coordinator.Feeder {
			return (&coordinator.State{
				Connectors: map[string]coordinator.Connector{connector: {}},
				Ledgers:    map[string]coordinator.Ledger{connector: w.ledger},
			}).OtherFeeders(connector, topic, table)
		},
		OpenSink: func(c *connectors.Config) task.Sink {
			if c != r.task.Config {
				w.reach("resend under an old config")
			}
			return &sink{runner: r, cached: map[dbname.Table]clickhouse.TableState{}}
		},
	}
	if w.sabotage != nil {
		w.sabotage(&o)
		o.Journal.Runs = stored.Runs
	}
	r.task = task.New(o, assignment)
	w.journals[id].owner = r
	k.runners = append(k.runners, r)
	w.goroutines.Go(func() {
		_ = r.task.Run(r.running)
		r.stop()
		_ = do(context.Background(), r, "disown", func() error {
			k.runners = slices.DeleteFunc(k.runners, func(o *runner) bool { return o == r })
			if r.owns() {
				w.journals[id].owner = nil
			}
			w.changed()
			return nil
		})
	})
	synctest.Wait()
}

// end stops a task at a batch boundary.
func (r *runner) end() {
	quiescing, cancel := context.WithTimeout(r.running, quiesceTimeout+time.Microsecond)
	defer cancel()
	_ = r.task.Quiesce(quiescing)
	_ = do(r.running, r, "stop", nothing)
	r.stop()
}

func (k *worker) halt() {
	k.dead = true
	for _, r := range k.runners {
		r.stop()
	}
}

func (k *worker) kill() {
	if w := k.world; !k.dead {
		w.logf("%s dies", k.name)
		k.halt()
		w.after(w.upTo(lease), k.expire)
		w.after(w.upTo(2*lease), w.startWorker)
	}
}

func (k *worker) expire() {
	k.world.logf("%s loses its lease", k.name)
	k.expired = true
	for _, j := range k.world.journals {
		if j.owner != nil && j.owner.worker == k {
			j.owner = nil
		}
	}
	k.world.changed()
}

// freeze stops a worker. If that costs it its lease, it goes on for a moment before it notices.
func (k *worker) freeze() {
	w := k.world
	if k.dead || k.frozen() {
		return
	}
	d := pick(w.scheduler, 0, lease, lease, receiveTimeout, tokenLife) + w.upTo(lease)
	w.logf("%s freezes for %s", k.name, d)
	k.frozenUntil = time.Now().Add(d)
	if d > lease {
		w.after(lease-w.upTo(time.Second), k.expire)
		w.after(d+w.upTo(time.Second), k.kill)
	}
}

// maybeFailWorker may freeze or kill a worker just as it makes a call.
func (w *world) maybeFailWorker(k *worker, call string) {
	switch {
	case strings.HasPrefix(call, "connect") && w.fault("freeze before the fence", 15):
		k.freezesInCall = true
	case strings.HasPrefix(call, "last byte") && w.fault("freeze after the fence", 15),
		w.fault("freeze", 200):
		k.freeze()
	case w.fault("death", 150):
		w.after(w.latency(), k.kill)
	}
}

// drain moves a worker's partitions away for a while, and perhaps its pending batches too.
func (k *worker) drain() {
	w := k.world
	k.Draining = true
	k.HandingOver = w.oneIn(2)
	w.changed()
	w.after(w.upTo(2*time.Second), func() {
		k.Member = coordinator.Member{}
		w.changed()
	})
}
