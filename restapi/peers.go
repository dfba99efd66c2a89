package restapi

import (
	"crypto/subtle"
	"net/http"
	"net/url"

	"github.com/gin-gonic/gin"

	"millrace/worker/api"
)

// authorizePeer refuses a call that is not from a worker of this cluster, or is not meant for this worker.
func (s *server) authorizePeer(c *gin.Context) error {
	state, _ := s.Worker.Cluster().State()
	key := c.GetHeader(api.PeerKeyHeader)
	if !state.Known() || subtle.ConstantTimeCompare([]byte(key), []byte(state.Identity.PeerKey)) != 1 {
		return api.NewHTTPError(http.StatusForbidden, "this route is for the workers of one cluster")
	}
	if c.GetHeader(api.PeerIDHeader) != url.QueryEscape(s.Worker.ID) {
		return api.Errorf(api.Unavailable,
			"worker %s answers at that address; give each worker its own --advertise", s.Worker.ID)
	}
	return nil
}

func (s *server) peerReport(c *gin.Context) error {
	q, err := readJSON[api.Query](c)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, s.Worker.Report(q), nil)
}

func (s *server) peerCommand(c *gin.Context) error {
	command, err := readJSON[api.Command](c)
	if err != nil {
		return err
	}
	moves, err := s.Worker.Execute(c.Request.Context(), command)
	return reply(c, http.StatusOK, moves, err)
}

func (s *server) peerLevel(c *gin.Context) error {
	level, err := readLevel(c)
	if err != nil {
		return err
	}
	s.setLevel(level)
	return reply(c, http.StatusOK, s.logger(), nil)
}
