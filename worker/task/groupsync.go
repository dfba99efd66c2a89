package task

import (
	"context"
	"errors"
	"slices"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/retry"
)

const (
	// groupSyncInterval is how far the group's offsets may lag behind the journal.
	groupSyncInterval = time.Second
	// idleSyncInterval is how often an idle task checks for another loader, and renews its commits.
	idleSyncInterval = 15 * time.Second
	// groupTimeout limits one exchange with the consumer group.
	groupTimeout = 10 * time.Second
	// tableRecheckInterval is how soon a table that had rows beyond the offsets is read again.
	tableRecheckInterval = time.Minute
)

// groupSync copies the journal's offsets to the consumer group in rounds. Each round first checks that nobody else
// is loading the partitions, and no partition is fetched before a round has included it.
type groupSync struct {
	task *Task
	// wake starts a round for new partitions.
	wake signal
	// err says why loading is forbidden, or why the last round failed. The task's lock guards it.
	err error

	// tableErr is the result of the last CheckUnloaded, which may have read a whole table. Only run uses these.
	tableErr       error
	tableCheckedAt time.Time
}

// forbidsLoading reports whether a round has found another loader, or the like. The caller holds the lock.
func (g *groupSync) forbidsLoading() bool {
	return g.err != nil && fault.KindOf(g.err) != fault.Transient
}

func (g *groupSync) setErr(err error) {
	t := g.task
	t.mu.Lock()
	defer t.mu.Unlock()
	// A transient error does not lift what an earlier round has forbidden.
	if fault.KindOf(err) != fault.Transient || !g.forbidsLoading() {
		g.err = err
		t.logProblem(err)
	}
	t.wake.send()
}

func (g *groupSync) run(ctx context.Context) {
	t := g.task
	var lastRound time.Time
	failures := 0
	for ctx.Err() == nil {
		partitions, behind := g.partitionsToSync()
		// Waking on whole seconds makes all idle tasks wake at once, which costs a worker far less.
		nextTick := time.Now().Add(groupSyncInterval).Truncate(groupSyncInterval)
		wait := min(time.Until(nextTick), time.Until(g.nextIdleRound(lastRound)))
		_, conflict := t.kafkaEngines.lastResult()
		if behind || conflict != nil || failures > 0 || wait <= 0 {
			err := g.round(ctx, partitions, behind)
			lastRound = time.Now()
			if err == nil {
				failures = 0
				wait = min(groupSyncInterval, time.Until(g.nextIdleRound(lastRound)))
			} else if ctx.Err() == nil {
				failures++
				wait = backoff.Delay(failures)
				g.setErr(err)
			}
		}
		if throttled := t.Source.Throttled(); throttled != nil {
			t.logProblem(throttled)
		}
		_ = retry.SleepOrWake(ctx, wait, g.wake)
	}
}

// partitionsToSync also reports whether any of them is new, or has advanced since its last commit to the group.
func (g *groupSync) partitionsToSync() (partitions []*partition, behind bool) {
	t := g.task
	t.mu.Lock()
	defer t.mu.Unlock()
	partitions = t.committer.allPartitions()
	behind = slices.ContainsFunc(partitions, func(p *partition) bool {
		return !p.groupChecked || p.groupOffset != t.journal.stored.Checkpoints[p.id].Offset
	})
	return partitions, behind
}

// nextIdleRound returns when a round is due even if nothing changes. The interval grows with the age of the latest
// claim, since a slow commit of another cluster may still replace a young one.
func (g *groupSync) nextIdleRound(lastRound time.Time) time.Time {
	t := g.task
	t.mu.Lock()
	defer t.mu.Unlock()
	claimAge := lastRound.Sub(t.committer.lastClaimed)
	return lastRound.Add(min(max(claimAge, 2*minConfirmDelay), idleSyncInterval))
}

func (g *groupSync) round(ctx context.Context, partitions []*partition, behind bool) error {
	if err := g.task.kafkaEngines.checkIfDue(ctx, idsOf(partitions), behind); err != nil {
		return err
	}
	err := g.checkMembersAndCommit(ctx, partitions)
	if missing, ok := errors.AsType[missingCommitsError](err); ok {
		if err := g.checkTable(ctx, missing.from); err != nil {
			return err
		}
		err = g.checkMembersAndCommit(ctx, partitions)
	}
	if err != nil {
		return err
	}
	return g.allowLoading(ctx, partitions)
}

// checkMembersAndCommit fails if the group has members, which are consumers of some other program.
func (g *groupSync) checkMembersAndCommit(ctx context.Context, partitions []*partition) error {
	if len(partitions) == 0 {
		return nil
	}
	t := g.task
	describing, cancel := kafka.WithTimeout(ctx, groupTimeout)
	defer cancel()
	group, err := t.Source.Group(describing, nil)
	if err != nil {
		return err
	}
	if err := group.Check(kafka.CommitMetadata{}, nil); err != nil {
		return err
	}
	return t.committer.awaitWhileThrottled(ctx, t.committer.requestForSync(partitions))
}

// allowLoading ends a successful round. It also notes in the ledger which partitions have had their first commit,
// so that it is noticed if the group loses them.
func (g *groupSync) allowLoading(ctx context.Context, partitions []*partition) error {
	t := g.task
	group := t.Config.Kafka.Group
	var firstCommits assign.Set
	t.mu.Lock()
	for _, p := range partitions {
		p.groupChecked = true
		// A partition that is being parked may have been left out of the commit.
		if !p.parking && !t.assignment.Ledger.HasGroupCommit(group, p.id) {
			firstCommits = append(firstCommits, p.id)
		}
	}
	g.err = nil
	t.mu.Unlock()
	t.wake.send()
	if len(firstCommits) == 0 {
		return nil
	}
	return t.Store.AddGroupCommits(ctx, group, firstCommits)
}

// checkTable lets partitions whose commits are lost go on, if the table has nothing beyond their offsets.
func (g *groupSync) checkTable(ctx context.Context, from coordinator.Checkpoints) error {
	if fault.KindOf(g.tableErr) == fault.Setup && time.Since(g.tableCheckedAt) < tableRecheckInterval {
		return g.tableErr
	}
	t := g.task
	g.tableErr = t.CheckUnloaded(ctx, from)
	g.tableCheckedAt = time.Now()
	if g.tableErr != nil {
		return g.tableErr
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for id := range from {
		if p := t.byID[id]; p != nil {
			t.committer.claims.of(p).mayBeMissing = true
		}
	}
	return nil
}

// checkKafkaEnginesIfStale runs before a batch is sent, since the rounds of an idle task skip that check.
func (g *groupSync) checkKafkaEnginesIfStale(ctx context.Context) error {
	t := g.task
	if stale, conflict := t.kafkaEngines.lastResult(); conflict != nil || !stale {
		return conflict
	}
	partitions, _ := g.partitionsToSync()
	if len(partitions) == 0 {
		return nil
	}
	err := t.kafkaEngines.check(ctx, idsOf(partitions))
	if errors.Is(err, clickhouse.ErrKafkaEngineRunning) {
		g.setErr(err)
	}
	return err
}
