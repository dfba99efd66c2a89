package restapi

import (
	"maps"
	"net/http"
	"slices"

	"github.com/gin-gonic/gin"

	"millrace/worker"
)

// overview is all that the console's lists show, from one look at the cluster.
type overview struct {
	Admin      bool             `json:"admin"`
	Leader     string           `json:"leader"`
	Error      string           `json:"error,omitempty"`
	Workers    []workerOverview `json:"workers"`
	Connectors []worker.Summary `json:"connectors"`
}

type workerOverview struct {
	worker.WorkerStatus
	Memory        int64   `json:"memory"`
	Budget        int64   `json:"budget"`
	RowsPerSecond float64 `json:"rows_per_second"`
}

func (s *server) overview(c *gin.Context) error {
	view := s.Worker.View(c.Request.Context(), worker.Query{Payload: isAdmin(c)})
	if !view.State.Known() {
		return view.EtcdErr
	}
	cluster := view.Cluster()
	o := overview{isAdmin(c), cluster.Leader, cluster.Error, []workerOverview{}, []worker.Summary{}}
	for _, status := range cluster.Workers {
		report := view.Reports[status.ID]
		w := workerOverview{WorkerStatus: status, Memory: report.Memory, Budget: report.Budget}
		for _, connector := range report.Connectors {
			w.RowsPerSecond += connector.RowsPerSecond
		}
		o.Workers = append(o.Workers, w)
	}
	for _, name := range slices.Sorted(maps.Keys(view.State.Connectors)) {
		o.Connectors = append(o.Connectors, view.Summary(name))
	}
	return reply(c, http.StatusOK, o, nil)
}
