package restapi

import (
	"encoding/json"
	"net/http"

	"github.com/gin-gonic/gin"

	"millrace/worker/api"
)

// connectVersion is the level of Kafka Connect's API that is served. Its clients enable features by it.
const connectVersion = "4.1.0"

// notReady leaves the cause to the log, because the probes are open to all and the cause may name addresses.
const notReady = "the worker is starting, stopping or cut off from etcd; its log says which"

var (
	alive     = api.Message{Message: "alive"}
	starting  = api.Health{Status: "starting", Message: notReady}
	unhealthy = api.Health{Status: "unhealthy", Message: notReady}
	healthy   = api.Health{Status: "healthy", Message: "Worker has completed startup and is ready to handle requests."}
)

func (s *server) root(c *gin.Context) error {
	state, _ := s.Worker.Cluster().State()
	about := api.About{Version: connectVersion, Commit: s.Commit, ClusterID: state.Identity.ID, MillraceVersion: s.Version}
	return reply(c, http.StatusOK, about, nil)
}

func (s *server) health(c *gin.Context) error {
	state, _ := s.Worker.Cluster().State()
	switch {
	case s.Worker.Ready() == nil:
		return reply(c, http.StatusOK, healthy, nil)
	case !state.Known():
		return reply(c, http.StatusServiceUnavailable, starting, nil)
	}
	return reply(c, http.StatusInternalServerError, unhealthy, nil)
}

func (s *server) livez(c *gin.Context) error { return reply(c, http.StatusOK, alive, nil) }

func (s *server) readyz(c *gin.Context) error {
	if s.Worker.Ready() != nil {
		return api.Errorf(api.Unavailable, notReady)
	}
	return reply(c, http.StatusOK, api.Message{Message: "ready"}, nil)
}

// Starting is the handler to use until there is a worker, which may have to wait for etcd to accept its login.
// Only the liveness probe succeeds.
func Starting(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/livez":
		writeJSON(w, http.StatusOK, alive)
	case "/health":
		writeJSON(w, http.StatusServiceUnavailable, starting)
	default:
		writeJSON(w, http.StatusServiceUnavailable, api.NewHTTPError(http.StatusServiceUnavailable, notReady))
	}
}

func writeJSON[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body)
}
