package api

import (
	"slices"
	"strings"

	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/worker/metrics"
)

// State is the state of a connector, task or partition, by Kafka Connect's name for it.
type State string

// The states.
const (
	Unassigned State = "UNASSIGNED"
	Running    State = "RUNNING"
	Paused     State = "PAUSED"
	Stopped    State = "STOPPED"
	Failed     State = "FAILED"
	// Restarting appears only in the reply to a restart.
	Restarting State = "RESTARTING"
)

// StateInfo is a state, with the worker that is in charge and what is wrong, if anything.
type StateInfo struct {
	State  State  `json:"state"`
	Worker string `json:"worker_id"`
	Trace  string `json:"trace,omitempty"`
	// Version is the plugin's version on the worker that answers the request.
	Version string `json:"version,omitempty"`
	// Cause goes with Trace, and WaitText is the line of Trace that describes a long wait, if one does. Kafka Connect's
	// status has neither.
	Cause    metrics.Cause `json:"-"`
	WaitText string        `json:"-"`
}

// TaskStatus is the state of one task.
type TaskStatus struct {
	ID int `json:"id"`
	StateInfo
}

// Status is the state of a connector and its tasks, in the form that Kafka Connect uses.
type Status struct {
	Name      string       `json:"name"`
	Connector StateInfo    `json:"connector"`
	Tasks     []TaskStatus `json:"tasks"`
	Type      string       `json:"type"`
}

// WithVersion returns a copy in which the connector and every task have the given version.
func (s Status) WithVersion(version string) Status {
	s.Connector.Version = version
	s.Tasks = slices.Clone(s.Tasks)
	for i := range s.Tasks {
		s.Tasks[i].Version = version
	}
	return s
}

// Worst returns the state of the connector, or that of its first task which is worse off. Its Trace has both the
// connector's and that task's, so that a connector which is pausing still shows the error that holds it up.
func (s Status) Worst() StateInfo {
	worst := s.Connector
	for _, t := range s.Tasks {
		if t.isWorseThan(worst) {
			worst = t.StateInfo
		}
	}
	if !strings.Contains(worst.Trace, s.Connector.Trace) {
		worst.Trace = strings.TrimSpace(worst.Trace + "\n" + s.Connector.Trace)
	}
	return worst
}

// isWorseThan reports whether a state needs an operator more urgently than another.
func (s StateInfo) isWorseThan(other StateInfo) bool {
	urgency := map[State]int{Failed: 2, Unassigned: 1}
	if urgency[s.State] != urgency[other.State] {
		return urgency[s.State] > urgency[other.State]
	}
	return s.Cause.Severity() > other.Cause.Severity()
}

// Summary is one connector's state, lag and rate over all workers.
type Summary struct {
	Name   string             `json:"name"`
	Target coordinator.Target `json:"target"`
	// State is the connector's own, or that of the task in the worst state. Trace has the traces of both.
	State State  `json:"state"`
	Trace string `json:"trace,omitempty"`
	// Cause says why records wait, if they do.
	Cause metrics.Cause `json:"cause,omitempty"`
	// WaitText is what the leader logs of that.
	WaitText string `json:"-"`
	metrics.LagStats
	// LagKnown is false while Lag is only what the tasks had seen when they stopped reading.
	LagKnown bool `json:"lag_known"`
	// LagSecondsKnown is false while records may be waiting of which no task has read any, as during a pause.
	LagSecondsKnown bool    `json:"lag_seconds_known"`
	RowsPerSecond   float64 `json:"rows_per_second"`
	// LastInsertSeconds is the age of the last insert. It is null if none of the current workers has made one.
	LastInsertSeconds *float64 `json:"last_insert_seconds"`
	// Partitions counts the partitions that the config selects.
	Partitions int `json:"partitions"`
	// Held lists, by worker, the partitions whose offsets its tasks hold.
	Held map[string]assign.Set `json:"held"`
}

// ConnectorLog is what the current workers remember of a connector.
type ConnectorLog struct {
	Counts metrics.Counts `json:"counts"`
	Events []Event        `json:"events"`
}

// Event is a line of a connector's log, with the worker that wrote it.
type Event struct {
	metrics.Event
	Worker string `json:"worker"`
}
