// Package task runs the batch protocol for one connector's share of partitions on one worker.
// docs/guarantee.md explains the protocol.
//
// Fetch loops decode records into pieces and queue them by partition (fill.go). Run cuts batches
// from the queues (cut.go) and is the only writer of the journal (journal.go). Each batch then has
// a goroutine, which makes the first attempt (send.go) and any later ones (resend.go), and sends
// its dead letters last (letters.go).
package task

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/dbname"
	"millrace/internal/retry"
	"millrace/internal/topic"
	"millrace/worker/budget"
	"millrace/worker/scan"
)

// lastWriteTimeout bounds the journal write with which a cancelled task ends.
const lastWriteTimeout = time.Second

// runIDLength gives a run's id 60 random bits.
const runIDLength = 12

// Options are fixed for a task's life. A new config means a new Task on the same journal.
type Options struct {
	ID     int
	Config *connectors.Config
	// Cluster is the cluster's unique id.
	Cluster string
	// Journal is what Store holds. Its batches may have landed.
	Journal  coordinator.Journal
	Store    Store
	Source   Source
	OpenSink func(*connectors.Config) Sink
	Budget   *budget.Budget
	Metrics  *Metrics
	// OtherFeeders is coordinator.State.OtherFeeders for this connector, as of the call.
	OtherFeeders func(topic string, table dbname.Table) []coordinator.Feeder
	// CheckUnloaded returns nil if no record from these positions on can have been loaded.
	CheckUnloaded func(context.Context, coordinator.Checkpoints) error
}

// Assignment is what the cluster wants of a task.
type Assignment struct {
	// Partitions are claimed once the ledger shows them parked. Any others are parked.
	Partitions assign.Set
	// Replays is set for the one task that carries out Ledger.Replay.
	Replays bool
	Ledger  coordinator.Ledger
}

// Task is one run of the protocol on one journal.
type Task struct {
	Options
	// run names this Task in the journal's history and in its commits to the group.
	run        string
	generation string
	sink       Sink
	account    *budget.Account
	sheets     *sheets
	repeats    repeats
	reader     scan.Reader
	goroutines sync.WaitGroup
	// wake asks Run for a step, wakeMirror the mirror for a round, and wakeCommitter for a commit.
	wake, wakeMirror, wakeCommitter signal
	// lettersReady is set once the dead-letter topic has been checked.
	lettersReady atomic.Bool
	// commitTook is how long the committer's last read and commit took together.
	commitTook time.Duration

	// mu guards the rest, and all partitions, lanes and batches. It is never held during I/O.
	mu         sync.Mutex
	assignment Assignment
	// reassigned is set until Run has acted on the assignment.
	reassigned bool
	// partitions are those of the journal, in order.
	partitions []*partition
	byID       map[topic.Partition]*partition
	lanes      map[dbname.Table]*lane
	batches    []*batch
	tags       uint64
	// queuedRows counts the rows of all queues; drained closes when some leave.
	queuedRows int
	drained    event
	// notBefore is when rate.max.rows allows the next batch.
	notBefore time.Time
	// dirty is set while the journal lags behind; saved closes when the next write is done.
	dirty bool
	saved event
	// putOff is since when that write has waited for a batch to record, or zero.
	putOff time.Time
	// stored is the journal as etcd has it.
	stored coordinator.Journal
	// quiet tasks cut no batch and claim no partition.
	quiet bool
	// mirrorErr says why the group forbids loading, or why it could not be asked.
	mirrorErr error
	rivals    rivals
	// claimedAt is when one of the claims last came to need confirming.
	claims         map[*partition]*claim
	claimedAt      time.Time
	throttledClaim throttledClaim
	commitRequests []*commitRequest
	// cautions are this task's own, which the assignment may not show yet.
	cautions []coordinator.LateInsertGuard
}

// New returns a task that does nothing until Run.
func New(o Options, first Assignment) *Task {
	t := &Task{
		Options: o, generation: generationOf(o.Config.Frozen()),
		wake: make(signal, 1), wakeMirror: make(signal, 1), repeats: repeats{turn: make(chan struct{}, 1)},
		byID: map[topic.Partition]*partition{}, lanes: map[dbname.Table]*lane{},
		run: rand.Text()[:runIDLength], wakeCommitter: make(signal, 1), claims: map[*partition]*claim{},
		assignment: first, reassigned: true,
	}
	t.adopt(o.Journal)
	return t
}

// Assign changes what the task should hold.
func (t *Task) Assign(a Assignment) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.assignment, t.reassigned = a, true
	t.wake.send()
}

// Run loads until ctx ends or the journal cannot be written. It leaves no goroutine behind.
func (t *Task) Run(ctx context.Context) error {
	t.sink, t.account = t.OpenSink(t.Config), t.Budget.Open()
	defer t.sink.Close()
	defer t.account.Close()
	t.sheets = &sheets{mapper: t.Config.Mapper, sink: t.sink, account: t.account}
	t.reader = t.Source.NewReader(filler{t})

	work, stop := context.WithCancel(ctx)
	defer stop()
	t.lookAhead(work)
	err := t.resume(work)
	t.goroutines.Go(func() { t.keepMirror(work) })
	t.goroutines.Go(func() { t.runCommitter(work) })
	for err == nil && ctx.Err() == nil {
		var wait time.Duration
		if wait, err = t.step(work); err == nil {
			sleep(ctx, wait, t.wake)
		}
	}
	stop()
	t.reader.Close()
	t.goroutines.Wait()
	if err != nil {
		return err
	}
	// Attempts that were cut off before the fence have withdrawn their batches. Storing that spares
	// the next owner a resend, and a doubt if ClickHouse has restarted by then.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWriteTimeout)
	defer cancel()
	t.mu.Lock()
	t.quiet = true
	t.mu.Unlock()
	_, err = t.step(last)
	return err
}

// step does what is due, and returns how long nothing more will be.
func (t *Task) step(ctx context.Context) (time.Duration, error) {
	t.mu.Lock()
	alarm := alarm{now: time.Now(), wait: time.Hour}
	for _, p := range t.partitions {
		t.steer(p, &alarm)
		p.stall.notice(alarm.now, p.at.Offset, t.lag(p) > 0 || !p.admitted && t.mirrorErr != nil || p.trouble() != nil)
	}
	if !t.quiet {
		t.cut(ctx, &alarm)
	}
	t.sheets.trim(&alarm, t.queuedRows == 0 && len(t.batches) == 0)
	write := t.prepareWrite(&alarm)
	t.mu.Unlock()

	err := t.write(ctx, write)
	return alarm.wait - time.Since(alarm.now), err
}

// Quiesce stops filling, and waits until no attempt is under way and the journal is stored. Under
// an assignment without partitions, all that can be parked is parked by then.
func (t *Task) Quiesce(ctx context.Context) error {
	return t.whenReady(ctx, func() (bool, error) {
		t.quiet = true
		t.wake.send()
		return !slices.ContainsFunc(t.batches, func(b *batch) bool { return b.busy }), nil
	})
}

// whenReady calls try under the lock until it is done, and then stores the journal.
func (t *Task) whenReady(ctx context.Context, try func() (done bool, err error)) error {
	for {
		t.mu.Lock()
		done, err := try()
		if done {
			return t.unlockAndSave(ctx)
		}
		t.mu.Unlock()
		if err != nil {
			return err
		}
		if err := retry.Sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
}
