package task

import (
	"context"
	"errors"
	"slices"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/internal/topic"
)

const (
	// rivalsBusy is how often a task that loads looks for a Kafka engine table that loads the same rows.
	// An idle one does not look, so that a hosted server can sleep.
	rivalsBusy = 15 * time.Second
	// rivalsStale is the age from which a batch waits for a new look.
	rivalsStale   = 2 * rivalsBusy
	rivalsTimeout = 5 * time.Second
)

// rivals is what a task last learned of such tables.
type rivals struct {
	asked time.Time
	// cleared holds the topics that ClickHouse has answered about.
	cleared map[string]bool
	found   error
}

func (t *Task) hasRival() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.rivals.found != nil
}

// checkRivals holds a topic back until ClickHouse has answered about it once. After that, the last
// answer stands through an outage.
func (t *Task) checkRivals(ctx context.Context, partitions []topic.Partition, busy bool) error {
	t.mu.Lock()
	fresh := slices.ContainsFunc(partitions, func(p topic.Partition) bool { return !t.rivals.cleared[p.Topic] })
	due := fresh || t.rivals.found != nil || busy && time.Since(t.rivals.asked) >= rivalsBusy
	t.mu.Unlock()
	if !due {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, rivalsTimeout)
	defer cancel()
	err := t.lookForRivals(ctx, partitions)
	t.mu.Lock()
	defer t.mu.Unlock()
	if fresh && t.rivals.found == nil {
		return err
	}
	t.rivals.asked = time.Now()
	return t.rivals.found
}

// checkRivalsAfterIdling lets no batch be sent on an old answer.
func (t *Task) checkRivalsAfterIdling(ctx context.Context) error {
	t.mu.Lock()
	last := t.rivals
	var partitions []topic.Partition
	if last.found == nil && time.Since(last.asked) >= rivalsStale {
		partitions = idsOf(t.mirroredPartitions())
	}
	t.mu.Unlock()
	if len(partitions) == 0 {
		return last.found
	}
	err := t.lookForRivals(ctx, partitions)
	if errors.Is(err, clickhouse.ErrKafkaEngineRunning) {
		t.noteMirrorErr(err)
	}
	return err
}

// lookForRivals asks ClickHouse, and keeps its answer if it gives one.
func (t *Task) lookForRivals(ctx context.Context, partitions []topic.Partition) error {
	err := t.sink.CheckKafkaEngines(ctx, t.Config.Targets(partitions))
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err == nil:
		t.rivals = rivals{asked: time.Now(), cleared: map[string]bool{}}
		for _, p := range partitions {
			t.rivals.cleared[p.Topic] = true
		}
	case errors.Is(err, clickhouse.ErrKafkaEngineRunning):
		t.rivals.found = err
	}
	return err
}
