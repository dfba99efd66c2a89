package worker

import (
	"cmp"
	"slices"

	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/worker/task"
)

// Summary is one connector at a glance.
type Summary struct {
	Name   string             `json:"name"`
	Target coordinator.Target `json:"target"`
	// State and Trace are the connector's own, or those of its task that is worst off.
	State State  `json:"state"`
	Trace string `json:"trace,omitempty"`
	task.LagStats
	// LagKnown is false while Lag is only what had been seen when reading stopped.
	LagKnown      bool    `json:"lag_known"`
	RowsPerSecond float64 `json:"rows_per_second"`
	// Partitions counts those that the config selects. Held says which worker holds which.
	Partitions int                   `json:"partitions"`
	Held       map[string]assign.Set `json:"held"`
}

func (s Summary) flows() bool {
	return s.State == Running && s.Trace == "" && s.StalledSeconds < backlogTime.Seconds()
}

// concern orders standings by how much they ask of an operator.
func (s Standing) concern() int {
	switch {
	case s.State == Failed:
		return 3
	case s.State == Unassigned:
		return 2
	case s.Trace != "":
		return 1
	}
	return 0
}

// Summary describes a connector that exists.
func (v View) Summary(name string) Summary {
	status, ledger := v.Status(name), v.State.Ledgers[name]
	standings := []Standing{status.Connector}
	for _, t := range status.Tasks {
		standings = append(standings, t.Standing)
	}
	worst := slices.MaxFunc(standings, func(a, b Standing) int { return a.concern() - b.concern() })
	s := Summary{
		Name: name, Target: v.State.Connectors[name].Target, State: worst.State, Trace: cmp.Or(worst.Trace, status.Connector.Trace),
		Partitions: len(ledger.Active), Held: map[string]assign.Set{},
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
	s.LagKnown = s.flows()
	if backlog := v.Reports[v.State.Leader].Connectors[name].Backlog; backlog != nil && !s.flows() {
		s.Lag, s.LagKnown = max(s.Lag, *backlog), true
	}
	return s
}
