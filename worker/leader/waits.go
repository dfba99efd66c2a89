package leader

import (
	"context"
	"time"

	"millrace/coordinator"
	"millrace/internal/retry"
	"millrace/worker/api"
	"millrace/worker/metrics"
	"millrace/worker/status"
)

// watchInterval is the wait between two looks at the status of all connectors.
const watchInterval = 3 * time.Second

// watchWaits logs why records wait, and sends the names of the connectors that are not loading to measureBacklogs.
// It closes the channel when ctx ends.
func (l *Leader) watchWaits(ctx context.Context, notLoading chan<- []string) {
	defer close(notLoading)
	var before map[string]metrics.Cause
	for retry.Sleep(ctx, watchInterval) == nil {
		var names []string
		causes := map[string]metrics.Cause{}
		if state, _ := l.cluster.State(); state.Leader == l.id {
			view := l.viewer.View(ctx, api.Query{})
			for name := range view.State.Connectors {
				summary := view.Summary(name)
				l.logWait(view.State, summary, before[name])
				causes[name] = summary.Cause
				if !status.IsLoading(summary) {
					names = append(names, name)
				}
			}
		}
		before = causes
		select {
		case notLoading <- names:
		default: // The last list is still being measured. A slow Kafka must not delay the log.
		}
	}
}

// logWait logs why a connector's records wait. A task logs its errors itself, but it cannot log that it hangs or
// that it does not run. before is the cause that the previous round found.
func (l *Leader) logWait(state *coordinator.State, s api.Summary, before metrics.Cause) {
	// Every start and every move leaves partitions unassigned for a moment.
	isBrief := s.Cause == metrics.CauseUnassigned && before != s.Cause
	if s.WaitText == "" || isBrief {
		return
	}
	log := l.configs.Get(state, s.Name).Metrics
	// The summary quotes no record, so its text is public.
	log.LogProblem(metrics.Problem{Text: s.WaitText, Public: s.WaitText, Wait: s.Cause})
}
