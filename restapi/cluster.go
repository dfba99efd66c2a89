package restapi

import (
	"cmp"
	"net/http"

	"github.com/gin-gonic/gin"

	"millrace/worker"
	"millrace/worker/api"
)

// connectVersion is the level of Kafka Connect's API that is served. Its clients gate features on it.
const connectVersion = "4.1.0"

const notReady = "the worker is starting, stopping or cut off from etcd; its log says which"

type about struct {
	Version string `json:"version"`
	Commit  string `json:"commit"`
	// ClusterID is Millrace's own, since each connector may have another Kafka.
	ClusterID       string `json:"kafka_cluster_id"`
	MillraceVersion string `json:"millrace_version"`
}

func (s *server) root(c *gin.Context) error {
	state, _ := s.Worker.Cluster().State()
	return reply(c, http.StatusOK, about{connectVersion, s.Commit, state.Identity.ID, s.Version}, nil)
}

type health struct {
	Status  string `json:"status"`
	Message string `json:"message"`
}

// health and readyz are open to all, so they leave the cause, with its addresses, to the log.
func (s *server) health(c *gin.Context) error {
	switch state, _ := s.Worker.Cluster().State(); {
	case s.Worker.Ready() == nil:
		return reply(c, http.StatusOK, health{"healthy", "Worker has completed startup and is ready to handle requests."}, nil)
	case !state.Known():
		return reply(c, http.StatusServiceUnavailable, health{"starting", notReady}, nil)
	}
	return reply(c, http.StatusInternalServerError, health{"unhealthy", notReady}, nil)
}

func (s *server) livez(c *gin.Context) error { return reply(c, http.StatusOK, message{"alive"}, nil) }

func (s *server) readyz(c *gin.Context) error {
	if s.Worker.Ready() != nil {
		return api.Errorf(api.Unavailable, notReady)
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
