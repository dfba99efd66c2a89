package api

import (
	"time"

	"millrace/coordinator"
	"millrace/internal/topic"
	"millrace/worker/metrics"
	"millrace/worker/task"
)

// The routes for calls between workers.
const (
	ReportPath  = "/internal/report"
	CommandPath = "/internal/order"
	LevelPath   = "/internal/level"
)

const (
	// PeerKeyHeader carries the cluster's key, which only those who can read etcd know.
	PeerKeyHeader = "X-Millrace-Key"
	// PeerIDHeader names the worker that a call is meant for, since another may have taken over its address.
	PeerIDHeader = "X-Millrace-Worker"
)

// Peer is another worker, with the key which proves that a call comes from its cluster.
type Peer struct{ ID, Address, Key string }

// PeerOf returns the member with the given id.
func PeerOf(state *coordinator.State, id string) Peer {
	return Peer{ID: id, Address: state.Members[id].Address, Key: state.Identity.PeerKey}
}

// Query says what a Report should hold.
type Query struct {
	// Connector is empty for all connectors.
	Connector  string `json:"connector,omitempty"`
	Partitions bool   `json:"partitions,omitempty"`
	Events     bool   `json:"events,omitempty"`
	// Payload lets error texts quote Kafka messages, which only admins may see. It is not sent, because
	// the worker that collects the reports redacts them.
	Payload bool `json:"-"`
}

// Report is what one worker knows and etcd does not.
type Report struct {
	Budget int64 `json:"budget"`
	// Memory is the part of Budget that is in use.
	Memory     int64                      `json:"memory"`
	Connectors map[string]ConnectorReport `json:"connectors"`
}

// ConnectorReport is one worker's part in one connector.
type ConnectorReport struct {
	// Problem is set by the leader when its own work for the connector fails, such as finding partitions.
	Problem metrics.Problem `json:"trouble"`
	Tasks   []task.Report   `json:"tasks,omitempty"`
	Counts  metrics.Counts  `json:"counts"`
	Events  []metrics.Event `json:"events,omitempty"`

	RowsPerSecond float64 `json:"rows_per_second,omitempty"`
	// LastInsertSeconds is an age and not a time, because the workers' clocks may differ.
	LastInsertSeconds *float64 `json:"last_insert_seconds,omitempty"`
	// Backlog is the lag that the leader last measured. It is set only while the connector is not loading.
	Backlog *int64 `json:"backlog,omitempty"`
	// Histograms are not sent, because each worker serves its own as metrics.
	Histograms *metrics.Histograms `json:"-"`
}

// CommandTimeout bounds a command, which may have to wait for an insert that is under way.
const CommandTimeout = 20 * time.Second

// CommandKind says what a Command does.
type CommandKind string

// The kinds of commands.
const (
	CommandDrain     CommandKind = "drain"
	CommandUndrain   CommandKind = "undrain"
	CommandRebalance CommandKind = "rebalance"
	CommandResolve   CommandKind = "resolve"
	CommandSkip      CommandKind = "skip"
)

// Command is a request that only one particular worker can execute: the leader, the worker to be drained,
// or the one that runs a task.
type Command struct {
	Kind      CommandKind     `json:"kind"`
	Connector string          `json:"connector,omitempty"`
	Task      int             `json:"task,omitempty"`
	DryRun    bool            `json:"dry_run,omitempty"`
	Partition topic.Partition `json:"partition,omitzero"`
	Batch     string          `json:"batch,omitempty"`
	Action    task.Action     `json:"action,omitempty"`
	Table     string          `json:"table,omitempty"`
}
