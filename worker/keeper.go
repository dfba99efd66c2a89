package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/worker/task"
)

const (
	// discoverTime is how soon a new topic or partition is noticed.
	discoverTime = 5 * time.Second
	// A connector at rest is sealed again and again, ever less often, up to resealTime apart. That
	// mends a task's commit that arrived late, and keeps the commits from expiring.
	resealTime = time.Hour
	// keeperTimeout bounds one round.
	keeperTimeout = 20 * time.Second
)

// keeper does the leader's slow work for one connector, so that its Kafka holds up no other: it
// finds partitions, marks the mirror final after a stop, and ends a deletion.
type keeper struct {
	stop     context.CancelFunc
	wake     chan struct{}
	revision int64
}

func (k *keeper) notice(revision int64) {
	if revision != k.revision {
		k.revision = revision
		select {
		case k.wake <- struct{}{}:
		default:
		}
	}
}

func (w *Worker) startKeeper(ctx context.Context, session *coordinator.Session, name string, revision int64, running *sync.WaitGroup) *keeper {
	ctx, stop := context.WithCancel(ctx)
	k := &keeper{stop: stop, wake: make(chan struct{}, 1), revision: revision}
	running.Go(func() {
		defer w.locals.setTrouble(name, task.Problem{})
		var opened *local
		var client *kafka.Client
		closeClient := func() {}
		defer func() { closeClient() }()
		for changed := time.Now(); ctx.Err() == nil; {
			state, _ := w.cluster.State()
			if state.Connectors[name].Target == "" {
				_, _ = w.cluster.Await(ctx, func(s *coordinator.State) bool { return s.Connectors[name].Target != "" })
				continue
			}
			l := w.locals.get(state, name)
			if l != opened {
				closeClient()
				opened, client = l, kafka.Open(l.config.Kafka)
				closeClient = client.Close
			}
			wait, err := w.keep(ctx, session, state, name, client)
			if ctx.Err() == nil {
				trouble := task.ProblemOf(err, l.config.Redact)
				w.locals.setTrouble(name, trouble)
				l.meter.LogProblem(trouble)
			}
			select {
			case <-k.wake:
				changed = time.Now()
			case <-time.After(together(min(wait, max(time.Since(changed), discoverTime)))):
			case <-ctx.Done():
			}
		}
	})
	return k
}

// together shortens a wait to end on the beat of discoverTime. Keepers that wake at once cost an
// idle leader far less than each on its own.
func together(wait time.Duration) time.Duration {
	return time.Until(time.Now().Add(wait).Truncate(discoverTime))
}

// keep does one round, and returns how long the next can wait.
func (w *Worker) keep(ctx context.Context, session *coordinator.Session, state *coordinator.State, name string, client *kafka.Client) (time.Duration, error) {
	ctx, cancel := kafka.WithTimeout(ctx, keeperTimeout)
	defer cancel()
	target, ledger := state.Connectors[name].Target, state.Ledgers[name]
	if target == coordinator.Running || target == coordinator.Paused && !ledger.Started {
		return discoverTime, w.discover(ctx, state, name, client)
	}
	if _, recorded := state.Feeds[name]; !recorded && w.locals.get(state, name).err == nil || target == coordinator.Deleted && ledger.Settled() {
		if err := w.recordFeeds(ctx, state, name); err != nil {
			return discoverTime, err
		}
	}
	switch {
	case !ledger.Settled():
		return discoverTime, nil
	case target == coordinator.Deleted:
		// A connector whose Kafka is gone for good can still be deleted.
		sealing, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_ = w.seal(sealing, state, name)
		return discoverTime, session.Remove(ctx, state, name)
	}
	// A leader that is cut off from etcd must not call final what has been resumed since.
	if now, err := w.cluster.Sync(ctx); err != nil || w.cluster.Revision(now, name) != w.cluster.Revision(state, name) {
		return discoverTime, nil //nolint:nilerr // every status names an outage of etcd
	}
	if err := w.seal(ctx, state, name); err != nil {
		wait := discoverTime
		// Each try may read a whole table.
		if errors.Is(err, errLostCommits) {
			wait = resealTime
		}
		// It is a passing fault at most: the connector is at rest as asked.
		return wait, fmt.Errorf("the offsets were not mirrored as final: %s", err.Error())
	}
	return resealTime, nil
}
