package leader

import (
	"context"
	"time"

	"millrace/internal/retry"
	"millrace/worker/api"
	"millrace/worker/configs"
	"millrace/worker/offsets"
	"millrace/worker/status"
)

const (
	// backlogInterval is the wait between two rounds over the connectors that are not loading.
	backlogInterval = 3 * time.Second
	// backlogSpacing is the wait before each connector of a round, since each opens a connection to Kafka.
	backlogSpacing = 50 * time.Millisecond
)

// Backlog returns the last measured lag of a connector that is not loading. It is nil for any other connector,
// and on other workers.
func (l *Leader) Backlog(name string) *int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if lag, known := l.backlogs[name]; known {
		return &lag
	}
	return nil
}

// watchBacklogs measures the lag of the connectors that are paused, stopped or stalled. Their tasks cannot,
// because a task learns the end of a partition only by fetching from it.
func (l *Leader) watchBacklogs(ctx context.Context) {
	for retry.Sleep(ctx, backlogInterval) == nil {
		backlogs := l.measureBacklogs(ctx)
		l.mu.Lock()
		l.backlogs = backlogs
		l.mu.Unlock()
	}
}

func (l *Leader) measureBacklogs(ctx context.Context) map[string]int64 {
	if state, _ := l.cluster.State(); state.Leader != l.id {
		return nil
	}
	backlogs := map[string]int64{}
	view := l.viewer.View(ctx, api.Query{})
	for name := range view.State.Connectors {
		if status.IsLoading(view.Summary(name)) {
			continue
		}
		if retry.Sleep(ctx, backlogSpacing) != nil {
			break
		}
		if lag, known := l.measureLag(ctx, name); known {
			backlogs[name] = lag
		}
	}
	return backlogs
}

func (l *Leader) measureLag(ctx context.Context, name string) (lag int64, known bool) {
	checkpoints, _, err := offsets.Progress(ctx, l.cluster, name)
	state, _ := l.cluster.State()
	active := state.Ledgers[name].Active
	if err != nil || !configs.Exists(state, name) || len(active) == 0 {
		return 0, false
	}
	ends := offsets.HighWatermarks(ctx, l.configs.Get(state, name), active)
	for _, p := range active {
		if checkpoint, ok := checkpoints[p]; ok {
			lag += max(ends[p]-checkpoint.Offset, 0)
		}
	}
	return lag, len(ends) > 0
}
