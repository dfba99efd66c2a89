package restapi

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/gin-gonic/gin"

	"millrace/connectors"
	"millrace/worker"
	"millrace/worker/api"
)

// restarting is a state only in the reply to a restart.
const restarting worker.State = "RESTARTING"

type taskInfo struct {
	ID     taskID            `json:"id"`
	Config map[string]string `json:"config"`
}

func (s *server) listTasks(c *gin.Context) error {
	state, err := s.Worker.Find(c.Request.Context(), c.Param("name"))
	connector, tasks := infoOf(state, c.Param("name")), []taskInfo{}
	connector.Config["task.class"] = connectors.Class + "Task"
	for _, id := range connector.Tasks {
		tasks = append(tasks, taskInfo{id, connector.Config})
	}
	return reply(c, http.StatusOK, tasks, err)
}

func (s *server) findTask(c *gin.Context) (taskStatus, error) {
	status, err := s.status(c)
	i := slices.IndexFunc(status.Tasks, func(t taskStatus) bool { return strconv.Itoa(t.ID) == c.Param("task") })
	if i < 0 {
		return taskStatus{}, cmp.Or(err, api.Errorf(api.NotFound, "No status found for task %s-%s", status.Name, c.Param("task")))
	}
	return status.Tasks[i], err
}

func (s *server) getTaskStatus(c *gin.Context) error {
	task, err := s.findTask(c)
	return reply(c, http.StatusOK, task, err)
}

// restartTask restarts the task's siblings too, which costs them only a batch boundary.
func (s *server) restartTask(c *gin.Context) error {
	if _, err := s.findTask(c); err != nil {
		return err
	}
	return replyEmpty(c, http.StatusNoContent, s.Worker.Restart(c.Request.Context(), c.Param("name")))
}

func (s *server) restart(c *gin.Context) error {
	includeTasks, tasksErr := queryFlag(c, "includeTasks")
	onlyFailed, failedErr := queryFlag(c, "onlyFailed")
	status, err := s.status(c)
	if err = cmp.Or(tasksErr, failedErr, err); err != nil {
		return err
	}
	chosen := false
	choose := func(standing *worker.Standing) {
		if !onlyFailed || standing.State == worker.Failed {
			standing.State, standing.Trace, chosen = restarting, "", true
		}
	}
	choose(&status.Connector.Standing)
	for i := range status.Tasks {
		if includeTasks {
			choose(&status.Tasks[i].Standing)
		}
	}
	if chosen {
		err = s.Worker.Restart(c.Request.Context(), status.Name)
	}
	if !includeTasks && !onlyFailed {
		return replyEmpty(c, http.StatusNoContent, err)
	}
	return reply(c, http.StatusAccepted, status, err)
}

type topicList struct {
	Topics []string `json:"topics"`
}

func (s *server) listTopics(c *gin.Context) error {
	name, topics := c.Param("name"), []string{}
	state, err := s.Worker.State(c.Request.Context())
	if !state.Known() {
		return err
	}
	// A ledger outlives its connector.
	if state.Connectors[name].Target != "" {
		for _, p := range state.Ledgers[name].Active {
			topics = append(topics, p.Topic)
		}
	}
	return reply(c, http.StatusOK, map[string]topicList{name: {slices.Compact(topics)}}, nil)
}

// resetTopics has nothing to forget: a topic leaves the list when it leaves the config or Kafka.
func (s *server) resetTopics(c *gin.Context) error { return replyEmpty(c, http.StatusAccepted, nil) }
