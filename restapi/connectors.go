package restapi

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"millrace/coordinator"
	"millrace/worker/admin"
	"millrace/worker/api"
	"millrace/worker/status"
)

func (s *server) listConnectors(c *gin.Context) error {
	expand := c.QueryArray("expand")
	withStatus := slices.Contains(expand, "status")
	var view status.View
	if withStatus {
		view = s.admin.View(c.Request.Context(), api.Query{Payload: isAdmin(c)})
	} else {
		// Only a status needs the other workers' reports.
		view.State, view.EtcdErr = s.Worker.State(c.Request.Context())
	}
	if !view.State.Known() {
		return view.EtcdErr
	}
	names := append([]string{}, slices.Sorted(maps.Keys(view.State.Connectors))...)
	if len(expand) == 0 {
		return reply(c, http.StatusOK, names, nil)
	}
	all := map[string]api.ExpandedConnector{}
	for _, name := range names {
		var expanded api.ExpandedConnector
		if withStatus {
			expanded.Status = new(view.Status(name).WithVersion(s.Version))
		}
		if slices.Contains(expand, "info") {
			expanded.Info = new(status.Info(view.State, name))
		}
		all[name] = expanded
	}
	return reply(c, http.StatusOK, all, nil)
}

func (s *server) createConnector(c *gin.Context) error {
	body, err := readJSON[api.CreateRequest](c)
	if err != nil {
		return err
	}
	if body.Config == nil {
		return api.Errorf(api.Invalid,
			`the body has no "config"; send {"name": "events", "config": {"topics": "events", ...}}`)
	}
	initial := coordinator.Target(strings.ToUpper(cmp.Or(body.InitialState, "RUNNING")))
	if initial != coordinator.Running && initial != coordinator.Paused && initial != coordinator.Stopped {
		return api.Errorf(api.Invalid, "initial_state %q is not RUNNING, PAUSED or STOPPED", body.InitialState)
	}
	config, _, err := body.Config.Flatten()
	if err != nil {
		return err
	}
	name := cmp.Or(strings.TrimSpace(body.Name), config["name"])
	return s.storeConfig(c, admin.Change{Name: name, Config: config, Create: true, Initial: initial})
}

func (s *server) putConfig(c *gin.Context) error {
	config, err := readConfig(c)
	if err != nil {
		return err
	}
	return s.storeConfig(c, admin.Change{Name: c.Param("name"), Config: config, Initial: coordinator.Running})
}

// patchConfig changes the keys that are given, and removes those that are null.
func (s *server) patchConfig(c *gin.Context) error {
	body, err := readJSON[api.ConfigBody](c)
	if err != nil {
		return err
	}
	config, nulls, err := body.Flatten()
	if err != nil {
		return err
	}
	change := admin.Change{Name: c.Param("name"), Config: config, Merge: true, Remove: nulls, Initial: coordinator.Running}
	return s.storeConfig(c, change)
}

func (s *server) storeConfig(c *gin.Context, change admin.Change) error {
	info, created, err := s.admin.Put(c.Request.Context(), change)
	if created {
		c.Header("Location", "/connectors/"+url.PathEscape(change.Name))
		return reply(c, http.StatusCreated, info, err)
	}
	return reply(c, http.StatusOK, info, err)
}

func (s *server) checkConfig(c *gin.Context) error {
	config, err := readConfig(c)
	if err != nil {
		return err
	}
	config["name"] = c.Param("name")
	diff, err := s.admin.Check(c.Request.Context(), config)
	return reply(c, http.StatusOK, diff, err)
}

func (s *server) getConnector(c *gin.Context) error {
	info, err := s.admin.Info(c.Request.Context(), c.Param("name"))
	return reply(c, http.StatusOK, info, err)
}

func (s *server) getConfig(c *gin.Context) error {
	info, err := s.admin.Info(c.Request.Context(), c.Param("name"))
	return reply(c, http.StatusOK, info.Config, err)
}

// connectorStatus returns the status of the connector that the request's path names.
func (s *server) connectorStatus(c *gin.Context) (api.Status, error) {
	result, err := s.admin.Status(c.Request.Context(), c.Param("name"), isAdmin(c))
	return result.WithVersion(s.Version), err
}

func (s *server) getStatus(c *gin.Context) error {
	result, err := s.connectorStatus(c)
	return reply(c, http.StatusOK, result, err)
}

func (s *server) deleteConnector(c *gin.Context) error {
	return replyEmpty(c, http.StatusNoContent, s.admin.Delete(c.Request.Context(), c.Param("name")))
}

func (s *server) pause(c *gin.Context) error {
	return replyEmpty(c, http.StatusAccepted, s.setTarget(c, coordinator.Paused))
}

func (s *server) resume(c *gin.Context) error {
	return replyEmpty(c, http.StatusAccepted, s.setTarget(c, coordinator.Running))
}

// stop stops a connector. With ?seal=true, it also waits until Kafka has the connector's final offsets.
func (s *server) stop(c *gin.Context) error {
	commitFinal, err := queryFlag(c, "seal")
	if err != nil {
		return err
	}
	err = s.setTarget(c, coordinator.Stopped)
	if err == nil && commitFinal {
		err = s.admin.CommitFinalOffsets(c.Request.Context(), c.Param("name"))
	}
	return replyEmpty(c, http.StatusNoContent, err)
}

func (s *server) setTarget(c *gin.Context, target coordinator.Target) error {
	return s.admin.SetTarget(c.Request.Context(), c.Param("name"), target)
}
