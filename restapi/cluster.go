package restapi

import (
	"cmp"
	"net/http"

	"github.com/gin-gonic/gin"

	"millrace/worker"
)

// connectVersion is the level of Kafka Connect's API that is served. Its clients gate features on it.
const connectVersion = "4.1.0"

type about struct {
	Version         string `json:"version"`
	MillraceVersion string `json:"millrace_version"`
}

func (s *server) root(c *gin.Context) error {
	return reply(c, http.StatusOK, about{connectVersion, s.Version}, nil)
}

func (s *server) livez(c *gin.Context) error { return reply(c, http.StatusOK, message{"alive"}, nil) }

func (s *server) readyz(c *gin.Context) error {
	if err := s.Worker.Ready(); err != nil {
		return worker.Refuse(worker.Unavailable, "%v", err)
	}
	return reply(c, http.StatusOK, message{"ready"}, nil)
}

func (s *server) getCluster(c *gin.Context) error {
	return reply(c, http.StatusOK, s.Worker.View(c.Request.Context(), worker.Query{}).Cluster(), nil)
}

type rebalanced struct {
	DryRun bool          `json:"dry_run"`
	Moves  []worker.Move `json:"moves"`
}

func (s *server) rebalance(c *gin.Context) error {
	dryRun, err := queryFlag(c, "dry_run")
	if err = cmp.Or(err, onlyParameters(c, "dry_run")); err != nil {
		return err
	}
	moves, err := s.Worker.Rebalance(c.Request.Context(), c.Param("name"), dryRun)
	return reply(c, http.StatusOK, rebalanced{dryRun, append([]worker.Move{}, moves...)}, err)
}

func (s *server) drain(c *gin.Context) error {
	err := s.Worker.Drain(c.Request.Context(), c.Param("id"), c.Request.Method == http.MethodPut)
	return replyEmpty(c, http.StatusAccepted, err)
}
