package worker

import (
	"context"
	"sync"
	"time"

	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
	"millrace/worker/api"
)

// lead stands for election, and while this worker is the leader keeps the plans and a keeper for
// each connector.
func (w *Worker) lead(ctx context.Context, session *coordinator.Session) {
	var running sync.WaitGroup
	defer running.Wait()
	keepers := map[string]*keeper{}
	for led := false; ctx.Err() == nil; {
		state, changed := w.cluster.State()
		leads := state.Leader == w.ID
		if leads && !led {
			w.Log.Info("leading the cluster")
		}
		led = leads
		for name, k := range keepers {
			if !leads || state.Connectors[name].Target == "" {
				k.stop()
				delete(keepers, name)
			}
		}
		var err error
		switch {
		case state.Leader == "":
			err = session.Campaign(ctx)
		case leads:
			for name := range state.Connectors {
				revision := w.cluster.Revision(state, name)
				if keepers[name] == nil {
					keepers[name] = w.startKeeper(ctx, session, name, revision, &running)
				}
				keepers[name].notice(revision)
			}
			snapshot := w.snapshot(state)
			err = session.WritePlans(ctx, state, snapshot, assign.Plans(snapshot))
		}
		var retry <-chan time.Time
		if err != nil {
			retry = time.After(100 * time.Millisecond)
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

func (w *Worker) snapshot(state *coordinator.State) assign.Snapshot {
	return state.Snapshot(func(name string) int { return w.locals.get(state, name).config.TasksMax })
}

// Move is one partition's change of worker in a rebalance.
type Move struct {
	Connector      string `json:"connector"`
	Topic          string `json:"topic"`
	Partition      int32  `json:"partition"`
	From           string `json:"from"`
	To             string `json:"to"`
	BytesPerSecond int64  `json:"bytes_per_second"`
}

// rebalance evens out the measured load of one connector, or of all. Only the leader can.
func (w *Worker) rebalance(ctx context.Context, session *coordinator.Session, connector string, dryRun bool) ([]Move, error) {
	view := w.View(ctx, Query{Connector: connector, Partitions: true})
	if view.EtcdErr != nil {
		return nil, view.EtcdErr
	}
	for id, err := range view.Unreachable {
		return nil, api.Errorf(api.Conflict, "the load of worker %s is unknown (%v); try again when it answers or its lease has ended", id, err)
	}
	loads := assign.Loads{}
	for _, report := range view.Reports {
		for name, c := range report.Connectors {
			if loads[name] == nil {
				loads[name] = map[topic.Partition]float64{}
			}
			for _, t := range c.Tasks {
				for _, p := range t.Partitions {
					loads[name][p.Partition] = p.Load
				}
			}
		}
	}
	snapshot := w.snapshot(view.State)
	plans, planned := assign.Rebalance(snapshot, loads)
	moves := []Move{}
	for _, m := range planned {
		moves = append(moves, Move{m.Connector, m.Partition.Topic, m.Partition.Number, m.From, m.To, int64(m.Load)})
	}
	if dryRun || len(moves) == 0 {
		return moves, nil
	}
	w.Log.Info("rebalancing", "moves", len(moves))
	return moves, session.WritePlans(ctx, view.State, snapshot, plans)
}
