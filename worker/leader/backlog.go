package leader

import (
	"context"
	"time"

	"millrace/internal/retry"
	"millrace/worker/configs"
	"millrace/worker/offsets"
)

// backlogSpacing is the wait before each connector of a round, since each opens a connection to Kafka.
const backlogSpacing = 50 * time.Millisecond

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

// measureBacklogs measures the lag of each list of connectors that it receives. Their tasks cannot, because a task
// learns the end of a partition only by fetching from it.
func (l *Leader) measureBacklogs(ctx context.Context, notLoading <-chan []string) {
	for names := range notLoading {
		backlogs := l.measureLags(ctx, names)
		l.mu.Lock()
		l.backlogs = backlogs
		l.mu.Unlock()
	}
}

func (l *Leader) measureLags(ctx context.Context, names []string) map[string]int64 {
	backlogs := map[string]int64{}
	for _, name := range names {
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
