package leader

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"millrace/connectors/kafka"
	"millrace/coordinator"
	"millrace/worker/configs"
	"millrace/worker/discovery"
	"millrace/worker/metrics"
	"millrace/worker/offsets"
	"millrace/worker/overlap"
)

const (
	// discoverInterval is how soon a new topic or partition is noticed.
	discoverInterval = 5 * time.Second
	// maxRecommitInterval is the longest wait between two commits of a stopped connector's final offsets. They are
	// repeated, ever less often, to replace a task's commit that arrived late, and so that they do not expire.
	maxRecommitInterval = time.Hour
	// roundTimeout bounds one round of a controller.
	roundTimeout = 20 * time.Second
	// lastCommitTimeout bounds the commit before a connector is removed.
	lastCommitTimeout = 2 * time.Second
)

// controller does the leader's slow work for one connector: it finds partitions, commits the final offsets after a
// stop, and completes a deletion. Each has its own goroutine, so that one slow Kafka holds up no other connector.
type controller struct {
	leader  *Leader
	session *coordinator.Session
	name    string
	stop    context.CancelFunc
	wake    chan struct{}
	// revision is the connector's revision that the controller was last woken for. Only Leader.Run uses it.
	revision int64

	// client is open for the config of clientFor. Only the controller's goroutine uses the two.
	client    *kafka.Client
	clientFor *configs.Connector
}

func (l *Leader) startController(
	ctx context.Context, session *coordinator.Session, name string, revision int64, running *sync.WaitGroup,
) *controller {
	ctx, stop := context.WithCancel(ctx)
	c := &controller{leader: l, session: session, name: name, stop: stop, wake: make(chan struct{}, 1), revision: revision}
	running.Go(func() { c.run(ctx) })
	return c
}

// wakeIfChanged starts the next round early if the connector has changed in etcd.
func (c *controller) wakeIfChanged(revision int64) {
	if revision == c.revision {
		return
	}
	c.revision = revision
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *controller) run(ctx context.Context) {
	defer c.leader.setProblem(c.name, metrics.Problem{})
	defer c.closeClient()
	exists := func(state *coordinator.State) bool { return configs.Exists(state, c.name) }
	lastChange := time.Now()
	for ctx.Err() == nil {
		state, _ := c.leader.cluster.State()
		if !exists(state) {
			// Leader.Run stops this controller, unless the connector is created again before it notices.
			_, _ = c.leader.cluster.Await(ctx, exists)
			continue
		}
		connector := c.leader.configs.Get(state, c.name)
		if connector != c.clientFor {
			c.closeClient()
			c.client = kafka.Open(connector.Config.Kafka)
			c.clientFor = connector
		}
		maxWait, err := c.round(ctx, state, connector)
		if ctx.Err() == nil {
			problem := metrics.ProblemOf(err, connector.Config.Redact)
			c.leader.setProblem(c.name, problem)
			connector.Metrics.LogProblem(problem)
		}
		// Waiting as long as the connector has been unchanged doubles the wait with each round.
		wait := min(max(time.Since(lastChange), discoverInterval), maxWait)
		select {
		case <-c.wake:
			lastChange = time.Now()
		case <-time.After(alignToTick(wait)):
		case <-ctx.Done():
		}
	}
}

func (c *controller) closeClient() {
	if c.client != nil {
		c.client.Close()
	}
}

// alignToTick shortens a wait so that it ends on a multiple of discoverInterval. An idle leader uses far less CPU
// when all controllers wake at the same moment.
func alignToTick(wait time.Duration) time.Duration {
	return time.Until(time.Now().Add(wait).Truncate(discoverInterval))
}

// round does what the connector needs next, and returns how long the next round can wait.
func (c *controller) round(
	ctx context.Context, state *coordinator.State, connector *configs.Connector,
) (maxWait time.Duration, err error) {
	ctx, cancel := kafka.WithTimeout(ctx, roundTimeout)
	defer cancel()
	cluster := c.leader.cluster
	cache := c.leader.configs
	target := state.Connectors[c.name].Target
	ledger := state.Ledgers[c.name]

	pausedBeforeStart := target == coordinator.Paused && !ledger.Started
	if target == coordinator.Running || pausedBeforeStart {
		return discoverInterval, discovery.Run(ctx, cluster, cache, state, c.name, c.client)
	}
	_, hasFeeds := state.Feeds[c.name]
	removable := target == coordinator.Deleted && ledger.Settled()
	if removable || (!hasFeeds && connector.Err == nil) {
		checker := overlap.Checker{Cluster: cluster, Configs: cache}
		if err := checker.RecordFeeds(ctx, state, c.name); err != nil {
			return discoverInterval, err
		}
	}
	switch {
	case removable:
		return discoverInterval, c.remove(ctx, state)
	case ledger.Settled():
		return c.commitFinalOffsets(ctx, state)
	}
	return discoverInterval, nil
}

// remove completes a deletion. It goes on if the commit fails, so that a connector whose Kafka is permanently gone
// can still be deleted.
func (c *controller) remove(ctx context.Context, state *coordinator.State) error {
	committing, cancel := context.WithTimeout(ctx, lastCommitTimeout)
	defer cancel()
	_ = offsets.CommitFinal(committing, c.leader.cluster, c.leader.configs, state, c.name)
	return c.session.Remove(ctx, state, c.name)
}

// commitFinalOffsets is the round of a paused or stopped connector.
func (c *controller) commitFinalOffsets(ctx context.Context, state *coordinator.State) (time.Duration, error) {
	// A leader that is cut off from etcd must not mark offsets as final, since the connector may have been resumed.
	cluster := c.leader.cluster
	current, err := cluster.Sync(ctx)
	if err != nil || cluster.Revision(current, c.name) != cluster.Revision(state, c.name) {
		return discoverInterval, nil //nolint:nilerr // every status reports an outage of etcd already
	}
	err = offsets.CommitFinal(ctx, cluster, c.leader.configs, state, c.name)
	if err == nil {
		return maxRecommitInterval, nil
	}
	maxWait := discoverInterval
	if errors.Is(err, offsets.ErrLostCommits) {
		maxWait = maxRecommitInterval // Each attempt may read a whole table.
	}
	// The cause is not wrapped, so the error counts as transient whatever its kind. The connector has stopped as
	// requested, and must not show as failed.
	return maxWait, fmt.Errorf("the final offsets were not committed to Kafka: %s", err.Error())
}
