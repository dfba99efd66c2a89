package worker

import (
	"context"
	"sync"
	"time"

	"millrace/internal/retry"
)

const (
	// backlogTime is the pause between two rounds over the connectors that do not flow, and
	// backlogPace that between two of them, since each costs a connection to Kafka.
	backlogTime = 3 * time.Second
	backlogPace = 50 * time.Millisecond
)

// backlogs holds the lag of the connectors that do not flow. A task learns a partition's end by
// reading it, so it cannot know theirs.
type backlogs struct {
	mu  sync.Mutex
	lag map[string]int64
}

func (b *backlogs) of(name string) *int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	if lag, known := b.lag[name]; known {
		return &lag
	}
	return nil
}

func (b *backlogs) set(lag map[string]int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lag = lag
}

// watchBacklogs measures the backlogs whenever this worker leads.
func (w *Worker) watchBacklogs(ctx context.Context) {
	for retry.Sleep(ctx, backlogTime) == nil {
		lags := map[string]int64{}
		if state, _ := w.cluster.State(); state.Leader == w.ID {
			view := w.View(ctx, Query{})
			for name := range view.State.Connectors {
				if view.Summary(name).flows() || retry.Sleep(ctx, backlogPace) != nil {
					continue
				}
				if lag, known := w.measureLag(ctx, name); known {
					lags[name] = lag
				}
			}
		}
		w.backlogs.set(lags)
	}
}

func (w *Worker) measureLag(ctx context.Context, name string) (lag int64, known bool) {
	positions, _, err := w.progress(ctx, name)
	state, _ := w.cluster.State()
	if err != nil || state.Connectors[name].Target == "" || len(state.Ledgers[name].Active) == 0 {
		return 0, false
	}
	ends := w.ends(ctx, state, name)
	for _, p := range state.Ledgers[name].Active {
		if at, placed := positions[p]; placed {
			lag += max(ends[p]-at.Offset, 0)
		}
	}
	return lag, len(ends) > 0
}
