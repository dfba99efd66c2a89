package status

import (
	"testing"

	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/worker/api"
	"millrace/worker/metrics"
	"millrace/worker/task"
)

func TestSummaryOfAFailedTaskTakesTheLagFromTheLeader(t *testing.T) {
	partitions := assign.Set{{Topic: "t"}}
	failed := task.Report{Problem: metrics.Problem{Text: "bad record", Failed: true}}
	report := api.ConnectorReport{Tasks: []task.Report{failed}, Backlog: new(int64(9))}
	view := View{
		State: &coordinator.State{
			Leader:     "a",
			Members:    map[string]coordinator.Member{"a": {}},
			Connectors: map[string]coordinator.Connector{"c": {Target: coordinator.Running}},
			Plans:      map[string]assign.Plan{"c": {Tasks: []assign.Task{{Worker: "a", Partitions: partitions}}}},
			Ledgers:    map[string]coordinator.Ledger{"c": {Active: partitions, Held: map[int]assign.Set{0: partitions}}},
		},
		Reports: map[string]api.Report{"a": {Connectors: map[string]api.ConnectorReport{"c": report}}},
	}
	if s := view.Summary("c"); s.State != api.Failed || s.Trace != "bad record" || s.Lag != 9 || !s.LagKnown {
		t.Errorf("the summary is %+v", s)
	}

	view.State.Connectors["c"] = coordinator.Connector{Target: coordinator.Paused}
	if state := view.Status("c").Connector.State; state != api.Running {
		t.Errorf("while a task still holds an offset, a paused connector is %s", state)
	}
}
