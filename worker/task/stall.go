package task

import (
	"slices"
	"time"

	"millrace/connectors/fault"
	"millrace/internal/topic"
	"millrace/worker/metrics"
)

// This file says why records wait although nothing has failed. Callers hold the task's lock.

// explainAfter is how long anything may stand still before the status says why. It leaves the leader time to log
// the cause within 15 seconds.
const explainAfter = 10 * time.Second

// serverAdvice is the next step when a call to a server hangs.
var serverAdvice = map[metrics.Cause]string{
	metrics.CauseClickHouse: "Look for it in ClickHouse's system.processes, and check Keeper if the table is replicated",
	metrics.CauseKafka:      "Check Kafka's brokers, and the network to them",
	metrics.CauseEtcd:       "Check etcd's members and their disks",
}

// fetchTracker is a reader that knows of fetches that hang; *fetch.Reader is one.
type fetchTracker interface {
	OverdueSince(topic.Partition) time.Time
}

// observeProgress keeps the timers that notice a standstill.
func (t *Task) observeProgress(now time.Time) {
	var offsets int64
	for _, p := range t.partitions {
		t.observePartition(p, now)
		offsets += p.checkpoint.Offset
	}
	t.anyProgress.Observe(now, offsets, true)
	if t.reassigned || !t.handover.Since().IsZero() {
		_, awaited := t.firstUnclaimed()
		t.handover.Observe(now, 0, awaited)
	}
}

func (t *Task) observePartition(p *partition, now time.Time) {
	p.stall.Observe(now, p.checkpoint.Offset, t.isWaiting(p))
}

// isWaiting reports whether a partition has or may have work, so that it counts as stalled unless it advances.
func (t *Task) isWaiting(p *partition) bool {
	return !p.endKnown || t.lag(p) > 0 || p.batch != nil || p.problem() != nil
}

// firstUnclaimed returns a partition that is assigned to the task, and that it does not hold yet.
func (t *Task) firstUnclaimed() (id topic.Partition, found bool) {
	for _, id := range t.assignment.Partitions {
		if t.byID[id] == nil {
			return id, true
		}
	}
	return id, false
}

// noteAttempt keeps the result of an attempt even if that is not reported as an error, in case the retries never end.
// It replaces what reportEarly has shown.
func (t *Task) noteAttempt(b *batch, err error) {
	for _, r := range b.Ranges {
		p := t.byID[r.Partition]
		p.retryErr = err
		p.sendErr = nil
	}
}

// waits is what a task is waiting for at one moment.
type waits struct {
	task *Task
	now  time.Time
	// slowCalls have taken slowAttempt or longer. The newest comes first.
	slowCalls []*call
	// memorySince is when the task's oldest wait for memory began, or zero.
	memorySince time.Time
}

func (t *Task) waitsAt(now time.Time) waits {
	w := waits{task: t, now: now, slowCalls: t.calls.startedBy(now.Add(-slowAttempt))}
	if t.account != nil {
		w.memorySince = t.account.WaitingSince()
	}
	return w
}

func (w waits) lasted(since time.Time, d time.Duration) bool {
	return !since.IsZero() && w.now.Sub(since) >= d
}

func (w waits) secondsSince(since time.Time) int { return int(w.now.Sub(since).Seconds()) }

func (w waits) describe(cause metrics.Cause, format string, args ...any) metrics.Problem {
	problem := metrics.ProblemOf(fault.Errorf(format, args...), w.task.Config.Redact)
	problem.Failed = false
	problem.Wait = cause
	return problem
}

// ofTask returns a long wait that can hold up records of which the task does not even know yet.
func (w waits) ofTask() metrics.Problem {
	t := w.task
	for _, c := range w.slowCalls {
		if w.lasted(c.started, explainAfter) {
			return w.describeCall(c)
		}
	}
	if w.lasted(w.memorySince, explainAfter) {
		return w.describeMemory()
	}
	if id, awaited := t.firstUnclaimed(); awaited && w.lasted(t.handover.Since(), explainAfter) {
		return w.describe(metrics.CauseUnassigned, "task %d has waited %d s for another task to hand over %s. "+
			"That task must first finish its pending batch", t.ID, w.secondsSince(t.handover.Since()), id)
	}
	return metrics.Problem{}
}

