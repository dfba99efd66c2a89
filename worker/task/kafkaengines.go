package task

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"millrace/connectors"
	"millrace/connectors/clickhouse"
	"millrace/internal/topic"
)

const (
	// engineCheckInterval is how often a task that is loading repeats the check. An idle task does not, so that a
	// hosted server can go to sleep.
	engineCheckInterval = 15 * time.Second
	// maxEngineCheckAge is how old the last check may be. Once it is older, a batch waits for a new check.
	maxEngineCheckAge  = 2 * engineCheckInterval
	engineCheckTimeout = 5 * time.Second
)

// kafkaEngineCheck finds out whether a Kafka engine table in ClickHouse loads the same topics into the same tables,
// which would double their rows. It is safe for concurrent use.
type kafkaEngineCheck struct {
	sink   Sink
	config *connectors.Config

	mu        sync.Mutex
	checkedAt time.Time
	// clearTopics are the topics that the last successful check found free of Kafka engine tables.
	clearTopics map[string]bool
	// conflict describes a Kafka engine table that loads the same topics. It stays set until a check finds none.
	conflict error
}

// lastResult returns the conflict that is known, if any, and whether it is too long since the last check.
func (c *kafkaEngineCheck) lastResult() (stale bool, conflict error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.checkedAt) >= maxEngineCheckAge, c.conflict
}

// checkIfDue returns an error while the partitions must not be loaded. A new topic waits until ClickHouse has
// replied about it once. After that, the last result holds through an outage.
func (c *kafkaEngineCheck) checkIfDue(ctx context.Context, partitions []topic.Partition, loading bool) error {
	c.mu.Lock()
	hasNewTopic := slices.ContainsFunc(partitions, func(p topic.Partition) bool { return !c.clearTopics[p.Topic] })
	repeatIsDue := loading && time.Since(c.checkedAt) >= engineCheckInterval
	due := hasNewTopic || c.conflict != nil || repeatIsDue
	c.mu.Unlock()
	if !due {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, engineCheckTimeout)
	defer cancel()
	err := c.check(ctx, partitions)
	c.mu.Lock()
	defer c.mu.Unlock()
	if hasNewTopic && c.conflict == nil {
		return err
	}
	c.checkedAt = time.Now()
	return c.conflict
}

// check queries ClickHouse, and keeps the result if there is one.
func (c *kafkaEngineCheck) check(ctx context.Context, partitions []topic.Partition) error {
	err := c.sink.CheckKafkaEngines(ctx, c.config.Targets(partitions))
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		c.checkedAt = time.Now()
		c.conflict = nil
		c.clearTopics = map[string]bool{}
		for _, p := range partitions {
			c.clearTopics[p.Topic] = true
		}
	case errors.Is(err, clickhouse.ErrKafkaEngineRunning):
		c.conflict = err
	}
	return err
}
