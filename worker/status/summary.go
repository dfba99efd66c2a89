package status

import (
	"slices"
	"time"

	"millrace/coordinator/assign"
	"millrace/worker/api"
	"millrace/worker/metrics"
)

// maxStall is how long a partition may fail to advance while its connector still counts as loading.
const maxStall = 3 * time.Second

// IsLoading reports whether a connector is reading all its partitions. Only then do its tasks know the lag,
// because a task learns the end of a partition by fetching from it.
func IsLoading(s api.Summary) bool {
	isUnhindered := s.Cause == "" || s.Cause == metrics.CauseBatchWait
	return s.State == api.Running && isUnhindered && s.StalledSeconds < maxStall.Seconds()
}

// Summary describes a connector that exists.
func (v View) Summary(name string) api.Summary {
	status := v.Status(name)
	ledger := v.State.Ledgers[name]
	worst := status.Worst()
	s := api.Summary{
		Name:       name,
		Target:     v.State.Connectors[name].Target,
		State:      worst.State,
		Trace:      worst.Trace,
		Cause:      worst.Cause,
		WaitText:   worst.WaitText,
		Partitions: len(ledger.Active),
		Held:       map[string]assign.Set{},
	}
	tasksKnowLag := ledger.Started
	for _, report := range v.Reports {
		connector := report.Connectors[name]
		s.RowsPerSecond += connector.RowsPerSecond
		if age := connector.LastInsertSeconds; age != nil && (s.LastInsertSeconds == nil || *age < *s.LastInsertSeconds) {
			s.LastInsertSeconds = age
		}
		for _, t := range connector.Tasks {
			s.Add(t.LagStats)
			tasksKnowLag = tasksKnowLag && !t.LagUnknown
		}
	}
	heldCount := 0
	for _, t := range v.State.Plans[name].Tasks {
		if held := ledger.Held[t.ID]; len(held) > 0 {
			s.Held[t.Worker] = assign.NewSet(slices.Concat(s.Held[t.Worker], held)...)
			heldCount += len(held)
		}
	}
	backlog := v.leaderReport(name).Backlog
	switch {
	case IsLoading(s):
		s.LagKnown = tasksKnowLag && heldCount >= len(ledger.Active)
	case backlog != nil:
		s.Lag = max(s.Lag, *backlog)
		s.LagKnown = true
	}
	s.LagSecondsKnown = s.LagSeconds > 0 || (s.LagKnown && (s.Lag == 0 || IsLoading(s)))
	if s.Cause == metrics.CausePaused && s.State != api.Running && s.Lag > 0 {
		s.WaitText = "records wait until the connector is resumed"
	}
	return s
}
