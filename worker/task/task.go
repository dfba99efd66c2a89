// Package task runs the batch protocol for one connector's share of partitions on one worker.
// docs/guarantee.md explains the protocol, and state.go has the states of batches and blocks.
//
// A record takes this path:
//
//  1. Fetch loops decode it into a segment, and queue that in its partition (consumer.go, queue.go).
//  2. Run cuts batches from the queues (cut.go), and is the only writer of the journal (journal.go).
//  3. Each batch has a goroutine (deliver.go). It makes the first attempt (send.go) and any later ones (resend.go),
//     with one insert for each block (insert.go), and produces the dead letters last (deadletters.go).
//
// Beside that, two goroutines commit the offsets to the consumer group, which keeps other clusters from loading
// the same records (groupsync.go, committer.go, claim.go).
package task

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/dbname"
	"millrace/internal/retry"
	"millrace/internal/topic"
	"millrace/worker/budget"
	"millrace/worker/decode"
	"millrace/worker/metrics"
	"millrace/worker/scan"
)

const (
	// lastWriteTimeout limits the journal write with which a cancelled task ends.
	lastWriteTimeout = time.Second
	// runIDLength gives a run's id 60 random bits.
	runIDLength = 12
	// readyPollInterval is how often a command checks whether the task is ready for it.
	readyPollInterval = 5 * time.Millisecond
)

// Options are fixed for a task's life. A new config means a new Task on the same journal.
type Options struct {
	ID     int
	Config *connectors.Config
	// Cluster is the cluster's unique id.
	Cluster string
	// Journal is what Store holds at the start. Its batches may have landed.
	Journal  coordinator.Journal
	Store    Store
	Source   Source
	OpenSink func(*connectors.Config) Sink
	Budget   *budget.Budget
	Metrics  *metrics.Metrics
	// OtherFeeders is coordinator.State.OtherFeeders for this connector, as of the call.
	OtherFeeders func(topic string, table dbname.Table) []coordinator.Feeder
	// CheckUnloaded returns nil if no record from these positions on can have been loaded.
	CheckUnloaded func(context.Context, coordinator.Checkpoints) error
}

// Assignment is what the cluster wants of a task.
type Assignment struct {
	// Partitions are claimed once the ledger shows them parked. The task parks any others that it holds.
	Partitions assign.Set
	// Replays is set for the one task that carries out Ledger.Replay.
	Replays bool
	Ledger  coordinator.Ledger
}

// Task is one run of the protocol on one journal.
type Task struct {
	Options
	// runID names this Task in the journal's history and in its commits to the group.
	runID string
	// generation names the frozen keys of Config.
	generation string
	// wake makes Run take a step.
	wake signal

	journal      *journalWriter
	queues       *queues
	cutter       *cutter
	deadLetters  *deadLetterProducer
	committer    *groupCommitter
	groupSync    *groupSync
	guards       *lateInsertGuards
	repeats      *decode.RepeatCache
	recentBlocks recentBlocks
	calls        *callList

	// Run sets these before it starts any goroutine. It holds the lock, because Report may be called at any time.
	sink         Sink
	account      *budget.Account
	pool         *decode.Pool
	reader       scan.Reader
	kafkaEngines *kafkaEngineCheck
	goroutines   sync.WaitGroup

	// mu guards the fields below, all partitions, batches and blocks, and the parts above that point back to the
	// task. It is never held during I/O.
	mu         sync.Mutex
	assignment Assignment
	// reassigned is set until Run has acted on the assignment.
	reassigned bool
	// quiescing is set once the task is to fetch nothing, start no attempt and claim no partition.
	quiescing bool
	// partitions are the journal's partitions, in order.
	partitions []*partition
	byID       map[topic.Partition]*partition
	// batches are the pending ones, oldest first.
	batches []*batch
	// rejectedAt is when each table last rejected a row.
	rejectedAt map[dbname.Table]time.Time
	// anyProgress restarts whenever a partition advances. handover runs while an assigned partition is not yet held.
	anyProgress, handover metrics.StallTimer
}

