package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"millrace/coordinator"
	"millrace/worker/api"
	"millrace/worker/task"
)

// peerTime is how long a worker that does not answer holds up a reply.
const peerTime = 900 * time.Millisecond

// Peers carries calls to other workers.
type Peers interface {
	Report(ctx context.Context, to Peer, q Query) (Report, error)
	Obey(ctx context.Context, to Peer, o Order) ([]Move, error)
}

// Peer is another worker, and the key that proves a call to be from its cluster.
type Peer struct{ ID, Address, Key string }

func peer(state *coordinator.State, id string) Peer {
	return Peer{id, state.Members[id].Address, state.Identity.PeerKey}
}

// Query says what a report should hold.
type Query struct {
	// Connector is empty for all.
	Connector  string `json:"connector,omitempty"`
	Partitions bool   `json:"partitions,omitempty"`
	Events     bool   `json:"events,omitempty"`
	// Payload lets the errors of a View quote messages. It is for admins.
	Payload bool `json:"-"`
}

// Report is what one worker knows and etcd does not.
type Report struct {
	// Memory is the part of Budget that is in use.
	Budget     int64                      `json:"budget"`
	Memory     int64                      `json:"memory"`
	Connectors map[string]ConnectorReport `json:"connectors"`
}

// ConnectorReport is one worker's part in one connector.
type ConnectorReport struct {
	// Trouble is set by the leader, when it cannot find the connector's partitions.
	Trouble task.Problem  `json:"trouble"`
	Tasks   []task.Report `json:"tasks,omitempty"`
	Counts  task.Counts   `json:"counts"`
	Events  []task.Event  `json:"events,omitempty"`

	RowsPerSecond float64 `json:"rows_per_second,omitempty"`
	// Backlog is the lag as the leader last measured it, while the connector does not flow.
	Backlog *int64 `json:"backlog,omitempty"`
	// Histograms are only for the worker's own metrics.
	Histograms task.Histograms `json:"-"`
}

// Report describes this worker. It never waits for a server.
func (w *Worker) Report(q Query) Report {
	state, _ := w.cluster.State()
	report := Report{Budget: w.Budget, Memory: w.budget.Used(), Connectors: map[string]ConnectorReport{}}
	for name := range state.Connectors {
		if meter := w.locals.meter(name); meter != nil && (q.Connector == "" || q.Connector == name) {
			c := ConnectorReport{Trouble: w.locals.trouble(name), Counts: meter.Counts(), Backlog: w.backlogs.of(name)}
			c.RowsPerSecond, c.Histograms = meter.Flow()
			if q.Events {
				c.Events = meter.Events()
			}
			report.Connectors[name] = c
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, r := range w.runners {
		c, asked := report.Connectors[id.connector]
		if !asked {
			continue
		}
		switch t, trouble := r.current(); {
		case t != nil:
			r := t.Report()
			if !q.Partitions {
				r.Partitions, r.Held = nil, nil
			}
			c.Tasks = append(c.Tasks, r)
		case trouble.Text != "":
			c.Tasks = append(c.Tasks, task.Report{ID: id.number, Problem: trouble})
		}
		report.Connectors[id.connector] = c
	}
	return report
}

// View is the whole cluster at about one moment.
type View struct {
	State *coordinator.State
	// EtcdErr is set if State may be out of date.
	EtcdErr error
	// Each member is in Reports or in Unreachable.
	Reports     map[string]Report
	Unreachable map[string]error
}

// View asks every worker at once.
func (w *Worker) View(ctx context.Context, q Query) View {
	v := View{Reports: map[string]Report{}, Unreachable: map[string]error{}}
	v.State, v.EtcdErr = w.State(ctx)
	ctx, cancel := context.WithTimeout(ctx, peerTime)
	defer cancel()
	v.Reports[w.ID] = w.Report(q)
	var mu sync.Mutex
	var calls sync.WaitGroup
	for id := range v.State.Members {
		if id == w.ID {
			continue
		}
		calls.Go(func() {
			report, err := w.Peers.Report(ctx, peer(v.State, id), q)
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
		report.show(q.Payload)
	}
	return v
}

// show leaves in the report what the caller of a View may see.
func (r Report) show(withPayload bool) {
	for name, c := range r.Connectors {
		c.Trouble = c.Trouble.Shown(withPayload)
		for i := range c.Tasks {
			c.Tasks[i].Show(withPayload)
		}
		for i, event := range c.Events {
			c.Events[i] = event.Shown(withPayload)
		}
		r.Connectors[name] = c
	}
}

// ViewOf is the view of one connector, which must exist.
func (w *Worker) ViewOf(ctx context.Context, q Query) (View, error) {
	v := w.View(ctx, q)
	return v, missing(v.State, q.Connector, v.EtcdErr)
}

// reach fails fast on a worker that does not answer, where an order could wait long.
func (w *Worker) reach(ctx context.Context, to Peer, connector string) error {
	ctx, cancel := context.WithTimeout(ctx, peerTime)
	defer cancel()
	_, err := w.Peers.Report(ctx, to, Query{Connector: connector})
	if _, refused := errors.AsType[*api.Error](err); refused || err == nil {
		return err
	}
	return api.Errorf(api.Unavailable, "worker %s is unreachable (%v); try again when it answers or its lease has ended", to.ID, err)
}
