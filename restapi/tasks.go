package restapi

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"

	"millrace/connectors"
	"millrace/worker/api"
)

func (s *server) listTasks(c *gin.Context) error {
	info, err := s.admin.Info(c.Request.Context(), c.Param("name"))
	if err != nil {
		return err
	}
	info.Config["task.class"] = connectors.Class + "Task"
	tasks := []api.TaskInfo{}
	for _, id := range info.Tasks {
		tasks = append(tasks, api.TaskInfo{ID: id, Config: info.Config})
	}
	return reply(c, http.StatusOK, tasks, nil)
}

// taskStatus returns the status of the task that the request's path names.
func (s *server) taskStatus(c *gin.Context) (api.TaskStatus, error) {
	status, err := s.connectorStatus(c)
	if err != nil {
		return api.TaskStatus{}, err
	}
	for _, task := range status.Tasks {
		if strconv.Itoa(task.ID) == c.Param("task") {
			return task, nil
		}
	}
	return api.TaskStatus{}, api.Errorf(api.NotFound, "No status found for task %s-%s", status.Name, c.Param("task"))
}

func (s *server) getTaskStatus(c *gin.Context) error {
	task, err := s.taskStatus(c)
	return reply(c, http.StatusOK, task, err)
}

// restartTask restarts the connector's other tasks too. That costs each of them only a wait for a batch boundary.
func (s *server) restartTask(c *gin.Context) error {
	if _, err := s.taskStatus(c); err != nil {
		return err
	}
	return replyEmpty(c, http.StatusNoContent, s.admin.Restart(c.Request.Context(), c.Param("name")))
}

// restart restarts all tasks if its parameters select the connector or any task. As in Kafka Connect, the reply
// shows the selected ones as RESTARTING.
func (s *server) restart(c *gin.Context) error {
	includeTasks, includeErr := queryFlag(c, "includeTasks")
	onlyFailed, onlyErr := queryFlag(c, "onlyFailed")
	if err := cmp.Or(includeErr, onlyErr); err != nil {
		return err
	}
	status, err := s.connectorStatus(c)
	if err != nil {
		return err
	}
	candidates := []*api.StateInfo{&status.Connector}
	if includeTasks {
		for i := range status.Tasks {
			candidates = append(candidates, &status.Tasks[i].StateInfo)
		}
	}
	anySelected := false
	for _, info := range candidates {
		if !onlyFailed || info.State == api.Failed {
			info.State = api.Restarting
			info.Trace = ""
			anySelected = true
		}
	}
	if anySelected {
		err = s.admin.Restart(c.Request.Context(), status.Name)
	}
	if !includeTasks && !onlyFailed {
		return replyEmpty(c, http.StatusNoContent, err)
	}
	return reply(c, http.StatusAccepted, status, err)
}

func (s *server) listTopics(c *gin.Context) error {
	name := c.Param("name")
	topics, err := s.admin.Topics(c.Request.Context(), name)
	return reply(c, http.StatusOK, map[string]api.TopicList{name: {Topics: topics}}, err)
}

// resetTopics has nothing to do, because a topic leaves the list as soon as it leaves the config or Kafka.
func (s *server) resetTopics(c *gin.Context) error { return replyEmpty(c, http.StatusAccepted, nil) }
