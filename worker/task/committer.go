package task

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/internal/retry"
)

var errUnconfirmed = errors.New("a commit to the connector's Kafka group is not confirmed yet")

// groupCommitter makes all of a task's commits to the consumer group, on one goroutine. So they reach the group in
// order, and one commit serves every request that is waiting. The task's lock guards it.
type groupCommitter struct {
	task     *Task
	wake     signal
	requests []*commitRequest
	claims   claims
	// lastClaimed is when a claim last became unconfirmed.
	lastClaimed time.Time
	// lastDuration is how long the last read and commit took together.
	lastDuration time.Duration
	// throttleErr is the throttle that last made a commit slow. It holds batches up until throttledUntil.
	throttleErr    error
	throttledUntil time.Time
}

// commitRequest is a request to commit the stored offsets of a set of partitions.
type commitRequest struct {
	partitions []*partition
	// minWrite is set by a batch, which needs confirmed commits that name this journal write or a later one. It is
	// 0 for a round of groupSync, which is satisfied by the next commit.
	minWrite int64
	// done is closed once err is set.
	done chan struct{}
	err  error
}

func (r *commitRequest) isForBatch() bool { return r.minWrite > 0 }

// await has a time limit, since the caller may be holding an insert open.
func (r *commitRequest) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, groupTimeout)
	defer cancel()
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", errUnconfirmed, ctx.Err())
	}
}

// requestForBatch requests the commits without which no block of a batch may pass the fence.
func (c *groupCommitter) requestForBatch(b *batch) *commitRequest {
	c.task.mu.Lock()
	defer c.task.mu.Unlock()
	lastWrite := c.task.journal.stored.Runs.Last().Writes
	return c.addRequest(c.partitionsFor(b), max(lastWrite, 1))
}

// requestForSync requests one commit, which need not be confirmed.
func (c *groupCommitter) requestForSync(partitions []*partition) *commitRequest {
	c.task.mu.Lock()
	defer c.task.mu.Unlock()
	return c.addRequest(partitions, 0)
}

func (c *groupCommitter) addRequest(partitions []*partition, minWrite int64) *commitRequest {
	r := &commitRequest{partitions: partitions, minWrite: minWrite, done: make(chan struct{})}
	c.requests = append(c.requests, r)
	c.wake.send()
	return r
}

// allPartitions returns those that the task commits for. The caller holds the lock.
func (c *groupCommitter) allPartitions() []*partition {
	t := c.task
	return slices.DeleteFunc(slices.Clone(t.partitions), func(p *partition) bool { return p.parking || t.isReplay(p.id) })
}

// partitionsFor returns the partitions whose commits a batch needs. The dead-letter topic gets no commits, so a
// replay needs the commits of all other partitions instead. The caller holds the lock.
func (c *groupCommitter) partitionsFor(b *batch) (partitions []*partition) {
	for _, r := range b.Ranges {
		if c.task.isReplay(r.Partition) {
			return c.allPartitions()
		}
		if p := c.task.byID[r.Partition]; p != nil && !p.parking {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

func (c *groupCommitter) run(ctx context.Context) {
	t := c.task
	for ctx.Err() == nil {
		due, wait := c.dueRequests()
		if len(due) == 0 {
			_ = retry.SleepOrWake(ctx, wait, c.wake)
			continue
		}
		if c.saveRunID(ctx) != nil {
			return
		}
		committing, cancel := kafka.WithTimeout(ctx, groupTimeout)
		err := c.readAndCommit(committing, c.partitionsToCommit(due))
		cancel()
		if fault.KindOf(err) == fault.Setup {
			t.groupSync.setErr(err)
		}
		// An error ends every request. After a success, the requests of batches go on until their claims are confirmed.
		t.mu.Lock()
		c.completeRequests(err, func(r *commitRequest) bool {
			return err != nil || (!r.isForBatch() && slices.Contains(due, r))
		})
		t.mu.Unlock()
	}
}

// dueRequests completes the requests that are satisfied. It returns those that need a commit now, and how long it
// is until another does.
func (c *groupCommitter) dueRequests() (due []*commitRequest, wait time.Duration) {
	c.task.mu.Lock()
	defer c.task.mu.Unlock()
	c.completeRequests(nil, func(r *commitRequest) bool {
		return r.isForBatch() && c.claims.allConfirmed(r.partitions, r.minWrite)
	})
	wakeup := newWakeup()
	tooEarlyToConfirm := func(p *partition) bool { return !p.parking && !wakeup.reached(c.claims.of(p).confirmAt) }
	for _, r := range c.requests {
		if !r.isForBatch() || !slices.ContainsFunc(r.partitions, tooEarlyToConfirm) {
			due = append(due, r)
		}
	}
	return due, wakeup.wait
}

// completeRequests ends the chosen requests with err, which may be nil. The caller holds the lock.
func (c *groupCommitter) completeRequests(err error, chosen func(*commitRequest) bool) {
	var waiting []*commitRequest
	for _, r := range c.requests {
		if chosen(r) {
			r.err = err
			close(r.done)
		} else {
			waiting = append(waiting, r)
		}
	}
	c.requests = waiting
}

// saveRunID returns once the journal names this run. A commit that named a run which etcd does not know would look
// like that of another cluster.
func (c *groupCommitter) saveRunID(ctx context.Context) error {
	t := c.task
	t.mu.Lock()
	if t.journal.stored.Runs.Last().ID != t.runID {
		return t.journal.unlockAndSave(ctx)
	}
	t.mu.Unlock()
	return nil
}

// partitionsToCommit returns the partitions of the given requests, and of the batches that are about to make one.
func (c *groupCommitter) partitionsToCommit(due []*commitRequest) (partitions []*partition) {
	c.task.mu.Lock()
	defer c.task.mu.Unlock()
	for _, r := range due {
		partitions = append(partitions, r.partitions...)
	}
	for _, b := range c.task.batches {
		if b.isRecorded() && b.isAttempting() {
			partitions = append(partitions, c.partitionsFor(b)...)
		}
	}
	sortByID(partitions)
	return slices.Compact(partitions)
}

// noteSlowCommit remembers a throttle that has delayed the confirmation of a claim. The caller holds the lock.
func (c *groupCommitter) noteSlowCommit(confirmAt time.Time) {
	if err := c.task.Source.Throttled(); err != nil {
		c.throttleErr = err
		// The commit that confirms the claim takes a moment too.
		c.throttledUntil = confirmAt.Add(slowCommit)
	}
}

// throttle returns the Kafka throttle that slows the task, if one does. The caller holds the lock.
func (c *groupCommitter) throttle() error {
	if err := c.task.Source.Throttled(); err != nil {
		return err
	}
	if time.Now().Before(c.throttledUntil) {
		return c.throttleErr
	}
	return nil
}

func (c *groupCommitter) isThrottled() bool {
	c.task.mu.Lock()
	defer c.task.mu.Unlock()
	return c.throttle() != nil
}

// awaitWhileThrottled waits for a request beyond the usual time limit, for as long as the task is throttled. The
// caller must not be holding an insert open.
func (c *groupCommitter) awaitWhileThrottled(ctx context.Context, r *commitRequest) error {
	for {
		err := r.await(ctx)
		if !errors.Is(err, errUnconfirmed) || ctx.Err() != nil || !c.isThrottled() {
			return err
		}
	}
}
