package task

import (
	"context"
	"errors"
	"slices"
	"time"

	"millrace/internal/topic"
	"millrace/worker/metrics"
)

// Report is a task's status. It holds no secret, but its errors may quote records; see Show.
type Report struct {
	ID int `json:"id"`
	// Problem is the worst of any partition or batch, or else a throttle or a wait of the whole task.
	Problem    metrics.Problem   `json:"trouble"`
	LagStats   metrics.LagStats  `json:"figures"`
	Partitions []PartitionReport `json:"partitions"`
	Held       []HeldBatch       `json:"held"`
	// LagUnknown is set until the task holds all its partitions, and has learned where each ends.
	LagUnknown bool `json:"lag_unknown,omitempty"`
}

// PartitionReport is the status of one partition that a task holds.
type PartitionReport struct {
	Partition topic.Partition `json:"partition"`
	Problem   metrics.Problem `json:"trouble"`
	// Load is the recent rate in bytes per second.
	Load float64 `json:"load"`
}

// Show removes from the report what a caller of the API may not see.
func (r *Report) Show(withPayload bool) {
	r.Problem = r.Problem.Shown(withPayload)
	for i, p := range r.Partitions {
		r.Partitions[i].Problem = p.Problem.Shown(withPayload)
	}
	for i := range r.Held {
		r.Held[i].show(withPayload)
	}
}

// Report returns the task's status. It never waits for a server.
func (t *Task) Report() Report {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	redact := t.Config.Redact
	groupProblem := metrics.ProblemOf(t.groupSync.err, redact)
	report := Report{ID: t.ID}
	_, report.LagUnknown = t.firstUnclaimed()
	throttle := metrics.ProblemOf(t.committer.throttle(), redact)
	waits := t.waitsAt(now)
	for _, p := range t.partitions {
		problem := metrics.ProblemOf(p.problem(), redact).Worse(groupProblem)
		if problem.Text != "" {
			problem = problem.And(waits.ofBatch(p.batch))
		} else if wait := waits.ofPartition(p); wait.Text != "" {
			problem = throttle.Worse(wait)
		}
		report.LagUnknown = report.LagUnknown || !p.endKnown
		report.Problem = report.Problem.Worse(problem)
		report.LagStats.Add(t.lagStats(p, now))
		report.Partitions = append(report.Partitions, PartitionReport{
			Partition: p.id, Problem: problem, Load: p.load.PerSecond(now),
		})
	}
	report.Problem = report.Problem.Worse(throttle).Worse(waits.ofTask())
	for _, b := range t.batches {
		if b.err != nil {
			report.Held = append(report.Held, b.report(redact))
		}
		if slices.ContainsFunc(b.blocks, (*block).isInDoubt) {
			report.LagStats.InDoubt++
		}
	}
	return report
}

func (t *Task) lagStats(p *partition, now time.Time) metrics.LagStats {
	stats := metrics.LagStats{Lag: t.lag(p), StalledSeconds: p.stall.Seconds(now, t.Config.BatchWait)}
	if since := t.fetchOverdueSince(p); !since.IsZero() {
		stats.StalledSeconds = max(stats.StalledSeconds, now.Sub(since).Seconds())
	}
	if since := p.waitingSince(); stats.Lag > 0 && !since.IsZero() {
		stats.LagSeconds = max(now.Sub(since), 0).Seconds()
	}
	return stats
}

// lag counts the offsets of a partition that the task knows to be waiting.
func (t *Task) lag(p *partition) int64 {
	logEnd := max(p.lastStableOffset, p.highWatermark)
	return max(min(logEnd, t.endOffset(p.id))-p.checkpoint.Offset, 0)
}

// reportEarly shows and logs the error of one block at once, since the batch's other inserts may hang for long.
// The caller holds the lock.
func (t *Task) reportEarly(p *partition, err error) {
	_, blocked := errors.AsType[blockedError](err)
	isReported := errors.Is(p.sendErr, err)
	if !blocked && !isReported && !errors.Is(err, context.Canceled) {
		p.sendErr = err
		t.logProblem(err)
	}
}

// waitingSince is the time of the oldest record that is known to be waiting, or zero.
func (p *partition) waitingSince() time.Time {
	switch {
	case p.checkpoint.Offset >= p.lastStableOffset:
		// All that is waiting lies behind an open transaction, where no timestamp can be read.
		return p.stall.Since()
	case p.oldestMillis > 0:
		return time.UnixMilli(p.oldestMillis)
	}
	return time.Time{}
}
