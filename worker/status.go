package worker

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/worker/task"
)

// State is a connector's, task's or partition's state, by Kafka Connect's name for it.
type State string

// The states.
const (
	Unassigned State = "UNASSIGNED"
	Running    State = "RUNNING"
	Paused     State = "PAUSED"
	Stopped    State = "STOPPED"
	Failed     State = "FAILED"
)

// Standing is a state, with the worker that is in charge and what is wrong, if anything.
type Standing struct {
	State  State  `json:"state"`
	Worker string `json:"worker_id"`
	Trace  string `json:"trace,omitempty"`
}

// TaskStatus is the standing of one task.
type TaskStatus struct {
	ID int `json:"id"`
	Standing
}

// Status has the shape of Kafka Connect's.
type Status struct {
	Name      string       `json:"name"`
	Connector Standing     `json:"connector"`
	Tasks     []TaskStatus `json:"tasks"`
	Type      string       `json:"type"`
}

func (s *Standing) show(trouble task.Problem) {
	if trouble.Failed {
		s.State = Failed
	}
	s.say(trouble.Text)
}

func (s *Standing) say(text string) { s.Trace = strings.TrimSpace(s.Trace + "\n" + text) }

// Status says PAUSED or STOPPED only once etcd shows every offset parked. No task can claim one
// then, so no further row lands.
func (v View) Status(name string) Status {
	target, ledger := v.State.Connectors[name].Target, v.State.Ledgers[name]
	status := Status{Name: name, Connector: Standing{State: Running, Worker: v.State.Leader}, Tasks: []TaskStatus{}, Type: "sink"}
	c := &status.Connector
	switch trouble := v.Reports[v.State.Leader].Connectors[name].Trouble; {
	case target == coordinator.Running:
		c.show(trouble)
		if len(ledger.Active) > 0 && !hasTakers(v.State) {
			c.State = Unassigned
			c.say("every worker is draining; start another, or undo a drain")
		}
	case !ledger.Settled():
		c.say(fmt.Sprintf("it will be %s once its pending batches have settled", strings.ToLower(string(target))))
	case target == coordinator.Paused:
		c.State, c.Trace = Paused, trouble.Text
	default:
		c.State, c.Trace = Stopped, trouble.Text
	}
	if others := v.State.Overlaps(name); len(others) > 0 {
		c.say(fmt.Sprintf("connector %s loads topic %s into the same table, so its rows may come twice. "+
			"Delete one of the two, or set overlap=allow if they load different rows", others[0].Connector, others[0].Topic))
	}
	if v.EtcdErr != nil {
		c.say("loading waits, and this status may be out of date: " + v.EtcdErr.Error())
	}
	for _, t := range v.State.Plans[name].Tasks {
		switch c.State { //nolint:exhaustive // in all other states, tasks speak for themselves
		case Stopped:
		case Paused:
			status.Tasks = append(status.Tasks, TaskStatus{t.ID, Standing{State: Paused, Worker: t.Worker}})
		default:
			standing, _ := v.task(name, t)
			status.Tasks = append(status.Tasks, TaskStatus{t.ID, standing})
		}
	}
	return status
}

// hasTakers reports whether any worker takes partitions.
func hasTakers(state *coordinator.State) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(state.Members)), func(m coordinator.Member) bool { return !m.Draining })
}

func (v View) task(connector string, t assign.Task) (Standing, task.Report) {
	standing := Standing{State: Unassigned, Worker: t.Worker}
	if err := v.Unreachable[t.Worker]; err != nil {
		standing.say(fmt.Sprintf("worker %s is unreachable: %v", t.Worker, err))
	}
	for _, report := range v.Reports[t.Worker].Connectors[connector].Tasks {
		if report.ID == t.ID {
			standing.State = Running
			standing.show(report.Problem)
			if v.EtcdErr != nil {
				standing.say(v.EtcdErr.Error())
			}
			return standing, report
		}
	}
	return standing, task.Report{}
}

// Counts adds up what the present workers have done for a connector.
func (v View) Counts(name string) (counts task.Counts) {
	for _, report := range v.Reports {
		counts.Add(report.Connectors[name].Counts)
	}
	return counts
}

// Event is a line of a connector's log, with the worker that wrote it.
type Event struct {
	task.Event
	Worker string `json:"worker"`
}

// Events returns a connector's recent events on all workers, the oldest first.
func (v View) Events(name string) []Event {
	events := []Event{}
	for id, report := range v.Reports {
		for _, event := range report.Connectors[name].Events {
			events = append(events, Event{event, id})
		}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return events
}

// ClusterStatus describes the workers.
type ClusterStatus struct {
	Leader  string         `json:"leader"`
	Workers []WorkerStatus `json:"workers"`
	// Error is set while etcd is away.
	Error string `json:"error,omitempty"`
}

// WorkerStatus describes one worker.
type WorkerStatus struct {
	ID       string `json:"id"`
	Address  string `json:"address"`
	Draining bool   `json:"draining"`
	// Partitions counts those whose offsets its tasks hold.
	Partitions  int  `json:"partitions"`
	Unreachable bool `json:"unreachable"`
}

// Cluster describes the workers.
func (v View) Cluster() ClusterStatus {
	held := map[string]int{}
	for name, plan := range v.State.Plans {
		for _, t := range plan.Tasks {
			held[t.Worker] += len(v.State.Ledgers[name].Held[t.ID])
		}
	}
	status := ClusterStatus{Leader: v.State.Leader, Workers: []WorkerStatus{}}
	for _, id := range slices.Sorted(maps.Keys(v.State.Members)) {
		member := v.State.Members[id]
		status.Workers = append(status.Workers, WorkerStatus{id, member.Address, member.Draining, held[id], v.Unreachable[id] != nil})
	}
	if v.EtcdErr != nil {
		status.Error = v.EtcdErr.Error()
	}
	return status
}