// New returns a task that does nothing until Run.
func New(o Options, first Assignment) *Task {
	calls := &callList{}
	o = withTrackedPorts(o, calls)
	t := &Task{
		calls:      calls,
		Options:    o,
		runID:      rand.Text()[:runIDLength],
		generation: generationOf(o.Config.RowKeys()),
		wake:       newSignal(),
		repeats:    decode.NewRepeatCache(),
		assignment: first,
		reassigned: true,
		byID:       map[topic.Partition]*partition{},
		rejectedAt: map[dbname.Table]time.Time{},
	}
	t.journal = &journalWriter{task: t}
	t.queues = &queues{task: t}
	t.cutter = &cutter{task: t, batchGroups: map[dbname.Table]*batchGroup{}}
	t.deadLetters = &deadLetterProducer{task: t}
	t.committer = &groupCommitter{task: t, wake: newSignal(), claims: claims{}}
	t.groupSync = &groupSync{task: t, wake: newSignal()}
	t.guards = &lateInsertGuards{store: o.Store, atLeastOnce: o.Config.ClickHouse.AtLeastOnce, ledger: t.ledger}
	t.journal.adopt(o.Journal)
	return t
}

// Assign changes what the task should hold.
func (t *Task) Assign(a Assignment) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.assignment = a
	t.reassigned = true
	t.wake.send()
}

// ledger returns the latest ledger that the task knows. It takes the lock.
func (t *Task) ledger() coordinator.Ledger {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.assignment.Ledger
}

// Run loads until ctx ends or the journal cannot be written. It leaves no goroutine behind.
func (t *Task) Run(ctx context.Context) error {
	t.mu.Lock()
	t.sink = t.OpenSink(t.Config)
	defer t.sink.Close()
	t.account = t.Budget.Open()
	defer t.account.Close()
	t.pool = decode.NewPool(t.Config.Mapper, t.sink, t.account)
	t.kafkaEngines = &kafkaEngineCheck{sink: t.sink, config: t.Config}
	t.reader = t.Source.NewReader(newConsumer(t))
	t.mu.Unlock()

	work, stop := context.WithCancel(ctx)
	defer stop()
	t.prefetchSchema(work)
	err := t.takeOverBatches(work)
	t.goroutines.Go(func() { t.groupSync.run(work) })
	t.goroutines.Go(func() { t.committer.run(work) })
	for err == nil && ctx.Err() == nil {
		var wait time.Duration
		if wait, err = t.step(work); err == nil {
			_ = retry.SleepOrWake(ctx, wait, t.wake)
		}
	}
	stop()
	t.reader.Close()
	t.goroutines.Wait()
	if err != nil {
		return err
	}
	// Attempts that were cut off before the fence have withdrawn their batches. Unless that is stored, the next
	// owner resends them, and holds their blocks in doubt if ClickHouse has restarted by then.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWriteTimeout)
	defer cancel()
	t.mu.Lock()
	t.quiescing = true
	t.mu.Unlock()
	_, err = t.step(last)
	return err
}

// step does what is due, and returns how long Run may sleep unless it is woken.
func (t *Task) step(ctx context.Context) (time.Duration, error) {
	t.mu.Lock()
	wakeup := newWakeup()
	for _, p := range t.partitions {
		t.updateFetching(p, wakeup)
	}
	t.observeProgress(wakeup.now)
	if !t.quiescing {
		t.cutter.cutDueBatches(ctx, wakeup)
	}
	idle := t.queues.rows == 0 && len(t.batches) == 0
	if next := t.pool.Trim(wakeup.now, idle); !next.IsZero() {
		wakeup.at(next)
	}
	write := t.journal.prepareWrite(wakeup)
	t.mu.Unlock()

	err := t.journal.write(ctx, write)
	return wakeup.wait - time.Since(wakeup.now), err
}

// Quiesce stops fetching, and waits until no attempt is under way and the journal is stored. Under an
// assignment without partitions, every partition that can be parked is parked by then.
func (t *Task) Quiesce(ctx context.Context) error {
	return t.applyWhenReady(ctx, func() (bool, error) {
		t.quiescing = true
		t.wake.send()
		return !slices.ContainsFunc(t.batches, (*batch).isAttempting), nil
	})
}

// applyWhenReady calls try under the lock until it is done or fails. Once it is done, the journal is stored.
func (t *Task) applyWhenReady(ctx context.Context, try func() (done bool, err error)) error {
	for {
		t.mu.Lock()
		done, err := try()
		if done {
			return t.journal.unlockAndSave(ctx)
		}
		t.mu.Unlock()
		if err != nil {
			return err
		}
		if err := retry.Sleep(ctx, readyPollInterval); err != nil {
			return err
		}
	}
}

func (t *Task) logProblem(err error) { t.Metrics.LogProblem(metrics.ProblemOf(err, t.Config.Redact)) }
