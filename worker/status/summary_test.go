package status

import (
	"errors"
	"strings"
	"testing"

	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/worker/api"
	"millrace/worker/metrics"
	"millrace/worker/task"
)

// oneTask is a view of connector c, whose one task holds its one partition on worker a.
func oneTask(target coordinator.Target, report api.ConnectorReport) View {
	partitions := assign.Set{{Topic: "t"}}
	ledger := coordinator.Ledger{Started: true, Active: partitions, Held: map[int]assign.Set{0: partitions}}
	return View{
		State: &coordinator.State{
			Leader:     "a",
			Members:    map[string]coordinator.Member{"a": {}},
			Connectors: map[string]coordinator.Connector{"c": {Target: target}},
			Plans:      map[string]assign.Plan{"c": {Tasks: []assign.Task{{Worker: "a", Partitions: partitions}}}},
			Ledgers:    map[string]coordinator.Ledger{"c": ledger},
		},
		Reports: map[string]api.Report{"a": {Connectors: map[string]api.ConnectorReport{"c": report}}},
	}
}

func reportOf(t task.Report) api.ConnectorReport { return api.ConnectorReport{Tasks: []task.Report{t}} }

func TestAPauseDuringAnOutageKeepsTheError(t *testing.T) {
	s := oneTask(coordinator.Paused, reportOf(task.Report{Problem: metrics.Problem{Text: "refused"}})).Summary("c")
	if s.Cause != metrics.CauseError || !strings.HasPrefix(s.Trace, "refused\npausing") {
		t.Errorf("the summary is %+v", s)
	}
}

func TestTheLagIsUnknownUntilTheTasksHaveLearnedIt(t *testing.T) {
	// The leader's last measurement is from the pause.
	starting := reportOf(task.Report{LagUnknown: true})
	starting.Backlog = new(int64(0))
	if s := oneTask(coordinator.Running, starting).Summary("c"); s.LagKnown || s.LagSecondsKnown {
		t.Errorf("before the first fetch, the summary is %+v", s)
	}
	view := oneTask(coordinator.Running, reportOf(task.Report{}))
	if s := view.Summary("c"); !s.LagKnown || !s.LagSecondsKnown || s.Cause != "" {
		t.Errorf("after it, the summary is %+v", s)
	}
	clear(view.State.Ledgers["c"].Held)
	if s := view.Summary("c"); s.LagKnown {
		t.Errorf("while a partition is parked, the summary is %+v", s)
	}
}

func TestAPausedConnectorDoesNotClaimAnAgeForItsLag(t *testing.T) {
	view := oneTask(coordinator.Paused, api.ConnectorReport{Backlog: new(int64(3))})
	clear(view.State.Ledgers["c"].Held)
	if s := view.Summary("c"); s.Lag != 3 || s.LagSecondsKnown || s.Cause != metrics.CausePaused || s.WaitText == "" {
		t.Errorf("the summary is %+v", s)
	}
}

func TestPartitionsThatNoTaskLoadsHaveACause(t *testing.T) {
	for words, change := range map[string]func(*View){
		"has not started": func(*View) {},
		"unreachable":     func(v *View) { v.Unreachable = map[string]error{"a": errors.New("timeout")} },
		"not yet given":   func(v *View) { clear(v.State.Plans) },
	} {
		view := oneTask(coordinator.Running, api.ConnectorReport{})
		change(&view)
		s := view.Summary("c")
		if s.Cause != metrics.CauseUnassigned || !strings.Contains(s.Trace, words) || !strings.Contains(s.WaitText, words) {
			t.Errorf("want %q in %+v", words, s)
		}
	}
}

func TestTheLastInsertIsTheLatestOfAnyWorker(t *testing.T) {
	view := oneTask(coordinator.Running, api.ConnectorReport{})
	if age := view.Summary("c").LastInsertSeconds; age != nil {
		t.Errorf("without an insert, its age is %v", *age)
	}
	for worker, age := range map[string]float64{"b": 9, "c": 2, "d": 5} {
		view.Reports[worker] = api.Report{Connectors: map[string]api.ConnectorReport{"c": {LastInsertSeconds: &age}}}
	}
	if age := view.Summary("c").LastInsertSeconds; age == nil || *age != 2 {
		t.Errorf("the age is %v", age)
	}
}
