package worker

import (
	"millrace/worker/api"
	"millrace/worker/task"
)

// Report describes this worker and its tasks. It never waits for a server.
func (w *Worker) Report(q api.Query) api.Report {
	state, _ := w.cluster.State()
	report := api.Report{Budget: w.Budget, Memory: w.budget.Used(), Connectors: map[string]api.ConnectorReport{}}
	for name := range state.Connectors {
		metrics := w.configs.Metrics(name)
		wanted := q.Connector == "" || q.Connector == name
		if metrics == nil || !wanted {
			continue
		}
		connector := api.ConnectorReport{
			Problem:           w.leader.Problem(name),
			Counts:            metrics.Counts(),
			Backlog:           w.leader.Backlog(name),
			RowsPerSecond:     metrics.RowsPerSecond(),
			LastInsertSeconds: metrics.LastInsertSeconds(),
			Histograms:        metrics.Histograms(),
		}
		if q.Events {
			connector.Events = metrics.Events()
		}
		report.Connectors[name] = connector
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	for id, r := range w.runners {
		connector, wanted := report.Connectors[id.connector]
		if !wanted {
			continue
		}
		if taskReport, ok := r.report(q.Partitions); ok {
			connector.Tasks = append(connector.Tasks, taskReport)
			report.Connectors[id.connector] = connector
		}
	}
	return report
}

// report describes the running task, or else why the last one failed. It returns false if there is neither.
func (r *runner) report(withPartitions bool) (task.Report, bool) {
	t, problem := r.current()
	if t == nil {
		return task.Report{ID: r.id.number, Problem: problem}, problem.Text != ""
	}
	report := t.Report()
	if !withPartitions {
		report.Partitions = nil
		report.Held = nil
	}
	return report, true
}
