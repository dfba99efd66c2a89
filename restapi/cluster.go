package restapi

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"millrace/worker/api"
)

func (s *server) getCluster(c *gin.Context) error {
	view := s.admin.View(c.Request.Context(), api.Query{})
	return reply(c, http.StatusOK, view.Cluster(), nil)
}

func (s *server) overview(c *gin.Context) error {
	view := s.admin.View(c.Request.Context(), api.Query{Payload: isAdmin(c)})
	if !view.State.Known() {
		return view.EtcdErr
	}
	overview := view.Overview()
	overview.Admin = isAdmin(c)
	return reply(c, http.StatusOK, overview, nil)
}

// rebalance serves the route of one connector and that of the cluster, which has no name in its path.
func (s *server) rebalance(c *gin.Context) error {
	dryRun, err := queryFlag(c, "dry_run")
	if err != nil {
		return err
	}
	if err := onlyParameters(c, "dry_run"); err != nil {
		return err
	}
	result, err := s.admin.Rebalance(c.Request.Context(), c.Param("name"), dryRun)
	return reply(c, http.StatusOK, result, err)
}

func (s *server) drain(c *gin.Context) error {
	return replyEmpty(c, http.StatusAccepted, s.admin.Drain(c.Request.Context(), c.Param("id"), true))
}

func (s *server) undrain(c *gin.Context) error {
	return replyEmpty(c, http.StatusAccepted, s.admin.Drain(c.Request.Context(), c.Param("id"), false))
}
