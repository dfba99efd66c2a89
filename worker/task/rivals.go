package task

import (
	"context"
	"errors"
	"time"

	"millrace/connectors/clickhouse"
	"millrace/connectors/record"
)

const (
	// rivalsBusy and rivalsIdle are how often a task looks for a Kafka engine table that loads the same rows.
	rivalsBusy, rivalsIdle = 15 * time.Second, time.Minute
	rivalsTimeout          = 5 * time.Second
)

// rivals is what the mirror last learned of such tables.
type rivals struct {
	asked time.Time
	// cleared holds the topics that ClickHouse has answered about.
	cleared map[string]bool
	found   error
}

// checkRivals holds a topic back until ClickHouse has answered about it once. After that, the last
// answer stands through an outage.
func (t *Task) checkRivals(ctx context.Context, r *rivals, partitions []record.Partition, busy bool) error {
	fresh := false
	for _, p := range partitions {
		fresh = fresh || !r.cleared[p.Topic]
	}
	if age := time.Since(r.asked); !fresh && r.found == nil && (age < rivalsBusy || !busy && age < rivalsIdle) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, rivalsTimeout)
	defer cancel()
	switch err := t.sink.CheckRivals(ctx, t.Config.Targets(partitions)); {
	case err == nil:
		r.found, r.cleared = nil, map[string]bool{}
		for _, p := range partitions {
			r.cleared[p.Topic] = true
		}
	case errors.Is(err, clickhouse.ErrRival):
		r.found = err
	case fresh && r.found == nil:
		return err
	}
	r.asked = time.Now()
	return r.found
}
