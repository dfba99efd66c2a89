package status

import (
	"maps"
	"slices"

	"millrace/coordinator"
	"millrace/worker/api"
)

// AllDraining reports whether no worker is left that takes partitions.
func AllDraining(state *coordinator.State) bool {
	for _, member := range state.Members {
		if !member.Draining {
			return false
		}
	}
	return true
}

// Cluster describes the workers.
func (v View) Cluster() api.ClusterStatus {
	held := map[string]int{}
	for name, plan := range v.State.Plans {
		for _, t := range plan.Tasks {
			held[t.Worker] += len(v.State.Ledgers[name].Held[t.ID])
		}
	}
	cluster := api.ClusterStatus{Leader: v.State.Leader, Workers: []api.WorkerStatus{}}
	for _, id := range slices.Sorted(maps.Keys(v.State.Members)) {
		member := v.State.Members[id]
		cluster.Workers = append(cluster.Workers, api.WorkerStatus{
			ID:          id,
			Address:     member.Address,
			Draining:    member.Draining,
			Partitions:  held[id],
			Unreachable: v.Unreachable[id] != nil,
		})
	}
	if v.EtcdErr != nil {
		cluster.Error = v.EtcdErr.Error()
	}
	return cluster
}

// Overview describes all workers and all connectors.
func (v View) Overview() api.Overview {
	cluster := v.Cluster()
	overview := api.Overview{
		Leader:     cluster.Leader,
		Error:      cluster.Error,
		Workers:    []api.WorkerOverview{},
		Connectors: []api.Summary{},
	}
	for _, status := range cluster.Workers {
		report := v.Reports[status.ID]
		worker := api.WorkerOverview{WorkerStatus: status, Memory: report.Memory, Budget: report.Budget}
		for _, connector := range report.Connectors {
			worker.RowsPerSecond += connector.RowsPerSecond
		}
		overview.Workers = append(overview.Workers, worker)
	}
	for _, name := range slices.Sorted(maps.Keys(v.State.Connectors)) {
		overview.Connectors = append(overview.Connectors, v.Summary(name))
	}
	return overview
}
