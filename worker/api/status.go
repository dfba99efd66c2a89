package api

import (
	"slices"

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

// Summary is one connector's state, lag and rate over all workers.
type Summary struct {
	Name   string             `json:"name"`
	Target coordinator.Target `json:"target"`
	// State and Trace are the connector's own, or come from the task in the worst state.
	State State  `json:"state"`
	Trace string `json:"trace,omitempty"`
	metrics.LagStats
	// LagKnown is false while Lag is only what the tasks had seen when they stopped reading.
	LagKnown      bool    `json:"lag_known"`
	RowsPerSecond float64 `json:"rows_per_second"`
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
