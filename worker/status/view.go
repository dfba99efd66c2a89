// Package status collects a report from every worker, and derives from those and from etcd's state the status of
// connectors, tasks, partitions and workers.
//
// Lag, rates and errors are not stored in etcd, so that an idle cluster writes nothing.
package status

import (
	"context"
	"sync"
	"time"

	"millrace/coordinator"
	"millrace/worker/api"
)

// PeerTimeout is how long a worker that does not answer can hold up a reply.
const PeerTimeout = 900 * time.Millisecond

// Local is the worker in this process.
type Local interface {
	// State returns the cluster's state. With an error, that state may be out of date.
	State(ctx context.Context) (*coordinator.State, error)
	Report(q api.Query) api.Report
}

// Peers gets the reports of other workers.
type Peers interface {
	Report(ctx context.Context, to api.Peer, q api.Query) (api.Report, error)
}

// Collector makes views.
type Collector struct {
	// ID is the id of Local.
	ID    string
	Local Local
	Peers Peers
}

// View is the whole cluster at about one moment. Its methods do no I/O.
type View struct {
	State *coordinator.State
	// EtcdErr is set if State may be out of date.
	EtcdErr error
	// Each member is either in Reports or in Unreachable.
	Reports     map[string]api.Report
	Unreachable map[string]error
}

// View queries all workers at the same time.
func (c Collector) View(ctx context.Context, q api.Query) View {
	v := View{Reports: map[string]api.Report{}, Unreachable: map[string]error{}}
	v.State, v.EtcdErr = c.Local.State(ctx)
	ctx, cancel := context.WithTimeout(ctx, PeerTimeout)
	defer cancel()
	v.Reports[c.ID] = c.Local.Report(q)
	var mu sync.Mutex
	var calls sync.WaitGroup
	for id := range v.State.Members {
		if id == c.ID {
			continue
		}
		calls.Go(func() {
			report, err := c.Peers.Report(ctx, api.PeerOf(v.State, id), q)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				v.Unreachable[id] = err
			} else {
				v.Reports[id] = report
			}
		})
	}
	calls.Wait()
	for _, report := range v.Reports {
		redact(report, q.Payload)
	}
	return v
}

// redact removes from a report's errors whatever quotes a Kafka message, unless keepPayload is set.
func redact(report api.Report, keepPayload bool) {
	for name, connector := range report.Connectors {
		connector.Problem = connector.Problem.Shown(keepPayload)
		for i := range connector.Tasks {
			connector.Tasks[i].Show(keepPayload)
		}
		for i, event := range connector.Events {
			connector.Events[i] = event.Shown(keepPayload)
		}
		report.Connectors[name] = connector
	}
}

// leaderReport returns what the leader has reported about a connector.
func (v View) leaderReport(name string) api.ConnectorReport {
	return v.Reports[v.State.Leader].Connectors[name]
}
