package restapi

import (
	"github.com/gin-gonic/gin"

	"millrace/worker"
)

// status is worker.Status as one caller may see it.
type status struct {
	Name      string       `json:"name"`
	Connector standing     `json:"connector"`
	Tasks     []taskStatus `json:"tasks"`
	Type      string       `json:"type"`
}

type standing struct {
	worker.Standing
	// Version is the plugin's, as the worker that answers lists it.
	Version string `json:"version"`
}

type taskStatus struct {
	ID int `json:"id"`
	standing
}

func (s *server) shownStatus(c *gin.Context, whole worker.Status) status {
	show := func(of worker.Standing) standing {
		of.Trace = shown(c, of.Trace)
		return standing{of, s.Version}
	}
	result := status{whole.Name, show(whole.Connector), []taskStatus{}, whole.Type}
	for _, task := range whole.Tasks {
		result.Tasks = append(result.Tasks, taskStatus{task.ID, show(task.Standing)})
	}
	return result
}
