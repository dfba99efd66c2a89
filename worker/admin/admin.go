// Package admin is the service behind the routes that manage connectors and workers. It knows nothing of HTTP.
//
// Any worker answers for the whole cluster. It reads and writes etcd itself, collects reports from the other
// workers, and forwards a command to the one worker that can execute it.
package admin

import (
	"context"
	"errors"
	"time"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/worker/api"
	"millrace/worker/budget"
	"millrace/worker/configs"
	"millrace/worker/metrics"
	"millrace/worker/overlap"
	"millrace/worker/status"
)

const (
	// kafkaTimeout bounds all that one request does in Kafka.
	kafkaTimeout = 30 * time.Second
	// settleTimeout is how long a request waits for a connector's pending batches to settle.
	settleTimeout = 10 * time.Second
)

// Worker is the worker in this process.
type Worker interface {
	status.Local
	Execute(ctx context.Context, command api.Command) ([]api.Move, error)
	Configs() configs.Finder
	Memory() *budget.Budget
}

// Peers calls the other workers.
type Peers interface {
	status.Peers
	Execute(ctx context.Context, to api.Peer, command api.Command) ([]api.Move, error)
}

// Service manages a cluster through one of its workers. It is safe for concurrent use.
type Service struct {
	id      string
	worker  Worker
	peers   Peers
	finder  configs.Finder
	cluster *coordinator.Cluster
	configs *configs.Cache
	overlap overlap.Checker
	views   status.Collector

	deadLetterIndexes deadLetterIndexes
}

// New returns the service of the worker with the given id.
func New(id string, worker Worker, peers Peers) *Service {
	finder := worker.Configs()
	return &Service{
		id:      id,
		worker:  worker,
		peers:   peers,
		finder:  finder,
		cluster: finder.Cluster,
		configs: finder.Cache,
		overlap: overlap.Checker{Cluster: finder.Cluster, Configs: finder.Cache},
		views:   status.Collector{ID: id, Local: worker, Peers: peers},
	}
}

// logEvent adds a line to a connector's log, if this worker knows the connector.
func (s *Service) logEvent(name string, kind metrics.EventKind, message string) {
	if metrics := s.configs.Metrics(name); metrics != nil {
		metrics.LogEvent(kind, message)
	}
}

// asUnavailable turns an error of Kafka or ClickHouse into an api.Error without the config's secrets. It returns
// nil and an api.Error as they are.
func asUnavailable(config *connectors.Config, err error) error {
	if _, isAPIError := errors.AsType[*api.Error](err); isAPIError || err == nil {
		return err
	}
	return api.Errorf(api.Unavailable, "%s", config.Redact(err.Error()))
}