// ofBatch says where the current attempt at a batch hangs, if it does. b may be nil.
func (w waits) ofBatch(b *batch) metrics.Problem {
	switch {
	case b == nil:
	case w.slowCallOf(b) != nil:
		return w.describeCall(w.slowCallOf(b))
	case b.isAttempting() && w.lasted(w.memorySince, slowAttempt):
		return w.describeMemory()
	}
	return metrics.Problem{}
}

// slowCallOf returns a slow call of a batch, or one of the whole task if b is nil. It returns nil if there is none.
func (w waits) slowCallOf(b *batch) *call {
	if i := slices.IndexFunc(w.slowCalls, func(c *call) bool { return c.batch == b }); i >= 0 {
		return w.slowCalls[i]
	}
	return nil
}

// ofPartition says why a partition without an error stands still. It always has a cause after explainAfter.
func (w waits) ofPartition(p *partition) metrics.Problem {
	t := w.task
	if since := t.fetchOverdueSince(p); !since.IsZero() {
		return w.describe(metrics.CauseKafka, "Kafka has not served a fetch for %d s. %s",
			w.secondsSince(since), serverAdvice[metrics.CauseKafka])
	}
	if !w.lasted(p.stall.Since(), explainAfter) {
		return metrics.Problem{}
	}
	stalled := w.secondsSince(p.stall.Since())
	inSlowBatch := p.batch != nil && w.lasted(p.batch.started, slowAttempt)
	// The batch that ends an expected wait takes a moment too.
	isQueued := !inSlowBatch && p.hasUncommitted()
	switch {
	case w.slowCallOf(p.batch) != nil:
		return w.describeCall(w.slowCallOf(p.batch))
	case p.retryErr != nil:
		return w.describe(metrics.CauseError, "a batch has been retried for %d s: %w", stalled, p.retryErr)
	case w.slowCallOf(nil) != nil:
		return w.describeCall(w.slowCallOf(nil))
	case isQueued && !w.lasted(p.stall.Since(), t.Config.BatchWait+slowAttempt):
		return w.describe(metrics.CauseBatchWait, "records wait for their batch to fill, for up to batch.max.ms=%d",
			t.Config.BatchWait.Milliseconds())
	case !inSlowBatch && !w.lasted(t.cutter.notBefore, slowAttempt) && !t.cutter.notBefore.IsZero():
		return w.describe(metrics.CauseRateLimit, "records wait because of rate.max.rows=%d", t.Config.RateRows)
	case w.lasted(w.memorySince, slowAttempt):
		return w.describeMemory()
	case inSlowBatch:
		return w.describe(metrics.CauseUnknown, "batch %s has been under way for %d s, and %s",
			p.batch.ID, w.secondsSince(p.batch.started), describeSlowBatch(p.batch))
	case !w.lasted(t.anyProgress.Since(), explainAfter):
		return w.describe(metrics.CauseBacklog, "some partitions wait for their turn while others are loaded")
	}
	return w.describe(metrics.CauseUnknown, "no record has been fetched and decoded for %d s, and no error is known. "+
		"Check Kafka, any schema registry, and the worker's CPU", stalled)
}

func describeSlowBatch(b *batch) string {
	if b.isPastFirstAttempt() {
		return "is being checked and fetched again for a resend"
	}
	return "no single request is slow. It may have many tables, or many records that ClickHouse rejects"
}

func (w waits) describeCall(c *call) metrics.Problem {
	return w.describe(c.server, "%s has been under way for %d s. %s",
		c.what, w.secondsSince(c.started), serverAdvice[c.server])
}

func (w waits) describeMemory() metrics.Problem {
	return w.describe(metrics.CauseMemory, "the task has waited %d s for room in the worker's memory budget. "+
		"Look for a connector whose inserts hang, or raise --memory", w.secondsSince(w.memorySince))
}

// fetchOverdueSince returns zero unless a fetch of the partition hangs.
func (t *Task) fetchOverdueSince(p *partition) time.Time {
	if reader, ok := t.reader.(fetchTracker); ok {
		return reader.OverdueSince(p.id)
	}
	return time.Time{}
}
