package leader

import (
	"context"

	"millrace/coordinator"
	"millrace/coordinator/assign"
	"millrace/internal/topic"
	"millrace/worker/api"
	"millrace/worker/status"
)

// Rebalance evens out the measured load of one connector, or of all if the name is empty. etcd accepts the new
// plans only from the elected leader.
func (l *Leader) Rebalance(
	ctx context.Context, session *coordinator.Session, connector string, dryRun bool,
) ([]api.Move, error) {
	view := l.viewer.View(ctx, api.Query{Connector: connector, Partitions: true})
	if view.EtcdErr != nil {
		return nil, view.EtcdErr
	}
	for id, err := range view.Unreachable {
		return nil, api.Errorf(api.Conflict,
			"the load of worker %s is unknown (%v); try again when it answers or its lease has ended", id, err)
	}
	snapshot := l.snapshot(view.State)
	plans, planned := assign.Rebalance(snapshot, measuredLoads(view))
	moves := []api.Move{}
	for _, m := range planned {
		moves = append(moves, api.Move{
			Connector:      m.Connector,
			Topic:          m.Partition.Topic,
			Partition:      m.Partition.Number,
			From:           m.From,
			To:             m.To,
			BytesPerSecond: int64(m.Load),
		})
	}
	if dryRun || len(moves) == 0 {
		return moves, nil
	}
	l.log.Info("rebalancing", "moves", len(moves))
	return moves, session.WritePlans(ctx, view.State, snapshot, plans)
}

// measuredLoads returns the load that the tasks have reported for each partition.
func measuredLoads(view status.View) assign.Loads {
	loads := assign.Loads{}
	for _, report := range view.Reports {
		for name, connector := range report.Connectors {
			if loads[name] == nil {
				loads[name] = map[topic.Partition]float64{}
			}
			for _, t := range connector.Tasks {
				for _, p := range t.Partitions {
					loads[name][p.Partition] = p.Load
				}
			}
		}
	}
	return loads
}
