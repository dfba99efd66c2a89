package status

import (
	"cmp"
	"slices"
	"time"

	"millrace/coordinator/assign"
	"millrace/worker/api"
)

// maxStall is how long a partition may fail to advance while its connector still counts as loading.
const maxStall = 3 * time.Second

// IsLoading reports whether a connector is reading all its partitions. Only then do its tasks know the lag,
// because a task learns the end of a partition by fetching from it.
func IsLoading(s api.Summary) bool {
	return s.State == api.Running && s.Trace == "" && s.StalledSeconds < maxStall.Seconds()
}

// Summary describes a connector that exists.
func (v View) Summary(name string) api.Summary {
	status := v.Status(name)
	ledger := v.State.Ledgers[name]
	worst := worstState(status)
	s := api.Summary{
		Name:       name,
		Target:     v.State.Connectors[name].Target,
		State:      worst.State,
		Trace:      cmp.Or(worst.Trace, status.Connector.Trace),
		Partitions: len(ledger.Active),
		Held:       map[string]assign.Set{},
	}
	for _, report := range v.Reports {
		s.RowsPerSecond += report.Connectors[name].RowsPerSecond
		for _, t := range report.Connectors[name].Tasks {
			s.Add(t.LagStats)
		}
	}
	for _, t := range v.State.Plans[name].Tasks {
		if held := ledger.Held[t.ID]; len(held) > 0 {
			s.Held[t.Worker] = assign.NewSet(slices.Concat(s.Held[t.Worker], held)...)
		}
	}
	backlog := v.leaderReport(name).Backlog
	switch {
	case IsLoading(s):
		s.LagKnown = true
	case backlog != nil:
		s.Lag = max(s.Lag, *backlog)
		s.LagKnown = true
	}
	return s
}

// worstState returns the state of the connector, or that of its first task which is worse off.
func worstState(status api.Status) api.StateInfo {
	worst := status.Connector
	for _, t := range status.Tasks {
		if severity(t.StateInfo) > severity(worst) {
			worst = t.StateInfo
		}
	}
	return worst
}

// severity ranks states by how urgently they need an operator.
func severity(info api.StateInfo) int {
	switch {
	case info.State == api.Failed:
		return 3
	case info.State == api.Unassigned:
		return 2
	case info.Trace != "":
		return 1
	}
	return 0
}
