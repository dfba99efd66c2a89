package status

import (
	"fmt"
	"slices"
	"strings"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
	"millrace/worker/api"
	"millrace/worker/metrics"
	"millrace/worker/task"
)

// transitions say what a connector is doing until it has reached a target state.
var transitions = map[coordinator.Target]string{
	coordinator.Paused:  "pausing",
	coordinator.Stopped: "stopping",
	coordinator.Deleted: "deleting",
}

// Status describes a connector and its tasks.
func (v View) Status(name string) api.Status {
	status := api.Status{Name: name, Connector: v.connectorState(name), Tasks: []api.TaskStatus{}, Type: api.SinkType}
	if status.Connector.State == api.Stopped {
		return status // As in Kafka Connect, a stopped connector has no tasks.
	}
	for _, t := range v.State.Plans[name].Tasks {
		info := api.StateInfo{State: api.Paused, Worker: t.Worker}
		if status.Connector.State != api.Paused {
			info, _ = v.taskState(name, t)
		}
		status.Tasks = append(status.Tasks, api.TaskStatus{ID: t.ID, StateInfo: info})
	}
	return status
}

// connectorState says PAUSED or STOPPED only once etcd shows that every offset is parked. No task can claim an
// offset then, so no further row lands.
func (v View) connectorState(name string) api.StateInfo {
	target := v.State.Connectors[name].Target
	ledger := v.State.Ledgers[name]
	problem := v.leaderReport(name).Problem
	info := api.StateInfo{State: api.Running, Worker: v.State.Leader}
	switch {
	case target == coordinator.Running:
		addProblem(&info, problem)
		if len(ledger.Active) > 0 && AllDraining(v.State) {
			info.State = api.Unassigned
			addWait(&info, metrics.CauseUnassigned, "every worker is draining; start another, or undo a drain")
		} else if v.hasUnplannedPartitions(name) {
			addWait(&info, metrics.CauseUnassigned, "the leader has not yet given every partition to a task. "+
				"If this lasts, check that etcd accepts writes")
		}
	case !ledger.Settled():
		info.Cause = metrics.CausePaused
		addTrace(&info, fmt.Sprintf("%s: it will be %s once its pending batches have settled",
			transitions[target], strings.ToLower(string(target))))
	case target == coordinator.Paused:
		info.State = api.Paused
		info.Cause = metrics.CausePaused
		info.Trace = problem.Text
	default:
		info.State = api.Stopped
		info.Cause = metrics.CausePaused
		info.Trace = problem.Text
	}
	if others := v.State.Overlaps(name); len(others) > 0 {
		addTrace(&info, fmt.Sprintf("connector %s loads topic %s into the same table, so its rows may come twice. "+
			"Delete one of the two, or set overlap=allow if they load different rows", others[0].Connector, others[0].Topic))
	}
	if v.EtcdErr != nil {
		addWait(&info, metrics.CauseEtcd, "loading waits, and this status may be out of date: "+v.EtcdErr.Error())
	}
	return info
}

// hasUnplannedPartitions reports whether the connector has more partitions than its plan gives to tasks.
func (v View) hasUnplannedPartitions(name string) bool {
	planned := 0
	for _, t := range v.State.Plans[name].Tasks {
		planned += len(t.Partitions)
	}
	return planned < len(v.State.Ledgers[name].Active)
}

// taskState returns the state of a planned task, and its report if its worker has sent one.
func (v View) taskState(connector string, t assign.Task) (api.StateInfo, task.Report) {
	info := api.StateInfo{State: api.Unassigned, Worker: t.Worker}
	if err := v.Unreachable[t.Worker]; err != nil {
		addWait(&info, metrics.CauseUnassigned, fmt.Sprintf("worker %s is unreachable: %v", t.Worker, err))
		return info, task.Report{}
	}
	reports := v.Reports[t.Worker].Connectors[connector].Tasks
	i := slices.IndexFunc(reports, func(report task.Report) bool { return report.ID == t.ID })
	if i < 0 {
		addWait(&info, metrics.CauseUnassigned, fmt.Sprintf("task %d has not started on worker %s yet. "+
			"It waits for etcd, or for its previous worker to stop it", t.ID, t.Worker))
		return info, task.Report{}
	}
	info.State = api.Running
	addProblem(&info, reports[i].Problem)
	if v.EtcdErr != nil {
		addWait(&info, metrics.CauseEtcd, v.EtcdErr.Error())
	}
	return info, reports[i]
}

// PartitionStates returns the state of each partition that is active, or that a task still holds.
func (v View) PartitionStates(name string) map[topic.Partition]api.StateInfo {
	ledger := v.State.Ledgers[name]
	parked := api.StateInfo{State: api.Unassigned}
	if v.State.Connectors[name].Target != coordinator.Running && ledger.Settled() {
		parked.State = api.Paused
	}
	states := map[topic.Partition]api.StateInfo{}
	for _, p := range ledger.Active {
		states[p] = parked
	}
	for _, t := range v.State.Plans[name].Tasks {
		held := ledger.Held[t.ID]
		taskInfo, report := v.taskState(name, t)
		// A partition has its task's state, unless the task reports on it.
		for _, p := range held {
			states[p] = taskInfo
		}
		for _, reported := range report.Partitions {
			if held.Has(reported.Partition) {
				info := api.StateInfo{State: api.Running, Worker: t.Worker}
				addProblem(&info, reported.Problem)
				states[reported.Partition] = info
			}
		}
	}
	return states
}

// Info returns a connector's config, with its secrets hidden, and its tasks. It needs no reports.
func Info(state *coordinator.State, name string) api.ConnectorInfo {
	config := connectors.Hide(state.Connectors[name].Config)
	info := api.ConnectorInfo{Name: name, Config: config, Tasks: []api.TaskID{}, Type: api.SinkType}
	view := View{State: state}
	for _, t := range view.Status(name).Tasks {
		info.Tasks = append(info.Tasks, api.TaskID{Connector: name, Task: t.ID})
	}
	return info
}

// Log adds up a connector's counts on the current workers, and merges their recent events, the oldest first.
func (v View) Log(name string) api.ConnectorLog {
	log := api.ConnectorLog{Events: []api.Event{}}
	for id, report := range v.Reports {
		log.Counts.Add(report.Connectors[name].Counts)
		for _, event := range report.Connectors[name].Events {
			log.Events = append(log.Events, api.Event{Event: event, Worker: id})
		}
	}
	slices.SortStableFunc(log.Events, func(a, b api.Event) int { return a.Time.Compare(b.Time) })
	return log
}

func addProblem(info *api.StateInfo, problem metrics.Problem) {
	if problem.Failed {
		info.State = api.Failed
	}
	if problem.Cause().Severity() > info.Cause.Severity() {
		info.Cause = problem.Cause()
		info.WaitText = ""
		if problem.Wait != "" {
			info.WaitText = problem.Text
		}
	}
	addTrace(info, problem.Text)
}

func addWait(info *api.StateInfo, cause metrics.Cause, text string) {
	addProblem(info, metrics.Problem{Text: text, Wait: cause})
}

func addTrace(info *api.StateInfo, line string) {
	info.Trace = strings.TrimSpace(info.Trace + "\n" + line)
}
