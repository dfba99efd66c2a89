package restapi

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/worker"
	"millrace/worker/api"
)

// info is Kafka Connect's description of a connector.
type info struct {
	Name   string            `json:"name"`
	Config map[string]string `json:"config"`
	Tasks  []taskID          `json:"tasks"`
	Type   string            `json:"type"`
}

type taskID struct {
	Connector string `json:"connector"`
	Task      int    `json:"task"`
}

func infoOf(state *coordinator.State, name string) info {
	i := info{Name: name, Config: connectors.Hide(state.Connectors[name].Config), Tasks: []taskID{}, Type: "sink"}
	for _, t := range (worker.View{State: state}).Status(name).Tasks {
		i.Tasks = append(i.Tasks, taskID{name, t.ID})
	}
	return i
}

type expanded struct {
	Status *status `json:"status,omitempty"`
	Info   *info   `json:"info,omitempty"`
}

func (s *server) listConnectors(c *gin.Context) error {
	expand := c.QueryArray("expand")
	var view worker.View
	if slices.Contains(expand, "status") {
		view = s.Worker.View(c.Request.Context(), worker.Query{Payload: isAdmin(c)})
	} else {
		view.State, view.EtcdErr = s.Worker.State(c.Request.Context())
	}
	if !view.State.Known() {
		return view.EtcdErr
	}
	names := append([]string{}, slices.Sorted(maps.Keys(view.State.Connectors))...)
	if len(expand) == 0 {
		return reply(c, http.StatusOK, names, nil)
	}
	all := map[string]expanded{}
	for _, name := range names {
		var e expanded
		if slices.Contains(expand, "status") {
			e.Status = new(s.withVersion(view.Status(name)))
		}
		if slices.Contains(expand, "info") {
			e.Info = new(infoOf(view.State, name))
		}
		all[name] = e
	}
	return reply(c, http.StatusOK, all, nil)
}

func (s *server) createConnector(c *gin.Context) error {
	body, err := readJSON[struct {
		Name         string     `json:"name"`
		Config       configBody `json:"config"`
		InitialState string     `json:"initial_state"`
	}](c)
	if err != nil {
		return err
	}
	if body.Config == nil {
		return api.Errorf(api.Invalid, `the body has no "config"; send {"name": "events", "config": {"topics": "events", ...}}`)
	}
	initial := coordinator.Target(strings.ToUpper(cmp.Or(body.InitialState, "RUNNING")))
	if !slices.Contains([]coordinator.Target{coordinator.Running, coordinator.Paused, coordinator.Stopped}, initial) {
		return api.Errorf(api.Invalid, "initial_state %q is not RUNNING, PAUSED or STOPPED", body.InitialState)
	}
	return s.store(c, worker.Change{Name: strings.TrimSpace(body.Name), Create: true, Initial: initial}, body.Config)
}

func (s *server) putConfig(c *gin.Context) error   { return s.storeConfig(c, false) }
func (s *server) patchConfig(c *gin.Context) error { return s.storeConfig(c, true) }

func (s *server) storeConfig(c *gin.Context, merge bool) error {
	body, err := readJSON[configBody](c)
	if err != nil {
		return err
	}
	return s.store(c, worker.Change{Name: c.Param("name"), Merge: merge, Initial: coordinator.Running}, body)
}

func (s *server) store(c *gin.Context, change worker.Change, body configBody) (err error) {
	if change.Config, change.Remove, err = body.flatten(); err != nil {
		return err
	}
	if change.Create {
		change.Name = cmp.Or(change.Name, change.Config["name"])
	}
	state, created, err := s.Worker.Put(c.Request.Context(), change)
	if err != nil {
		return err
	}
	code := http.StatusOK
	if created {
		code = http.StatusCreated
		c.Header("Location", "/connectors/"+url.PathEscape(change.Name))
	}
	return reply(c, code, infoOf(state, change.Name), nil)
}

func (s *server) checkConfig(c *gin.Context) error {
	config, err := readConfig(c)
	if err != nil {
		return err
	}
	config["name"] = c.Param("name")
	verdict, err := s.Worker.Check(c.Request.Context(), config)
	return reply(c, http.StatusOK, verdict, err)
}

func (s *server) getConnector(c *gin.Context) error {
	state, err := s.Worker.Find(c.Request.Context(), c.Param("name"))
	return reply(c, http.StatusOK, infoOf(state, c.Param("name")), err)
}

func (s *server) getConfig(c *gin.Context) error {
	state, err := s.Worker.Find(c.Request.Context(), c.Param("name"))
	return reply(c, http.StatusOK, infoOf(state, c.Param("name")).Config, err)
}

func (s *server) status(c *gin.Context) (status, error) {
	view, err := s.Worker.ViewOf(c.Request.Context(), worker.Query{Connector: c.Param("name"), Payload: isAdmin(c)})
	return s.withVersion(view.Status(c.Param("name"))), err
}

func (s *server) getStatus(c *gin.Context) error {
	status, err := s.status(c)
	return reply(c, http.StatusOK, status, err)
}

func (s *server) deleteConnector(c *gin.Context) error {
	return replyEmpty(c, http.StatusNoContent, s.Worker.Delete(c.Request.Context(), c.Param("name")))
}

func (s *server) pause(c *gin.Context) error {
	return s.setTarget(c, coordinator.Paused)
}

func (s *server) resume(c *gin.Context) error {
	return s.setTarget(c, coordinator.Running)
}

func (s *server) stop(c *gin.Context) error {
	seal, err := queryFlag(c, "seal")
	if err == nil {
		err = s.Worker.SetTarget(c.Request.Context(), c.Param("name"), coordinator.Stopped)
	}
	if err == nil && seal {
		err = s.Worker.Seal(c.Request.Context(), c.Param("name"))
	}
	return replyEmpty(c, http.StatusNoContent, err)
}

func (s *server) setTarget(c *gin.Context, target coordinator.Target) error {
	return replyEmpty(c, http.StatusAccepted, s.Worker.SetTarget(c.Request.Context(), c.Param("name"), target))
}
