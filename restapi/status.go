package restapi

import "millrace/worker"

// status is worker.Status as the API gives it.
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

func (s *server) withVersion(whole worker.Status) status {
	result := status{whole.Name, standing{whole.Connector, s.Version}, []taskStatus{}, whole.Type}
	for _, task := range whole.Tasks {
		result.Tasks = append(result.Tasks, taskStatus{task.ID, standing{task.Standing, s.Version}})
	}
	return result
}
