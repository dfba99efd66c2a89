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
	"millrace/worker/configs"
	"millrace/worker/metrics"
	"millrace/worker/offsets"
	"millrace/worker/task"
)

const (
	// quiesceTimeout is how long a task that must stop may go on with the inserts that are under way.
	quiesceTimeout = 5 * time.Second
	// restartDelay is the wait before a task that has failed is started again.
	restartDelay = time.Second
)

// runner owns one journal, and keeps a task running on it. It starts a new task after a failure, a restart or a
// change of config.
type runner struct {
	id      taskID
	cluster *coordinator.Cluster
	session *coordinator.Session
	budget  *budget.Budget

	mu      sync.Mutex
	desired desiredState
	// retired is set once the runner is to park its offsets, give up the journal and end.
	retired bool
	// task is nil between two tasks. problem then says why, if the last one failed.
	task    *task.Task
	problem metrics.Problem
	// interrupt ends the current task at a batch boundary.
	interrupt context.CancelFunc
}

// setDesired passes a new assignment to the running task, or interrupts the task if it needs a new config.
func (r *runner) setDesired(desired desiredState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.desired
	sameConfig := desired.connector == old.connector
	if r.retired || (sameConfig && desired.revision == old.revision) {
		return
	}
	r.desired = desired
	// With an invalid config no task runs that could take the assignment, so runTask must start over.
	if !sameConfig || desired.restarts != old.restarts || desired.connector.Err != nil {
		r.interrupt()
	}
	if r.task != nil && r.task.Config == desired.connector.Config {
		r.task.Assign(desired.subscribedAssignment())
	}
}

// retire takes all partitions from the task, and makes the runner end.
func (r *runner) retire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.retired = true
	r.desired.assignment = task.Assignment{Ledger: r.desired.assignment.Ledger}
	if r.task != nil {
		r.task.Assign(r.desired.assignment)
	}
	r.interrupt()
}

// current returns the running task, or nil and why none runs.
func (r *runner) current() (*task.Task, metrics.Problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.task, r.problem
}

// run runs one task after another, until the runner is retired or ctx ends.
func (r *runner) run(ctx context.Context) {
	for ctx.Err() == nil {
		uninterrupted, interrupt := context.WithCancel(ctx)
		r.mu.Lock()
		desired := r.desired
		retired := r.retired
		r.interrupt = interrupt
		r.mu.Unlock()
		if retired {
			interrupt()
			break
		}
		err := r.runTask(ctx, uninterrupted, desired)
		if err != nil && uninterrupted.Err() == nil {
			r.recordFailure(desired.connector, err)
			_ = retry.Sleep(uninterrupted, restartDelay)
		}
		interrupt()
	}
	// Until the journal is disowned, no other worker can take it for as long as this one's lease lasts.
	for ctx.Err() == nil && r.session.Disown(ctx, r.id.connector, r.id.number) != nil {
		_ = retry.Sleep(ctx, etcdRetryDelay)
	}
}

func (r *runner) recordFailure(connector *configs.Connector, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.problem = metrics.ProblemOf(err, connector.Config.Redact)
	// Being fenced is a normal part of a journal's move to another worker.
	r.problem.Failed = !errors.Is(err, coordinator.ErrFenced)
	connector.Metrics.LogProblem(r.problem)
}

// runTask runs one task until it fails. When uninterrupted ends, the task stops at a batch boundary. When ctx
// ends, it stops at once.
func (r *runner) runTask(ctx, uninterrupted context.Context, desired desiredState) error {
	store, journal, err := r.session.Own(uninterrupted, r.id.connector, r.id.number)
	if err != nil {
		return err
	}
	connector := desired.connector
	if connector.Err != nil {
		r.recordFailure(connector, connector.Err)
		if err := parkUnassigned(uninterrupted, store, journal, desired.assignment.Partitions); err != nil {
			return err
		}
		<-uninterrupted.Done()
		return nil
	}
	client := kafka.Open(connector.Config.Kafka)
	defer client.Close()
	options := r.taskOptions(desired, client, store, journal)

	r.mu.Lock()
	// The assignment may have changed while the journal was read, and there was no task to pass it to.
	desired.assignment = r.desired.assignment
	t := task.New(options, desired.subscribedAssignment())
	r.task = t
	r.problem = metrics.Problem{}
	r.mu.Unlock()

	running, stop := context.WithCancel(ctx)
	defer stop()
	unregister := context.AfterFunc(uninterrupted, func() {
		quiescing, cancel := context.WithTimeout(running, quiesceTimeout)
		defer cancel()
		_ = t.Quiesce(quiescing)
		stop()
	})
	defer unregister()
	err = t.Run(running)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.task = nil
	return err
}

// taskOptions connects a task to Kafka, ClickHouse and etcd.
func (r *runner) taskOptions(
	desired desiredState, client *kafka.Client, store task.Store, journal coordinator.Journal,
) task.Options {
	config := desired.connector.Config
	return task.Options{
		ID:      r.id.number,
		Config:  config,
		Cluster: desired.clusterID,
		Journal: journal,
		Store:   store,
		Source:  task.KafkaSource(client),
		Budget:  r.budget,
		Metrics: desired.connector.Metrics,
		OtherFeeders: func(topicName string, table dbname.Table) []coordinator.Feeder {
			state, _ := r.cluster.State()
			return state.OtherFeeders(r.id.connector, topicName, table)
		},
		CheckUnloaded: func(ctx context.Context, from coordinator.Checkpoints) error {
			return offsets.CheckUnloaded(ctx, config, client, from)
		},
		OpenSink: func(c *connectors.Config) task.Sink {
			options := c.ClickHouse
			options.Log = func(message string) { desired.connector.Metrics.LogEvent(metrics.EventState, message) }
			return clickhouse.Open(options)
		},
	}
}

// parkUnassigned parks the journal's partitions that are neither assigned nor in a pending batch. It lets a
// connector be paused, deleted or moved even if this worker cannot parse its config, and so runs no task.
func parkUnassigned(ctx context.Context, store task.Store, journal coordinator.Journal, assigned assign.Set) error {
	isPending := func(p topic.Partition) bool {
		return slices.ContainsFunc(journal.Batches, func(batch coordinator.Batch) bool {
			_, found := batch.Ranges.Find(p)
			return found
		})
	}
	park := slices.DeleteFunc(journal.Checkpoints.Partitions(), func(p topic.Partition) bool {
		return assigned.Has(p) || isPending(p)
	})
	if len(park) == 0 {
		return nil
	}
	_, err := store.Move(ctx, journal, park, nil)
	return err
}
